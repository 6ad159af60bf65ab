"""Where events wait between the threads that read them and the one that tracks."""

import threading
from collections import deque

import numpy as np

from evpose.events import MAX_TIME_US, NO_EVENTS, join_events

#: Beyond this many events a second from one camera, only every second, third, … is kept.
HIGHEST_RATE_HZ = 15e6

_MOST_WAITING = 2_000_000
_BURST = 150_000
# A camera that is sending may still owe events this old. One that has gone quiet owes none.
_LATEST_US, _QUIET_AFTER_US = 40_000, 100_000


class Inbox:
    def __init__(self, cameras: int) -> None:
        self.arrived = threading.Event()
        #: How many events were dropped from floods, or for having waited too long.
        self.thinned = 0
        self._lock = threading.Lock()
        self._packets: list[deque[np.ndarray]] = [deque() for _ in range(cameras)]
        self._waiting = [0] * cameras
        self._heard_us = [-MAX_TIME_US] * cameras
        self._promised_us = [-MAX_TIME_US] * cameras
        self._taken_us = [-MAX_TIME_US] * cameras

    def put(
        self, camera: int, events: np.ndarray, now_us: int, until_us: int | None = None
    ) -> None:
        with self._lock:
            packets = self._packets[camera]
            if len(events):
                packets.append(events)
            self._waiting[camera] += len(events)
            while self._waiting[camera] > _MOST_WAITING and len(packets) > 1:
                dropped = len(packets.popleft())
                self._waiting[camera] -= dropped
                self.thinned += dropped
            self._heard_us[camera] = now_us
            if until_us is not None:
                self._promised_us[camera] = until_us
        self.arrived.set()

    def take(self, camera: int, now_us: int) -> tuple[np.ndarray, int]:
        """A camera's waiting events in order of time, and the time that it has nothing before."""
        with self._lock:
            packets, self._packets[camera], self._waiting[camera] = (
                list(self._packets[camera]),
                deque(),
                0,
            )
            quiet = now_us - self._heard_us[camera] > _QUIET_AFTER_US
            until_us = max(self._promised_us[camera], now_us - (0 if quiet else _LATEST_US))
        events, taken_us = NO_EVENTS, self._taken_us[camera]
        if packets:
            events = self._thin(join_events(packets))
            # What comes too late counts as if it had just happened.
            times = events["t"]
            times[0] = max(times.item(0), taken_us)
            np.maximum.accumulate(times, out=times)
            taken_us = times.item(-1)
        self._taken_us[camera] = until_us = max(until_us, taken_us)
        return events, until_us

    def _thin(self, events: np.ndarray) -> np.ndarray:
        span_s = max(events["t"].item(-1) - events["t"].item(0), 0) * 1e-6
        stride = -(-len(events) // int(_BURST + HIGHEST_RATE_HZ * min(span_s, 0.02)))
        if stride == 1:
            return events
        kept = events[::stride].copy()
        with self._lock:
            self.thinned += len(events) - len(kept)
        return kept
