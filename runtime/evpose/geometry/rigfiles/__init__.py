"""Reads other tools' calibration files, and evpose's own, into cameras."""

from collections.abc import Sequence
from pathlib import Path

from evpose._util.files import PathLike
from evpose._util.text import read_document
from evpose.errors import RigError
from evpose.geometry.rigfiles import formats, projections
from evpose.geometry.rigfiles.parts import Calibration, Hints

__all__ = ["Calibration", "Hints", "read_calibration"]


def read_calibration(paths: Sequence[PathLike], hints: Hints) -> Calibration:
    if all(Path(path).suffix.lower() in projections.SUFFIXES for path in paths):
        return projections.read(paths, hints)
    documents = [read_document(path, RigError) for path in paths]
    if all(isinstance(document, dict) for document in documents):
        for recognises, read in formats.READERS:
            try:
                if all(recognises(document) for document in documents):
                    return read(documents, hints)
            except KeyError as error:
                raise RigError(f"The entry {error} is missing.") from error
            except (TypeError, ValueError, AttributeError, IndexError) as error:
                raise RigError(f"An entry has the wrong form: {error}") from error
    raise RigError(
        "This is not a calibration that evpose knows. It reads its own rig files, Kalibr, DSEC, "
        "ROS camera_info, OpenCV, Pose2Sim, anipose, iniVation and 3×4 projection matrices."
    )
