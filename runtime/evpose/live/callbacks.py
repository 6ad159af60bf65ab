"""Calls the user's callbacks from a thread of their own, so that tracking never waits for them."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from evpose.events import join_events
from evpose.pose import Pose
from evpose.replay import EventListener

#: What has waited so long for a callback gives way to what is newer.
_LONGEST_WAIT_S = 0.25
#: How long a callback may spend on poses that are no longer the newest.
_CATCH_UP_S = 0.05
# A callback is slow if its last few calls all were. One slow call is a hiccup.
_CALLS_TIMED = 3
_SWITCH_INTERVAL_S = 20e-6


class Callbacks:
    """The two are never called at once. Waiting events are joined, and waiting poses skipped."""

    def __init__(
        self,
        on_pose: Callable[[Pose], None] | None,
        on_events: EventListener | None,
        cameras: int,
        rate_hz: float,
    ) -> None:
        #: The poses and the events that a callback was too slow for.
        self.skipped = self.thinned = 0
        self._on_pose, self._on_events, self._period_s = on_pose, on_events, 1 / rate_hz
        self._poses: deque[tuple[float, Pose]] = deque()
        self._events: list[deque[tuple[float, np.ndarray]]] = [deque() for _ in range(cameras)]
        self._pose_calls_s: deque[float] = deque(maxlen=_CALLS_TIMED)
        self._event_calls_s: deque[float] = deque(maxlen=_CALLS_TIMED)
        self._changed, self._closed = threading.Condition(threading.Lock()), False

    def put_events(self, camera: int, events: np.ndarray) -> None:
        if self._on_events and len(events):
            with self._changed:
                self.thinned += sum(map(len, _renew(self._events[camera], [events])))
                self._changed.notify()

    def put_poses(self, poses: list[Pose]) -> None:
        if self._on_pose and poses:
            with self._changed:
                self.skipped += len(_renew(self._poses, poses))
                self._changed.notify()

    def close(self) -> None:
        """`run` returns once it has delivered what is waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify()

    def run(self) -> None:
        while self._wait():
            for camera, waiting in enumerate(self._events):
                if self._on_events and waiting:
                    self._call(self._event_calls_s, self._on_events, camera, self._join(waiting))
            for _ in range(len(self._poses)):
                if self._on_pose and self._poses:
                    self._call(self._pose_calls_s, self._on_pose, self._next_pose())

    def _wait(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._poses or any(self._events) or self._closed)
            return bool(self._poses or any(self._events))

    def _join(self, waiting: deque[tuple[float, np.ndarray]]) -> np.ndarray:
        with self._changed:
            packets = [events for _, events in waiting]
            waiting.clear()
        return packets[0] if len(packets) == 1 else join_events(packets)

    def _next_pose(self) -> Pose:
        call_s = min(self._pose_calls_s, default=0.0)
        with self._changed:
            while len(self._poses) > 1 and (
                call_s >= self._period_s or len(self._poses) * call_s > _CATCH_UP_S
            ):
                self._poses.popleft()
                self.skipped += 1
            return self._poses.popleft()[1]

    def _call(self, calls_s: deque[float], callback: Callable[..., None], *values: object) -> None:
        began = time.perf_counter()
        with _sharing_the_gil() if max(calls_s, default=1.0) > 1e-3 else nullcontext():
            callback(*values)
        calls_s.append(time.perf_counter() - began)


def _renew[Item](waiting: deque[tuple[float, Item]], items: list[Item]) -> list[Item]:
    """Add some items, and return those that have waited too long."""
    now, stale = time.monotonic(), []
    while waiting and now - waiting[0][0] > _LONGEST_WAIT_S:
        stale.append(waiting.popleft()[1])
    waiting.extend((now, item) for item in items)
    return stale


_sharing_lock = threading.Lock()
_usual_intervals_s: list[float] = []


@contextmanager
def _sharing_the_gil() -> Iterator[None]:
    """Tracking needs the GIL back after each kernel, and busy Python would keep it for 5 ms."""
    with _sharing_lock:
        _usual_intervals_s.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        with _sharing_lock:
            sys.setswitchinterval(_usual_intervals_s.pop())
