"""The search for new people, where there is activity that no track explains."""

import numpy as np

from evpose._util.jit import Record, fast_kernel
from evpose.frontend.activity import Activity, blocks_near
from evpose.geometry.silhouette import lower_to_body
from evpose.scene import ENDED, NOBODY
from evpose.skeleton import TRUNK

SEARCHED = np.dtype([("last_s", "f8"), ("tries", "i8")])

_MEAN_SHIFTS = 3
# As shares of the ROI's side: the activity that draws it, and that which it has then searched.
_DRAWN_BY, _COVERED = 0.35, 0.25


@fast_kernel
def next_search(
    tracks: np.ndarray,
    views: np.ndarray,
    keypoints: np.ndarray,
    activity: Activity,
    now_s: float,
    searched: np.ndarray,
    config: Record,
) -> tuple[int, float, float, float]:
    """The camera, middle and side of the ROI with most to find out, or `NOBODY`.

    `searched` (cameras, blocks) of `SEARCHED` has each block's past searches. A place is tried
    with a large ROI first, since a small one would take a limb for a person.
    """
    best, best_promise, best_x, best_y, best_side = NOBODY, 0.0, 0.0, 0.0, 0.0
    best_tries = 0
    levels = np.empty(activity.levels.shape[1], np.float32)
    for camera in range(len(activity.grids)):
        grid = activity.grids[camera]
        if grid.total <= config.least_activity:
            continue
        for block in range(len(levels)):
            levels[block] = activity.levels[camera, block]
        _clear_explained(tracks, views, keypoints, camera, grid, config, levels)
        promise, x, y, side, tries = _best_place(grid, levels, now_s, searched[camera], config)
        if promise > best_promise:
            best, best_promise, best_x, best_y, best_side = camera, promise, x, y, side
            best_tries = tries
    if best != NOBODY:
        grid = activity.grids[best]
        top, bottom, left, right = blocks_near(grid, best_x, best_y, _COVERED * best_side)
        for row in range(top, bottom):
            for column in range(left, right):
                place = searched[best, row * grid.columns + column]
                place.last_s, place.tries = now_s, best_tries + 1
    return best, best_x, best_y, best_side


@fast_kernel
def _clear_explained(
    tracks: np.ndarray,
    views: np.ndarray,
    keypoints: np.ndarray,
    camera: int,
    grid: Record,
    config: Record,
    levels: np.ndarray,
) -> None:
    blocks, count = np.empty(len(levels), np.int64), 0
    for block in range(grid.rows * grid.columns):
        blocks[count] = block
        count += levels[block] > 0
    points, squares = np.empty((2, count), np.float32), np.empty(count, np.float32)
    for index in range(count):
        squares[index] = 1
    for row in range(len(tracks)):
        view = views[row, camera]
        if tracks[row].stage == ENDED or not (tracks[row].solid and view.inside):
            continue
        ahead_x = ahead_y = 0.0
        for joint in TRUNK:
            velocity = keypoints[row, camera, joint].velocity
            ahead_x += view.active * velocity[0] * config.trail_s / len(TRUNK)
            ahead_y += view.active * velocity[1] * config.trail_s / len(TRUNK)
        for past in range(2):
            for index in range(count):
                down, across = divmod(blocks[index], grid.columns)
                points[0, index] = (across + 0.5) * grid.block + past * ahead_x
                points[1, index] = (down + 0.5) * grid.block + past * ahead_y
            reach = config.explained_reach * view.side + grid.block / 2
            lower_to_body(view.expected, reach, points, squares)
    for index in range(count):
        levels[blocks[index]] *= squares[index] >= 1


@fast_kernel
def _best_place(
    grid: Record,
    levels: np.ndarray,
    now_s: float,
    searched: np.ndarray,
    config: Record,
) -> tuple[float, float, float, float, int]:
    """Start from the busy block that has waited longest, and mean-shift to its cluster's middle."""
    promise, x, y, tries = 0.0, 0.0, 0.0, 0
    for block in range(grid.rows * grid.columns):
        if levels[block] > 0:
            row, column = divmod(block, grid.columns)
            here_x, here_y = (column + 0.5) * grid.block, (row + 0.5) * grid.block
            near, _, _ = _centroid(grid, levels, here_x, here_y, 2.0 * grid.block)
            waited_s = min(now_s - searched[block].last_s, config.longest_wait_s)
            if near > config.least_activity and waited_s * near**0.25 > promise:
                promise, x, y = waited_s * near**0.25, here_x, here_y
                tries = searched[block].tries if waited_s < config.longest_wait_s else 0
    side = config.sides[tries % len(config.sides)] * min(grid.rows, grid.columns) * grid.block
    if promise:
        for _ in range(_MEAN_SHIFTS):
            _, x, y = _centroid(grid, levels, x, y, _DRAWN_BY * side)
    return promise, x, y, side, tries


@fast_kernel
def _centroid(
    grid: Record, levels: np.ndarray, x: float, y: float, radius: float
) -> tuple[float, float, float]:
    top, bottom, left, right = blocks_near(grid, x, y, radius)
    total, across, down = 1e-9, 0.0, 0.0
    for row in range(top, bottom):
        for column in range(left, right):
            level = levels[row * grid.columns + column]
            total, across, down = total + level, across + level * column, down + level * row
    return total, (across / total + 0.5) * grid.block, (down / total + 0.5) * grid.block
