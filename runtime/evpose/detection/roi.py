"""Where the detector looks. A box is (left, top, width, height), measured between pixel edges.

One of negative width shows its content mirrored.
"""

import math

import numpy as np

from evpose._util.jit import kernel
from evpose.events import Size

_MARGIN = 1.3
#: A detector may see only this much of a square's width.
_NARROWEST = 0.75
_SMALLEST_SIDE = 32.0
_STANDING_SHARE, _WALKING_SHARE, _DITHER = 0.87, 0.97, 0.06
# Multiples of these, less their whole parts, cover a square evenly.
_DITHER_STEPS = (0.7549, 0.5698)


@kernel
def box_round(pixels: np.ndarray) -> np.ndarray:
    """The square that holds a pose, with room for it to move."""
    left = top = np.inf
    right = bottom = -np.inf
    for x, y in pixels:
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    # Measured along the body, so that the crop does not zoom in on someone who crouches.
    stature = 0.0
    for upper, lower in ((0, 5), (0, 6), (5, 9), (6, 10), (9, 11), (10, 12)):
        across, down = pixels[upper, 0] - pixels[lower, 0], pixels[upper, 1] - pixels[lower, 1]
        stature += math.hypot(across, down) / 2
    side = max(
        _MARGIN * max((right - left) / _NARROWEST, bottom - top, 0.9 * stature), _SMALLEST_SIDE
    )
    return np.array([(left + right + 1 - side) / 2, (top + bottom + 1 - side) / 2, side, side])


@kernel
def dithered(box: np.ndarray, number: int, walking: bool) -> np.ndarray:
    """The box for one more look at someone who is followed.

    Errors make a pose look larger, so it is tighter, unless they need room to move. It also moves
    a little each time, and is mirrored every other time, so that successive looks err differently
    and their errors average out.
    """
    left, top, side, _ = box
    share = _WALKING_SHARE if walking else _STANDING_SHARE
    left += side * ((1 - share) / 2 + _DITHER * (number * _DITHER_STEPS[0] % 1 - 0.5))
    top += side * ((1 - share) / 2 + _DITHER * (number * _DITHER_STEPS[1] % 1 - 0.5))
    side *= share
    return np.array([left + side, top, -side, side] if number % 2 else [left, top, side, side])


def search_boxes(size: Size) -> np.ndarray:
    """Overlapping squares that cover the view, so that a person of any size fits one of them."""
    boxes = []
    for side in (1.25 * min(size), 0.7 * min(size)):
        lefts, tops = (_spread(length, side) for length in size)
        boxes += [(left, top, side, side) for top in tops for left in lefts]
    return np.array(boxes)


def _spread(length: int, side: float) -> np.ndarray:
    if side >= length:
        return np.array([(length - side) / 2])
    overhang = 0.1 * side
    reach = length + 2 * overhang - side
    return np.linspace(0, reach, math.ceil(reach / (0.45 * side)) + 1) - overhang
