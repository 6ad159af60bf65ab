"""Outputs that lose nothing: checked before anything is touched, and grown by whole records."""

import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from weakref import WeakKeyDictionary

from evpose._util.files import PathLike
from evpose.errors import EvposeError

#: The name for standard output.
STDOUT = "-"

# What evpose reads when it is given a folder: ROS bags, data sets and motion capture.
_READ_FROM_FOLDERS = {".aedat", ".bvh", ".db3", ".mat", ".mcap", ".npy", ".npz", ".yaml", ".zstd"}
_OPEN_INPUTS: WeakKeyDictionary[object, Path] = WeakKeyDictionary()


def check_outputs(
    outputs: Iterable[PathLike | None],
    inputs: Iterable[PathLike | None] = (),
    overwrite: bool = False,
) -> None:
    """Refuse an output that is an input, is named twice, cannot be written, or exists already.

    Give all of a command's files in one call; None is skipped. An input may be a file, a folder,
    `FILE#STREAM` or a camera's address. Links and other spellings of a name are seen through.
    """
    named: dict[Hashable, PathLike] = {}
    for output in filter(None, outputs):
        if (identity := _identity(_place_of(output))) in named:
            raise EvposeError(
                f"{named[identity]} and {output} are the same file. Give each output its own name."
            )
        named[identity] = output
    # A folder may be large, and holds no file that does not exist yet.
    search_folders = not all(isinstance(identity, Path) for identity in named)
    for given, path in _files_among(inputs, search_folders):
        if clash := named.get(_identity(path)):
            raise EvposeError(
                f"Writing {clash} would destroy the input {given}. Choose another name for the "
                "output."
            )
    files = {_place_of(output): output for output in named.values() if os.fspath(output) != STDOUT}
    for place, output in files.items():
        if above := files.keys() & place.parents:
            raise EvposeError(f"Cannot write {output}: {files[above.pop()]} is an output file too.")
        if obstacle := _obstacle(place):
            raise EvposeError(f"Cannot write {output}: {obstacle}.")
        # A device or a pipe holds nothing that could be lost.
        if place.is_file() and not overwrite:
            raise EvposeError(f"{output} exists already. Choose another name, or give --overwrite.")


def note_input(reader: object, path: PathLike) -> None:
    """Count a file among the `open_inputs` for as long as its reader lives."""
    _OPEN_INPUTS[reader] = Path(path).absolute()


def open_inputs() -> list[Path]:
    return list(_OPEN_INPUTS.copy().values())


class GrowingFile:
    """A log or a recording, which is readable whenever it ends.

    An older file of the same name is kept until there is a first record, so a run that fails
    to start costs nothing. `inputs` gives the files to spare, now and again at that moment.
    """

    def __init__(
        self,
        path: PathLike,
        overwrite: bool,
        header: bytes = b"",
        inputs: Callable[[], Iterable[PathLike]] = tuple,
    ) -> None:
        check_outputs([path], inputs(), overwrite)
        #: The header is written with the first record.
        self.path, self.header = path, header
        self._place, self._overwrite, self._inputs = _place_of(path), overwrite, inputs
        self._file: BinaryIO | None = None
        self._begun = self._failed = False

    def append(self, record: bytes) -> None:
        """Hand all of it to the system, or else leave none of it in the file."""
        file = self._file = self._file or self._open()
        content, written = record if self._begun else self.header + record, 0
        try:
            while written < len(content):
                written += file.write(content[written:]) or 0
        except OSError as error:
            self._failed, error.filename = True, os.fspath(self.path)
            with suppress(OSError):  # a pipe cannot take anything back
                if written:
                    file.truncate(file.seek(-written, os.SEEK_CUR))
            raise
        self._begun, self._failed = True, False

    def amend(self, offset: int, content: bytes) -> None:
        """Write over part of the header, unless this is a pipe."""
        if self._file and self._file.seekable():
            os.pwrite(self._file.fileno(), content, offset)

    def release(self) -> None:
        """Let go of the system's file until the next record."""
        if self._file and os.fspath(self.path) != STDOUT:
            self._file.close()
        self._file = None

    def close(self, footer: bytes = b"") -> None:
        """Without any record the file is still made, unless an error is what ends the run."""
        try:
            if not self._failed and (footer if self._begun else sys.exception() is None):
                self.append(footer)
        finally:
            self.release()

    def _open(self) -> BinaryIO:
        if os.fspath(self.path) == STDOUT:
            sys.stdout.flush()
            return getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        if self._begun:
            file = self._place.open("r+b", buffering=0)
            file.seek(0, os.SEEK_END)
            return file
        check_outputs([self._place], self._inputs(), self._overwrite)
        self._place.parent.mkdir(parents=True, exist_ok=True)
        return self._place.open("wb", buffering=0)


def _place_of(path: PathLike) -> Path:
    place = Path("/dev/stdout" if os.fspath(path) == STDOUT else path)
    # A link to an unnamed pipe can be opened, but resolves to no name.
    return place.absolute() if os.path.exists(place) else Path(os.path.realpath(place))  # noqa: PTH110


def _identity(place: Path) -> Hashable:
    """What hard links share, or the place itself where there is no file yet."""
    try:
        status = place.stat()
    except OSError:
        return place
    return status.st_dev, status.st_ino


def _files_among(
    inputs: Iterable[PathLike | None], search_folders: bool
) -> Iterator[tuple[PathLike, Path]]:
    for given in filter(None, inputs):
        name = os.fspath(given)
        place = Path(os.path.realpath(name if os.path.lexists(name) else name.rsplit("#", 1)[0]))
        yield given, place
        for folder, _, names in place.walk() if search_folders else ():
            for path in map(folder.joinpath, names):
                if path.suffix.lower() in _READ_FROM_FOLDERS:
                    yield Path(name, path.relative_to(place)), path


def _obstacle(place: Path) -> str | None:
    nearest = next(path for path in (place, *place.parents) if os.path.lexists(path))
    if nearest == place and place.is_dir():
        return "it is a folder"
    if nearest != place and not nearest.is_dir():
        return f"{nearest} is not a folder"
    if any(len(os.fsencode(part)) > os.pathconf(nearest, "PC_NAME_MAX") for part in place.parts):
        return "its name is too long"
    return None if os.access(nearest, os.W_OK) else f"{nearest} is read-only"
