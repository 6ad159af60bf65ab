"""What runs between the pieces of a split graph, for one view.

Each kernel takes a setting, its inputs' scales and zero points, its inputs, and its outputs.
An input is floats, or bytes that stand for scale × (byte − zero point).
"""

from collections.abc import Callable

import numpy as np

from evpose._util.jit import fast_kernel

_F = np.float32
_HUGE = _F(3e38)
_LANES = 64


@fast_kernel
def _rank(values: np.ndarray, value: np.float32) -> int:
    larger = np.int32(0)
    for index in range(len(values)):
        larger += np.int32(values[index] > value)
    return int(larger)


@fast_kernel
def largest(_count: float, _levels: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Each row is dealt into lanes. Only the lanes with the largest maxima can hold a winner."""
    length, count = values.shape[-1], out.shape[-1]
    lanes = _LANES if length % _LANES == 0 and count <= _LANES else length
    rows = values.reshape(-1, length // lanes, lanes)
    winners = out.reshape(len(rows), count)
    maxima, kept, places = np.empty(lanes, _F), np.empty(length + 1, _F), np.empty(length + 1, "i8")
    for number, row in enumerate(rows):
        maxima[:] = -_HUGE
        for dealt in row:
            for lane in range(lanes):
                maxima[lane] = max(maxima[lane], dealt[lane])
        bar = _HUGE
        for maximum in maxima:
            bar = min(bar, maximum if _rank(maxima, maximum) < count else bar)
        # Values at the bar only make up the number, so any amount of ties takes no longer.
        above, tied = np.uint64(0), count
        for lane in range(lanes):
            if maxima[lane] > bar:
                for turn in range(len(row)):
                    kept[above], places[above] = row[turn, lane], turn * lanes + lane
                    above += np.uint64(row[turn, lane] > bar)
            elif maxima[lane] == bar and tied > 0:
                tied -= 1
                for turn in range(len(row)):
                    if row[turn, lane] == bar:
                        winners[number, tied] = turn * lanes + lane
        candidates, found = kept[:above], 0
        for index, value in enumerate(candidates):
            ties = 0
            for earlier in range(index):
                ties += candidates[earlier] == value
            if _rank(candidates, value) + ties < count:
                winners[number, found] = places[index]
                found += 1


@fast_kernel
def _exp(power: np.float32) -> np.float32:
    """For powers up to zero. Unlike math.exp, this vectorises."""
    x = max(power, _F(-20)) * _F(1 / 64)
    result = _F(1) + x * (_F(1) + x * (_F(1 / 2) + x * (_F(1 / 6) + x * _F(1 / 24))))
    for _ in range(6):
        result *= result
    return result


@fast_kernel
def attend(
    gain: float, levels: np.ndarray, scores: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    _, points, neighbours, channels = scores.shape
    values, means = values.reshape(scores.shape), out.reshape(points, channels)
    peaks, totals, sums = np.empty(channels, _F), np.empty(channels, _F), np.empty(channels, _F)
    sharpness, scale, zero = _F(gain * levels[0, 0]), _F(levels[1, 0]), _F(levels[1, 1])
    for point in range(points):
        peaks[:], totals[:], sums[:] = -_HUGE, 0, 0
        for score in scores[0, point]:
            for channel in range(channels):
                peaks[channel] = max(peaks[channel], _F(score[channel]))
        for neighbour in range(neighbours):
            score, value = scores[0, point, neighbour], values[0, point, neighbour]
            for channel in range(channels):
                weight = _exp((_F(score[channel]) - peaks[channel]) * sharpness)
                totals[channel] += weight
                sums[channel] += weight * _F(value[channel])
        for channel in range(channels):
            means[point, channel] = scale * (sums[channel] / totals[channel] - zero)


@fast_kernel
def pool_slices(
    slope: float, levels: np.ndarray, features: np.ndarray, maxima: np.ndarray, means: np.ndarray
) -> None:
    _, slices, points, channels = features.shape
    maxima, means = maxima.reshape(slices, channels), means.reshape(slices, channels)
    leak, scale, zero = _F(slope), _F(levels[0, 0]), _F(levels[0, 1])
    for number in range(slices):
        peaks, sums = maxima[number], means[number]
        peaks[:], sums[:] = -_HUGE, 0
        for point in features[0, number]:
            for channel in range(channels):
                value = _F(point[channel]) - zero
                value = max(value, leak * value)
                peaks[channel] = max(peaks[channel], value)
                sums[channel] += value
        for channel in range(channels):
            peaks[channel] *= scale
            sums[channel] *= scale / _F(points)


@fast_kernel
def pool_neighbours(
    _setting: float, levels: np.ndarray, rows: np.ndarray, neighbours: np.ndarray, out: np.ndarray
) -> None:
    scale, zero, channels = _F(levels[0, 0]), _F(levels[0, 1]), rows.shape[1]
    peaks = np.empty_like(rows[0])
    for centre, numbers in enumerate(neighbours[0]):
        for turn, number in enumerate(numbers):
            row = rows[number]
            for channel in range(channels):
                peaks[channel] = max(peaks[channel], row[channel]) if turn else row[channel]
        for channel in range(channels):
            out[0, centre, channel] = scale * (_F(peaks[channel]) - zero)


KERNELS: dict[str, Callable[..., None]] = {
    "largest": largest,
    "attend": attend,
    "pool_slices": pool_slices,
    "pool_neighbours": pool_neighbours,
}
