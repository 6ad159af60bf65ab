"""The first paper's input: an event point cloud with Sobel edge enhancement (equations 1-7)."""

import math

import numpy as np

from evpose._util.jit import fast_kernel, kernel
from evpose.events import Size
from evpose.frontend.windows import CountWindow
from evpose.model.spec import PointSpec

_EPSILON = 1e-6
_X, _Y, _TIME, _POLARITY, _COUNT = range(5)
# Sobel reaches one cell out from cells that lie one out from an event.
_MARGIN = 2
#: When points are compared, the whole window's duration counts as this many pixels.
WINDOW_AS_PIXELS = 32


class PointRaster:
    def __init__(self, spec: PointSpec, size: Size) -> None:
        self._spec = spec
        width, height = spec.grid
        # One scale for both axes, so that people keep their shape on any sensor.
        scale = max(size[0] / width, size[1] / height)
        self._box = np.array([0, 0, width * scale, height * scale])
        self._cell_of = ((np.arange(max(size)) + 0.5) / scale).astype(np.int64)
        # A finer sensor fires more events for the same movement.
        self._window = CountWindow(round(spec.events * scale**2))
        self._weight = 1 / scale**2
        self._counts = np.zeros((height + 2 * _MARGIN, width + 2 * _MARGIN), np.int32)
        self._slots = np.zeros_like(self._counts)

    def add(self, events: np.ndarray) -> None:
        self._window.add(events)

    def clear(self) -> None:
        self._window.clear()

    def cloud(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all the window's points, slice by slice, and where each slice starts and ends."""
        events = self._window.events
        points = np.zeros((len(events), 5))
        bounds = np.zeros(self._spec.slices + 1, np.int64)
        _rasterise(
            events, self._cell_of, self._spec.edge_gain, self._counts, self._slots, points, bounds
        )
        return points[: bounds[-1]], bounds

    def draw(self, t_us: int, box: np.ndarray, out: np.ndarray, turn: float = 0.0) -> np.ndarray:
        _fill_quotas(*self.cloud(), self._weight, out)
        if self._spec.farthest:
            _put_farthest_first(out.reshape(-1, out.shape[-1]), self._spec.farthest)
        return self._box


@kernel
def _rasterise(
    events: np.ndarray,
    cell_of: np.ndarray,
    edge_gain: float,
    counts: np.ndarray,
    slots: np.ndarray,
    points: np.ndarray,
    bounds: np.ndarray,
) -> None:
    if len(events) == 0:
        return
    slices = len(bounds) - 1
    start_us = events[0].t
    duration_us = events[-1].t - start_us + 1
    index = used = 0
    for number in range(slices):
        while (
            index < len(events)
            and (events[index].t - start_us) * slices < (number + 1) * duration_us
        ):
            event = events[index]
            x, y = cell_of[event.x] + _MARGIN, cell_of[event.y] + _MARGIN
            if counts[y, x] == 0:
                slots[y, x] = used
                points[used, _X], points[used, _Y] = x - _MARGIN, y - _MARGIN
                used += 1
            counts[y, x] += 1
            points[slots[y, x], _TIME] += (event.t - start_us) / duration_us
            points[slots[y, x], _POLARITY] += 1 if event.p else -1
            index += 1
        bounds[number + 1] = used
        _finish_slice(points[bounds[number] : used], counts, edge_gain)


@kernel
def _edge_squared(counts: np.ndarray, y: int, x: int) -> int:
    falling = counts[y + 1, x + 1] - counts[y - 1, x - 1]
    rising = counts[y - 1, x + 1] - counts[y + 1, x - 1]
    across = falling + rising + 2 * (counts[y, x + 1] - counts[y, x - 1])
    down = falling - rising + 2 * (counts[y + 1, x] - counts[y - 1, x])
    return across * across + down * down


@kernel
def _finish_slice(points: np.ndarray, counts: np.ndarray, edge_gain: float) -> None:
    """Average the times, weigh polarity by edge strength, and leave `counts` empty again."""
    height, width = counts.shape
    strongest = 0
    for point in points:
        x, y = int(point[_X]) + _MARGIN, int(point[_Y]) + _MARGIN
        for row in range(max(y - 1, _MARGIN), min(y + 2, height - _MARGIN)):
            for column in range(max(x - 1, _MARGIN), min(x + 2, width - _MARGIN)):
                strongest = max(strongest, _edge_squared(counts, row, column))
    gain = edge_gain / (math.sqrt(strongest) + _EPSILON)
    for point in points:
        x, y = int(point[_X]) + _MARGIN, int(point[_Y]) + _MARGIN
        point[_COUNT] = counts[y, x]
        point[_TIME] /= counts[y, x]
        point[_POLARITY] *= 1 + gain * math.sqrt(_edge_squared(counts, y, x))
    for point in points:
        counts[int(point[_Y]) + _MARGIN, int(point[_X]) + _MARGIN] = 0


@kernel
def _fill_quotas(points: np.ndarray, bounds: np.ndarray, weight: float, out: np.ndarray) -> None:
    """Give each slice the same number of points, evenly spaced. An empty slice is all zeros."""
    slices, quota, features = out.shape
    out[:] = 0
    for number in range(slices):
        available = bounds[number + 1] - bounds[number]
        for slot in range(quota if available else 0):
            point = points[bounds[number] + (2 * slot + 1) * available // (2 * quota)]
            for feature in range(features):
                out[number, slot, feature] = point[feature] * (weight if feature > _TIME else 1)


@fast_kernel
def _put_farthest_first(points: np.ndarray, count: int) -> None:
    """Any leading part of the result is a farthest-point sample, so a model only has to slice."""
    x, y = points[:, _X].copy(), points[:, _Y].copy()
    time = points[:, _TIME] * np.float32(WINDOW_AS_PIXELS)
    nearest = np.full(len(points), 1e12, np.float32)
    # Distances are not negative, so their bits order as they do, and integers vectorise.
    bits = nearest.view(np.int32)
    for done in range(1, count):
        last_x, last_y, last_time = x[done - 1], y[done - 1], time[done - 1]
        largest = np.int32(0)
        for index in range(np.uint64(done), np.uint64(len(points))):
            squared = (x[index] - last_x) ** 2 + (y[index] - last_y) ** 2
            nearest[index] = min(nearest[index], squared + (time[index] - last_time) ** 2)
        for index in range(np.uint64(done), np.uint64(len(points))):
            largest = max(largest, bits[index])
        best = done
        while bits[best] != largest:
            best += 1
        for values in (x, y, time, nearest):
            values[done], values[best] = values[best], values[done]
        for feature in range(points.shape[1]):
            column = points[:, feature]
            column[done], column[best] = column[best], column[done]
