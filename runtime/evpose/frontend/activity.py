"""Where in a view something moves: the blocks that fire more than noise and lamps explain."""

import math

import numpy as np

from evpose._util.jit import fast_kernel
from evpose.events import Size
from evpose.frontend.windows import FadingCounts, faded

_BLOCKS = 32  # along the sensor's shorter side
_FADE_MS = 80.0
_LEAST_EVENTS_A_PIXEL = 0.03
_NOISE_DEVIATIONS = 3.3
# A block's floor is the level that it never falls below. Limbs come and go, and so raise none.
_FLOOR_RISE_S, _FLOOR_FALL_S = 1.5, 0.12
_FLOOR_MARGIN = 2.0
_NEWEST_S, _RECENT_S = 0.015, 0.3


class Activity:
    def __init__(self, size: Size) -> None:
        self._block = max(round(min(size) / _BLOCKS), 4)
        self._counts = FadingCounts(size, self._block, (_FADE_MS,))
        self._floors = np.zeros(self._counts.sums.shape[:2], np.float32)
        self._levels = np.zeros_like(self._floors)
        #: Whether any block is active.
        self.anywhere = False
        self._newest = self._recent = 0.0

    @property
    def freshness(self) -> float:
        """The rate of events just now, as a share of their rate lately."""
        return self._newest / (self._recent + 1e-9)

    def update(self, events: np.ndarray, t_us: int, step_s: float, noise_hz: float) -> None:
        """Take the denoised events up to `t_us`. `noise_hz` is what is left in each pixel."""
        self._counts.add(events)
        area = self._block**2
        signal = max(len(events) - noise_hz * step_s * area * self._floors.size, 0)
        self._newest += (signal - self._newest) * min(step_s / _NEWEST_S, 1)
        self._recent += (signal - self._recent) * step_s / _RECENT_S
        self.anywhere = _find_levels(
            self._counts.sums,
            self._counts.rates,
            self._counts.epoch,
            t_us,
            noise_hz * area * _FADE_MS * 1e-3,
            _LEAST_EVENTS_A_PIXEL * area,
            step_s,
            self._floors,
            self._levels,
        )

    def near(self, pixels: np.ndarray, radius: float) -> np.ndarray:
        """For each point, about how many blocks within `radius` of it are active."""
        return _near(self._levels, self._block, pixels, radius)


@fast_kernel
def _find_levels(
    sums: np.ndarray,
    rates: np.ndarray,
    epoch: np.ndarray,
    t_us: int,
    noise: float,
    least: float,
    step_s: float,
    floors: np.ndarray,
    levels: np.ndarray,
) -> bool:
    counts, floor, level = sums.reshape(-1), floors.reshape(-1), levels.reshape(-1)
    rise, fall = np.float32(step_s / _FLOOR_RISE_S), np.float32(min(step_s / _FLOOR_FALL_S, 1))
    scale, total = np.float32(faded(rates[0], epoch, t_us)), np.float32(0)
    for index in range(len(counts)):
        count = counts[index] * scale + np.float32(1e-6)
        usual = max(np.float32(noise), np.float32(_FLOOR_MARGIN) * floor[index])
        bar = usual + np.float32(_NOISE_DEVIATIONS) * np.sqrt(usual) + np.float32(least)
        level[index] = min(max(count / bar - np.float32(1), np.float32(0)), np.float32(1))
        total += level[index]
        floor[index] += (count - floor[index]) * (rise if count > floor[index] else fall)
    return bool(total > 0)


@fast_kernel
def _near(levels: np.ndarray, block: int, pixels: np.ndarray, radius: float) -> np.ndarray:
    totals = np.zeros(len(pixels))
    rows, columns = levels.shape
    for index, (x, y) in enumerate(pixels):
        top, bottom = math.floor((y - radius) / block), math.floor((y + radius) / block) + 1
        left, right = math.floor((x - radius) / block), math.floor((x + radius) / block) + 1
        for row in range(max(top, 0), min(bottom, rows)):
            for column in range(max(left, 0), min(right, columns)):
                totals[index] += levels[row, column]
    return totals
