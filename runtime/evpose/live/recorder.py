"""Saves a camera's raw events as AEDAT 3.1, which stays readable wherever it is cut."""

import os

import numpy as np

from evpose._util.files import PathLike
from evpose._util.outputs import GrowingFile
from evpose.events import Size
from evpose.io.sources.aedat3 import PACKET_HEADER, POLARITY_PACKET


def recording_paths(name: PathLike | None, cameras: int) -> list[str]:
    return (
        [] if name is None else [f"{os.fspath(name)}.cam{index}.aedat" for index in range(cameras)]
    )


class Recorder:
    """Every packet goes straight to the system, so a crash of this process loses none."""

    def __init__(self, path: PathLike, size: Size, overwrite: bool = False) -> None:
        lines = (
            "#!AER-DAT3.1",
            "#Format: RAW",
            f"#Source 1: Sensor {size[0]}x{size[1]}",
            "#!END-HEADER",
        )
        self._file = GrowingFile(path, overwrite, "".join(f"{line}\r\n" for line in lines).encode())

    def write(self, events: np.ndarray) -> None:
        overflows = events["t"] >> 31
        for part in np.split(events, np.flatnonzero(np.diff(overflows)) + 1) if len(events) else ():
            t, x, y, p = (part[field].astype(np.int64) for field in "txyp")
            count = len(part)
            header = PACKET_HEADER.pack(POLARITY_PACKET, 1, 8, 4, t[0] >> 31, count, count, count)
            words = (t & 0x7FFFFFFF) << 32 | x << 17 | y << 2 | p << 1 | 1
            self._file.append(header + words.data)

    def close(self) -> None:
        self._file.close()
