"""Drops hot pixels, flicker and background activity, with nothing to tune."""

import math

import numpy as np

from evpose._util.jit import LOOK_AHEAD, Record, int64, kernel, prefetch
from evpose.config import DenoiseConfig, as_record
from evpose.events import EVENT_DTYPE, Size

# A pixel is one word, so that a large sensor stays in the cache: the tick at which it last fired,
# and for how many ticks it has been busy. Differences survive the ticks' wrap.
_TICK_BITS, _BUSY_BITS = 8, 11
_TICK_MASK, _BUSY_MASK = (1 << 32 - _BUSY_BITS) - 1, (1 << _BUSY_BITS) - 1
# A hot pixel's tick is put back by this much, so that it supports no neighbour.
_LONG_AGO = _TICK_MASK // 2 + 1
# So many rows are interleaved, which puts a pixel's neighbours on its own page of memory.
_BAND = 16

_BUSY_CAP = 500_000 >> _TICK_BITS

# The noise is measured as the rate of the quieter regions, which a person does not cover.
_REGIONS = 8
_QUIET_REGION = 22

_CLOCK_START_US = 1_000_000
_STATE = np.dtype([("started", "?"), ("origin", "i8"), ("measured", "i8"), ("noise_hz", "f8")])


class Denoiser:
    """A causal filter whose result does not depend on how the events are cut into packets.

    A pixel that keeps firing without a pause is hot, or sees a lamp: no limb does that for long.
    Any other event needs a neighbour that fired shortly before, as in Delbruck's background
    activity filter. "Shortly" shrinks as the noise grows.
    """

    def __init__(self, size: Size, config: DenoiseConfig = DenoiseConfig()) -> None:  # noqa: B008
        self._config, self._record = config, as_record(config)
        width, height = size
        band, row = np.divmod(np.arange(height + 2), _BAND)
        self._rows = band * _BAND * (width + 2) + row
        self._pixels = np.zeros((band[-1] + 1) * _BAND * (width + 2), np.uint32)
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
            self._rows,
            self._region_of_x,
            self._region_of_y,
            self._region_counts,
            self._state,
            self._record,
        )
        return kept[:count]

    @property
    def residual_hz(self) -> float:
        """The background noise that still passes, in events a second for each pixel."""
        noise_hz = self._noise_hz.item()
        supported = -math.expm1(-8e-6 * noise_hz * self._config.longest_support_us)
        return noise_hz * min(self._config.noise_passed, supported)


@kernel
def _support_ticks(noise_hz: float, config: Record) -> int:
    wanted_us = -math.log(1 - config.noise_passed) * 1e6 / (8 * noise_hz + 1e-9)
    return int(min(config.longest_support_us, wanted_us)) >> _TICK_BITS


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
    rows: np.ndarray,
    region_of_x: np.ndarray,
    region_of_y: np.ndarray,
    region_counts: np.ndarray,
    states: np.ndarray,
    config: Record,
) -> int:
    pause, hot_after = config.pause_us >> _TICK_BITS, config.hot_after_us >> _TICK_BITS
    measure_every_us = config.measure_noise_every_us
    state = states[0]
    if not state.started and len(events):
        state.started = True
        state.origin = events[0].t - _CLOCK_START_US
        state.measured = events[0].t
    region_area = len(region_of_x) * len(region_of_y) / len(region_counts)
    support = _support_ticks(state.noise_hz, config)
    address = int64(pixels.ctypes.data)
    count = 0
    for index in range(len(events)):
        event = events[index]
        # Noise on a large sensor misses the cache with every event.
        soon = events[np.uint64(min(index + LOOK_AHEAD, len(events) - 1))]
        for column in range(3):
            prefetch(address + 4 * (rows[soon.y + 1] + (soon.x + column) * _BAND))
        if event.t - state.measured >= measure_every_us:
            seconds = (event.t - state.measured) * 1e-6
            state.noise_hz = _quiet_count(region_counts) / (region_area * seconds)
            support = _support_ticks(state.noise_hz, config)
            state.measured = event.t
            region_counts[:] = 0

        now = (event.t - state.origin) >> _TICK_BITS
        above, level, below = rows[event.y], rows[event.y + 1], rows[event.y + 2]
        own = np.uint64(level + (event.x + 1) * _BAND)
        busy = pixels[own] & _BUSY_MASK
        gap = now + _LONG_AGO * (busy > hot_after) - (pixels[own] >> _BUSY_BITS) & _TICK_MASK
        busy = min(max(busy + min(gap, 3 * pause - 2 * gap), 0), _BUSY_CAP)
        pixels[own] = (now + _LONG_AGO * (busy > hot_after)) << _BUSY_BITS | busy
        if busy > hot_after:
            continue

        region_counts[region_of_y[event.y] + region_of_x[event.x]] += 1
        newest, least_age = now << _BUSY_BITS | _BUSY_MASK, np.uint32(0xFFFFFFFF)
        for column in range(3):
            across = (event.x + column) * _BAND
            for row in (above, below, above if column == 1 else level):
                least_age = min(least_age, np.uint32(newest - pixels[np.uint64(row + across)]))
        kept[count] = event
        count += int64(least_age >> _BUSY_BITS <= support)
    return count
