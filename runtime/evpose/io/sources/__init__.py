"""Recordings in the formats that people have, read in bounded memory."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from evpose._util.files import PathLike
from evpose.errors import CutOffWarning, EventError, SourceError
from evpose.events import Size, check_events
from evpose.io.sources import aedat, aedat4, arrays, bags, hdf5, prophesee, text
from evpose.io.sources.request import DamageError, Reading, Request

__all__ = ["Source", "open_source"]

_READERS: dict[bytes, Callable[[Request], Reading]] = {
    b"#!AER-DAT4": aedat4.read,
    b"#!AER-DAT": aedat.read,
    b"PK": arrays.read_npz,
    b"\x93NUMPY": arrays.read_npy,
    b"\x89HDF": hdf5.read,
    **dict.fromkeys(bags.SIGNATURES, bags.read),
}


class Source:
    """One camera's recording. Each pass over it gives its packets of events from the start."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.name, self.path = request.name, request.path
        #: The share of the recording that the latest pass has read.
        self.progress = 0.0
        try:
            self.size, self._packets = _reader_for(request.path)(request)
        except OSError as error:
            raise SourceError(f"Cannot read {request.path}: {error.strerror or error}.") from error
        except (DamageError, EventError) as error:
            raise SourceError(f"{self.name} cannot be read: {error}") from error

    def __iter__(self) -> Iterator[np.ndarray]:
        count = 0
        try:
            for events, self.progress in self._packets():  # noqa: B020
                check_events(events, self.size, None, "It")
                if len(events):
                    count += len(events)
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
    `events.txt#size=240x180,unit=s`. Unlike `size`, `likely_size` gives way to the file's own.
    """
    return Source(Request.parse(source, size, unit, columns, likely_size, chunk_bytes))


def _reader_for(path: Path) -> Callable[[Request], Reading]:
    if path.is_dir():
        return bags.read
    with path.open("rb") as file:
        start = file.read(16)
    for signature, reader in _READERS.items():
        if start.startswith(signature):
            return reader
    return prophesee.read if prophesee.recognises(path) else text.read
