"""What every back end provides."""

from typing import Protocol

import numpy as np


class Engine(Protocol):
    """Runs one graph. Its buffers are allocated once: fill `inputs`, then call `run`."""

    inputs: list[np.ndarray]

    def run(self) -> list[np.ndarray]:
        """Return the outputs, which the next call overwrites."""
