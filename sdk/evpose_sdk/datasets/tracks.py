"""What the causal lifter learns from: a detector's tracks of simulated people, with the truth."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from evpose import lift
from evpose.camera import Camera
from evpose.engines import Engine
from evpose.files import PathLike, read_npz, replacing
from evpose.jit import kernel
from evpose.skeleton import JOINT_COUNT, MIRROR, TRUNK, stature
from evpose.smoothing import JOINT_DTYPE
from evpose.spec import InputSpec
from evpose.view import Views
from evpose_sdk.models.lifters import STEP_MS
from evpose_sdk.sim.mocap import MotionLibrary
from evpose_sdk.sim.scene import LABEL_PERIOD_US
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.variety import occupied_room, random_camera, random_sensor

Random = np.random.Generator

FRAMES = 96
SAMPLE_DTYPE = np.dtype(
    [
        ("input", "f4", (FRAMES, JOINT_COUNT, lift.INPUTS)),
        ("joints", "f4", (FRAMES, JOINT_COUNT, 3)),
        ("height", "f4", (FRAMES,)),
    ]
)

_STEP_S = STEP_MS / 1000
_WORST_TRUNK_MISS = 0.15  # of the person's height; beyond it, someone else is being followed


@dataclass(frozen=True, eq=False)
class Track:
    camera: Camera
    joints: np.ndarray  #: (frames, 13), as the runtime follows them
    xyz: np.ndarray


def record_track(
    spec: InputSpec, engine: Engine, library: MotionLibrary | None, rng: Random
) -> Track | None:
    """Follow someone for a few seconds. None if that did not last long enough to learn from."""
    camera = random_camera(rng)
    scene = occupied_room(camera, library, rng.uniform(4, 7), rng, captured_share=0.8)
    recording = scene.record(camera, random_sensor(rng) if rng.random() < 0.6 else Sensor(), rng)
    stride = round(STEP_MS * 1000 / LABEL_PERIOD_US)
    assert recording.joints_xyz is not None
    times, xyz = recording.label_t_us[stride::stride], recording.joints_xyz[stride::stride]
    packets = np.split(recording.events, np.searchsorted(recording.events["t"], times))

    views = Views(spec, [camera.size], engine)
    joints, followed = np.zeros((len(times), JOINT_COUNT), JOINT_DTYPE), np.zeros(len(times), bool)
    for frame, t_us in enumerate(times.tolist()):
        views.add([packets[frame]], t_us, _STEP_S, lambda _: None)
        views.look(t_us, _STEP_S, lambda _: None)
        joints[frame], followed[frame] = views.joints[0], views.followers[0].following

    truth = camera.project(xyz)
    direct, mirrored = (
        np.linalg.norm(joints["position"][:, order] - truth, axis=-1)
        for order in (slice(None), MIRROR)
    )
    # Left and right are settled before lifting, so the lifter takes them as given.
    swapped = uniform_filter1d(np.nan_to_num(direct - mirrored).sum(axis=1), 25) > 0
    joints[swapped] = joints[swapped][:, MIRROR]
    height_px = stature(xyz) * camera.matrix[1, 1] / camera.depth(xyz[:, 0])
    near = np.minimum(direct, mirrored)[:, TRUNK].mean(axis=1) < _WORST_TRUNK_MISS * height_px
    edges = np.flatnonzero(np.diff(followed & near, prepend=False, append=False)).reshape(-1, 2)
    start, end = max(edges, key=np.ptp, default=(0, 0))
    return Track(camera, joints[start:end], xyz[start:end]) if end - start >= FRAMES else None


def save_tracks(path: PathLike, tracks: Iterable[Track]) -> None:
    tracks = list(tracks)
    with replacing(path) as file:
        np.savez(
            file,
            lengths=[len(track.xyz) for track in tracks],
            sizes=[track.camera.size for track in tracks],
            matrices=[track.camera.matrix for track in tracks],
            poses=[track.camera.world_to_camera for track in tracks],
            joints=np.concatenate([track.joints for track in tracks]),
            xyz=np.concatenate([track.xyz for track in tracks]),
        )


def load_tracks(path: PathLike) -> list[Track]:
    stored = read_npz(path, ("lengths", "sizes", "matrices", "poses", "joints", "xyz"))
    ends = np.cumsum(stored["lengths"])[:-1]
    cameras = zip(stored["sizes"], stored["matrices"], stored["poses"], strict=True)
    parts = zip(
        cameras, np.split(stored["joints"], ends), np.split(stored["xyz"], ends), strict=True
    )
    return [Track(Camera("track", *camera), joints, xyz) for camera, joints, xyz in parts]


def draw_sequence(tracks: list[Track], vary: bool, rng: Random) -> np.ndarray:
    track = tracks[rng.integers(len(tracks))]
    return cut_sequence(
        track, int(rng.integers(len(track.xyz) - FRAMES + 1)), rng if vary else None
    )


def cut_sequence(track: Track, start: int, rng: Random | None) -> np.ndarray:
    """One sample, which is varied if there is an `rng`."""
    joints, xyz = (values[start : start + FRAMES].copy() for values in (track.joints, track.xyz))
    if rng:
        xyz = _repose(track.camera, joints, xyz, rng)
        _drop_joints(joints, rng)
    sample = np.empty(1, SAMPLE_DTYPE)
    poses, targets, heights = (sample[name][0] for name in ("input", "joints", "height"))
    shape = np.zeros(1, lift.SHAPE_DTYPE)
    _label(joints, xyz, stature(xyz), track.camera.optics, shape, poses, targets, heights)
    if rng and rng.random() < 0.5:
        poses[:] = poses[:, MIRROR] * [-1, 1, -1, 1, 1, 1]
        targets[:] = targets[:, MIRROR] * [-1, 1, 1]
    return sample


def _repose(camera: Camera, joints: np.ndarray, xyz: np.ndarray, rng: Random) -> np.ndarray:
    """Turn and reshape the person, and give the new pose the detector's errors on the old."""
    middle = xyz.mean(axis=(0, 1))
    turn = Rotation.from_rotvec(rng.normal(0, [0.04, 0.04, 0.45]) * rng.random()).as_matrix()
    moved = (xyz - middle) @ turn.T * np.exp(rng.normal(0, 0.03, 3)) + middle
    if camera.depth(moved).min() < 0.3 or camera.depth(xyz).min() < 0.3:
        return xyz
    shift = camera.project(moved) - camera.project(xyz)
    joints["position"] += shift
    joints["velocity"][2:] += (shift[2:] - shift[:-2]) / (2 * _STEP_S)
    return moved


