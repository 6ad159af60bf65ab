"""The worst timing that a stream can have: what remains of one that was stored as pictures."""

from dataclasses import dataclass

import numpy as np

from evpose._util.jit import kernel
from evpose_sdk.sim.render import COORDINATE, T_SHIFT, X_SHIFT, Y_SHIFT

_REACH = 3


@dataclass(frozen=True)
class Snapshots:
    """Each period shows only its newest edges, blurred, as events spread over a period."""

    period_us: int = 100_000
    overlap: int = 20  #: an edge is forgotten once so many pixels near it have fired
    floor: float = 0.2  #: what is fainter than this, after the blur, is lost
    gain: float = 8.0  #: the events that a pixel of full brightness gives
    delay: float = 1.0  #: in periods. At one, no event comes before the picture that it is from.

    def redraw(
        self, packed: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        packed = np.sort(packed)
        periods = (packed >> T_SHIFT) // self.period_us
        redrawn = [packed[:0]]
        for part in np.split(packed, np.flatnonzero(np.diff(periods)) + 1) if len(packed) else []:
            addresses, brightness = _picture(part, shape, self.overlap, self.floor)
            addresses = np.repeat(addresses, rng.poisson(self.gain * brightness))
            start_us = round(((part[0] >> T_SHIFT) // self.period_us + self.delay) * self.period_us)
            t = start_us + rng.integers(0, self.period_us, len(addresses))
            redrawn.append(t << T_SHIFT | addresses | rng.integers(0, 2, len(addresses)))
        return np.concatenate(redrawn)


@kernel
def _picture(
    packed: np.ndarray, shape: tuple[int, ...], overlap: int, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    later = np.zeros((shape[0] + 2 * _REACH, shape[1] + 2 * _REACH), np.uint8)
    seen = np.zeros(shape, np.bool_)
    blurred = np.zeros(shape, np.uint8)
    lit, count = np.empty(9 * len(packed), np.int64), 0
    for word in packed[::-1]:
        x, y = word >> X_SHIFT & COORDINATE, word >> Y_SHIFT & COORDINATE
        if seen[y, x]:
            continue
        seen[y, x] = True
        if later[y + _REACH, x + _REACH] < overlap:
            for row in range(max(y - 1, 0), min(y + 2, shape[0])):
                for column in range(max(x - 1, 0), min(x + 2, shape[1])):
                    lit[count] = row << Y_SHIFT | column << X_SHIFT
                    count += blurred[row, column] == 0
                    blurred[row, column] += (1 + (row == y)) * (1 + (column == x))
        for row in range(2 * _REACH + 1):
            for column in range(2 * _REACH + 1):
                later[np.uint64(y + row), np.uint64(x + column)] += 1
    brightness = np.empty(count)
    for index, word in enumerate(lit[:count]):
        level = blurred[word >> Y_SHIFT, word >> X_SHIFT & COORDINATE] / 16
        brightness[index] = level * (level > floor)
    return lit[:count], brightness
