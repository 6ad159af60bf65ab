"""What the causal lifter learns from: a detector's tracks of simulated people, with the truth."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evpose._util.files import PathLike, read_npz, replacing
from evpose.geometry.camera import Camera
from evpose.geometry.rig import Rig
from evpose.model.engines import Engines
from evpose.scene import ENDED
from evpose.skeleton import JOINT_COUNT
from evpose.tracker import Tracker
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


def record_track(engines: Engines, library: MotionLibrary | None, rng: Random) -> Track | None:
    """Follow someone for a few seconds. None if that did not last long enough to learn from."""
    first = random_camera(rng)
    cameras = (first, *(partner_camera(first, rng) for _ in range(VIEWS - 1)))
    scene = occupied_room(first, library, rng.uniform(2.5, 4.5), rng, captured_share=0.85)
    sensor = random_sensor(rng) if rng.random() < 0.5 else Sensor()
    take = [scene.record(camera, sensor, rng) for camera in cameras]
    stride = round(STEP_MS * 1000 / LABEL_PERIOD_US)
    assert take[0].joints_xyz is not None
    times, xyz = take[0].label_t_us[stride::stride], take[0].joints_xyz[stride::stride]
    sightings = [
        _follow(engines, camera, one.events, times)
        for camera, one in zip(cameras, take, strict=True)
    ]
    track = Track(cameras, np.stack(sightings, axis=1), xyz)
    return track if track.followed.sum(axis=0).max() >= _LEAST_FRAMES else None


def _follow(engines: Engines, camera: Camera, events: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The keypoints of the person whom one camera, by itself, has tracked longest."""
    tracker = Tracker(Rig([camera], "z"), engines, rate_hz=1000 / STEP_MS)
    packets, scene = np.split(events, np.searchsorted(events["t"], times)), tracker.scene
    sightings, person = np.zeros((len(times), JOINT_COUNT), SIGHTING_DTYPE), None
    for frame, t_us in enumerate(times.tolist()):
        for pose in tracker.push(0, packets[frame], t_us)[-1:]:
            # A frame is left empty between two people, so that no sample holds both.
            if pose.id and person in (None, pose.id) and np.isfinite(tracker.keypoints).all():
                (row,) = np.flatnonzero(
                    (scene.tracks["id"] == pose.id) & (scene.tracks["stage"] != ENDED)
                )
                sightings[frame] = scene.keypoints[row, 0][["position", "velocity", "error"]]
            person = pose.id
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
