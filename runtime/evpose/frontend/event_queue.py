"""A camera's events that wait for other cameras, or for their pose to fall due."""

import numpy as np

from evpose._util.jit import kernel
from evpose.events import EVENT_DTYPE, OPAQUE_DTYPE

_USUAL_CAPACITY = 1 << 16


class EventQueue:
    def __init__(self) -> None:
        self._buffer = np.empty(_USUAL_CAPACITY, EVENT_DTYPE)
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start

    @property
    def first_us(self) -> int:
        return int(self._buffer["t"][self._start])

    def room(self, count: int) -> np.ndarray:
        """Space for so many more events, which join the queue by `extend`."""
        if self._end + count > len(self._buffer):
            self._make_room(count)
        return self._buffer[self._end :]

    def extend(self, count: int) -> None:
        self._end += count

    def count_from(self, t_us: int) -> int:
        return self._end - first_at_or_after(self._buffer, self._start, self._end, t_us)

    def take(self, before_us: int) -> np.ndarray:
        """Remove the events before a time. They stay valid until the next `room`."""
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
def first_at_or_after(events: np.ndarray, low: int, high: int, t_us: int) -> int:
    """Bisect in place: numpy.searchsorted would first copy the whole column of times."""
    while low < high:
        middle = (low + high) // 2
        if events[middle].t < t_us:
            low = middle + 1
        else:
            high = middle
    return low
