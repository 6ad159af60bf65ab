"""Simulated situations, for the tests and the benchmarks alike."""

import os
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

import evpose
from evpose import Camera, Rig
from evpose.geometry.rigfiles.parts import rigid, rotation_of
from evpose.scoring import newest_at
from evpose_sdk.evaluation.crowds import score_crowd
from evpose_sdk.sim import motion as body
from evpose_sdk.sim import procedural
from evpose_sdk.sim.crowd import film_crowd, stage_crowd
from evpose_sdk.sim.figure import dress
from evpose_sdk.sim.scene import Scene
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.trials import film, stage

#: The folder with motion/, people/, dhp19/, recordings/ and calibration/.
DATA = Path(os.environ["EVPOSE_DATA"]) if os.environ.get("EVPOSE_DATA") else None
NOISY = Sensor(noise_hz=2, hot_pixels=50, lamp_share=0.005)
MIDDLE = np.array([0, 0, 0.95])


def rig_apart(degrees, rng=None, size=(346, 260)):
    """Two cameras that look at the origin. With an `rng`, at any usual distance and height."""
    cameras = []
    for side in (-0.5, 0.5):
        distance, height, view = (
            rng.uniform([3.3, 1.0, 52], [4.5, 2.5, 68]) if rng else (3.6, 1.9, 55)
        )
        turn = np.radians(side * degrees)
        centre = np.array([distance * np.cos(turn), distance * np.sin(turn), height])
        cameras.append(Camera.guessed((346, 260), view).resized(size).aimed(centre, MIDDLE))
    return Rig(tuple(cameras))


def rig_beside(camera, baseline):
    """Parallel cameras, the second to the right of the first."""
    pose = camera.world_to_camera.copy()
    pose[0, 3] -= baseline
    return Rig((camera, replace(camera, world_to_camera=pose)))


def poses_of(tracker, take):
    return list(evpose.track(tracker, *(recording.events for recording in take)))


def errors_of(poses, take):
    """Metres from the truth, for each label and joint."""
    return np.linalg.norm(newest_at(poses, take[0].label_t_us) - take[0].joints_xyz, axis=-1)


def exercising(rig, seed, seconds=3.0, sensor=None):
    rng = np.random.default_rng(seed)
    motion = stage(_exercise(seconds, rng), rig, rng)
    return film(Scene.of(motion, rng), rig, sensor or Sensor(), rng)


def _exercise(seconds, rng):
    return procedural.perform(seconds, rng, [procedural.march, procedural.raise_arms], sway=0.03)


def empty_room(rig, seed, seconds, sensor=NOISY):
    return film(Scene(round(seconds * body.RATE_HZ)), rig, sensor, np.random.default_rng(seed))


def freezing(rig, seed, still_s, sensor=None):
    """Three seconds of exercise that slow to a stop, and then only noise."""
    rng = np.random.default_rng(seed)
    speed = np.clip((3 - np.arange(round((3 + still_s) * body.RATE_HZ)) / body.RATE_HZ) / 0.3, 0, 1)
    motion = body.at_frames(stage(_exercise(3, rng), rig, rng), np.cumsum(speed))
    return film(Scene.of(motion, rng), rig, sensor or Sensor(), rng)


def _crossing(rng, seconds, through, heading):
    motion = procedural.perform(seconds, rng, [partial(procedural.walk, curve=0)], sway=0.01)
    return body.placed(motion, np.array(through), heading - body.heading(motion).mean())


def walking_through(rig, seed):
    """From out of sight on one side to out of sight on the other."""
    rng = np.random.default_rng(seed)
    motion = _crossing(rng, 16, [1.0, 0], rng.choice([-1, 1]) * np.pi / 2)
    return film(Scene.of(motion, rng), rig, Sensor(), rng)


def passed_behind(rig, seed):
    rng = np.random.default_rng(seed)
    scene = Scene.of(body.placed(_exercise(7, rng), np.zeros(2), rng.uniform(-1, 1)), rng)
    passer = _crossing(rng, 7, [-1.3, 0], rng.choice([-1, 1]) * np.pi / 2)
    passer[: body.RATE_HZ] = passer[body.RATE_HZ]
    scene.things.append(dress(passer, rng))
    return film(scene, rig, Sensor(), rng)


