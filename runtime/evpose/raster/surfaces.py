"""The default detector's input: a crop of fading event counts, the same on any sensor."""

import math

import numpy as np

from evpose.events import Size
from evpose.jit import fast_kernel
from evpose.spec import SurfaceSpec
from evpose.windows import FadingCounts

# Larger sensors are binned down to about this many cells on their shorter side.
_CELLS = 280
# An empty pixel is drawn above zero, so that the detector can tell it from the sensor's outside.
EMPTY_LEVEL = 16
_CHANNELS = 4


class SurfaceRaster:
    def __init__(self, spec: SurfaceSpec, size: Size) -> None:
        self._counts = FadingCounts(size, max(1, round(min(size) / _CELLS)), spec.fade_ms)
        # Slow channels gather more events; this evens out their brightness.
        self._gains = (100 / np.array(spec.fade_ms)) ** 0.5 / self._counts.cell**2
        columns = self._counts.sums.shape[1]
        self._scratch = np.empty((2, spec.side * max(columns, spec.side) * _CHANNELS), np.float32)

    def add(self, events: np.ndarray) -> None:
        self._counts.add(events)

    def draw(self, t_us: int, box: np.ndarray, out: np.ndarray) -> np.ndarray:
        counts = self._counts
        _draw(counts.sums, counts.scales(t_us) * self._gains, box / counts.cell, self._scratch, out)
        return box


@fast_kernel
def _resample_rows(
    rows: np.ndarray, first: int, start: float, step: float, out: np.ndarray
) -> None:
    """Average `rows[:, first:]` over spans of `step` rows, or of one row when enlarging."""
    span = max(step, 1.0)
    for index in range(len(out)):
        target = out[index]
        target[:] = 0
        top = start + (index + 0.5) * step - span / 2
        for row in range(max(0, math.floor(top)), min(len(rows), math.ceil(top + span))):
            weight = np.float32((min(row + 1, top + span) - max(row, top)) / span)
            source = rows[row, first:]
            for column in range(len(target)):
                target[column] += weight * source[column]


@fast_kernel
def _transpose(source: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(source), 8):
        for column in range(len(out)):
            for row in range(start, start + 8):
                out[column, np.uint64(row)] = source[np.uint64(row), column]


@fast_kernel
def _draw(
    sums: np.ndarray, scales: np.ndarray, box: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    # Only whole rows vectorise, so columns are resampled as the rows of the transposed image.
    # A cell's four channels move as one 16-byte, or 4-byte, number.
    height, width, _ = sums.shape
    side = len(out)
    left, top, step = box[0], box[1], box[2] / side
    first = min(max(math.floor(left) - 1, 0), width - 1)
    columns = max(min(math.ceil(left + box[2]) + 1, width) - first, 1)
    length = side * columns * _CHANNELS
    tall = scratch[0, :length].reshape(side, -1)
    _resample_rows(sums.reshape(height, -1), first * _CHANNELS, top, step, tall)
    turned = scratch[1, :length].reshape(columns, -1)
    _transpose(tall.view(np.complex128), turned.view(np.complex128))
    square = scratch[0, : side * side * _CHANNELS].reshape(side, -1)
    _resample_rows(turned, 0, left - first, step, square)

    scale = np.empty(side * _CHANNELS, np.float32)
    ceiling = np.empty(side * _CHANNELS, np.float32)
    for index in range(len(scale)):
        scale[index] = scales[index % _CHANNELS]
        ceiling[index] = 255 * (0 <= top + (index // _CHANNELS + 0.5) * step < height)
    levels = scratch[1, : side * side].view(np.uint8).reshape(side, -1)
    for column in range(side):
        counts, level = square[column], levels[column]
        if not 0 <= left + (column + 0.5) * step < width:
            level[:] = 0
            continue
        for index in range(len(counts)):
            root = np.sqrt(counts[index] * scale[index])
            shade = np.float32(255 - EMPTY_LEVEL) * root / (root + np.float32(1))
            level[index] = np.int32(min(shade + np.float32(EMPTY_LEVEL + 0.5), ceiling[index]))
    _transpose(levels.view(np.uint32), out.reshape(side, -1).view(np.uint32))
