"""A person in an image, as their keypoints (13, 2) and the lines between them."""

import math

import numpy as np

from evpose._util.jit import fast_kernel
from evpose.skeleton import BONES, JOINT_COUNT, MIRROR, TRUNK

# The detector was trained on squares of this shape.
_MARGIN = 1.3
#: A detector may see only this much of a square's width.
_NARROWEST = 0.75
_SMALLEST_SIDE = 32.0

# With the trunk's diagonals, which fill it.
_LINES = np.concatenate([BONES, [[1, 6], [2, 5]]])
_F = np.float32


@fast_kernel
def square_round(pixels: np.ndarray, turn: float) -> tuple[float, float, float]:
    """The middle and side of the turned square that holds a pose, with room for it to move."""
    cos, sin = math.cos(turn), math.sin(turn)
    left = top = 1e30
    right = bottom = -1e30
    for joint in range(JOINT_COUNT):
        x = cos * pixels[joint, 0] + sin * pixels[joint, 1]
        y = cos * pixels[joint, 1] - sin * pixels[joint, 0]
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    # Measured along the body, so that the square does not zoom in on someone who crouches.
    stature = 0.0
    for upper, lower in ((0, 5), (0, 6), (5, 9), (6, 10), (9, 11), (10, 12)):
        across, down = pixels[upper, 0] - pixels[lower, 0], pixels[upper, 1] - pixels[lower, 1]
        stature += math.sqrt(across**2 + down**2) / 2
    side = _MARGIN * max((right - left) / _NARROWEST, bottom - top, 0.9 * stature)
    x, y = (left + right) / 2, (top + bottom) / 2
    return cos * x - sin * y, sin * x + cos * y, max(side, _SMALLEST_SIDE)


@fast_kernel
def trunk_middle(pixels: np.ndarray) -> tuple[float, float]:
    x = y = 0.0
    for joint in TRUNK:
        x, y = x + pixels[joint, 0], y + pixels[joint, 1]
    return x / len(TRUNK), y / len(TRUNK)


@fast_kernel
def trunks_apart(first: np.ndarray, second: np.ndarray) -> float:
    """How far two trunks are from each other, whichever way they face."""
    total = 0.0
    for joint in TRUNK:
        other = MIRROR[joint]
        across = first[joint, 0] + first[other, 0] - second[joint, 0] - second[other, 0]
        down = first[joint, 1] + first[other, 1] - second[joint, 1] - second[other, 1]
        total += math.sqrt(across**2 + down**2) / 2
    return total / len(TRUNK)


@fast_kernel
def poses_apart(first: np.ndarray, second: np.ndarray) -> float:
    """The mean distance between two poses' joints, whichever way they face."""
    direct = mirrored = 0.0
    for joint in range(JOINT_COUNT):
        x, y, other = first[joint, 0], first[joint, 1], MIRROR[joint]
        direct += math.sqrt((x - second[joint, 0]) ** 2 + (y - second[joint, 1]) ** 2)
        mirrored += math.sqrt((x - second[other, 0]) ** 2 + (y - second[other, 1]) ** 2)
    return min(direct, mirrored) / JOINT_COUNT


@fast_kernel
def lower_to_body(pixels: np.ndarray, unit: float, points: np.ndarray, squares: np.ndarray) -> None:
    """Lower each of `squares` to the squared distance from one of `points` (2, n) to the body.

    Distances are multiples of `unit` pixels. The arrays are float32, for speed.
    """
    xs, ys, scale = points[0], points[1], _F(1 / unit**2)
    for line in range(len(_LINES)):
        first, second = _LINES[line, 0], _LINES[line, 1]
        start_x, start_y = _F(pixels[first, 0]), _F(pixels[first, 1])
        run_x, run_y = _F(pixels[second, 0]) - start_x, _F(pixels[second, 1]) - start_y
        reach = _F(1) / (run_x * run_x + run_y * run_y + _F(1e-6))
        for index in range(len(squares)):
            x, y = xs[index] - start_x, ys[index] - start_y
            along = min(max((x * run_x + y * run_y) * reach, _F(0)), _F(1))
            x, y = x - along * run_x, y - along * run_y
            squares[index] = min(squares[index], (x * x + y * y) * scale)
