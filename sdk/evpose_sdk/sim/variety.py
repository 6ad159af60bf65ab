"""The range of people, rooms, cameras and sensors that the detectors learn from."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from evpose.geometry.camera import Camera
from evpose.recording import LabelledRecording
from evpose_sdk.sim import motion as body
from evpose_sdk.sim import props
from evpose_sdk.sim.figure import dress, long_garment
from evpose_sdk.sim.mocap import MotionLibrary
from evpose_sdk.sim.motion import RATE_HZ
from evpose_sdk.sim.procedural import perform, random_motion, walk
from evpose_sdk.sim.scene import Scene
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.shapes import log_uniform
from evpose_sdk.sim.snapshots import Snapshots

Random = np.random.Generator

_SENSOR_SIZES = [(346, 260), (240, 180), (640, 480)]
_SENSOR_CHANCES = [0.83, 0.14, 0.03]


def random_recording(library: MotionLibrary | None, rng: Random) -> LabelledRecording:
    """A few seconds from one camera, which stands on the x axis and looks at the origin."""
    camera = random_camera(rng)
    seconds = rng.uniform(1.5, 4)
    if empty := rng.random() < 0.08:
        scene, things = Scene(round(seconds * RATE_HZ)), int(rng.integers(0, 4))
    else:
        scene, things = occupied_room(camera, library, seconds, rng), rng.binomial(2, 0.06)
    for _ in range(things):
        scene.things.append(props.moving_thing(scene.frames, rng.normal([-0.6, 0], 0.9), rng))
    scene.clutter = 0.0 if rng.random() < 0.2 else log_uniform(rng, 0.05, 0.5)
    return scene.record(camera, random_sensor(rng, 3 if empty else 1), rng)


def occupied_room(
    camera: Camera,
    library: MotionLibrary | None,
    seconds: float,
    rng: Random,
    captured_share: float = 0.66,
) -> Scene:
    captured = library is not None and rng.random() < captured_share
    motion = (
        _excerpt(library, seconds, rng) if library and captured else random_motion(seconds, rng)
    )
    if library and captured and rng.random() < 0.35:
        made_up = rng.random() < 0.4
        other = random_motion(seconds, rng) if made_up else _excerpt(library, seconds, rng)
        motion = body.blended(motion, other, rng)
    if not captured or rng.random() < 0.6:
        motion = body.with_other_build(motion, rng)
    if rng.random() < 0.12:
        motion = _with_a_pause(motion, rng)
    # Any direction, but people do tend to face the camera.
    facing = rng.normal(0, 0.7) if rng.random() < 0.4 else rng.uniform(-np.pi, np.pi)
    half_view = camera.centre[0] * camera.size[0] / (2 * camera.matrix[0, 0])
    aside = half_view * (rng.uniform(-1.1, 1.1) if rng.random() < 0.15 else rng.uniform(-0.6, 0.6))
    motion = body.placed(motion, np.array([0, aside]), facing - body.heading(motion).mean())

    scene = Scene.of(motion, rng, faint=rng.random() < 0.7)
    if rng.random() < 0.18:
        scene.things.append(long_garment(motion, rng))
    for _ in range(rng.choice(3, p=[0.45, 0.35, 0.2])):
        scene.things.append(props.shadow(motion, np.array([-1.0, 0, 0]), rng))
    if rng.random() < 0.07:
        scene.things.append(props.furniture(len(motion), rng.normal([0.7, aside], 0.3), rng))
    if rng.random() < 0.07:
        passer = perform((len(motion) - 1) / RATE_HZ, rng, [walk], sway=0.01)
        behind = np.array([-rng.uniform(1, 2.5), aside + rng.normal(0, 0.5)])
        turn = rng.choice([-1, 1]) * np.pi / 2 - body.heading(passer).mean()
        scene.things.append(dress(body.placed(passer, behind, turn), rng))
    return scene


def _excerpt(library: MotionLibrary, seconds: float, rng: Random) -> np.ndarray:
    clip, speed = library.choose(rng), log_uniform(rng, 0.65, 1.3)
    length = min(seconds * RATE_HZ * speed, len(clip) - 1)
    frames = rng.uniform(0, len(clip) - 1 - length) + np.arange(0, length, speed)
    return body.at_frames(clip, frames[::-1] if rng.random() < 0.1 else frames)


def _with_a_pause(motion: np.ndarray, rng: Random) -> np.ndarray:
    frames = np.arange(len(motion))
    middle, half = rng.uniform(0.5, 1) * len(motion), rng.uniform(0.2, 0.9) * RATE_HZ
    speed = np.clip((np.abs(frames - middle) - half) / log_uniform(rng, 1, 20), 0, 1)
    return body.at_frames(motion, np.cumsum(speed))


def random_camera(rng: Random) -> Camera:
    width, height = _SENSOR_SIZES[rng.choice(len(_SENSOR_SIZES), p=_SENSOR_CHANCES)]
    distance = rng.uniform(1.5, 6) if rng.random() < 0.4 else rng.uniform(2.8, 4.5)
    # The share of the image's height that a person fills, within what lenses there are.
    fills = log_uniform(rng, 0.7, 1.3) if rng.random() < 0.12 else rng.uniform(0.35, 0.75)
    focal = np.clip(fills * height * distance / 1.75, 0.5 * width, 1.5 * width)
    centre = np.array(
        [distance, 0, rng.uniform(*((0.4, 2.8) if rng.random() < 0.6 else (1.5, 2.6)))]
    )
    forward = body.unit(np.array([0, 0, rng.normal(0.95, 0.2)]) - centre)
    right = body.unit(np.cross(forward, [0, 0, 1]))
    roll = Rotation.from_rotvec([0, 0, rng.normal(0, 0.08)]).as_matrix()
    pose = np.eye(4)
    pose[:3, :3] = roll @ [right, np.cross(forward, right), forward]
    pose[:3, 3] = -pose[:3, :3] @ centre
    matrix = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    return Camera("random", (width, height), matrix, pose)


def partner_camera(first: Camera, rng: Random) -> Camera:
    """Another camera of a rig: the same kind close beside the first, or any kind anywhere."""
    if rng.random() < 0.2:
        pose = first.world_to_camera.copy()
        pose[0, 3] += rng.choice([-1, 1]) * log_uniform(rng, 0.05, 1)
        return replace(first, world_to_camera=pose)
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.3 else rng.normal(1.3, 0.4)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec([0, 0, rng.choice([-1, 1]) * angle]).as_matrix()
    camera = random_camera(rng)
    return replace(camera, world_to_camera=camera.world_to_camera @ turn)


def random_sensor(rng: Random, trouble: float = 1) -> Sensor:
    """`trouble` multiplies the chances of heavy noise and of a lamp."""
    snapshots = _random_snapshots(rng) if rng.random() < 0.27 else None
    noise_hz = log_uniform(rng, *((0.3, 4) if rng.random() < 0.15 * trouble else (0.005, 0.3)))
    return Sensor(
        threshold=log_uniform(rng, 0.12, 0.5),
        mismatch=rng.uniform(0.02, 0.25),
        patchiness=0 if rng.random() < 0.4 else rng.uniform(0.1, 0.6),
        drift=0 if rng.random() < 0.5 else rng.random(),
        blur_px=log_uniform(rng, 0.7, 2.5),
        jitter_us=log_uniform(rng, 100, 6000),
        noise_hz=noise_hz / (5 if snapshots else 1),
        hot_pixels=int(rng.integers(0, 50) * (rng.random() < 0.5)),
        hot_hz=log_uniform(rng, 10, 600),
        lamp_share=log_uniform(rng, 0.0003, 0.015) if rng.random() < 0.12 * trouble else 0,
        lamp_hz=float(rng.choice([50, 100, 120])),
        snapshots=snapshots,
    )


def _random_snapshots(rng: Random) -> Snapshots:
    return Snapshots(
        period_us=int(rng.choice([40_000, 70_000, 100_000, 100_000, 100_000, 100_000])),
        overlap=int(rng.integers(10, 36)),
        floor=rng.uniform(0.05, 0.36),
        gain=log_uniform(rng, 3, 16),
        delay=rng.uniform(0.7, 1.2),
    )
