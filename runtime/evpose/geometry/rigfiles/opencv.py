"""What OpenCV's `stereoCalibrate` gives, under the names that people and programs save it by."""

import re
from typing import Any

import numpy as np

from evpose.errors import RigError
from evpose.geometry.rigfiles.parts import (
    Calibration,
    Document,
    Hints,
    Listed,
    is_true,
    make_camera,
    numbers,
    rigid,
    rotation_of,
)

# Each is also one of its own names.
_NAMES = {
    "matrix": "k|m|cm|mtx|(cam|camera|intrinsics?)(mat|matrix|mtx)|matrix|intrinsics?",
    "distortion": "d|dc|(camera)?dist(ortion)?(coef+s?|coefficients|params)?",
    "rotation": "r|rvec|rot(ation)?(mat|matrix|vector)?",
    "translation": "t|tvec|trans(lation)?(vec|vector|matrix)?",
    "resolution": "(image|img|frame)size|resolution",
    "image width": "(image|img|frame)width",
    "image height": "(image|img|frame)height",
    "distortion model": "dist(ortion)?model",
    "fisheye": "(use)?fisheye(model)?",
}
# The ways to tell the cameras apart. `1` is the first unless there is a `0`.
_SIDES = (("0", "1"), ("1", "2"), ("l|left", "r|right"))


def recognises(document: Document) -> bool:
    sides = (None, *(side for pair in _SIDES for side in pair))
    return bool(_cameras([document])) or any(
        _entry([document], what, side) is not None
        for what in ("matrix", "translation")
        for side in sides
    )


def read(documents: list[Document], hints: Hints) -> Calibration:
    lenses = _cameras(documents)
    rotation, translation = (_entry(documents, what) for what in ("rotation", "translation"))
    if len(lenses) == 1 == len(documents) and translation is None:
        poses = [np.eye(4)]
    elif len(lenses) == 2 and rotation is not None and translation is not None:
        poses = [np.eye(4), rigid(rotation_of(rotation), numbers(translation, 3))]
    else:
        raise _missing("rotation or the translation" if len(lenses) == 2 else "camera matrix")

    def listed(name: str, lens: Document, pose: np.ndarray) -> Listed:
        def entry(what: str) -> Any:
            return _entry([lens, *documents], what)

        if (distortion := _entry([lens], "distortion")) is None:
            raise _missing("distortion")
        sides = entry("image width"), entry("image height")
        size = entry("resolution") if sides[0] is None else sides
        fisheye = hints.fisheye if entry("fisheye") is None else is_true(entry("fisheye"))
        return Listed(
            name,
            lambda: make_camera(
                name,
                hints.size if size is None else size,
                numbers(entry("matrix"), 3, 3),
                pose,
                distortion,
                entry("distortion model") or ("fisheye" if fisheye else "radtan"),
            ),
        )

    cameras = [listed(*lens, pose) for lens, pose in zip(lenses.items(), poses, strict=True)]
    return Calibration(cameras, any_unit=True)


def _cameras(documents: list[Document]) -> dict[str, Document]:
    """Each camera's own entries: those marked with its side, its own table, or its own file."""
    for sides in _SIDES:
        marked = [{what: _entry(documents, what, side) for what in _NAMES} for side in sides]
        if all(lens["matrix"] is not None for lens in marked):
            return {f"cam{index}": lens for index, lens in enumerate(marked)}
    tables = {
        str(name): table
        for document in documents
        for name, table in document.items()
        if isinstance(table, dict) and _entry([table], "matrix") is not None
    }
    if tables:
        # iniVation's DV names them by serial number, and writes the first camera first.
        return dict(sorted(tables.items(), key=lambda item: "right" in item[0].lower()))
    files = [document for document in documents if _entry([document], "matrix") is not None]
    return {f"cam{index}": document for index, document in enumerate(files)}


def _entry(documents: list[Document], what: str, side: str | None = None) -> Any:
    pattern = f"({_NAMES[what]})"
    if side:
        mark = f"(cam|camera)?({side})"
        pattern = f"{pattern}{mark}|{mark}{pattern}"
    for document in documents:
        for key, entry in document.items():
            if entry is not None and re.fullmatch(pattern, re.sub("[ _.-]", "", str(key).lower())):
                return entry
    return None


def _missing(what: str) -> RigError:
    return RigError(
        f"The {what} is missing. OpenCV's stereo calibration needs K1, D1, K2, D2, R and T; give "
        "all its files if they are in several."
    )
