"""Plain 3×4 projection matrices, in `.npy` or text files."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from evpose._util.files import ARCHIVE_ERRORS, PathLike
from evpose._util.text import is_comment, read_text
from evpose.errors import RigError
from evpose.geometry.camera import Camera
from evpose.geometry.rigfiles.parts import Calibration, Hints, Listed, make_camera, rigid

SUFFIXES = (".npy", ".txt", ".csv")


def read(paths: Sequence[PathLike], hints: Hints) -> Calibration:
    cameras = []
    for path in map(Path, paths):
        matrices = _matrices(path)
        if hints.y_up:
            if hints.size is None:
                raise RigError("y_up needs the sensor's size as well.")
            matrices = np.array([[1, 0, 0], [0, -1, hints.size[1]], [0, 0, 1]]) @ matrices
        for index, matrix in enumerate(matrices):
            name = path.stem if len(matrices) == 1 else f"{path.stem}{index}"
            cameras.append(Listed(name, partial(from_projection, name, matrix, hints)))
    return Calibration(cameras, any_unit=True)


def from_projection(name: str, projection: np.ndarray, hints: Hints) -> Camera:
    determinant = np.linalg.det(projection[:, :3])
    if not (np.isfinite(projection).all() and determinant):
        raise RigError(f"The matrix '{name}' is not a camera's projection.")
    projection = projection * np.sign(determinant)
    # The inverse's QR factors are the rotation's and the camera matrix's inverses.
    q, r = np.linalg.qr(np.linalg.inv(projection[:, :3]))
    signs = np.sign(np.diag(r))
    rotation, unproject = (q * signs).T, r * signs[:, None]
    matrix = np.linalg.inv(unproject)
    pose = rigid(rotation, unproject @ projection[:, 3])
    return make_camera(name, hints.size, matrix / matrix[2, 2], pose)


def _matrices(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            values = np.load(path).astype(np.float64)
        else:
            lines = [
                line for line in read_text(path, RigError).splitlines() if not is_comment(line)
            ]
            values = np.loadtxt(
                [re.sub("[,;]", " ", line) for line in lines], comments=None, ndmin=2
            )
        if values.shape[-1] not in (4, 12):
            raise ValueError(f"its shape is {values.shape}")
        return values.reshape(-1, 3, 4)
    except (*ARCHIVE_ERRORS, OSError, IndexError) as error:
        raise RigError(f"{path} does not hold 3×4 matrices with decimal points: {error}") from error
