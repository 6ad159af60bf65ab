"""ECF, the compression of events in Metavision's HDF5 files. No maintained library decodes it.

A chunk is a header, the times, and then the rows, columns and polarities in one of three forms.
"""

import numpy as np

from evpose._util.jit import int64, kernel
from evpose.events import EVENT_DTYPE
from evpose.io.sources.evt import little_endian
from evpose.io.sources.request import DamageError

#: The number that HDF5 knows this filter by.
FILTER = 36559

_MOST_EVENTS = 65535
# Each step of a decoder checks its place once, and then reads or writes at most so far beyond it.
_SPARE_BYTES, _SPARE_EVENTS = 16, 5
_ALL_PACKED, _COLUMNS_PACKED = 2, 1


def decode_chunk(chunk: bytes) -> np.ndarray:
    header = int.from_bytes(chunk[:4], "little")
    count = header >> 2
    if count <= _MOST_EVENTS:
        events = np.empty(count + _SPARE_EVENTS, EVENT_DTYPE)
        data = np.frombuffer(chunk + bytes(_SPARE_BYTES), np.uint8)
        if _decode(data, len(chunk), header, events) <= len(chunk):
            return events[:count]
    raise DamageError("a compressed chunk is malformed")


@kernel
def _decode(data: np.ndarray, end: int, header: int, events: np.ndarray) -> int:
    """Like each of its parts, returns the place after what it read: past `end` if that ran out."""
    count = header >> 2
    at = _times(data, 4, end, events, count)
    if header & _ALL_PACKED:
        return _packed(data, at, end, events, count, 4)
    at = _rows(data, at, end, events, count)
    if header & _COLUMNS_PACKED:
        return _packed(data, at, end, events, count, 2)
    return _polarities(data, _masked_columns(data, at, end, events, count), end, events, count)


@kernel
def _times(data: np.ndarray, at: int, end: int, events: np.ndarray, count: int) -> int:
    """A first time, then bytes of a step and a count. A step of 15 marks a digit of a long one."""
    t, at, done, shift = little_endian(data, at, 8), at + 8, 0, 0
    while done < count and at <= end:
        step, run = int64(data[at]) >> 4, int64(data[at]) & 15
        at += 1
        if step == 15:
            t, shift = t + (run << min(shift, 60)), shift + 4
            continue
        if run == 15:
            run, at = little_endian(data, at, 2), at + 2
        t, shift = t + step, 0
        for index in range(done, min(done + run, count)):
            events[index].t = t
        done += run
    return at


@kernel
def _rows(data: np.ndarray, at: int, end: int, events: np.ndarray, count: int) -> int:
    """Words of a row and a count. A count of 31 means that the next word has it."""
    done = 0
    while done < count and at <= end:
        word, at = little_endian(data, at, 2), at + 2
        run = word & 31
        if run == 31:
            run, at = little_endian(data, at, 2), at + 2
        for index in range(done, min(done + run, count)):
            events[index].y = word >> 5
        done += run
    return at


@kernel
def _polarities(data: np.ndarray, at: int, end: int, events: np.ndarray, count: int) -> int:
    """Bytes of a polarity and a count. A count of 127 means that the next two bytes have it."""
    done = 0
    while done < count and at <= end:
        byte, at = int64(data[at]), at + 1
        run = byte & 127
        if run == 127:
            run, at = little_endian(data, at, 2), at + 2
        for index in range(done, min(done + run, count)):
            events[index].p = byte >> 7
        done += run
    return at


@kernel
def _masked_columns(data: np.ndarray, at: int, end: int, events: np.ndarray, count: int) -> int:
    """Words of a column, and a mask of which of the five after it follow."""
    done = 0
    while done < count and at <= end:
        word, at = little_endian(data, at, 2), at + 2
        mask = word & 31 | 32
        for ahead in range(6):
            events[done].x = (word >> 5) + ahead
            done += mask >> 5 - ahead & 1
    return at


@kernel
def _packed(
    data: np.ndarray, at: int, end: int, events: np.ndarray, count: int, word_bytes: int
) -> int:
    """Four addresses in three words. Those in words of four bytes include the row."""
    quarter, done = 2 * word_bytes, 0
    while done < count and at <= end:
        first = little_endian(data, at, word_bytes)
        second = little_endian(data, at + word_bytes, word_bytes)
        third = little_endian(data, at + 2 * word_bytes, word_bytes)
        for address in (
            first >> quarter,
            first & (1 << quarter) - 1 | second >> 2 * quarter << quarter,
            second & (1 << 2 * quarter) - 1 | third >> 3 * quarter << 2 * quarter,
            third & (1 << 3 * quarter) - 1,
        ):
            event = events[done]
            event.x, event.p = address >> 1 & 2047, address & 1
            if word_bytes == 4:
                event.y = address >> 12 & 2047
            done += 1
        at += 3 * word_bytes
    return at
