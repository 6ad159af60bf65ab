"""The events of the last moments, kept for drawing."""

from collections import deque

import numpy as np

from evpose.events import OPAQUE_DTYPE, join_events

_SHOWN_US = 33_000
_KEPT_US = 200_000
_MOST_SHOWN = 40_000


class RecentEvents:
    """One thread may add while another reads."""

    def __init__(self) -> None:
        self._packets: deque[np.ndarray] = deque()

    def add(self, events: np.ndarray) -> None:
        if len(events):
            self._packets.append(events.view(OPAQUE_DTYPE).copy().view(events.dtype))
            while self._packets[0]["t"].item(-1) < events["t"].item(-1) - _KEPT_US:
                self._packets.popleft()

    def before(self, t_us: int) -> np.ndarray:
        events = join_events(
            [p for p in list(self._packets) if p["t"].item(-1) >= t_us - _SHOWN_US]
        )
        start, end = np.searchsorted(events["t"], (t_us - _SHOWN_US, t_us))
        return events[start : end : (end - start) // _MOST_SHOWN + 1]
