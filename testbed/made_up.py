"""Scenes whose views and detections are worked out from known people, with no network."""

import numpy as np

from evpose.config import TrackerConfig
from evpose.detection.detector import DETECTION
from evpose.scene import CONFIRMED, NOBODY, empty_scene
from evpose.skeleton import TRUNK
from evpose_sdk.sim import motion as body
from evpose_sdk.sim import procedural

UP = np.array([0.0, 0, 1])


def person(seed, at=(0, 0), scale=1.0):
    """Their markers in the middle of some exercise, and how tall they are."""
    rng = np.random.default_rng(seed)
    motion = procedural.perform(1, rng, [procedural.march, procedural.raise_arms], sway=0.03)
    xyz = body.markers(body.placed(motion, np.zeros(2), rng.uniform(-3, 3)))[40]
    return xyz * scale + [*at, 0], 1.7 * scale


def scene_of(rig):
    return empty_scene(rig.cameras, UP, TrackerConfig())


def lift_exactly(scene, row, camera, lens, xyz, height, error_m=0.02):
    """Give a view the shape that a perfect lifter would."""
    offsets, shape = xyz - lens.centre, scene.shapes[row, camera]
    distance = np.linalg.norm(offsets[TRUNK].mean(axis=0))
    shape["points"], shape["height"] = offsets / distance, height / distance
    shape["across"], shape["along"] = error_m / distance, 3 * error_m / distance
    shape["serial"], shape["partner"] = scene.views[row, camera]["serial"], NOBODY


def add_track(scene, rig, row, xyz, height, cameras):
    """A confirmed person, whom some cameras have exactly."""
    track = scene.tracks[row]
    track["stage"], track["serial"], track["id"], track["evidence"] = CONFIRMED, row + 1, row + 1, 2
    track["moving"] = track["proven"] = track["solid"] = True
    scene.counters["tracks"] = scene.counters["ids"] = scene.counters["live"] = row + 1
    for camera in cameras:
        scene.counters["views"] += 1
        view, lens = scene.views[row, camera], rig.cameras[camera]
        view["active"] = view["settled"] = view["used"] = True
        view["serial"], view["quality"] = scene.counters["views"][0], 12
        view["expected"] = scene.keypoints[row, camera]["position"] = lens.project(xyz)
        view["inside"], view["side"] = 1, 1.3 * np.ptp(view["expected"][:, 1])
        scene.keypoints[row, camera]["error"] = 2
        scene.keypoints[row, camera]["covariance"] = 4, 0, 100
        lift_exactly(scene, row, camera, lens, xyz, height)


def detection_of(rig, camera, xyz, track=NOBODY, presence=14.0):
    detection = np.zeros(1, DETECTION)
    detection["camera"], detection["track"], detection["presence"] = camera, track, presence
    detection["pixels"], detection["errors"] = rig.cameras[camera].project(xyz), 2
    detection["swapped"] = -3
    return detection
