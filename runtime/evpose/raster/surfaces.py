"""The default detector's input: a crop of fading event counts, the same on any sensor."""

import math

import numpy as np

from evpose.events import Size
from evpose.jit import fast_kernel, int64
from evpose.spec import SurfaceSpec
from evpose.windows import FadingCounts, faded

# Larger sensors are binned down to about this many cells on their shorter side.
_CELLS = 280
# An empty pixel is drawn above zero, so that the detector can tell it from the sensor's outside.
EMPTY_LEVEL = 16
# Four floats, which move as one 16-byte number.
_CHANNELS = 4
_USUAL_FADE_US = 100_000
_F = np.float32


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
    """The cells and weights that average spans of `step` cells, or of one cell when enlarging."""
    span = max(abs(step), 1.0)
    cells = np.empty((math.ceil(span) + 1, count), np.uint64)
    weights = np.empty(cells.shape, _F)
    for tap in range(len(cells)):
        for index in range(count):
            low = start + (index + 0.5) * step - span / 2
            cell = math.floor(low) + tap
            overlap = max(min(cell + 1, low + span) - max(cell, low), 0) * (0 <= cell < length)
            cells[tap, index], weights[tap, index] = min(max(cell, 0), length - 1), overlap / span
    return cells, weights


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
    first, last = min(beside[0, 0], beside[0, -1]), max(beside[-1, 0], beside[-1, -1])
    length = columns * _CHANNELS

    weights, ceiling = np.empty((len(beside), length), _F), np.empty(length, _F)
    for channel in range(_CHANNELS):
        # Slow channels gather more events; the root evens out their brightness.
        gain = faded(rates[channel], epoch, t_us) * math.sqrt(_USUAL_FADE_US * rates[channel])
        for column in range(columns):
            index = column * _CHANNELS + channel
            ceiling[index] = 255 * (0 <= left + (column + 0.5) * across < width)
            for tap in range(len(beside)):
                weights[tap, index] = column_weights[tap, column] * gain / cell**2

    # Row by row, so that all of this stays in the fastest cache.
    line = np.empty(_CHANNELS * (int64(last - first) + 1), _F)
    picked, counts = np.empty(length, _F), np.zeros(length, _F)
    line_cells, picked_cells = line.view(np.complex128), picked.view(np.complex128)
    flat, levels = sums.reshape(-1), out.reshape(rows, length)
    for row in range(rows):
        line[:] = 0
        for tap in range(len(above)):
            weight = row_weights[tap, row]
            start = (above[tap, row] * np.uint64(width) + first) * np.uint64(_CHANNELS)
            for index in range(np.uint64(len(line) * (weight > 0))):
                line[index] += weight * flat[start + index]
        for tap in range(len(beside)):
            for column in range(columns):
                picked_cells[column] = line_cells[beside[tap, column] - first]
            for index in range(length):
                counts[index] += picked[index] * weights[tap, index]
        inside = _F(0 <= top + (row + 0.5) * step < height)
        for index in range(length):
            root, counts[index] = np.sqrt(counts[index]), 0
            shade = _F(255 - EMPTY_LEVEL) * root / (root + _F(1)) + _F(EMPTY_LEVEL + 0.5)
            levels[row, index] = np.int32(min(shade, inside * ceiling[index]))
    return box
