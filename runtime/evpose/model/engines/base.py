"""What every back end provides."""

from typing import Protocol

import numpy as np


class Engine(Protocol):
    """Runs one graph. Its buffers are allocated once: fill `inputs`, then call `run`."""

    inputs: list[np.ndarray]

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        """Return the outputs, which the next call overwrites.

        Only the first `rows` rows of the inputs matter, and the outputs have at least those.
        """