def waving(rig, seed, hz=2.0):
    """The right hand, above the shoulder."""

    def wave(angles, t, rng):
        angles.arms[1] = [0.3, 1.4, 1.3, 1.3]
        angles.arms[1, :, 3] += 0.6 * np.sin(2 * np.pi * hz * t)

    rng = np.random.default_rng(seed)
    return film(Scene.of(procedural.perform(4, rng, [wave], sway=0.03), rng), rig, Sensor(), rng)


def lag_s(poses, take, joint=7):
    """The delay of the truth that brings it nearest to a joint's path."""
    times, true = take[0].label_t_us, take[0].joints_xyz[:, joint]
    found, rows = newest_at(poses, times)[:, joint], np.arange(100, len(times) - 10)
    delays = np.arange(-5, 10, 0.1)
    misses = [
        (found[rows] - body.at_frames(true, rows - delay)).var(axis=0).sum() for delay in delays
    ]
    return delays[np.argmin(misses)] * 0.01


def walking_about(rig, seed, seconds=30, width=1.0):
    """Also gives the person's height."""
    rng = np.random.default_rng(seed)
    motion = body.placed(procedural.walk_about(seconds, rng, width), np.zeros(2), 0)
    height = np.percentile(body.markers(motion)[:, 0, 2], 95)
    return film(Scene.of(motion, rng), rig, Sensor(), rng), height


def rig_difference(found, true):
    """How two rigs differ: in degrees of relative rotation, and as a share of the baseline."""
    first, second = (
        r.cameras[1].world_to_camera[:3, :3] @ r.cameras[0].world_to_camera[:3, :3].T
        for r in (found, true)
    )
    cosine = (np.trace(first @ second.T) - 1) / 2
    return np.degrees(np.arccos(min(cosine, 1))), abs(found.baseline / true.baseline - 1)


def seconds_until_refused(rig, take):
    """When a Tracker with this rig raises, and what it says. None if it never does."""
    t_us = 0
    try:
        for pose in evpose.track(evpose.Tracker(rig), *(recording.events for recording in take)):
            t_us = pose.t_us
    except evpose.EvposeError as error:
        return t_us * 1e-6, str(error)
    return None


def corners(count=4):
    """346×260 cameras with a focal length of 290 px, 2.5 m up, round a square of 6 m."""
    lens = Camera.guessed((346, 260), 2 * np.degrees(np.arctan(173 / 290)))
    spots = [(3, 3), (-3, 3), (-3, -3), (3, -3), (0, 3), (-3, 0), (0, -3), (3, 0)]
    return Rig([lens.aimed(np.array([*spot, 2.5]), MIDDLE) for spot in spots[:count]])


def rolled(rig, *degrees):
    """Each camera turned about its own axis, by one angle or by one each."""
    turns = (rigid(rotation_of([0, 0, np.radians(angle)]), np.zeros(3)) for angle in cycle(degrees))
    return Rig(
        [
            replace(camera, world_to_camera=turn @ camera.world_to_camera)
            for camera, turn in zip(rig.cameras, turns, strict=False)
        ]
    )


def crowd(rig, clips, people, seed, seconds=8, staged_for=None):
    """People who perform random `clips`, placed so that `staged_for`, or `rig`, sees them."""
    rng = np.random.default_rng([people, seed])
    return film_crowd(
        stage_crowd(clips, staged_for or rig, people, rng, seconds), rig, Sensor(), rng
    )


def exercise_at(spot, seconds, rng, stop_s=np.inf):
    motion = body.placed(_exercise(seconds, rng), np.array(spot), rng.uniform(-1, 1))
    speed = np.clip((stop_s - np.arange(len(motion)) / body.RATE_HZ) / 0.3, 0, 1)
    return body.at_frames(motion, np.cumsum(speed))


def group(rig, spots, seed, seconds=3.0):
    """Someone who exercises on each of some spots of the floor."""
    rng = np.random.default_rng(seed)
    motions = [exercise_at(spot, seconds, rng) for spot in spots]
    return film_crowd(motions, rig, Sensor(), rng)


def walker(seed, seconds, through, heading):
    """The motion of someone who walks straight `through` a spot, which they pass half-way."""
    return _crossing(np.random.default_rng(seed), seconds, through, heading)


def poses_and_score(tracker, take):
    poses = list(evpose.track(tracker, *take.events))
    return poses, score_crowd(poses, take.label_t_us, take.joints_xyz)
