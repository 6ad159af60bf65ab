"""What the causal lifter learns from: a detector's tracks of simulated people, with the truth."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evpose._util.files import PathLike, read_npz, replacing
from evpose.detection.views import Step, Views
from evpose.geometry.camera import Camera
from evpose.model.engines import Engine
from evpose.model.spec import InputSpec
from evpose.skeleton import JOINT_COUNT
from evpose_sdk.models.lifters import STEP_MS
from evpose_sdk.sim.mocap import MotionLibrary
from evpose_sdk.sim.scene import LABEL_PERIOD_US
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.variety import occupied_room, partner_camera, random_camera, random_sensor

Random = np.random.Generator

#: A joint as the runtime follows it. All zero while the view follows nobody.
SIGHTING_DTYPE = np.dtype([("position", "f4", (2,)), ("velocity", "f4", (2,)), ("error", "f4")])
#: Three cameras cost half as much again as two, and make three times as many pairs.
VIEWS = 3

_LEAST_FRAMES = 30


@dataclass(frozen=True, eq=False)
class Track:
    cameras: tuple[Camera, ...]
    sightings: np.ndarray  #: (frames, views, 13)
    xyz: np.ndarray

    @property
    def followed(self) -> np.ndarray:
        return self.sightings["error"][..., 0] > 0


def record_track(
    spec: InputSpec, engine: Engine, library: MotionLibrary | None, rng: Random
) -> Track | None:
    """Follow someone for a few seconds. None if that did not last long enough to learn from."""
    first = random_camera(rng)
    cameras = (first, *(partner_camera(first, rng) for _ in range(VIEWS - 1)))
    scene = occupied_room(first, library, rng.uniform(2.5, 4.5), rng, captured_share=0.85)
    sensor = random_sensor(rng) if rng.random() < 0.5 else Sensor()
    take = [scene.record(camera, sensor, rng) for camera in cameras]
    stride = round(STEP_MS * 1000 / LABEL_PERIOD_US)
    assert take[0].joints_xyz is not None
    times, xyz = take[0].label_t_us[stride::stride], take[0].joints_xyz[stride::stride]
    sightings = [_follow(Views(spec, [one.size], [engine]), one.events, times) for one in take]
    track = Track(cameras, np.stack(sightings, axis=1), xyz)
    return track if track.followed.sum(axis=0).max() >= _LEAST_FRAMES else None


def _follow(views: Views, events: np.ndarray, times: np.ndarray) -> np.ndarray:
    packets = np.split(events, np.searchsorted(events["t"], times))
    sightings = np.zeros((len(times), JOINT_COUNT), SIGHTING_DTYPE)
    for frame, t_us in enumerate(times.tolist()):
        views.take(Step([packets[frame]], t_us, STEP_MS / 1000, STEP_MS / 1000))
        if views.followers[0].following:
            views.followers[0].settle_sides(0.0, STEP_MS / 1000)
            sightings[frame] = views.joints[0][["position", "velocity", "error"]]
    return sightings


def save_tracks(path: PathLike, tracks: Iterable[Track]) -> None:
    tracks = list(tracks)
    cameras = [camera for track in tracks for camera in track.cameras]
    with replacing(path) as file:
        np.savez(
            file,
            lengths=[len(track.xyz) for track in tracks],
            sizes=[camera.size for camera in cameras],
            matrices=[camera.matrix for camera in cameras],
            poses=[camera.world_to_camera for camera in cameras],
            sightings=np.concatenate([track.sightings for track in tracks]),
            xyz=np.concatenate([track.xyz for track in tracks]),
        )


def load_tracks(path: PathLike) -> list[Track]:
    stored = read_npz(path, ("lengths", "sizes", "matrices", "poses", "sightings", "xyz"))
    lenses = zip(stored["sizes"], stored["matrices"], stored["poses"], strict=True)
    cameras = [Camera("track", *lens) for lens in lenses]
    ends = np.cumsum(stored["lengths"])[:-1]
    parts = zip(np.split(stored["sightings"], ends), np.split(stored["xyz"], ends), strict=True)
    return [
        Track(tuple(cameras[VIEWS * number : VIEWS * (number + 1)]), *part)
        for number, part in enumerate(parts)
    ]
