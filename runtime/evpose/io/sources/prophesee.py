"""Prophesee's RAW and DAT files."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from evpose.errors import SourceError
from evpose.events import Size
from evpose.io.sources import evt
from evpose.io.sources.binary import read_header, read_words
from evpose.io.sources.request import Packets, Reading, Request

Decode = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SYSTEMS = {
    **dict.fromkeys(("21", "28", "40"), (640, 480)),
    **dict.fromkeys(("48", "49"), (1280, 720)),
}
_DAT_EVENTS = (b"\x00\x08", b"\x0c\x08")


def recognises(path: Path) -> bool:
    """Metavision's text exports have such a header too, but name no encoding."""
    header, length = read_header(path, b"%", b"% end")
    return bool(length and (_encoding(header) or _after(path, length) in _DAT_EVENTS))


def read(request: Request) -> Reading:
    request.expect_one_stream()
    header, offset = read_header(request.path, b"%", b"% end")
    upper = 0 if re.search(r"\bendianness *[= ] *legacy", header, re.I) else 1
    decoders: dict[str | None, tuple[str, Decode]] = {
        "2": ("<u4", evt.decode_evt2),
        "21": ("<u8", lambda words, state: evt.decode_evt21(words.view("<u4"), state, upper)),
        "3": ("<u2", evt.decode_evt3),
        None: ("<i8", evt.decode_dat),
    }
    encoding = _encoding(header)
    if request.path.suffix.lower() == ".dat" and _after(request.path, offset) in _DAT_EVENTS:
        encoding = None  # a DAT file can keep the header of the RAW file that it came from
    if encoding not in decoders:
        raise SourceError(
            f"{request.path} is in EVT{encoding}. evpose reads EVT2, EVT2.1 and EVT3."
        )
    word, decode = decoders[encoding]

    def packets() -> Packets:
        state, start = evt.new_state(), offset + 2 * (encoding is None)
        return read_words(request, start, np.dtype(word), lambda words: decode(words, state))

    return stated_size(header), packets


def stated_size(header: str) -> Size | None:
    sides = [re.search(rf"\b{side}[= ](\d+)", header, re.I) for side in ("width", "height")]
    if sides[0] and sides[1]:
        return int(sides[0][1]), int(sides[1][1])
    if geometry := re.search(r"geometry[ :=]+(\d+) *[x,] *(\d+)", header, re.I):
        return int(geometry[1]), int(geometry[2])
    return _SYSTEMS.get(_entry(header, "system_ID") or "")


def _entry(header: str, key: str) -> str | None:
    match = re.search(rf"^% *{key} +([\w.]+)", header, re.I | re.M)
    return match[1] if match else None


def _encoding(header: str) -> str | None:
    name = _entry(header, "format") or _entry(header, "evt")
    return re.sub(r"EVT|\.0$|\.", "", name.upper()) if name else None


def _after(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(2)
