"""One time line for all cameras."""

import threading
import time
from dataclasses import dataclass

import numpy as np

from evpose.frontend.sifting import CLOCK_STEP_US, UNHEARD

# Crystals differ by up to about a hundred parts in a million.
_FASTEST_DRIFT = 300e-6
# No packet comes so much sooner than the others, so a clock that seems to has jumped.
_LONGEST_DELAY_US = 1_000_000


class Timeline:
    """Microseconds since 1970, or since whatever a replay began at. It never steps."""

    def __init__(self) -> None:
        self.set(time.time_ns() // 1000)

    def set(self, now_us: int) -> None:
        self._origin_us = now_us - time.monotonic_ns() // 1000

    def now_us(self) -> int:
        return self._origin_us + time.monotonic_ns() // 1000


@dataclass
class _Offset:
    """From a sensor's clock to the time line.

    Packets are only ever late, so the smallest difference between the clocks is the truest. It is
    left to rise slowly, and so follows drift both ways.
    """

    smallest_us: int
    seen_us: int

    def at(self, now_us: int) -> int:
        return self.smallest_us + int((now_us - self.seen_us) * _FASTEST_DRIFT)

    def update(self, difference_us: int, now_us: int) -> int:
        if difference_us < self.at(now_us):
            self.smallest_us, self.seen_us = difference_us, now_us
        return self.at(now_us)


class ClockMap:
    """Moves sensors' times onto the time line. Cameras on one sync cable share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: _Offset | None = None
        self._offsets: dict[int, _Offset] = {}
        #: Each camera's newest time, on its own clock and on the time line.
        self._newest_us: dict[int, tuple[int, int]] = {}

    def sensor_time(self, camera: int, now_us: int) -> int:
        """What a camera's clock shows now, as far as is known."""
        offset = self._offsets.get(camera)
        return now_us - offset.at(now_us) if offset else UNHEARD

    def align(self, camera: int, events: np.ndarray, arrived_us: int) -> None:
        """Shift a packet's times in place, so that they never fall. It must have no strays."""
        times = events["t"]
        first_us, last_us = times.item(0), times.item(-1)
        sensor_us, line_us = self._newest_us.get(camera, (first_us, UNHEARD))
        with self._lock:
            reset = first_us < sensor_us - CLOCK_STEP_US
            offset = self._offset_for(camera, arrived_us - last_us, arrived_us, reset)
            offset_us = offset.update(arrived_us - last_us, arrived_us)
        times += offset_us
        if first_us + offset_us < line_us:
            np.maximum(times, line_us, out=times)
        self._newest_us[camera] = last_us, max(last_us + offset_us, line_us)

    def _offset_for(self, camera: int, difference_us: int, now_us: int, reset: bool) -> _Offset:
        """After a jump, cameras go over to the new clock one by one, as their packets show it."""
        own, latest = self._offsets.get(camera, self._latest), self._latest
        if own and (reset or difference_us < own.at(now_us) - _LONGEST_DELAY_US):
            agrees = latest and abs(difference_us - latest.at(now_us)) < _LONGEST_DELAY_US
            own = latest if agrees and latest is not own else None
        if own is None:
            own = self._latest = _Offset(difference_us, now_us)
        self._offsets[camera] = own
        return own
