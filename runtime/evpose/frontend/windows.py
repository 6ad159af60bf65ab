"""Sliding windows over a camera's events: the newest few thousand, or all of them, fading."""

import math

import numpy as np

from evpose._util.jit import LOOK_AHEAD, fast_kernel, int64, prefetch
from evpose.events import EVENT_DTYPE, MAX_TIME_US, Size

_WEIGHT_STEP_BITS = 8
_EPOCH_BITS = 19  # any longer, and a fade of 10 ms would overflow float32 within an epoch


class CountWindow:
    """The newest `count` events."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._buffer = np.empty(4 * count, EVENT_DTYPE)
        self._end = 0

    def add(self, events: np.ndarray) -> None:
        events = events[-self._count :]
        if self._end + len(events) > len(self._buffer):
            self._buffer[: self._count] = self.events
            self._end = self._count
        self._buffer[self._end : self._end + len(events)] = events
        self._end += len(events)

    def clear(self) -> None:
        self._end = 0

    @property
    def events(self) -> np.ndarray:
        return self._buffer[max(0, self._end - self._count) : self._end]


class FadingCounts:
    """Event counts on a grid, where an event's weight falls as exp(-age / fade).

    Nothing is faded as time passes. New events weigh more instead, and `faded` converts the
    stored sums to counts at any instant, so the cost is per event rather than per cell.
    """

    def __init__(self, size: Size, cell: int, fade_ms: tuple[float, ...]) -> None:
        width, height = size
        self.cell = cell
        self.sums = np.zeros((-(-height // cell), -(-width // cell), len(fade_ms)), np.float32)
        self._cell_of = (np.arange(max(size)) // cell).astype(np.uint16)
        self.rates = 1e-3 / np.array(fade_ms, np.float64)
        self.epoch = np.array([-MAX_TIME_US >> _EPOCH_BITS])

    def add(self, events: np.ndarray) -> None:
        _accumulate(events, self.sums, self._cell_of, self.rates, self.epoch)


@fast_kernel
def faded(rate: float, epoch: np.ndarray, t_us: int) -> float:
    """What to multiply a channel of `sums` by for the counts at `t_us`."""
    return math.exp(max(rate * ((epoch[0] << _EPOCH_BITS) - t_us), -60.0))


@fast_kernel
def _accumulate(
    events: np.ndarray, sums: np.ndarray, cell_of: np.ndarray, rates: np.ndarray, epoch: np.ndarray
) -> None:
    weights = np.empty(len(rates), np.float32)
    step, address = 0, int64(sums.ctypes.data)
    for index in range(len(events)):
        event = events[index]
        # The detector has pushed the sums out of the cache since the last packet.
        soon = events[np.uint64(min(index + LOOK_AHEAD, len(events) - 1))]
        prefetch(address + cell_of[soon.y] * sums.strides[0] + cell_of[soon.x] * sums.strides[1])
        if index == 0 or event.t >> _WEIGHT_STEP_BITS != step:
            step = event.t >> _WEIGHT_STEP_BITS
            if event.t >> _EPOCH_BITS != epoch[0]:
                _fade(sums, rates, float((event.t >> _EPOCH_BITS) - epoch[0]) * (1 << _EPOCH_BITS))
                epoch[0] = event.t >> _EPOCH_BITS
            since_epoch = (step << _WEIGHT_STEP_BITS) - (epoch[0] << _EPOCH_BITS)
            for channel in range(len(rates)):
                weights[channel] = math.exp(rates[channel] * since_epoch)
        row, column = cell_of[event.y], cell_of[event.x]
        for channel in range(len(rates)):
            sums[row, column, channel] += weights[channel]


@fast_kernel
def _fade(sums: np.ndarray, rates: np.ndarray, elapsed_us: float) -> None:
    rows = sums.reshape(len(sums), -1)
    factors = np.empty(rows.shape[1], np.float32)
    for channel in range(len(rates)):
        factors[channel :: len(rates)] = math.exp(-min(rates[channel] * elapsed_us, 60.0))
    for row in rows:
        for index in range(len(row)):
            count = row[index] * factors[index]
            # Left alone, old counts become denormal floats, which are slow.
            row[index] = count if count > np.float32(1e-6) else np.float32(0)
