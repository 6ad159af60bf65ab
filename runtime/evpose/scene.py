"""What the Tracker knows from one step to the next. All feedback passes through here.

The arrays are made once, with a row for each track that there can be, and each has one writer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.config import TrackerConfig
from evpose.geometry.algebra import ORIGIN, Vector, load, plus
from evpose.geometry.camera import MAX_CAMERAS, Camera
from evpose.geometry.floor import FLOOR_DTYPE
from evpose.skeleton import BONES, JOINT_COUNT, TRUNK

#: So many people are reported, the nearest first. The further rows are for those who come near.
MAX_PEOPLE, MAX_TRACKS = 16, 24
#: A track's life cycle. An ended track's row is free.
ENDED, TENTATIVE, CONFIRMED, COASTING = range(4)
#: What became of a view in this step: it had no ROI, was seen, was not, or someone else was.
UNASKED, SEEN, MISSED, HIDDEN = range(4)
NOBODY = -1

_JOINTS, _PIXELS, _POINTS = (JOINT_COUNT,), (JOINT_COUNT, 2), (JOINT_COUNT, 3)


def _layout(**fields: type | np.dtype | tuple[int, ...]) -> np.dtype:
    """A tuple stands for floats of that shape."""
    return np.dtype(
        [(k, float, v) if isinstance(v, tuple) else (k, v) for k, v in fields.items()], align=True
    )


#: What is known of one camera beyond its calibration.
RIG_STATE = _layout(
    down=(3,),  # gravity in the world, as far as this camera's images show it
    turns=int,  # how often `down` has changed
    finding_up=bool,
    misfit=bool,  # it disagrees with the other cameras
    up=(3,),  # the world's: the same for every camera
)

PERSON_TRACK = _layout(
    stage=int,
    serial=int,  # counts all tracks, and so tells a row's tenants apart
    id=int,  # counts the confirmed ones from 1
    evidence=float,
    unseen_s=float,
    moving=bool,
    proven=bool,  # it has plainly been a whole person
    solid=bool,  # and is there now, so that it explains events and hides others
)

#: One person as one camera has them. Lengths are pixels, or shares of `side`.
VIEW_ESTIMATE = _layout(
    # For every camera: where the person should be, from its own keypoints or from the skeleton.
    expected=_PIXELS,
    inside=float,  # the share of the joints on the sensor; at zero, nothing else is known
    turn=float,  # that makes them upright, as an ROI's
    side=float,  # of the square that holds them
    distance_m=float,
    hidden=_JOINTS,  # from 0 to 1, behind someone else
    crowded=_JOINTS,  # 1 where someone else fires events
    activity=_JOINTS,
    worth=float,
    due=bool,  # it is to get an ROI
    outcome=int,
    presence=float,
    quality=float,  # presence, less a charge for the keypoints' errors; smoothed
    usual_quality=float,  # over the last seconds of movement
    outshone=bool,  # it lies by a better view, and so may be only a part of that person
    miss_weight=float,  # how much it means if the person was not seen
    wait_s=float,  # until a camera that did not see the person is asked again
    # The rest holds while the view is `active`, which means that it has keypoints of its own.
    active=bool,
    serial=int,  # counts all views, as a track's does
    turns=int,
    settled_s=float,
    settled=bool,  # its first detections have agreed, with each other and with the skeleton
    used=bool,  # it is lifted and fused
    detections=int,
    still_s=float,
    standing_s=float,
    stirring=float,  # the share of the joints with activity
    pace=float,  # across the image, smoothed over a few strides, in sides a second
    doubt_s=float,
    twin_s=float,
    misfit=float,
    swapped=float,  # evidence that left and right are the wrong way round
    swaps=int,
    dark=bool,
    witness=int,  # the camera that tells how far a dark view's joints have gone
    anchors=_PIXELS,  # where the witness had them
    drift_m=_JOINTS,
)

#: In pixels and seconds. `error` is the expected distance from the truth.
KEYPOINT = np.dtype(
    [
        ("position", "f8", (2,)),
        ("velocity", "f8", (2,)),
        ("covariance", "f8", (3,)),
        ("error", "f8"),
    ]
)

#: A view's lifted shape. Lengths are multiples of the trunk's distance, which it cannot know.
SHAPE = _layout(
    axes=(3, 3),  # right, down and forward of a camera turned to the person, in the world
    spread=float,
    rays=_POINTS,  # in the world, and reaching one unit forward
    outside=_JOINTS,  # 1 beyond the sensor's edge
    serial=int,  # the view's
    steps=int,
    partner=int,  # the camera that the lifter was also shown
    height=float,
    points=_POINTS,  # from the camera, along the world's axes
    across=_JOINTS,  # expected errors across and along the line of sight
    along=_JOINTS,
    swapped=float,  # log-odds that left and right are the wrong way round
)

#: A person in the world, in metres and seconds.
SKELETON = _layout(
    serial=int,  # the track's
    views=int,  # how many were fused
    sources=int,  # changes whenever they, or their partners, do
    swaps=int,
    fused=_POINTS,
    covariance=(JOINT_COUNT, 3, 3),
    errors=_JOINTS,
    #: For each camera: the trunk's distance, or zero, and its smoothed value and rate.
    distances=(MAX_CAMERAS,),
    ranges=(MAX_CAMERAS, 2),
    #: The whole of it may be nearer to this point, or further, by a share with this deviation.
    viewpoint=(3,),
    scale_error=float,
    height=float,
    height_variance=float,
    lengths=(len(BONES),),
    length_weights=(len(BONES),),
    floor=FLOOR_DTYPE,
    xyz=_POINTS,  # what is reported
    jump=_POINTS,  # what is left of the jump that a change of views caused
    rough_velocity=_POINTS,
    velocity=_POINTS,
)

#: How many tracks, views and ids there have been, and how many tracks there are.
COUNTERS = _layout(tracks=int, views=int, ids=int, live=int)


class SceneState(NamedTuple):
    #: (1,) of `TrackerConfig.record`. Compiled code takes an array far sooner than a record.
    config: np.ndarray
    #: (cameras,) of `OPTICS_DTYPE`, which nothing writes, and of `RIG_STATE`, which health does.
    optics: np.ndarray
    rig: np.ndarray
    #: Tracking writes these: (tracks,), (tracks, cameras), (tracks, cameras, joints) and (1,).
    tracks: np.ndarray
    views: np.ndarray
    keypoints: np.ndarray
    counters: np.ndarray
    #: (tracks, cameras), which lifting writes.
    shapes: np.ndarray
    #: (tracks,) and (1,), which fusion writes.
    skeletons: np.ndarray
    floor: np.ndarray


def empty_scene(cameras: Sequence[Camera], up: np.ndarray, config: TrackerConfig) -> SceneState:
    rig, each = np.zeros(len(cameras), RIG_STATE), (MAX_TRACKS, len(cameras))
    rig["up"], rig["down"] = up, -up
    return SceneState(
        np.array([config.record]),
        np.concatenate([camera.optics for camera in cameras]),
        rig,
        np.zeros(MAX_TRACKS, PERSON_TRACK),
        np.zeros(each, VIEW_ESTIMATE),
        np.zeros((*each, JOINT_COUNT), KEYPOINT),
        np.zeros(1, COUNTERS),
        np.zeros(each, SHAPE),
        np.zeros(MAX_TRACKS, SKELETON),
        np.zeros(1, FLOOR_DTYPE),
    )


@kernel
def trunk_velocity(skeleton: Record) -> Vector:
    total = ORIGIN
    for joint in TRUNK:
        total = plus(total, load(skeleton.velocity[joint]), 1 / len(TRUNK))
    return total


def live_tracks(scene: SceneState) -> int:
    return scene.counters.item()[-1]


def make_up_person(scene: SceneState) -> None:
    """Put someone before every camera, so that a step goes through all of its stages."""
    scene.tracks[0]["stage"], scene.tracks[0]["serial"], scene.counters["live"] = CONFIRMED, 1, 1
    scene.tracks[0]["id"], scene.tracks[0]["evidence"] = 1, 1
    scene.views[["active", "settled", "used", "serial"]][0] = True, True, True, 1
    pixels = np.linspace([4, 2], [12, 14], JOINT_COUNT)
    scene.views[0]["expected"] = scene.keypoints[0]["position"] = pixels
    scene.keypoints[0]["error"] = 1
