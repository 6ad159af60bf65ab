"""Drops hot pixels, flicker and background activity, with nothing to tune."""

import math

import numpy as np

from evpose.events import EVENT_DTYPE, Size
from evpose.jit import int64, kernel

# A pixel that keeps firing without a pause is hot, or sees a lamp: no limb does that for long.
_PAUSE_US = 20_000
_HOT_AFTER_US = 300_000
_BUSY_CAP_US = 500_000

# An event needs a neighbour that fired shortly before. "Shortly" shrinks as the noise grows,
# so that the share of noise that passes stays the same.
_LONGEST_SUPPORT_US = 70_000
_NOISE_PASSED = 0.15

# The noise is measured as the rate of the quieter regions, which a person does not cover.
_REGIONS = 8
_QUIET_REGION = 22
_MEASURE_EVERY_US = 100_000

_FIRED, _BUSY, _SUPPORTED = 0, 1, 2
_CLOCK_START = 1 << 30
_STATE = np.dtype([("started", "?"), ("origin", "i8"), ("measured", "i8"), ("noise_hz", "f8")])


class Denoiser:
    """A causal filter whose result does not depend on how the events are cut into packets."""

    def __init__(self, size: Size) -> None:
        width, height = size
        self._pixels = np.zeros((height + 2, width + 2, 3), np.uint32)
        self._region_of_x = np.arange(width) * _REGIONS // width
        self._region_of_y = np.arange(height) * _REGIONS // height * _REGIONS
        self._region_counts = np.zeros(_REGIONS * _REGIONS, np.int64)
        self._state = np.zeros(1, _STATE)
        self._noise_hz = self._state["noise_hz"]

    def __call__(self, events: np.ndarray) -> np.ndarray:
        """Return the events that pass. They must lie on the sensor and be in order of time."""
        kept = np.empty(len(events), EVENT_DTYPE)
        count = _filter(
            events,
            kept,
            self._pixels,
            self._region_of_x,
            self._region_of_y,
            self._region_counts,
            self._state,
        )
        return kept[:count]

    @property
    def residual_hz(self) -> float:
        """The background noise that still passes, in events a second for each pixel."""
        noise_hz = self._noise_hz.item()
        return noise_hz * min(_NOISE_PASSED, -math.expm1(-8e-6 * noise_hz * _LONGEST_SUPPORT_US))


@kernel
def _support_us(noise_hz: float) -> float:
    return min(_LONGEST_SUPPORT_US, -math.log(1 - _NOISE_PASSED) * 1e6 / (8 * noise_hz + 1e-9))


@kernel
def _quiet_count(counts: np.ndarray) -> int:
    """The count of rank `_QUIET_REGION`. A plain loop compiles far faster than numpy.sort."""
    best = 0
    for count in counts:
        smaller = 0
        for other in counts:
            smaller += other < count
        if smaller <= _QUIET_REGION:
            best = max(best, count)
    return best


@kernel
def _filter(
    events: np.ndarray,
    kept: np.ndarray,
    pixels: np.ndarray,
    region_of_x: np.ndarray,
    region_of_y: np.ndarray,
    region_counts: np.ndarray,
    states: np.ndarray,
) -> int:
    state = states[0]
    if not state.started and len(events):
        state.started = True
        state.origin = events[0].t - _CLOCK_START
        state.measured = events[0].t
    region_area = len(region_of_x) * len(region_of_y) / len(region_counts)
    support_us = int(_support_us(state.noise_hz))
    count = 0
    for index in range(len(events)):
        event = events[index]
        if event.t - state.measured >= _MEASURE_EVERY_US:
            seconds = (event.t - state.measured) * 1e-6
            state.noise_hz = _quiet_count(region_counts) / (region_area * seconds)
            support_us = int(_support_us(state.noise_hz))
            state.measured = event.t
            region_counts[:] = 0

        # Times are kept in 32 bits, to halve the cache traffic; differences survive the wrap.
        now = np.uint32(event.t - state.origin)
        x, y = event.x + 1, event.y + 1
        gap = int64(np.uint32(now - pixels[y, x, _FIRED]))
        busy = int64(pixels[y, x, _BUSY]) + min(gap, 3 * _PAUSE_US - 2 * gap)
        busy = min(max(busy, 0), _BUSY_CAP_US)
        pixels[y, x, _FIRED] = now
        pixels[y, x, _BUSY] = busy
        if busy > _HOT_AFTER_US:
            continue

        region_counts[region_of_y[event.y] + region_of_x[event.x]] += 1
        supported_at = pixels[y, x, _SUPPORTED]
        for row in range(y - 1, y + 2):
            for column in range(x - 1, x + 2):
                pixels[row, column, _SUPPORTED] = now
        pixels[y, x, _SUPPORTED] = supported_at
        kept[count] = event
        count += int64(np.uint32(now - supported_at) <= support_us)
    return count
