"""One time line for all cameras."""

import time

import numpy as np

from evpose.events import LATEST_EVENT_US

# Crystals differ by up to about a hundred parts in a million.
_FASTEST_DRIFT = 300e-6


class Timeline:
    """Microseconds since 1970, or since whatever a replay began at. It never steps."""

    def __init__(self) -> None:
        self.set(time.time_ns() // 1000)

    def set(self, now_us: int) -> None:
        self._origin_us = now_us - time.monotonic_ns() // 1000

    def now_us(self) -> int:
        return self._origin_us + time.monotonic_ns() // 1000


class ClockMap:
    """Moves a sensor clock's times onto the time line. Cameras on one sync cable share one.

    Packets are only ever late, so the smallest difference between the clocks is the truest. It is
    left to rise slowly, and so follows drift both ways.
    """

    def __init__(self) -> None:
        self._offset_us: int | None = None
        self._set_us = 0
        self._newest_us: dict[int, int] = {}

    def align(self, camera: int, events: np.ndarray, arrived_us: int) -> None:
        """Shift a packet's times in place."""
        times = events["t"]
        first_us, last_us = times.item(0), times.item(-1)
        if first_us < self._newest_us.get(camera, first_us) - 100 * LATEST_EVENT_US:
            self._offset_us = None  # the sensor's clock was reset
        self._newest_us[camera] = last_us
        risen_us = int((arrived_us - self._set_us) * _FASTEST_DRIFT)
        if self._offset_us is None or arrived_us - last_us < self._offset_us + risen_us:
            self._offset_us, self._set_us, risen_us = arrived_us - last_us, arrived_us, 0
        times += self._offset_us + risen_us
