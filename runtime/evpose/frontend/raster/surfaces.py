"""The default detector's input: a crop of fading event counts, the same on any sensor."""

import math

import numpy as np

from evpose._util.jit import add_blend, fast_kernel
from evpose.events import Size
from evpose.frontend.windows import FadingCounts, faded
from evpose.model.spec import SurfaceSpec

# Larger sensors are binned down to about this many cells on their shorter side.
_CELLS = 280
# A cell is one of `add_blend`'s quads.
_CHANNELS = 4
_USUAL_FADE_US = 100_000
_F, _U = np.float32, np.uint64


class SurfaceRaster:
    def __init__(self, spec: SurfaceSpec, size: Size) -> None:
        self._counts = FadingCounts(size, max(1, round(min(size) / _CELLS)), spec.fade_ms)
        self._empty_level = spec.empty_level

    def add(self, events: np.ndarray) -> None:
        self._counts.add(events)

    def draw(self, t_us: int, box: np.ndarray, out: np.ndarray, turn: float = 0.0) -> np.ndarray:
        counts = self._counts
        surfaces = counts.sums, counts.cell, counts.rates, counts.epoch
        return _draw_turned(*surfaces, t_us, self._empty_level, box, turn, out)


@fast_kernel
def _draw_turned(
    sums: np.ndarray,
    cell: int,
    rates: np.ndarray,
    epoch: np.ndarray,
    t_us: int,
    empty_level: int,
    square: np.ndarray,
    turn: float,
    out: np.ndarray,
) -> np.ndarray:
    """Draw what holds the turned crop, at the crop's scale, and pick the nearest pixels from it.

    Interpolating a second time would blur single events into something that no sensor gives.
    """
    rows, columns, _ = out.shape
    middle_x, middle_y = square[0] + square[2] / 2, square[1] + square[3] / 2
    step, cos, sin = square[3] / rows, math.cos(turn), math.sin(turn)
    across = math.copysign(step, square[2])
    box = np.array([middle_x - across * columns / 2, square[1], across * columns, square[3]])
    if turn == 0:
        _draw(sums, cell, rates, epoch, t_us, empty_level, box[0], box[1], across, out)
        return box
    wide = 2 * math.ceil((abs(cos) * columns + abs(sin) * rows) / 2 - 1e-6)
    tall = 2 * math.ceil((abs(sin) * columns + abs(cos) * rows) / 2 - 1e-6)
    level = np.empty((tall, wide, _CHANNELS), np.uint8)
    left, top = middle_x - step * wide / 2, middle_y - step * tall / 2
    _draw(sums, cell, rates, epoch, t_us, empty_level, left, top, step, level)
    source, target = level.reshape(-1).view(np.uint32), out.reshape(-1).view(np.uint32)
    for row in range(rows):
        down = row + 0.5 - rows / 2
        for column in range(columns):
            right = (column + 0.5 - columns / 2) * (across / step)
            x, y = wide / 2 + cos * right - sin * down, tall / 2 + sin * right + cos * down
            target[_U(row * columns + column)] = source[_U(int(y) * wide + int(x))]
    return box


@fast_kernel
def _taps(start: float, step: float, length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For spans of `step` cells, or of one when enlarging: the first cell, and weights in fours."""
    span = max(abs(step), 1.0)
    groups = min(math.ceil((span + 1) / 4), length // 4)
    firsts, weights = np.empty(count, np.int64), np.empty((groups, count, 4), _F)
    for index in range(count):
        low = start + (index + 0.5) * step - span / 2
        firsts[index] = max(min(math.floor(low), length - 4 * groups), 0)
        for tap in range(4 * groups):
            cell = firsts[index] + tap
            overlap = max(min(cell + 1, low + span) - max(cell, low), 0)
            weights[tap // 4, index, tap % 4] = overlap / span
    return firsts, weights


@fast_kernel
def _draw(
    sums: np.ndarray,
    cell: int,
    rates: np.ndarray,
    epoch: np.ndarray,
    t_us: int,
    empty_level: int,
    left_px: float,
    top_px: float,
    across_px: float,
    out: np.ndarray,
) -> None:
    """Area resampling. `across_px` is the width of one of `out`'s pixels, negative to mirror."""
    height, width, _ = sums.shape
    rows, columns, _ = out.shape
    left, top, across = left_px / cell, top_px / cell, across_px / cell
    step = abs(across)
    above, row_weights = _taps(top, step, height, rows)
    beside, column_weights = _taps(left, across, width, columns)
    groups, length = len(column_weights), columns * _CHANNELS
    first, end = min(beside[0], beside[-1]), max(beside[0], beside[-1]) + 4 * groups

    weights, ceiling = np.empty((groups, columns, 4, _CHANNELS), _F), np.empty(length, _F)
    for channel in range(_CHANNELS):
        # Slow channels gather more events; the root evens out their brightness.
        gain = faded(rates[channel], epoch, t_us) * math.sqrt(_USUAL_FADE_US * rates[channel])
        gain /= cell**2
        for column in range(columns):
            on_sensor = 0 <= left + (column + 0.5) * across < width
            ceiling[column * _CHANNELS + channel] = 255 * on_sensor
            for group in range(groups):
                for tap in range(4):
                    weights[group, column, tap, channel] = column_weights[group, column, tap] * gain

    # Row by row, so that all of this stays in the fastest cache.
    line, counts = np.zeros(_CHANNELS * (end - first), _F), np.zeros(length, _F)
    flat, levels, pitch = sums.reshape(-1), out.reshape(rows, length), _U(width * _CHANNELS)
    for row in range(rows):
        for group in range(len(row_weights)):
            kept, (weight0, weight1, weight2, weight3) = _F(group > 0), row_weights[group, row]
            row0 = _U(above[row] + 4 * group) * pitch + _U(first * _CHANNELS)
            # A row that has no weight is not fetched.
            row2 = row0 + pitch + pitch * _U(weight2 + weight3 > 0)
            row3 = row2 + pitch * _U(weight3 > 0)
            for at in range(_U(len(line))):
                upper = weight0 * flat[row0 + at] + weight1 * flat[row0 + pitch + at]
                lower = weight2 * flat[row2 + at] + weight3 * flat[row3 + at]
                line[at] = kept * line[at] + upper + lower
        for group in range(groups):
            for column in range(columns):
                source = beside[column] - first + 4 * group
                add_blend(counts, column, line, source, weights, 4 * (group * columns + column))
        inside = _F(0 <= top + (row + 0.5) * step < height)
        for index in range(length):
            root, counts[index] = np.sqrt(counts[index]), 0
            shade = _F(255 - empty_level) * root / (root + _F(1)) + _F(empty_level + 0.5)
            levels[row, index] = np.int32(min(shade, inside * ceiling[index]))
