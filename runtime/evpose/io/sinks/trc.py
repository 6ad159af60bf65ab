"""OpenSim's marker files, one for each person, in metres with y up.

An instant without the person has no row: OpenSim's inverse kinematics stops at a row that has no
markers, whether they are blank or NaN.
"""

import logging
import os
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np

from evpose._util.files import PathLike
from evpose._util.outputs import GrowingFile, check_outputs, open_inputs
from evpose.geometry.vertical import z_up_from
from evpose.io.sinks.base import FileSink
from evpose.io.sinks.logs import format_numbers
from evpose.pose import Pose
from evpose.skeleton import JOINTS
from evpose.tracker import Tracker

_Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_KEYS = (
    "DataRate CameraRate NumFrames NumMarkers Units OrigDataRate OrigDataStartFrame OrigNumFrames"
)


def further_files(path: PathLike, planned: Iterable[PathLike] = ()) -> list[Path]:
    """The files, existing or planned, that have a name which a further person's could get."""
    path = Path(path)
    folder = Path(os.path.realpath(path.parent))
    places = [Path(os.path.realpath(other)) for other in planned]
    names = {file.name for file in (*folder.glob("*"), *places) if file.parent == folder}
    pattern = rf"{re.escape(path.stem)}\.(0|[1-9][0-9]*){re.escape(path.suffix)}"
    return [path.with_name(name) for name in sorted(names) if re.fullmatch(pattern, name)]


class TrcSink(FileSink):
    """`NAME.trc` has the first person, and after them whoever comes into an empty room.

    Anyone else has `NAME.ID.trc`. All files count time from the first person's first pose.
    """

    def __init__(self, path: PathLike, tracker: Tracker, overwrite: bool) -> None:
        super().__init__(path, tracker, overwrite)
        self._path, self._overwrite, self._older = Path(path), overwrite, further_files(path)
        check_outputs([path, *self._older], open_inputs(), overwrite)
        self._first = _Table(self._file, tracker.rate_hz)
        self._further: dict[int | None, _Table] = {}
        self._present: dict[int | None, _Table] = {}
        self._origin_us = 0

    @cached_property
    def _rotation(self) -> np.ndarray:
        return _Y_UP @ z_up_from(self._tracker.up)

    def write(self, pose: Pose) -> None:
        if not self._first.rows:
            self._origin_us = pose.t_us
        before, ids = self._present, [person.id for person in pose.people]
        self._present = {}
        for person in pose.people:
            table = before.get(person.id) or self._further.get(person.id)
            if table is None:
                is_first = not self._present and before.keys().isdisjoint(ids)
                table = self._first if is_first else self._further_table(person.id)
            self._present[person.id] = table
            assert person.xyz is not None
            table.add((pose.t_us - self._origin_us) / 1e6, person.xyz @ self._rotation.T)
        # A long run meets more people than a process may have open files.
        for gone in before.keys() - ids:
            if gone in self._further:
                self._further[gone].file.release()

    def _further_table(self, person: int | None) -> "_Table":
        path = self._path.with_suffix(f".{person}{self._path.suffix}")
        file = GrowingFile(path, self._overwrite, inputs=open_inputs)
        self._further[person] = _Table(file, self._tracker.rate_hz)
        return self._further[person]

    def close(self) -> None:
        with ExitStack() as stack:
            for table in (self._first, *self._further.values()):
                stack.callback(table.file.close)
            if not self._first.rows and sys.exception() is None:
                # OpenSim never finishes reading a file that has no row at all.
                self._first.add(0, np.full((len(JOINTS), 3), np.nan))
        written = {table.file.path for table in self._further.values()}
        if self._first.rows and (stale := [str(p) for p in self._older if p not in written]):
            logging.getLogger("evpose").warning("Left from an earlier run: %s", ", ".join(stale))


class _Table:
    """One file. Its header's count of rows is kept up to date."""

    def __init__(self, file: GrowingFile, rate_hz: float) -> None:
        self.file, self.rows, self._rate = file, 0, f"{rate_hz:g}"
        name = " ".join(Path(file.path).name.split())
        opening = _line("PathFileType", "4", "(X/Y/Z)", name) + _line(*_KEYS.split())
        self._counts_at = len(opening)
        file.header = (
            opening
            + self._counts()
            + _line("Frame#", "Time", *(f"{joint}\t\t" for joint in JOINTS))
            + _line("", "", *(f"{axis}{n + 1}" for n in range(len(JOINTS)) for axis in "XYZ"))
            + _line()
        )

    def add(self, seconds: float, xyz: np.ndarray) -> None:
        cells = format_numbers(xyz.ravel()).replace(b",", b"\t")
        # OpenSim counts a blank last cell only if a tab follows it.
        end = b"\t\n" if cells.endswith(b"\t") else b"\n"
        self.file.append(b"%d\t%.6f\t%b%b" % (self.rows + 1, seconds, cells, end))
        self.rows += 1
        self.file.amend(self._counts_at, self._counts())

    def _counts(self) -> bytes:
        rate, rows = self._rate, f"{self.rows:010d}"
        return _line(rate, rate, rows, str(len(JOINTS)), "m", rate, "1", rows)


def _line(*cells: str) -> bytes:
    return os.fsencode("\t".join(cells) + "\n")
