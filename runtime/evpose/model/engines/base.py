"""What every back end provides."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Engine(Protocol):
    """Runs one graph. Its buffers are allocated once: fill `inputs`, then call `run`."""

    inputs: list[np.ndarray]

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        """Return the outputs, which the next call overwrites.

        Only the first `rows` rows of the inputs matter, and the outputs have at least those.
        """


def batch_sizes(most: int) -> list[int]:
    """The few sizes that a GPU's work is recorded for: powers of two, and `most`."""
    return [*(2**power for power in range((most - 1).bit_length())), most]


def fitting_size(sizes: Sequence[int], rows: int | None) -> int:
    """The smallest of some rising sizes that holds `rows`, or the largest for None."""
    return sizes[-1 if rows is None else bisect_left(sizes, rows)]
