"""Pose logs as text. Each line is flushed whole, so a log is readable after a crash."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson

from evpose._util.files import PathLike, create
from evpose.geometry.camera import Camera
from evpose.geometry.vertical import usual_up, z_up_from
from evpose.io.sinks.base import Sink
from evpose.pose import Pose
from evpose.skeleton import JOINT_COUNT, JOINTS

_Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


class _Log(Sink):
    def __init__(self, path: PathLike, overwrite: bool) -> None:
        self._own = os.fspath(path) != "-"
        self._file = create(path, overwrite) if self._own else sys.stdout.buffer

    def _put(self, line: bytes) -> None:
        self._file.write(line + b"\n")
        self._file.flush()

    def close(self) -> None:
        if self._own:
            self._file.close()


def _numbers(values: np.ndarray, missing: bytes) -> bytes:
    """With commas between them. orjson formats floats ten times faster than Python does."""
    return orjson.dumps(values.round(6), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(
        b"null", missing
    )


class JsonlSink(_Log):
    def write(self, pose: Pose) -> None:
        self._put(orjson.dumps(pose, option=orjson.OPT_SERIALIZE_NUMPY))


class CsvSink(_Log):
    def __init__(self, path: PathLike, overwrite: bool, cameras: int) -> None:
        super().__init__(path, overwrite)
        groups = [("x", "y", "z"), ("vx", "vy", "vz"), ("confidence",)]
        groups += [(f"cam{camera}_u", f"cam{camera}_v") for camera in range(cameras)]
        self._lengths = [JOINT_COUNT * len(group) for group in groups[:3]] + [
            JOINT_COUNT * 2 * cameras
        ]
        titles = [f"{joint}_{part}" for group in groups for joint in JOINTS for part in group]
        self._put(",".join(["t_us", "state", *titles]).encode())

    def write(self, pose: Pose) -> None:
        fields = zip(
            (pose.xyz, pose.velocity, pose.confidence, pose.pixels), self._lengths, strict=True
        )
        values = [
            np.full(length, np.nan) if field is None else field.ravel() for field, length in fields
        ]
        self._put(f"{pose.t_us},{pose.state},".encode() + _numbers(np.concatenate(values), b""))


class TrcSink(_Log):
    """OpenSim's marker file, in metres with y up. Its header's count is kept up to date."""

    def __init__(
        self, path: PathLike, overwrite: bool, cameras: Sequence[Camera], rate_hz: float
    ) -> None:
        super().__init__(path, overwrite)
        self._rotation, self._rate_hz, self._frames = (
            _Y_UP @ z_up_from(usual_up(cameras)),
            rate_hz,
            0,
        )
        self._put(f"PathFileType\t4\t(X/Y/Z)\t{' '.join(Path(path).name.split())}".encode())
        self._put(
            b"DataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\tOrigDataRate\tOrigDataStartFrame\tOrigNumFrames"
        )
        self._counts_at = self._file.tell()
        self._put(self._counts())
        self._put("\t".join(["Frame#", "Time", *(f"{joint}\t\t" for joint in JOINTS)]).encode())
        self._put(
            "\t".join(
                ["", "", *(f"{a}{n + 1}" for n in range(JOINT_COUNT) for a in "XYZ")]
            ).encode()
        )
        self._put(b"")

    def _counts(self) -> bytes:
        rate, frames = f"{self._rate_hz:g}", f"{self._frames:010d}"
        return "\t".join([rate, rate, frames, str(JOINT_COUNT), "m", rate, "1", frames]).encode()

    def write(self, pose: Pose) -> None:
        self._frames += 1
        xyz = np.full((JOINT_COUNT, 3), np.nan) if pose.xyz is None else pose.xyz @ self._rotation.T
        cells = _numbers(xyz.ravel(), b"NaN").replace(b",", b"\t")
        self._put(f"{self._frames}\t{pose.t_us / 1e6:.6f}\t".encode() + cells)
        os.pwrite(self._file.fileno(), self._counts(), self._counts_at)
