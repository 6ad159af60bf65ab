"""The default detector's input: a crop of fading event counts, the same on any sensor."""

import math

import numpy as np

from evpose._util.jit import add_blend, fast_kernel
from evpose.events import Size
from evpose.frontend.windows import FadingCounts, faded
from evpose.model.spec import SurfaceSpec

# Larger sensors are binned down to about this many cells on their shorter side.
_CELLS = 280
# An empty pixel is drawn above zero, so that the detector can tell it from the sensor's outside.
EMPTY_LEVEL = 16
# A cell is one of `add_blend`'s quads.
_CHANNELS = 4
_USUAL_FADE_US = 100_000
_F, _U = np.float32, np.uint64


class SurfaceRaster:
    def __init__(self, spec: SurfaceSpec, size: Size) -> None:
        self._counts = FadingCounts(size, max(1, round(min(size) / _CELLS)), spec.fade_ms)

    def add(self, events: np.ndarray) -> None:
        self._counts.add(events)

    def draw(self, t_us: int, box: np.ndarray, out: np.ndarray) -> np.ndarray:
        counts = self._counts
        return _draw(counts.sums, counts.cell, counts.rates, counts.epoch, t_us, box, out)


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
    square: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    height, width, _ = sums.shape
    rows, columns, _ = out.shape
    box = square.copy()
    box[2] *= columns / rows
    box[0] += (square[2] - box[2]) / 2
    left, top, step = box[0] / cell, box[1] / cell, box[3] / cell / rows
    above, row_weights = _taps(top, step, height, rows)
    across = math.copysign(step, box[2])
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
            shade = _F(255 - EMPTY_LEVEL) * root / (root + _F(1)) + _F(EMPTY_LEVEL + 0.5)
            levels[row, index] = np.int32(min(shade, inside * ceiling[index]))
    return box
