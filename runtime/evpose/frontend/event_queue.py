"""A camera's events that wait for the other camera, or for their pose to fall due."""

import numpy as np

from evpose._util.jit import kernel
from evpose.events import EVENT_DTYPE, MAX_TIME_US, OPAQUE_DTYPE

_USUAL_CAPACITY = 1 << 16


class EventQueue:
    def __init__(self) -> None:
        #: The camera has nothing more before this time.
        self.complete_us = -MAX_TIME_US
        self._buffer = np.empty(_USUAL_CAPACITY, EVENT_DTYPE)
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start

    def add(self, events: np.ndarray) -> None:
        """Keep a copy, since drivers reuse their buffers."""
        if self._end + len(events) > len(self._buffer):
            self._make_room(len(events))
        _copy_in_order(events, self._buffer, self._end, self.complete_us)
        self._end += len(events)

    def take(self, before_us: int) -> np.ndarray:
        """Remove the events before a time. They stay valid until the next `add`."""
        start = self._start
        self._start = first_at_or_after(self._buffer, start, self._end, before_us)
        return self._buffer[start : self._start]

    def _make_room(self, more: int) -> None:
        waiting = self._buffer.view(OPAQUE_DTYPE)[self._start : self._end]
        needed = 2 * len(waiting) + more
        if not needed <= len(self._buffer) <= 8 * max(needed, _USUAL_CAPACITY):
            self._buffer = np.empty(max(needed + more, _USUAL_CAPACITY), EVENT_DTYPE)
        self._buffer.view(OPAQUE_DTYPE)[: len(waiting)] = waiting
        self._start, self._end = 0, len(waiting)


@kernel
def _copy_in_order(events: np.ndarray, buffer: np.ndarray, start: int, newest_us: int) -> None:
    """An event that is a little late counts as if it came with the one before."""
    for index in range(len(events)):
        newest_us = max(newest_us, events[index].t)
        buffer[start + index] = events[index]
        buffer[start + index].t = newest_us


@kernel
def first_at_or_after(events: np.ndarray, low: int, high: int, t_us: int) -> int:
    """Bisect in place: numpy.searchsorted would first copy the whole column of times."""
    while low < high:
        middle = (low + high) // 2
        if events[middle].t < t_us:
            low = middle + 1
        else:
            high = middle
    return low
