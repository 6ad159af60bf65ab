"""Files that are lines of text, and then words of a fixed size."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from evpose.io.sources.request import DamageError, Packets, Request

_LONGEST_LINE = 1 << 16
_LONGEST_HEADER = 1 << 24


def read_header(path: Path, mark: bytes, end: bytes) -> tuple[str, int]:
    """The header and its length. Data can begin with `mark` too, but is not printable for long."""
    header = bytearray()
    with path.open("rb") as file:
        while len(header) < _LONGEST_HEADER:
            line = file.readline(_LONGEST_LINE)
            if not re.fullmatch(re.escape(mark) + rb"[^\x00-\x08\x0b-\x1f]*\r?\n", line):
                break
            header += line
            if line.strip() == end:
                break
    return header.decode("latin-1"), len(header)


def read_words(
    request: Request, offset: int, word: np.dtype, decode: Callable[[np.ndarray], np.ndarray]
) -> Packets:
    length = request.path.stat().st_size
    buffer = np.empty(max(request.chunk_bytes // word.itemsize, 1), word)
    with request.path.open("rb") as file:
        file.seek(offset)
        while filled := file.readinto(buffer.view(np.uint8).data):
            yield decode(buffer[: filled // word.itemsize]), file.tell() / length
            if filled % word.itemsize:
                raise DamageError("it ends within an event")
