"""Which sensor each camera of a rig has, where a calibration or a source leaves that open."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evpose.errors import RigError
from evpose.events import MAX_SENSOR_SIDE, Size, check_size
from evpose.geometry.camera import Camera
from evpose.geometry.rig import Rig

#: A DAVIS346's, for a Tracker with neither a rig nor a `size`.
USUAL_SIZE = (346, 260)

# DVS128, DAVIS240, ATIS, DVXplorer Lite, GenX320, DAVIS346, Gen3 and DVXplorer, CeleX-IV, IMX636,
# CeleX-V and Samsung Gen4.
KNOWN_SIZES = np.array(
    [
        *[(128, 128), (240, 180), (304, 240), (320, 240), (320, 320), (346, 260)],
        *[(640, 480), (768, 640), (1280, 720), (1280, 800), (1280, 960)],
    ]
)
# How far a principal point lies from the sensor's centre, as a share of its side.
_USUAL_OFFSET, _LARGEST_OFFSET = 0.03, 0.09
_MARGIN = 1.05
# So large a share of the events may be strays, which say nothing about the sensor.
_STRAY_SHARE = 0.002


def usual_sizes(rig: Rig | None, size: Size | None) -> list[Size]:
    """Each camera's size until a source tells better: the rig's, else `size`, else a guess."""
    size = None if size is None else check_size(size)
    if rig is None:
        return [size or USUAL_SIZE]
    if size and all(camera.size_stated and camera.size != size for camera in rig.cameras):
        raise _mismatch(0, rig.cameras[0], size)
    return [c.size if c.size_stated else size or guess_size(c) for c in rig.cameras]


def sized_cameras(rig: Rig | None, sizes: Sequence[Size]) -> tuple[Camera, ...]:
    """The cameras for sensors of these sizes: all of the rig's, or its first alone."""
    sizes = [check_size(size) for size in sizes]
    check_source_count(rig, len(sizes))
    if rig is None:
        return (Camera.guessed(sizes[0]),)
    for index, (camera, size) in enumerate(zip(rig.cameras, sizes, strict=False)):
        if camera.size_stated and camera.size != size:
            raise _mismatch(index, camera, size)
    return tuple(replace(c, size=size) for c, size in zip(rig.cameras, sizes, strict=False))


def check_source_count(rig: Rig | None, count: int) -> None:
    """Refuse to guess which of a rig's cameras some sources are. One alone is the first."""
    if count == 1 or (rig and count == len(rig.cameras)):
        return
    if count < 1:
        raise RigError("Give one source for each camera.")
    if rig is None:
        raise RigError(f"{count} cameras need a rig, which says where they stand. Give one.")
    if count > len(rig.cameras):
        raise RigError(
            f"This needs {count} cameras, but the rig has {len(rig.cameras)}. "
            "Give a calibration of them all, or fewer sources."
        )
    listed = ", ".join(f"{index} ({camera.name})" for index, camera in enumerate(rig.cameras))
    first = tuple(range(count))
    raise RigError(
        f"There are {count} sources, but the rig has {len(rig.cameras)} cameras: {listed}. Give a "
        f"source for each, or say which these are, as in Rig.load(path, cameras={first}) or "
        f"--cameras {','.join(map(str, first))}."
    )


def guess_size(camera: Camera) -> Size:
    """A size that holds every sensor whose centre is near the camera's principal point.

    Spare pixels do little harm, whereas events beyond the edge are lost.
    """
    centre = camera.matrix[:2, 2] + 0.5
    offsets = np.abs(centre / KNOWN_SIZES - 0.5).max(axis=1)
    sizes = list(KNOWN_SIZES[offsets <= _LARGEST_OFFSET])
    if offsets.min() > _USUAL_OFFSET:
        sizes.append(2 * _MARGIN * centre)
    return _holding(sizes)


def fit_size(camera: Camera, packets: Iterable[np.ndarray]) -> Size:
    """The known sensor that these events fill, or else a guess that is large enough for them."""
    counts = np.zeros((2, MAX_SENSOR_SIDE), np.int64)
    for events in packets:
        for row, field in zip(counts, "xy", strict=True):
            row += np.bincount(events[field], minlength=MAX_SENSOR_SIDE)[:MAX_SENSOR_SIDE]
    if not counts.any(axis=1).all():
        return guess_size(camera)
    shares = counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
    bulk = (shares < 1 - _STRAY_SHARE).sum(axis=1) + 1
    for size in KNOWN_SIZES:
        if ((bulk <= size) & (size <= _MARGIN * bulk) & (camera.matrix[:2, 2] < size)).all():
            return _holding([size])
    extent = [
        np.flatnonzero(row[: math.ceil(_MARGIN * side)])[-1] + 1
        for row, side in zip(counts, bulk, strict=True)
    ]
    return _holding([guess_size(camera), extent])


def _holding(sizes: Sequence[Sequence[float] | np.ndarray]) -> Size:
    width, height = np.ceil(np.max(np.array(sizes), axis=0)).clip(16, MAX_SENSOR_SIDE)
    return int(width), int(height)


def _mismatch(index: int, camera: Camera, size: Size) -> RigError:
    return RigError(
        f"Camera {index}'s sensor is {size[0]}×{size[1]}, but the rig's '{camera.name}' is "
        f"{camera.size[0]}×{camera.size[1]}. Use the rig made for these cameras."
    )
