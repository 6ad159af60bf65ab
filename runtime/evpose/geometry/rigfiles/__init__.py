"""Reads other tools' calibration files, and evpose's own, into cameras."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evpose._util.files import PathLike, reading_npz
from evpose._util.text import read_document
from evpose.errors import RigError, SourceError
from evpose.geometry.camera import Camera
from evpose.geometry.rigfiles import formats, projections
from evpose.geometry.rigfiles.parts import Calibration, Hints, Listed

__all__ = ["Calibration", "Hints", "build_camera", "read_calibration", "readable_cameras"]

# Beside a calibration, people save the corners and the maps that it was made with.
_LARGEST_ENTRY_BYTES = 4096


def read_calibration(paths: Sequence[PathLike], hints: Hints) -> Calibration:
    if all(Path(path).suffix.lower() in projections.SUFFIXES for path in paths):
        return projections.read(paths, hints)
    documents = [_document(path) for path in paths]
    if all(isinstance(document, dict) for document in documents):
        for recognises, read in formats.READERS:
            with _reading_entries():
                if all(recognises(document) for document in documents):
                    return read(documents, hints)
    raise RigError(
        "This is not a calibration that evpose knows. It reads its own rig files, Kalibr, DSEC, "
        "Basalt, ROS camera_info, OpenCV, Pose2Sim, anipose, Caliscope, iniVation and 3×4 "
        "projection matrices."
    )


def build_camera(listed: Listed) -> Camera:
    with _reading_entries():
        return listed.build()


def readable_cameras(calibration: Calibration) -> list[Camera]:
    cameras = []
    for listed in calibration.cameras:
        with suppress(RigError):
            cameras.append(build_camera(listed))
    return cameras


@contextmanager
def _reading_entries() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise RigError(f"The entry {error} is missing.") from error
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise RigError(f"An entry has the wrong form: {error}") from error


def _document(path: PathLike) -> Any:
    if Path(path).suffix.lower() != ".npz":
        return read_document(path, RigError)
    document = {}
    try:
        with reading_npz(path, ()) as archive:
            assert archive.zip
            for member in archive.zip.infolist():
                name = member.filename.removesuffix(".npy")
                if member.file_size <= _LARGEST_ENTRY_BYTES:
                    with suppress(ValueError):  # a pickled list of those corners
                        document[name] = archive[name]
    except SourceError as error:
        raise RigError(str(error)) from error
    return document
