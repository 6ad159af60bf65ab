"""DHP19 as EventPointPose prepares it: in HDF5 files, or extracted to one `.npy` a frame."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evpose.errors import needing_extra
from evpose.events import from_columns, join_events
from evpose.geometry.rig import Rig
from evpose.recording import LabelledRecording
from evpose_sdk.datasets.dhp19_frames import CHANNELS, SIZE, framed, labelled


def find_movies(root: Path, last_label: bool) -> Iterator[tuple[tuple[int, ...], Path]]:
    """Each recording's numbers, with the path that its files' names begin with."""
    found: dict[tuple[int, ...], Path] = {}
    for folder in sorted(root.glob(f"*_{'Last' if last_label else 'Mean'}Label*/data")):
        for file in folder.iterdir():
            if match := re.match(r"S(\d+)_session(\d+)_mov(\d+)", file.name):
                found.setdefault(tuple(map(int, match.groups())), folder / match[0])
    return iter(sorted(found.items()))


def convert(
    stem: Path, numbers: tuple[int, ...], rig: Rig, last_label: bool
) -> list[LabelledRecording]:
    extracted = stem.parts[-3].endswith("_extract")
    read = _read_extracted if extracted else _read_hdf5
    views = [read(stem, channel, last_label) for channel in CHANNELS]
    if not all(len(frames) for frames, _, _ in views):
        return []
    events = [
        [_events(frame, "xtyp" if last_label else "xytp") for frame in frames]
        for frames, _, _ in views
    ]
    ends = [np.array([frame["t"].max(initial=-1) + 1 for frame in frames]) for frames in events]
    if not last_label:
        ends = [np.maximum(*ends)] * 2
    return [
        labelled(join_events(frames), ends_us, xyz, camera, numbers)
        if pixels is None and xyz is not None
        else framed(join_events(frames), ends_us, np.asarray(pixels), xyz, numbers)
        for frames, ends_us, (_, pixels, xyz), camera in zip(
            events, ends, views, rig.cameras, strict=True
        )
    ]


#: Each frame's events, and the labels that there are: in pixels, and in metres.
_View = tuple[list[np.ndarray], np.ndarray | None, np.ndarray | None]


def _events(frame: np.ndarray, order: str) -> np.ndarray:
    """Stored columns count from 1, and stored rows run upwards."""
    columns = dict(zip(order, frame.reshape(-1, 4).T, strict=True))
    return from_columns({**columns, "x": columns["x"] - 1, "y": SIZE[1] - 1 - columns["y"]})


def _label_file(file: Path) -> Path:
    return file.parents[1] / "label" / f"{file.stem}_label{file.suffix}"


def _read_hdf5(stem: Path, channel: int, last_label: bool) -> _View:
    with needing_extra("formats", "Reading HDF5"):
        import h5py

    path = stem.with_name(f"{stem.name}_cam{channel}.h5" if last_label else f"{stem.name}.h5")
    with h5py.File(path) as data, h5py.File(_label_file(path)) as labels:
        frames, xyz = data["DVS"][()], labels["XYZ"][()].transpose(0, 2, 1) / 1000
        whole = np.isfinite(frames).all(axis=(1, 2))
        if last_label:
            return list(frames[whole]), None, xyz[whole]
        bounds = np.pad(data["CamPointNum"][()][whole].cumsum(axis=1), ((0, 0), (1, 0))).astype(int)
    own = [
        frame[ends[channel] : ends[channel + 1]]
        for frame, ends in zip(frames[whole], bounds, strict=True)
    ]
    return own, None, xyz[whole]


def _read_extracted(stem: Path, channel: int, last_label: bool) -> _View:
    name = (
        f"{stem.name}_cam{channel}_frame*.npy"
        if last_label
        else f"{stem.name}_frame*_cam{channel}.npy"
    )
    numbered = sorted(
        (int(re.findall(r"frame(\d+)", file.name)[0]), file) for file in stem.parent.glob(name)
    )
    if not numbered:
        return [], None, None
    u, v, visible = np.array([np.load(_label_file(file)) for _, file in numbered], float).transpose(
        1, 0, 2
    )
    pixels = np.where(visible[..., None] > 0, np.stack([u, v], axis=-1), np.nan)
    xyz = None
    if not last_label:
        folder = stem.parents[1] / "3Dlabel"
        xyz = (
            np.array([np.load(folder / f"{stem.name}_frame{n}_3Dlabel.npy").T for n, _ in numbered])
            / 1000
        )
    return [np.load(file) for _, file in numbered], pixels, xyz
