"""Prophesee's encodings, and libcaer's relative of them. `states` carries over between chunks."""

import numpy as np

from evpose._util.compiler import trailing_zeros
from evpose._util.jit import Record, int64, kernel
from evpose.events import EVENT_DTYPE

_CLOCK = ("started", "wraps", "high", "jumped", "wraps_before", "high_before")
STATE = np.dtype([(name, "i8") for name in (*_CLOCK, "low", "line", "base", "p")])


def new_state() -> np.ndarray:
    return np.zeros(1, STATE)


@kernel
def put(events: np.ndarray, index: int, t: int, x: int, y: int, p: int) -> None:
    event = events[np.uint64(index)]
    event.t, event.x, event.y, event.p = t, x, y, p


@kernel
def little_endian(data: np.ndarray, start: int, length: int) -> int:
    value = 0
    for byte in range(length):
        value |= int64(data[np.uint64(start + byte)]) << 8 * byte
    return value


@kernel
def _bit_count(mask: int) -> int:
    mask -= mask >> 1 & 0x55555555
    mask = (mask & 0x33333333) + (mask >> 2 & 0x33333333)
    return ((mask + (mask >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@kernel
def set_time_high(state: Record, high: int, bits: int) -> int:
    """Take the upper part of a clock, a counter of so many bits, and return it unwrapped.

    A jump that is taken back at once was a stray, and must not count as a wrap either way.
    """
    near = 1 << bits - 10
    if abs(high - state.high) > near and state.started:
        state.jumped = not state.jumped or abs(high - state.high_before) > near
        if state.jumped:
            state.wraps_before, state.high_before = state.wraps, state.high
            # A clock that runs for half an hour or more wraps only near its end, or else was reset.
            silence = 1 << (bits - 5 if bits > 24 else bits - 1)
            state.wraps += high + (1 << bits) - state.high <= silence
        else:
            state.wraps = state.wraps_before
    elif state.jumped and high != state.high:
        state.jumped = 0
    state.started, state.high = 1, high
    return (state.wraps << bits) + high


@kernel
def follow_clock(state: Record, previous: int, t: int, bits: int) -> tuple[int, int]:
    """`set_time_high` for formats in which every record has a time, and so cannot afford it.

    Returns what to add to the times, and how far they may step until this is called again.
    """
    state.high = previous
    base = set_time_high(state, t, bits) - t
    return base, -1 if state.jumped else 1 << bits - 10


@kernel
def decode_evt2(words: np.ndarray, states: np.ndarray) -> np.ndarray:
    state, events, count = states[0], np.empty(len(words), EVENT_DTYPE), 0
    started, time = state.started, ((state.wraps << 28) + state.high) << 6
    for word in words:
        kind = word >> 28
        if kind == 8:
            started, time = 1, set_time_high(state, word & 0xFFFFFFF, 28) << 6
        put(events, count, time | word >> 22 & 63, word >> 11 & 2047, word & 2047, kind)
        count += started & (kind < 2)
    return events[:count]


@kernel
def decode_evt21(halves: np.ndarray, states: np.ndarray, upper: int) -> np.ndarray:
    """Of each pair of `halves`, number `upper` is an EVT2 word and the other a mask of columns."""
    total = 0
    for index in range(0, len(halves), 2):
        total += _bit_count(halves[index + 1 - upper]) * (halves[index + upper] >> 28 < 2)
    state, events, count = states[0], np.empty(total, EVENT_DTYPE), 0
    time = ((state.wraps << 28) + state.high) << 6
    for index in range(0, len(halves), 2):
        word, mask = halves[index + upper], int64(halves[index + 1 - upper])
        if word >> 28 == 8:
            time = set_time_high(state, word & 0xFFFFFFF, 28) << 6
        while mask and word >> 28 < 2 and state.started:
            x = (word >> 11 & 2047) + trailing_zeros(mask)
            put(events, count, time | word >> 22 & 63, x, word & 2047, word >> 28)
            count, mask = count + 1, mask & (mask - 1)
    return events[:count]


@kernel
def _most_events(words: np.ndarray) -> int:
    vectors = 0
    for index in range(len(words)):
        vectors += words[index] >> 13 == 2
    return len(words) + 11 * vectors


@kernel
def decode_evt3(words: np.ndarray, states: np.ndarray) -> np.ndarray:
    state, events, count = states[0], np.empty(_most_events(words), EVENT_DTYPE), 0
    started, low, y, base, p = state.started, state.low, state.line, state.base, state.p
    high = ((state.wraps << 12) + state.high) << 12
    for word in words:
        kind, value = int64(word >> 12), int64(word & 4095)
        # The three commonest kinds come in no order that could be predicted, so they do not branch.
        put(events, count, high | low, value & 2047, y, value >> 11)
        count += started & (kind == 2)
        y = value & 2047 if kind == 0 else y
        low = value if kind == 6 else low
        if 0x138 >> kind & 1:
            if kind == 3:
                base, p = value & 2047, value >> 11
            elif kind == 8:
                low = low if value == state.high else 0
                started, high = 1, set_time_high(state, value, 12) << 12
            else:
                mask = value if kind == 4 else value & 255
                while mask:
                    put(events, count, high | low, base + trailing_zeros(mask), y, p)
                    count, mask = count + started, mask & (mask - 1)
                base += 12 if kind == 4 else 8
    state.low, state.line, state.base, state.p = low, y, base, p
    return events[:count]


@kernel
def decode_libcaer_compressed(words: np.ndarray, states: np.ndarray, base_us: int) -> np.ndarray:
    state, events, count = states[0], np.empty(_most_events(words), EVENT_DTYPE), 0
    high = low = 0
    for word in words:
        kind, value = word >> 12, int64(word & 4095)
        t = base_us + (high << 12 | low)
        if kind == 0:
            high = value
        elif kind == 1:
            low = value
        elif kind == 2:
            state.line = value & 2047
        elif kind == 3:
            put(events, count, t, state.line, value & 2047, value >> 11)
            count += 1
        elif kind == 4:
            state.base, state.p = value & 2047, value >> 11
        elif kind == 5:
            mask = value & 255
            while mask:
                put(events, count, t, state.line, state.base + trailing_zeros(mask), state.p)
                count, mask = count + 1, mask & (mask - 1)
            state.base += 8
    return events[:count]


@kernel
def decode_dat(records: np.ndarray, states: np.ndarray) -> np.ndarray:
    events, state = np.empty(len(records), EVENT_DTYPE), states[0]
    base, reach, previous = 0, -1, state.high
    for index in range(len(records)):
        record = records[index]
        t = record & 0xFFFFFFFF
        if abs(t - previous) > reach:
            base, reach = follow_clock(state, previous, t, 32)
        put(events, index, base + t, record >> 32 & 16383, record >> 46 & 16383, record >> 60 & 1)
        previous = t
    state.high = previous
    return events
