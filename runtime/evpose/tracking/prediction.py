"""Carries every track on to the present instant, in every camera."""

import math

import numpy as np

from evpose._util.jit import Record, int64, kernel
from evpose.frontend.activity import Activity, activity_near
from evpose.geometry.algebra import ORIGIN, dot, load, norm, plus
from evpose.geometry.camera import on_sensor, pixel_of, ray_through, upright_turn
from evpose.geometry.silhouette import square_round, trunk_middle
from evpose.scene import ENDED, MAX_TRACKS, UNASKED, SceneState, trunk_velocity
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.tracking import kalman
from evpose.tracking.occlusion import find_occlusions
from evpose.tracking.staleness import trunk_drift_m
from evpose.tracking.view_selection import select_views
from evpose.tracking.views import drop_view, expect_keypoints, is_moving

_SAME_RAY_COSINE = 0.99


@kernel
def predict(scene: SceneState, activity: Activity, step_s: float) -> None:
    """Say where each camera should see each person, and which of those views are `due` an ROI."""
    tracks, views, optics = scene.tracks, scene.views, scene.optics
    config, movers = scene.config[0], int64(0)
    for row in range(MAX_TRACKS):
        if tracks[row].stage != ENDED:
            movers += tracks[row].moving
            for camera in range(len(optics)):
                view, skeleton = views[row, camera], scene.skeletons[row]
                if view.active and view.turns != scene.rig[camera].turns:
                    drop_view(view, 0.0)
                located = skeleton.serial == tracks[row].serial
                _expect(view, skeleton, located, optics[camera], scene.rig[camera], step_s)
                _sample_activity(view, optics[camera], activity, camera, config.views)
    find_occlusions(tracks, views, config.views)
    for row in range(MAX_TRACKS):
        if tracks[row].stage != ENDED:
            _discount_others(views[row], config)
            striding = norm(trunk_velocity(scene.skeletons[row])) > config.motion.walking_m_a_second
            for camera in range(len(optics)):
                if views[row, camera].active:
                    keypoints = scene.keypoints[row, camera]
                    _advance(
                        views[row, camera], keypoints, optics[camera], striding, step_s, config
                    )
            select_views(tracks[row], views[row], scene.skeletons[row], optics, movers, config)


@kernel
def _expect(
    view: Record, skeleton: Record, located: bool, optics: Record, state: Record, step_s: float
) -> None:
    """A view without keypoints of its own takes the skeleton's projection."""
    view.outcome, view.turns, view.wait_s = UNASKED, state.turns, view.wait_s - step_s
    middle, in_front = ORIGIN, located or view.active
    for joint in range(JOINT_COUNT if located else 0):
        offset = plus(load(skeleton.xyz[joint]), load(optics.centre), -1.0)
        offset = plus(offset, load(skeleton.velocity[joint]), step_s)
        middle = plus(middle, offset, 1 / JOINT_COUNT)
        if not view.active:
            view.expected[joint, 0], view.expected[joint, 1] = pixel_of(optics, offset)
            in_front &= not math.isnan(view.expected[joint, 0])
    view.distance_m, view.inside = norm(middle) if located else np.inf, 0
    if in_front and not view.active:
        # A lens model folds what lies far outside the view back onto the sensor.
        x, y = pixel_of(optics, middle)
        in_front = dot(ray_through(optics, x, y), middle) > _SAME_RAY_COSINE * view.distance_m
    if in_front:
        x, y = trunk_middle(view.expected)
        view.turn = upright_turn(optics, state.down, x, y)
        view.side = square_round(view.expected, view.turn)[2]
        for joint in range(JOINT_COUNT):
            view.inside += on_sensor(optics, view.expected[joint, 0], view.expected[joint, 1])
        view.inside /= JOINT_COUNT


@kernel
def _sample_activity(
    view: Record, optics: Record, activity: Activity, camera: int, config: Record
) -> None:
    grid, levels = activity.grids[camera], activity.levels[camera]
    # Someone far away fills less of a block, and so must count for more in it.
    reach = config.joint_reach * view.side
    gain = max(config.least_reach_blocks * grid.block / reach, 1.0) ** 2 if view.inside else 0.0
    for joint in range(JOINT_COUNT):
        x, y = view.expected[joint, 0], view.expected[joint, 1]
        seen = view.inside and on_sensor(optics, x, y)
        view.activity[joint] = gain * activity_near(grid, levels, x, y, reach) if seen else 0.0


@kernel
def _discount_others(views: np.ndarray, config: Record) -> None:
    """Where someone else fires events, a joint moves only if something else says that it does.

    That is another camera, or the person's other joints, or that they were moving already.
    """
    for camera in range(len(views)):
        view, elsewhere = views[camera], 0.0
        for joint in range(JOINT_COUNT):
            elsewhere = max(elsewhere, view.activity[joint] * (1 - view.crowded[joint]))
        for joint in range(JOINT_COUNT):
            if view.crowded[joint]:
                witnessed = -1.0
                for other in range(len(views)):
                    fresh = trunk_drift_m(views[other]) < config.staleness.trusted_m
                    if views[other].used and fresh and not views[other].crowded[joint]:
                        witnessed = max(witnessed, views[other].activity[joint])
                if witnessed >= 0:
                    view.activity[joint] = min(view.activity[joint], witnessed)
                elif not is_moving(view, config):
                    view.activity[joint] = min(view.activity[joint], elsewhere)


@kernel
def _advance(
    view: Record,
    keypoints: np.ndarray,
    optics: Record,
    striding: bool,
    step_s: float,
    config: Record,
) -> None:
    busiest = view.stirring = 0.0
    for joint in range(JOINT_COUNT):
        busiest = max(busiest, view.activity[joint])
        view.stirring += (view.activity[joint] > config.views.least_activity) / JOINT_COUNT
    for joint in range(JOINT_COUNT):
        # Beyond the edge there are no events, but a joint there moves if any other does.
        if not on_sensor(optics, view.expected[joint, 0], view.expected[joint, 1]):
            view.activity[joint] = busiest if view.inside else 1e3
    kalman.predict(keypoints, view.activity, view.side, step_s, config.kalman)
    across = down = 0.0
    for joint in TRUNK:
        across, down = across + keypoints[joint].velocity[0], down + keypoints[joint].velocity[1]
    walking = math.hypot(across, down) / len(TRUNK) > config.views.walking_speed * view.side
    sideways = (across * math.cos(view.turn) + down * math.sin(view.turn)) / len(TRUNK)
    view.pace += (sideways / view.side - view.pace) * min(step_s / config.views.pace_s, 1)
    # Someone who walks towards a camera fires few events between two steps.
    patience = config.views.striding_patience if striding else 1
    view.still_s = 0.0 if view.stirring else view.still_s + step_s / patience
    view.standing_s = 0.0 if walking else view.standing_s + step_s
    view.detections += 1
    expect_keypoints(view, keypoints)
