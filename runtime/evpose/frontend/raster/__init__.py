"""Turns a window of events into a detector's input."""

from typing import Protocol

import numpy as np

from evpose.events import Size
from evpose.frontend.raster.points import PointRaster
from evpose.frontend.raster.surfaces import SurfaceRaster
from evpose.model.spec import InputSpec, PointSpec


class Raster(Protocol):
    """One camera's window. A box is (left, top, width, height), measured between pixel edges."""

    def add(self, events: np.ndarray) -> None:
        """Take denoised events, in order of time."""

    def draw(self, t_us: int, box: np.ndarray, out: np.ndarray, turn: float = 0.0) -> np.ndarray:
        """Fill `out` with the input for the instant `t_us`, and return the box that it shows.

        The box is turned clockwise about its middle by `turn` radians. A point cloud always shows
        the whole view, unturned. Several threads may draw surfaces at once.
        """


def make_raster(spec: InputSpec, size: Size) -> Raster:
    return PointRaster(spec, size) if isinstance(spec, PointSpec) else SurfaceRaster(spec, size)
