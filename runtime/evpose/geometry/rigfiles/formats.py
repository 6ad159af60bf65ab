"""One reader for each format. Every transform maps points into the camera that it belongs to."""

import difflib
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from evpose.errors import RigError
from evpose.geometry.camera import Camera
from evpose.geometry.rigfiles import opencv
from evpose.geometry.rigfiles.parts import (
    Calibration,
    Document,
    Hints,
    Listed,
    is_true,
    make_camera,
    numbers,
    pinhole,
    rigid,
    rotation_of,
    rotation_of_quaternion,
)

FORMAT_VERSION = 1
_OWN_KEYS = ("name", "size", "matrix", "world_to_camera", "distortion", "distortion_model")
_BASALT_DISTORTION = {
    "kb4": ("k1", "k2", "k3", "k4"),
    "pinhole-radtan8": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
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
    _check_keys(document, ("evpose_rig", "cameras", "up"))

    def build(name: str, entry: Document) -> Camera:
        _check_keys(entry, _OWN_KEYS)
        return make_camera(
            name,
            entry.get("size", hints.size),
            numbers(entry["matrix"], 3, 3),
            numbers(entry["world_to_camera"], 4, 4),
            entry.get("distortion") or (),
            entry.get("distortion_model", "radtan"),
        )

    named = [(entry.get("name", f"cam{i}"), entry) for i, entry in enumerate(document["cameras"])]
    return Calibration(_listed(named, build), up=document.get("up"))


def _listed[Entry](
    named: Iterable[tuple[object, Entry]], build: Callable[[str, Entry], Camera]
) -> list[Listed]:
    return [Listed(str(name), partial(build, str(name), entry)) for name, entry in named]


def _chain(entries: Document, pose_of: Callable[[int], np.ndarray], intrinsics: str) -> Calibration:
    """Kalibr's and DSEC's cameras, in the axes of the first. Frame cameras are left out."""

    def build(name: str, entry: Document) -> Camera:
        projection = entry.get("camera_model", "pinhole")
        model = entry["distortion_model"] if projection == "pinhole" else projection
        matrix, pose = pinhole(*numbers(entry[intrinsics])[-4:]), pose_of(int(name[3:]))
        distortion = entry.get("distortion_coeffs") or ()
        return make_camera(name, entry["resolution"], matrix, pose, distortion, model)

    names = sorted((key for key in map(str, entries) if re.fullmatch(r"cam\d+", key)), key=_natural)
    named = [(n, entries[n]) for n in names if entries[n].get("camera_type", "event") == "event"]
    return Calibration(_listed(named, build))


def _natural(name: str) -> tuple[int, str]:
    """The order in which 2 comes before 10."""
    return len(name), name


def _transform(entry: Any) -> np.ndarray:
    """Some tools leave out the last row."""
    values = numbers(entry)
    return numbers(np.append(values, [0, 0, 0, 1]) if len(values) == 12 else values, 4, 4)


def _kalibr(documents: list[Document], hints: Hints) -> Calibration:
    entries = _only(documents)

    def from_imu(index: int) -> np.ndarray:
        entry = entries[f"cam{index}"]
        if "T_cam_imu" in entry:
            return _transform(entry["T_cam_imu"])
        if "T_imu_cam" in entry:
            return np.linalg.inv(_transform(entry["T_imu_cam"]))
        raise RigError(f"cam{index} has no place: it needs T_cn_cnm1, T_cam_imu or T_imu_cam.")

    def pose_of(index: int) -> np.ndarray:
        if index == 0:
            return np.eye(4)
        entry = entries[f"cam{index}"]
        if "T_cn_cnm1" in entry:
            return _transform(entry["T_cn_cnm1"]) @ pose_of(index - 1)
        return from_imu(index) @ np.linalg.inv(from_imu(0))

    return _chain(entries, pose_of, "intrinsics")


def _dsec(documents: list[Document], hints: Hints) -> Calibration:
    document = _only(documents)

    def pose_of(index: int) -> np.ndarray:
        if index == 0:
            return np.eye(4)
        return _transform(document["extrinsics"][f"T_{index}{index - 1}"]) @ pose_of(index - 1)

    return _chain(document["intrinsics"], pose_of, "camera_matrix")


def _basalt(documents: list[Document], hints: Hints) -> Calibration:
    """In the axes of the first camera, like Kalibr's."""
    document = _only(documents)["value0"]

    def to_imu(index: int) -> np.ndarray:
        pose = document["T_imu_cam"][index]
        rotation = rotation_of_quaternion(*(float(pose[f"q{axis}"]) for axis in "xyzw"))
        return rigid(rotation, numbers([pose[f"p{axis}"] for axis in "xyz"], 3))

    def build(name: str, index: int) -> Camera:
        model, lens = (document["intrinsics"][index][key] for key in ("camera_type", "intrinsics"))
        sizes = document.get("resolution")
        return make_camera(
            name,
            sizes[index] if sizes else hints.size,
            pinhole(*numbers([lens[key] for key in ("fx", "fy", "cx", "cy")])),
            np.linalg.solve(to_imu(index), to_imu(0)),
            [lens[key] for key in _BASALT_DISTORTION.get(model, ())],
            model,
        )

    return Calibration(_listed(((f"cam{i}", i) for i in range(len(document["intrinsics"]))), build))


def _is_camera_info(document: Document) -> bool:
    return {"camera_matrix", "image_width", "projection_matrix"} <= document.keys()


def _camera_info(documents: list[Document], hints: Hints) -> Calibration:
    poses = [np.eye(4)]
    if len(documents) > 2:
        raise RigError("camera_info files describe one camera or a stereo pair. Give one or two.")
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

    def build(name: str, index: int) -> Camera:
        document = documents[index]
        return make_camera(
            name,
            (document["image_width"], document["image_height"]),
            numbers(document["camera_matrix"], 3, 3),
            poses[index],
            document["distortion_coefficients"],
            document.get("distortion_model", "fisheye" if hints.fisheye else "radtan"),
        )

    named = [(document.get("camera_name", "camera"), i) for i, document in enumerate(documents)]
    return Calibration(_listed(named, build))


def _camera_tables(document: Document) -> Document:
    """Pose2Sim's and anipose's are at the top. Caliscope's may be within `cameras`."""
    within = document.get("cameras")
    return {
        key: table
        for key, table in (within if isinstance(within, dict) else document).items()
        if isinstance(table, dict) and table.keys() & {"distortions", "rotation_count"}
    }


def _pose2sim(documents: list[Document], hints: Hints) -> Calibration:
    def is_placed(table: Document) -> bool:
        return all(
            table.get(key, "null") not in ("null", []) for key in ("rotation", "translation")
        )

    def build(name: str, table: Document) -> Camera:
        if not is_placed(table):
            raise RigError(f"Camera '{name}' has no place: its rotation or translation is missing.")
        return make_camera(
            name,
            table.get("size", hints.size),
            numbers(table["matrix"], 3, 3),
            rigid(rotation_of(table["rotation"]), numbers(table["translation"], 3)),
            table["distortions"],
            "fisheye" if is_true(table.get("fisheye", hints.fisheye)) else "radtan",
        )

    cameras = []
    for key, table in _camera_tables(_only(documents)).items():
        name, unused = str(table.get("name", key)), is_true(table.get("ignore"))
        cameras.append(Listed(name, partial(build, name, table), unused or not is_placed(table)))
    return Calibration(cameras)


def _inivation(documents: list[Document], hints: Hints) -> Calibration:
    def build(name: str, entry: Document) -> Camera:
        return make_camera(
            name,
            entry["resolution"],
            pinhole(*numbers(entry["focalLength"], 2), *numbers(entry["principalPoint"], 2)),
            numbers(entry["transformationToC0"], 4, 4),  # from C0, despite its name
            entry["distortionCoefficients"] or (),
            entry["distortionModel"],
        )

    entries = _only(documents)["cameras"]
    ordered = [entries[key] for key in sorted(entries, key=_natural)]
    return Calibration(_listed(((entry["name"], entry) for entry in ordered), build))


def _is_kalibr(document: Document) -> bool:
    first = document.get("cam0")
    return isinstance(first, dict) and "intrinsics" in first


READERS: list[
    tuple[Callable[[Document], object], Callable[[list[Document], Hints], Calibration]]
] = [
    (lambda document: isinstance(document.get("cameras"), list), _own),
    (_camera_tables, _pose2sim),
    (lambda document: isinstance(document.get("cameras"), dict), _inivation),
    (_is_kalibr, _kalibr),
    (lambda document: "value0" in document, _basalt),
    (lambda document: "intrinsics" in document and "extrinsics" in document, _dsec),
    (_is_camera_info, _camera_info),
    (opencv.recognises, opencv.read),
]
