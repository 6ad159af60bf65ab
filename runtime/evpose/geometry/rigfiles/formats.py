"""One reader for each format. Every transform maps points into the camera that it belongs to."""

import difflib
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from evpose.errors import RigError
from evpose.geometry.rigfiles.parts import (
    Calibration,
    Hints,
    make_camera,
    numbers,
    pinhole,
    rigid,
    rotation_of,
)

Document = dict[str, Any]

FORMAT_VERSION = 1
_OWN_KEYS = ("name", "size", "matrix", "world_to_camera", "distortion", "distortion_model")
# What OpenCV users call a stereo pair's entries. # stands for the camera.
_OPENCV_NAMES = {
    "matrix": "k#|m#|cm#|mtx#|cameramatrix#|#cameramatrix|intrinsics?#",
    "distortion": "d#|dist#|distcoeffs?#|#distcoeffs?|distortion(coefficients)?#",
    "rotation": "r|rot|rotation(matrix)?",
    "translation": "t|trans|translation(vector)?",
}


def _only(documents: list[Document]) -> Document:
    if len(documents) > 1:
        raise RigError("This format holds a whole rig in one file. Give only one.")
    return documents[0]


def _check_keys(entry: Document, known: tuple[str, ...]) -> None:
    for key in entry:
        if key not in known:
            (nearest,) = difflib.get_close_matches(str(key), known, 1, 0)
            raise RigError(f"A rig file has no entry '{key}'. Did you mean '{nearest}'?")


def _own(documents: list[Document], hints: Hints) -> Calibration:
    document = _only(documents)
    if int(document.get("evpose_rig", FORMAT_VERSION)) > FORMAT_VERSION:
        raise RigError("It was written by a newer evpose. Upgrade evpose to read it.")
    _check_keys(document, ("evpose_rig", "cameras"))
    cameras = []
    for index, entry in enumerate(document["cameras"]):
        _check_keys(entry, _OWN_KEYS)
        cameras.append(
            make_camera(
                entry.get("name", f"cam{index}"),
                entry.get("size", hints.size),
                numbers(entry["matrix"], 3, 3),
                numbers(entry["world_to_camera"], 4, 4),
                entry.get("distortion") or (),
                entry.get("distortion_model", "radtan"),
            )
        )
    return Calibration(cameras)


def _chain(entries: Document, link: Callable[[int], Any], intrinsics: str) -> Calibration:
    """Kalibr's and DSEC's cameras, each placed from the one before."""
    cameras, pose = [], np.eye(4)
    for index in range(sum(bool(re.fullmatch(r"cam\d+", str(key))) for key in entries)):
        name = f"cam{index}"
        entry, pose = entries[name], numbers(link(index), 4, 4) @ pose if index else pose
        if entry.get("camera_type", "event") != "event":
            continue
        projection = entry.get("camera_model", "pinhole")
        model = entry["distortion_model"] if projection == "pinhole" else projection
        matrix = pinhole(*numbers(entry[intrinsics])[-4:])
        distortion = entry.get("distortion_coeffs", ())
        cameras.append(make_camera(name, entry["resolution"], matrix, pose, distortion, model))
    return Calibration(cameras)


def _kalibr(documents: list[Document], hints: Hints) -> Calibration:
    entries = _only(documents)
    return _chain(entries, lambda index: entries[f"cam{index}"]["T_cn_cnm1"], "intrinsics")


def _dsec(documents: list[Document], hints: Hints) -> Calibration:
    document = _only(documents)
    links = document["extrinsics"]
    return _chain(document["intrinsics"], lambda i: links[f"T_{i}{i - 1}"], "camera_matrix")


