"""Hides other people from the detector, which has learnt to expect one person in an ROI."""

import math

import numpy as np

from evpose._util.jit import Record, fast_kernel
from evpose.detection.roi import to_sensor
from evpose.geometry.silhouette import lower_to_body, trunk_middle
from evpose.scene import ENDED, NOBODY, SceneState

#: Pixels are blanked in squares of this side.
_CELL = 4


@fast_kernel
def blank_others(scene: SceneState, roi: Record, empty_level: int, surfaces: np.ndarray) -> None:
    """Empty the parts of an ROI's `surfaces` that are nearer to someone else than to its person.

    `roi.box` is what they show. Such a Voronoi cell also leaves out the others' fading trails.
    """
    tracks, views, config = scene.tracks, scene.views, scene.config[0].roi
    rows, columns = surfaces.shape[0] // _CELL, surfaces.shape[1] // _CELL
    cos, sin = math.cos(roi.turn), math.sin(roi.turn)
    middle_x, middle_y = to_sensor(roi.box, cos, sin, 0.5, 0.5)
    searching = roi.track == NOBODY or not views[roi.track, roi.camera].settled
    points, others = np.empty((2, 0), np.float32), np.empty(0, np.float32)
    for row in range(len(tracks)):
        view = views[row, roi.camera]
        if (
            row == roi.track
            or tracks[row].stage == ENDED
            or not tracks[row].solid
            or not view.inside
        ):
            continue
        x, y = trunk_middle(view.expected)
        if math.hypot(x - middle_x, y - middle_y) > 0.6 * (roi.box[3] + view.side):
            continue
        if not len(others):
            points = np.empty((2, rows * columns), np.float32)
            others = np.empty(rows * columns, np.float32)
            for cell in range(rows * columns):
                u, v = (cell % columns + 0.5) / columns, (cell // columns + 0.5) / rows
                points[0, cell], points[1, cell] = to_sensor(roi.box, cos, sin, u, v)
                others[cell] = 1e9
        lower_to_body(view.expected, view.side if searching else roi.box[3], points, others)
    if not len(others):
        return
    own = np.empty(len(others), np.float32)
    for cell in range(len(own)):
        own[cell] = config.blanked_reach**2 if searching else 1e9
    if roi.track != NOBODY:
        view = views[roi.track, roi.camera]
        lower_to_body(view.expected, view.side, points, own)
    for cell in range(len(own)):
        if others[cell] < own[cell] and own[cell] > config.kept_reach**2:
            top, left = cell // columns * _CELL, cell % columns * _CELL
            for row in range(top, top + _CELL):
                line = surfaces[row].reshape(-1)
                for at in range(left * surfaces.shape[2], (left + _CELL) * surfaces.shape[2]):
                    line[at] = min(line[at], empty_level)
