"""Where in a view something moves: the blocks that fire more than noise and lamps explain."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evpose._util.jit import Record, fast_kernel
from evpose.config import ActivityConfig, as_record
from evpose.events import Size
from evpose.frontend.windows import FadingCounts, faded

_GRID = np.dtype(
    [
        *[(name, "i8") for name in ("block", "rows", "columns")],
        *[(name, "f8") for name in ("total", "newest", "recent")],
    ]
)
_SMALLEST_BLOCK = 4
_F = np.float32


class Activity(NamedTuple):
    #: For each camera: its blocks' side and number, the sum of their levels, and its event rates.
    grids: np.ndarray
    #: (cameras, blocks), row by row, from 0 to 1.
    levels: np.ndarray


def empty_activity(sizes: Sequence[Size], config: ActivityConfig) -> Activity:
    grids = np.zeros(len(sizes), _GRID)
    grids["block"] = [max(round(min(size) / config.blocks), _SMALLEST_BLOCK) for size in sizes]
    grids["columns"], grids["rows"] = -(-np.array(sizes).T // grids["block"])
    return Activity(grids, np.zeros((len(sizes), max(grids["rows"] * grids["columns"])), _F))


class ActivityDetector:
    """Writes one camera's part of an `Activity`."""

    def __init__(self, size: Size, activity: Activity, camera: int, config: ActivityConfig) -> None:
        self._grid, self._levels = activity.grids[camera], activity.levels[camera]
        self._counts = FadingCounts(size, int(self._grid["block"]), (config.fade_ms,))
        self._floors, self._config = np.zeros(self._counts.sums.size, _F), as_record(config)

    def update(self, events: np.ndarray, t_us: int, step_s: float, noise_hz: float) -> None:
        """Take the denoised events up to `t_us`. `noise_hz` is what is left in each pixel."""
        counts = self._counts
        counts.add(events)
        surface, out = (counts.sums, counts.rates, counts.epoch), (self._floors, self._levels)
        _find_levels(*surface, t_us, len(events), noise_hz, step_s, self._config, self._grid, *out)


@fast_kernel
def _find_levels(
    sums: np.ndarray,
    rates: np.ndarray,
    epoch: np.ndarray,
    t_us: int,
    events: int,
    noise_hz: float,
    step_s: float,
    config: Record,
    grid: Record,
    floors: np.ndarray,
    levels: np.ndarray,
) -> None:
    counts, area = sums.reshape(-1), grid.block**2
    signal = max(events / step_s - noise_hz * area * len(counts), 0)
    grid.newest += (signal - grid.newest) * min(step_s / config.newest_s, 1)
    grid.recent += (signal - grid.recent) * step_s / config.recent_s

    noise, least = (
        _F(noise_hz * area * config.fade_ms * 1e-3),
        _F(config.least_events_a_pixel * area),
    )
    rise, fall = _F(step_s / config.floor_rise_s), _F(min(step_s / config.floor_fall_s, 1))
    margin, deviations = _F(config.floor_margin), _F(config.noise_deviations)
    scale, total = _F(faded(rates[0], epoch, t_us)), _F(0)
    for index in range(len(counts)):
        count = counts[index] * scale + _F(1e-6)
        usual = max(noise, margin * floors[index])
        bar = usual + deviations * np.sqrt(usual) + least
        levels[index] = min(max(count / bar - _F(1), _F(0)), _F(1))
        total += levels[index]
        floors[index] += (count - floors[index]) * (rise if count > floors[index] else fall)
    grid.total = total


@fast_kernel
def freshness(grid: Record) -> float:
    """The rate of events just now, as a share of their rate lately."""
    return grid.newest / (grid.recent + 1e-9)


@fast_kernel
def blocks_near(grid: Record, x: float, y: float, radius: float) -> tuple[int, int, int, int]:
    """The first row and the row past the last, and the same for columns."""
    top, left = math.floor((y - radius) / grid.block), math.floor((x - radius) / grid.block)
    bottom, right = math.floor((y + radius) / grid.block), math.floor((x + radius) / grid.block)
    return max(top, 0), min(bottom + 1, grid.rows), max(left, 0), min(right + 1, grid.columns)


@fast_kernel
def activity_near(grid: Record, levels: np.ndarray, x: float, y: float, radius: float) -> float:
    """About how many of a camera's blocks within `radius` pixels of a point are active."""
    top, bottom, left, right = blocks_near(grid, x, y, radius)
    total = 0.0
    for row in range(top, bottom):
        for column in range(left, right):
            total += levels[row * grid.columns + column]
    return total
