"""Recordings in the formats that people have, read in bounded memory."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from evpose._util.files import PathLike
from evpose._util.jit import kernel
from evpose._util.outputs import note_input
from evpose.errors import CutOffWarning, EventError, SourceError
from evpose.events import FAULT_ALLOWANCE, OFF_SENSOR_WEIGHT, Size, is_malformed, malformed_error
from evpose.geometry.sensors import KNOWN_SIZES, USUAL_SIZE
from evpose.io.sources import aedat2, aedat3, aedat4, arrays, bags, hdf5, prophesee, text
from evpose.io.sources.request import DamageError, Reading, Request

__all__ = ["Source", "open_source"]

_READERS: dict[bytes, Callable[[Request], Reading]] = {
    b"#!AER-DAT4": aedat4.read,
    b"#!AER-DAT2.0": aedat2.read,
    b"#!AER-DAT": aedat3.read,
    b"PK": arrays.read_npz,
    b"\x93NUMPY": arrays.read_npy,
    b"\x89HDF": hdf5.read,
    **dict.fromkeys(bags.SIGNATURES, bags.read),
}

_EVENTS_FOR_A_HINT = 2_000_000


class Source:
    """One camera's recording. Each pass over it gives its packets of events from the start."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.name, self.path = request.name, request.path
        note_input(self, request.path)
        #: The share of the recording that the latest pass has read.
        self.progress = 0.0
        try:
            stated, self._packets = _reader_for(request.path)(request)
            if (size := request.sensor(stated)) is None:
                raise request.lacking("its sensor's size", "size={}x{}".format(*self._size_hint()))
            self.size = size
        except OSError as error:
            raise SourceError(f"Cannot read {request.path}: {error.strerror or error}.") from error
        except (DamageError, EventError) as error:
            raise SourceError(f"{self.name} cannot be read: {error}") from error

    def __iter__(self) -> Iterator[np.ndarray]:
        count = strays = 0
        try:
            for events, self.progress in self._packets():  # noqa: B020
                found, last = _count_malformed(events, *self.size)
                count, strays = count + len(events), strays + found
                # A few are for the Tracker to drop and count. Many mean a wrong size.
                many = found and strays * OFF_SENSOR_WEIGHT > count - strays + FAULT_ALLOWANCE
                if many and (fault := malformed_error(events[last].item(), self.size, "It")):
                    raise fault
                if len(events):
                    yield events
        except DamageError as error:
            warnings.warn(
                f"{self.name} is cut off or damaged ({error}). Its first {count} events were read.",
                CutOffWarning,
                stacklevel=2,
            )
        except (OSError, EventError) as error:
            raise SourceError(f"{self.name} cannot be read. {error}") from error
        self.progress = 1.0

    def _size_hint(self) -> Size:
        """The smallest known sensor that the first events fit, strays aside."""
        reaches, count = [], 0
        with suppress(DamageError):
            for events, _ in self._packets():
                if len(events):
                    reaches.append([np.quantile(events[field], 0.999) for field in "xy"])
                if (count := count + len(events)) > _EVENTS_FOR_A_HINT:
                    break
        if not reaches:
            return USUAL_SIZE
        reach = np.max(reaches, axis=0)
        width, height = next((size for size in KNOWN_SIZES if (reach < size).all()), reach + 1)
        return int(width), int(height)

    def is_same(self, other: "Source") -> bool:
        mine, theirs = self._request, other._request
        return mine.path.samefile(theirs.path) and mine.stream == theirs.stream


def open_source(
    source: PathLike,
    size: Size | None = None,
    *,
    unit: str | None = None,
    columns: str | None = None,
    likely_size: Size | None = None,
    chunk_bytes: int = 1 << 18,
) -> Source:
    """Open a recording. `file#stream` picks one of its streams, channels or topics.

    The rest is for files that do not say: the sensor's `size`, the `unit` of time (s, ms, us or
    ns), and the order of a table's `columns`, such as "xypt". They can also follow the name, as in
    `events.txt#size=240x180,unit=s`, as can an AEDAT 2.0 file's `layout`.
    Unlike `size`, `likely_size` gives way to the file's own.
    """
    return Source(Request.parse(source, size, unit, columns, likely_size, chunk_bytes))


@kernel
def _count_malformed(events: np.ndarray, width: int, height: int) -> tuple[int, int]:
    """How many there are, and the index of the last."""
    count = last = 0
    for index in range(len(events)):
        if is_malformed(events[index], width, height):
            count, last = count + 1, index
    return count, last


def _reader_for(path: Path) -> Callable[[Request], Reading]:
    if path.is_dir():
        return bags.read
    with path.open("rb") as file:
        start = file.read(16)
    for signature, reader in _READERS.items():
        if start.startswith(signature):
            return reader
    return prophesee.read if prophesee.recognises(path) else text.read
