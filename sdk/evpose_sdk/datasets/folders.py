"""Folders of labelled recordings. A take's cameras are `NAME.cam0.npz`, and so on."""

import re
from collections import defaultdict
from pathlib import Path

from evpose.errors import SourceError

#: Beside the recordings, if they are to be scored in 3D.
RIG_FILE = "rig.yaml"


def camera_file(folder: Path, take: str, camera: int) -> Path:
    return folder / f"{take}.cam{camera}.npz"


def camera_number(file: Path) -> int:
    match = re.search(r"\.cam(\d)\.npz$", file.name)
    return int(match[1]) if match else 0


def find_recordings(path: Path) -> list[Path]:
    files = [path] if path.is_file() else sorted(path.rglob("[!.]*.npz"))
    if not files:
        raise SourceError(f"{path} holds no labelled recordings (.npz).")
    return files


def find_takes(path: Path) -> dict[str, list[Path]]:
    """Group the recordings that show the same movement."""
    takes = defaultdict(list)
    for file in find_recordings(path):
        name = file.name if file == path else file.relative_to(path).as_posix()
        takes[re.sub(r"(\.cam\d)?\.npz$", "", name)].append(file)
    return dict(takes)
