"""Pose logs as text. Each instant is written whole, so a log is readable after a crash."""

from functools import cached_property

import numpy as np
import orjson

from evpose.io.sinks.base import FileSink
from evpose.pose import Pose
from evpose.skeleton import JOINTS

_JSON_LINE = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE


def format_numbers(values: np.ndarray) -> bytes:
    """With commas between them, and nothing for NaN. orjson is ten times as fast as Python."""
    text = orjson.dumps(values.round(6), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[1:-1].replace(b"null", b"")


class JsonlSink(FileSink):
    def write(self, pose: Pose) -> None:
        # orjson leaves only arrays that are not contiguous to `default`.
        self._file.append(orjson.dumps(pose, np.ndarray.tolist, _JSON_LINE))


class CsvSink(FileSink):
    """A row for each person, or one without numbers when there is nobody."""

    def write(self, pose: Pose) -> None:
        self._file.header = self._header
        self._file.append(b"".join(map(self._row, pose.people or (pose,))))

    def close(self) -> None:
        self._file.header = self._header
        super().close()

    @cached_property
    def _header(self) -> bytes:
        groups = [("x", "y", "z"), ("vx", "vy", "vz"), ("confidence",)]
        groups += [(f"cam{i}_u", f"cam{i}_v") for i in range(len(self._tracker.cameras))]
        titles = [f"{joint}_{part}" for group in groups for joint in JOINTS for part in group]
        return ",".join(["t_us", "state", *titles, "id\n"]).encode()

    def _row(self, person: Pose) -> bytes:
        fields = (person.xyz, person.velocity, person.confidence, person.pixels)
        widths = (3, 3, 1, 2 * len(self._tracker.cameras))
        values = [
            np.full(len(JOINTS) * width, np.nan) if field is None else field.ravel()
            for field, width in zip(fields, widths, strict=True)
        ]
        return b"%d,%b,%b,%b\n" % (
            person.t_us,
            person.state.encode(),
            format_numbers(np.concatenate(values)),
            b"" if person.id is None else b"%d" % person.id,
        )
