"""Human3.6M and HumanEva, from the pair of `.npz` files that VideoPose3D's users hold."""

import pickle
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from evpose.calibration.resection import resect
from evpose.errors import SourceError
from evpose_sdk.datasets.sequences import Sequence

# Human3.6M stores 32 joints, of which these move.
_MOVING_JOINTS = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]
# The limbs' joints in COCO's order and in Human3.6M's: shoulders, elbows, wrists, hips, knees and
# ankles, the left one first.
_COCO_LIMBS, _HUMAN36M_LIMBS = list(range(5, 17)), [11, 14, 12, 15, 13, 16, 4, 1, 5, 2, 6, 3]
_TEST_SUBJECTS = ("S9", "S11", "Validate/")
_IMAGE_SIZES = {17: (1000, 1000), 15: (640, 480)}
_POINTS_A_CAMERA = 3000


class _ArraysOnly(pickle.Unpickler):
    """These files are pickles. This builds dictionaries and arrays, and calls nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "ndarray": np.ndarray,
            "dtype": np.dtype,
            "_reconstruct": np.zeros(0).__reduce__()[0],
        }
        if not module.startswith("numpy") or name not in allowed:
            raise pickle.UnpicklingError(f"it would call {module}.{name}")
        return allowed[name]


def _read(path: Path, key: str) -> dict[str, dict[str, Any]]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
            npy.read_magic(file)
            npy.read_array_header_1_0(file)
            return _ArraysOnly(file).load().item()
    except (zipfile.BadZipFile, pickle.UnpicklingError, KeyError, ValueError, EOFError) as error:
        raise SourceError(f"{path} does not hold {key} as plain arrays: {error}") from error


def read_videopose3d(poses_file: Path, keypoints_file: Path) -> dict[str, list[Sequence]]:
    """The usual `train` and `test` splits. The files lack their cameras, so these are fitted."""
    poses, keypoints = _read(poses_file, "positions_3d"), _read(keypoints_file, "positions_2d")
    splits: dict[str, list[Sequence]] = {"train": [], "test": []}
    for subject in sorted(poses.keys() & keypoints.keys()):
        actions = sorted(poses[subject].keys() & keypoints[subject].keys())
        for view in range(min((len(keypoints[subject][action]) for action in actions), default=0)):
            pairs = [
                _paired(keypoints[subject][action][view], poses[subject][action])
                for action in actions
            ]
            pixels, xyz = (np.concatenate(part) for part in zip(*pairs, strict=True))
            size, coco = _IMAGE_SIZES[xyz.shape[1]], _is_coco(pixels)
            if coco:
                pixels, xyz = pixels[:, _COCO_LIMBS], xyz[:, _HUMAN36M_LIMBS]
            stride = len(xyz) * xyz.shape[1] // _POINTS_A_CAMERA + 1
            camera = resect(
                subject, pixels[::stride].reshape(-1, 2), xyz[::stride].reshape(-1, 3), size
            )
            tested = subject in _TEST_SUBJECTS or subject.startswith(_TEST_SUBJECTS[-1])
            splits["test" if tested else "train"] += [
                Sequence.seen_by(replace(camera, size=size), *pair, action.split()[0], coco)
                for pair, action in zip(pairs, actions, strict=True)
                if len(pair[0])
            ]
    if not all(splits.values()):
        raise SourceError(
            f"{poses_file} and {keypoints_file} must share subjects for training and for testing."
        )
    return splits


def _is_coco(pixels: np.ndarray) -> bool:
    """COCO's first five keypoints are all on the face, where Human3.6M's span a leg."""
    face, body = (np.ptp(part, axis=1).max(axis=-1) for part in (pixels[:, :5], pixels))
    return pixels.shape[1] == 17 and bool(np.median(face) < 0.3 * np.median(body))


def _paired(pixels: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some videos run on after their motion capture, and HumanEva marks bad frames with NaN."""
    xyz = xyz[:, _MOVING_JOINTS] if xyz.shape[1] == 32 else xyz
    if xyz.shape[1] not in _IMAGE_SIZES or pixels.shape[1] != xyz.shape[1]:
        raise SourceError(
            f"The keypoints have {pixels.shape[1]} joints and the poses {xyz.shape[1]}. Both need "
            "17, in Human3.6M's order or COCO's, or HumanEva's 15."
        )
    pixels, xyz = pixels[: len(xyz), :, :2], xyz[: len(pixels)]
    good = np.isfinite(xyz).all(axis=(1, 2)) & np.isfinite(pixels).all(axis=(1, 2))
    return pixels[good], xyz[good]
