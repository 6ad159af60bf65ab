"""Where the detector looks: at everyone who moves, and where activity has no explanation."""

import math

import numpy as np

from evpose._util.jit import Record, boolean, kernel
from evpose.detection.search import SEARCHED, next_search
from evpose.frontend.activity import Activity
from evpose.geometry.camera import upright_turn
from evpose.geometry.silhouette import square_round
from evpose.scene import ENDED, MAX_TRACKS, NOBODY, SceneState
from evpose.tracking.views import is_walking

#: A square (left, top, width, height), measured between pixel edges, and then turned clockwise
#: about its middle by `turn` radians. One of negative width shows its content mirrored.
#: A `wide` one checks that a poor view has the whole of its person, and not only a part.
ROI = np.dtype(
    [("camera", "i8"), ("track", "i8"), ("box", "f8", (4,)), ("turn", "f8"), ("wide", "i8")]
)

_SEARCHES = np.dtype([("credit", "f8"), ("tracks", "i8"), ("now_s", "f8")])
_MOST_SEARCHES_A_STEP = 2
# Multiples of these, less their whole parts, cover a square evenly.
_DITHER_STEPS = (0.7549, 0.5698)


class RoiChooser:
    """`whole_views` is for a detector that always sees all of a camera, and gets one ROI each."""

    def __init__(self, activity: Activity, whole_views: bool) -> None:
        self._whole_views = whole_views
        self._rois = np.zeros(MAX_TRACKS * len(activity.grids) + _MOST_SEARCHES_A_STEP, ROI)
        self._searches = np.zeros(1, _SEARCHES)[0]
        self._searched = np.zeros(activity.levels.shape, SEARCHED)
        self._searched["last_s"] = -1e9

    def __call__(self, scene: SceneState, activity: Activity, elapsed_s: float) -> np.ndarray:
        """The ROIs of this instant, which the next call overwrites."""
        memory = self._searches, self._searched
        count = _choose(scene, activity, elapsed_s, *memory, self._rois)
        rois = self._rois[:count]
        if self._whole_views:
            oldest_first = rois[np.argsort(_seniority(scene, rois), kind="stable")]
            rois = oldest_first[np.unique(oldest_first["camera"], return_index=True)[1]]
            rois["turn"] = 0
        return rois


def _seniority(scene: SceneState, rois: np.ndarray) -> np.ndarray:
    return np.where(rois["track"] == NOBODY, np.inf, scene.tracks["serial"][rois["track"]])


@kernel
def _choose(
    scene: SceneState,
    activity: Activity,
    elapsed_s: float,
    searches: Record,
    searched: np.ndarray,
    rois: np.ndarray,
) -> int:
    count, busy, config, optics, rig = 0, False, scene.config[0], scene.optics, scene.rig
    for row in range(MAX_TRACKS):
        if scene.tracks[row].stage == ENDED:
            continue
        busy |= scene.tracks[row].id > 0 and scene.tracks[row].moving
        for camera in range(len(optics)):
            view = scene.views[row, camera]
            if view.due:
                _aim_at(view, _squared(view.turn, config.roi), config, rois[count])
                rois[count].camera, rois[count].track = camera, row
                count += 1

    searches.now_s += elapsed_s
    searches.credit += elapsed_s * (config.search.busy_hz if busy else config.search.idle_hz)
    # Where one person has just been found, there may be more.
    searches.credit += scene.counters[0].ids - searches.tracks
    searches.credit = min(searches.credit, 1 if busy else _MOST_SEARCHES_A_STEP)
    searches.tracks = scene.counters[0].ids
    while searches.credit > 1 - 1e-9:
        searches.credit -= 1
        camera, x, y, side = next_search(
            scene.tracks, scene.views, scene.keypoints, activity, searches.now_s,
            searched, config.search,
        )  # fmt: skip
        if camera == NOBODY:
            break
        roi = rois[count]
        roi.camera, roi.track, roi.wide = camera, NOBODY, False
        roi.turn = _squared(upright_turn(optics[camera], rig[camera].down, x, y), config.roi)
        set_square(roi.box, x, y, side, boolean(False))
        count += 1
    return count


@kernel
def _squared(turn: float, config: Record) -> float:
    """A turn, or the nearest of the sensor's own axes where that is close."""
    square = math.floor(turn / (math.pi / 2) + 0.5) * (math.pi / 2)
    return square if abs(turn - square) < math.radians(config.least_turn_deg) else turn


@kernel
def _aim_at(view: Record, turn: float, config: Record, roi: Record) -> None:
    """A settled view's ROI moves a little each time, and is mirrored every other time.

    Successive detections then err differently, and their errors average out.
    """
    x, y, side = square_round(view.expected, turn)
    number = view.detections if view.active else 0
    poor = view.settled and view.quality < config.roi.poor_quality
    roi.wide = poor and number % config.roi.wide_every == 0
    if roi.wide:
        side *= config.roi.wide_zoom
    elif view.settled:
        right = side * config.roi.dither * (number * _DITHER_STEPS[0] % 1 - 0.5)
        down = side * config.roi.dither * (number * _DITHER_STEPS[1] % 1 - 0.5)
        walking = is_walking(view, config)
        x, y = x + right, y + down
        side *= config.roi.walking_zoom if walking else config.roi.standing_zoom
    roi.turn = turn
    set_square(roi.box, x, y, side, view.settled and number % 2 == 1)


@kernel
def set_square(box: np.ndarray, x: float, y: float, side: float, mirrored: bool) -> None:
    """Centre a box on a pixel."""
    box[2], box[3] = -side if mirrored else side, side
    box[0], box[1] = x + 0.5 - box[2] / 2, y + 0.5 - side / 2


@kernel
def to_sensor(box: np.ndarray, cos: float, sin: float, u: float, v: float) -> tuple[float, float]:
    """From shares of a turned box's width and height to the sensor's pixels."""
    right, down = (u - 0.5) * box[2], (v - 0.5) * box[3]
    x, y = box[0] + box[2] / 2 - 0.5, box[1] + box[3] / 2 - 0.5
    return x + cos * right - sin * down, y + sin * right + cos * down
