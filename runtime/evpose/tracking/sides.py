"""Settles which of a person's sides is left. A front and a back fire much the same events."""

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import dot, load
from evpose.scene import (
    NOBODY,
)
from evpose.tracking.views import (
    is_moving,
    settled_count,
    swap_sides,
)


@kernel
def hear_lifter(views: np.ndarray, shapes: np.ndarray, step_s: float, config: Record) -> None:
    """Add the lifter's votes to one person's evidence, if several cameras have them.

    From one view of real people, the detector tells sides better.
    """
    for camera in range(len(views) if settled_count(views) > 1 else 0):
        view, shape = views[camera], shapes[camera]
        if view.used and shape.serial == view.serial and is_moving(view, config):
            gain = config.sides.narrow_lifter_gain
            if shape.partner != NOBODY:
                cosine = dot(load(shape.axes[2]), load(shapes[shape.partner].axes[2]))
                if 1 - cosine**2 > config.sides.wide_sine**2:
                    gain = config.sides.lifter_gain
            view.swapped += gain * shape.swapped * step_s


@kernel
def settle_sides(views: np.ndarray, keypoints: np.ndarray, config: Record) -> None:
    """Swap a view's left and right once its evidence says so, or all views' once their sum does."""
    total, least = 0.0, np.inf
    for camera in range(len(views)):
        if views[camera].settled:
            total, least = total + views[camera].swapped, min(least, views[camera].swapped)
    for camera in range(len(views)):
        together = total > config.to_swap and least > 0
        if views[camera].settled and (together or views[camera].swapped > config.to_swap):
            swap_sides(views[camera], keypoints[camera])
