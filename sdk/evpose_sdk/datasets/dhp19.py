"""DHP19's raw files, as labelled recordings that follow the data set's own protocol."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from evpose._util.jit import kernel
from evpose.errors import SourceError
from evpose.geometry.rig import Rig
from evpose.io.sources.aedat2 import read_aedat2_header
from evpose.recording import LabelledRecording
from evpose_sdk.datasets.dhp19_frames import CHANNELS, SIZE, labelled

_MARKERS = (
    "head",
    *(
        f"{part}{side}"
        for part in ("shoulder", "elbow", "hip", "hand", "knee", "foot")
        for side in "RL"
    ),
)
_ROW_US = 10_000
_EVENTS_A_FRAME = 7500
_HOT_EVENTS = 10_000
_SUPPORT_US = 70_000
# The motion-capture cameras' infrared lamps: channel, and first and last column and row.
_LAMPS = ((2, 88, 116, 115, 143), (3, 214, 219, 136, 142))
_RAW_DTYPE = np.dtype([("t", "i8"), ("x", "u2"), ("y", "u2"), ("p", "u1"), ("channel", "u1")])


def find_movies(root: Path) -> Iterator[tuple[tuple[int, ...], Path]]:
    """Each recording that has labels, with its subject, session and movement."""
    for movie in sorted(root.glob("DVS_movies/S*/session*/mov*.aedat")):
        if match := re.search(r"S(\d+)/session(\d+)/mov(\d+)\.aedat$", movie.as_posix()):
            numbers = tuple(map(int, match.groups()))
            if _vicon_file(movie, numbers).exists():
                yield numbers, movie


def _vicon_file(movie: Path, numbers: tuple[int, ...]) -> Path:
    return movie.parents[3] / "Vicon_data" / "S{}_{}_{}.mat".format(*numbers)


def convert(
    movie: Path, numbers: tuple[int, ...], rig: Rig, last_label: bool
) -> list[LabelledRecording]:
    """One recording for each of the two front cameras, or none if the movie is corrupt."""
    xyz = _read_vicon(_vicon_file(movie, numbers))
    events, syncs = _read_movie(movie)
    window = _sync_window(events["t"], syncs, len(xyz) * _ROW_US) if len(events) else None
    if window is None:
        return []
    start, stop = window
    if events["t"][-1] < events["t"][0]:
        events = events[: events["t"].argmax()]
    events = _filtered(events[(events["t"] > start) & (events["t"] < stop)])
    rows = (events["t"] - start + _ROW_US // 2) // _ROW_US

    recordings = []
    for camera, channel in zip(rig.cameras, CHANNELS, strict=True):
        own = np.flatnonzero(events["channel"] == channel)
        together = _EVENTS_A_FRAME * 4
        ends = (
            own[_EVENTS_A_FRAME - 1 :: _EVENTS_A_FRAME]
            if last_label
            else np.arange(together - 1, len(events), together)
        )
        ends = ends[rows[ends] < len(xyz)]
        if not len(ends):
            return []
        last_rows = rows[ends]
        first_rows = last_rows if last_label else np.append(0, last_rows[:-1])
        means = np.array(
            [_known_mean(xyz[a : b + 1]) for a, b in zip(first_rows, last_rows, strict=True)]
        )
        recordings.append(
            labelled(events[own[own <= ends[-1]]], events["t"][ends] + 1, means, camera, numbers)
        )
    return recordings


def _known_mean(poses: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(poses, axis=0) / np.isfinite(poses).sum(axis=0)


def _read_vicon(path: Path) -> np.ndarray:
    try:
        markers = loadmat(path, simplify_cells=True)["XYZPOS"]
        return np.stack([markers[name] for name in _MARKERS], axis=1) / 1000
    except Exception as error:  # SciPy's errors share no narrower base
        raise SourceError(
            f"{path} is not one of DHP19's Vicon files ({error!r}). Download it again."
        ) from error


def _read_movie(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """All four channels in the order stored, and the times of the sync events."""
    words = np.fromfile(path, ">u4", offset=read_aedat2_header(path)[1])
    address, t = words[: len(words) // 2 * 2].reshape(-1, 2).T.astype(np.uint32)
    sync = address & (1 << 31 | 1 << 10)
    x, y, channel = address >> 12 & 1023, address >> 22 & 511, address & 15
    good = (sync == 0) & (channel < 4) & (x < SIZE[0]) & (y < SIZE[1])
    events = np.empty(good.sum(), _RAW_DTYPE)
    events["t"], events["p"], events["channel"] = t[good], address[good] >> 11 & 1, channel[good]
    events["x"], events["y"] = SIZE[0] - 1 - x[good], SIZE[1] - 1 - y[good]
    return events, t[sync == 1 << 10].astype(np.int64)


def _sync_window(times: np.ndarray, syncs: np.ndarray, duration_us: int) -> tuple[int, int] | None:
    first, last = times[0], times[-1]
    if len(syncs) == 0:
        return first, last
    if len(syncs) in (3, 5):
        return syncs[0], syncs[-1]
    if len(syncs) > 5:
        return None
    sync = syncs[0]
    if len(syncs) > 1 and last < first:  # the clock overflowed
        return sync, times.max()
    return (
        (sync - duration_us, sync)
        if abs(sync - last) < abs(sync - first)
        else (sync, sync + duration_us)
    )


def _filtered(events: np.ndarray) -> np.ndarray:
    """The data set's own filters, which differ from the runtime's, so that scores compare."""
    column = events["channel"].astype(np.int32) * SIZE[0] + events["x"]
    pixel = column * SIZE[1] + events["y"]
    cool = np.bincount(pixel, minlength=1)[pixel] < _HOT_EVENTS
    events, column = events[cool], column[cool]
    events = events[_supported(events["t"], column, events["y"])]
    for channel, left, right, top, bottom in _LAMPS:
        x, y = events["x"], events["y"]
        events = events[
            ~(
                (events["channel"] == channel)
                & (x >= left)
                & (x <= right)
                & (y >= top)
                & (y <= bottom)
            )
        ]
    return events


@kernel
def _supported(times: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    support = np.zeros((4 * SIZE[0], SIZE[1]), np.int64)
    kept = np.empty(len(times), np.bool_)
    for index, t in enumerate(times):
        x, y = np.int64(columns[index]), np.int64(rows[index])
        own = support[x, y]
        kept[index] = t - own <= _SUPPORT_US
        if 0 < x < support.shape[0] - 1 and 0 < y < support.shape[1] - 1:
            support[x - 1 : x + 2, y - 1 : y + 2] = t
            support[x, y] = own
    return kept
