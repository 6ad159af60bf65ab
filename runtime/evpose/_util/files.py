"""Writing files whole or not at all, and reading archives without running their code."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from evpose.errors import SourceError

PathLike = str | os.PathLike[str]

#: What NumPy and zipfile raise for a damaged file.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    RuntimeError,
    TokenError,
    SyntaxError,
)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as device:  # such as /dev/null, which must stay what it is
            yield device
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reading_npz(path: PathLike, required: tuple[str, ...]) -> Iterator[np.lib.npyio.NpzFile]:
    """Open an `.npz` without pickle. Whatever is wrong with it becomes a `SourceError`."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if missing := [name for name in required if name not in archive]:
                raise SourceError(
                    f"{path} lacks {', '.join(missing)}. It needs {', '.join(required)}, "
                    f"and holds {', '.join(archive) or 'nothing'}."
                )
            yield archive
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror or error}.") from error
    except ARCHIVE_ERRORS as error:
        raise SourceError(
            f"{path} is not an .npz of plain arrays, or is damaged: {error}"
        ) from error


def read_npz(path: PathLike, required: tuple[str, ...]) -> dict[str, np.ndarray]:
    with reading_npz(path, required) as archive:
        return dict(archive)