def _camera_info(documents: list[Document], hints: Hints) -> Calibration:
    poses = [np.eye(4)]
    if len(documents) > 1:
        left, right = (numbers(d["rectification_matrix"], 3, 3) for d in documents)
        first, second = (numbers(d["projection_matrix"], 3, 4) for d in documents)
        if first[:, 3].any() or not second[:, 3].any():
            raise RigError(
                "These are not a stereo pair's left and right files, in that order: only the "
                "right one's projection_matrix has a fourth column. Swap them, or calibrate in "
                "stereo."
            )
        shift = np.array([second[0, 3] / second[0, 0], second[1, 3] / second[1, 1], 0])
        poses.append(rigid(right.T @ left, right.T @ shift))
    return Calibration(
        [
            make_camera(
                document.get("camera_name", "camera"),
                (document["image_width"], document["image_height"]),
                numbers(document["camera_matrix"], 3, 3),
                pose,
                document["distortion_coefficients"],
                document.get("distortion_model", "fisheye" if hints.fisheye else "radtan"),
            )
            for document, pose in zip(documents, poses, strict=True)
        ]
    )


def _opencv_entry(documents: list[Document], what: str, camera: int = 0) -> Any:
    side = ("(1|l|left)", "(2|r|right)")[camera]
    pattern = _OPENCV_NAMES[what].replace("#", side)
    for document in documents:
        for key, entry in document.items():
            if re.fullmatch(pattern, str(key).lower().replace("_", "")):
                return entry
    return None


def _opencv(documents: list[Document], hints: Hints) -> Calibration:
    def entry(what: str, camera: int = 0) -> Any:
        if (found := _opencv_entry(documents, what, camera)) is None:
            raise RigError(
                f"The {what} is missing. OpenCV's stereo calibration needs K1, D1, K2, D2, R and "
                "T; give both files if they are in two."
            )
        return found

    merged = {str(k).lower().replace("_", ""): v for d in documents for k, v in d.items()}
    size = merged.get("imagesize", hints.size)
    if "imagewidth" in merged:
        size = merged["imagewidth"], merged["imageheight"]
    poses = np.eye(4), rigid(rotation_of(entry("rotation")), numbers(entry("translation"), 3))
    model = "fisheye" if hints.fisheye else "radtan"
    cameras = [
        make_camera(
            f"cam{i}", size, numbers(entry("matrix", i), 3, 3), pose, entry("distortion", i), model
        )
        for i, pose in enumerate(poses)
    ]
    return Calibration(cameras, any_unit=True)


def _tables(document: Document) -> Document:
    return {k: v for k, v in document.items() if isinstance(v, dict) and "distortions" in v}


def _pose2sim(documents: list[Document], hints: Hints) -> Calibration:
    return Calibration(
        [
            make_camera(
                table.get("name", key),
                table["size"],
                numbers(table["matrix"], 3, 3),
                rigid(rotation_of(table["rotation"]), numbers(table["translation"], 3)),
                table["distortions"],
                "fisheye" if table.get("fisheye", hints.fisheye) else "radtan",
            )
            for key, table in _tables(_only(documents)).items()
        ]
    )


def _inivation(documents: list[Document], hints: Hints) -> Calibration:
    return Calibration(
        [
            make_camera(
                entry["name"],
                entry["resolution"],
                pinhole(*numbers(entry["focalLength"], 2), *numbers(entry["principalPoint"], 2)),
                numbers(entry["transformationToC0"], 4, 4),  # from C0, despite its name
                entry["distortionCoefficients"] or (),
                entry["distortionModel"],
            )
            for _, entry in sorted(_only(documents)["cameras"].items())
        ]
    )


READERS: list[
    tuple[Callable[[Document], object], Callable[[list[Document], Hints], Calibration]]
] = [
    (lambda document: isinstance(document.get("cameras"), list), _own),
    (lambda document: isinstance(document.get("cameras"), dict), _inivation),
    (_tables, _pose2sim),
    (lambda document: "cam0" in document, _kalibr),
    (lambda document: "intrinsics" in document and "extrinsics" in document, _dsec),
    (lambda document: "camera_matrix" in document and "image_width" in document, _camera_info),
    (lambda document: any(_opencv_entry([document], what) for what in _OPENCV_NAMES), _opencv),
]