def _drop_joints(joints: np.ndarray, rng: Random) -> None:
    """Now and then a joint is lost from sight: it stays where it was, and is marked as unsure."""
    for _ in range(rng.poisson(0.3)):
        start = rng.integers(FRAMES)
        lost = joints[start : start + rng.integers(5, 40), rng.integers(JOINT_COUNT)]
        lost["position"], lost["velocity"] = lost["position"][0], 0
        lost["error"] *= np.minimum(1 + np.arange(len(lost)) / 3, 5)


@kernel
def _label(
    joints: np.ndarray,
    xyz: np.ndarray,
    height: float,
    optics: np.ndarray,
    shapes: np.ndarray,
    poses: np.ndarray,
    targets: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Fill in the lifter's inputs, and the outputs that would make its shapes true."""
    shape, local = shapes[0], np.empty((JOINT_COUNT, 3))
    for frame in range(len(joints)):
        lift.describe(joints[frame], optics[0], shape, poses[frame])
        local[:] = 0
        for joint in range(JOINT_COUNT):
            for row in range(3):
                for axis in range(3):
                    offset = xyz[frame, joint, axis] - optics[0].centre[axis]
                    local[joint, row] += shape.axes[row, axis] * offset
        distance = local[TRUNK, 2].mean()
        for joint in range(JOINT_COUNT):
            for axis in range(2):
                true = local[joint, axis] / max(local[joint, 2], 0.1) / shape.spread
                targets[frame, joint, axis] = (true - poses[frame, joint, axis]) / lift.USUAL_ERROR
            targets[frame, joint, 2] = (local[joint, 2] / distance - 1) / shape.spread
        heights[frame] = np.log(height / distance / shape.spread / lift.USUAL_HEIGHT)
