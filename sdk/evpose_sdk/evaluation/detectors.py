"""Scores a detector on labelled recordings. Every label counts, however quiet its window."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import track as progress

from evpose.errors import ModelError, RigError, SourceError
from evpose.geometry.rig import Rig
from evpose.geometry.sensors import sized_cameras
from evpose.model.engines import Engines
from evpose.model.spec import PointSpec
from evpose.recording import LabelledRecording
from evpose.replay import track
from evpose.scoring import newest_at, scored_labels
from evpose.skeleton import JOINT_COUNT, JOINTS
from evpose.tracker import Tracker
from evpose_sdk.datasets.folders import RIG_FILE, camera_number, find_takes
from evpose_sdk.evaluation.scores import Scores
from evpose_sdk.evaluation.worst import WorstFrames
from evpose_sdk.models.base import read_joints
from evpose_sdk.samples import windows

#: For each camera, the labels that are scored and the pixels found for them; then the 3D poses.
Found = tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray | None]

#: How far labels may reach beyond the events: a still person gives few.
_SLACK_US = 500_000


def evaluate_detector(
    engines: Engines, data: Path, rig: Rig | None, tracked: bool
) -> tuple[Scores, WorstFrames]:
    """Through the Tracker, or window by window with triangulation, as the papers score."""
    if not tracked and not isinstance(engines.detector, PointSpec):
        raise ModelError(
            "This model sees a crop that the Tracker chooses, so it cannot be scored by window."
        )
    scores, worst = Scores(JOINTS), WorstFrames()
    for name, files in progress(find_takes(data).items(), "Scoring", transient=True):
        take = [LabelledRecording.load(file) for file in files]
        for file, recording in zip(files, take, strict=True):
            _check_clock(file, recording)
        beside = files[0].with_name(RIG_FILE)
        own_rig = _rig_of(files, take, rig or (Rig.load(beside) if beside.exists() else None))
        for views in [take] if own_rig else [[recording] for recording in take]:
            found, xyz = (_by_tracker if tracked else _by_window)(engines, views, own_rig)
            action = views[0].action or name
            for recording, (labels, pixels) in zip(views, found, strict=True):
                errors = _distances(pixels, _in_view(recording)[labels])
                scores.add("2D px", action, errors)
                worst.offer(name, recording, labels, pixels, errors)
            if xyz is not None and views[0].joints_xyz is not None:
                scores.add(
                    "3D mm", action, 1000 * _distances(xyz, views[0].joints_xyz[found[0][0]])
                )
    return scores, worst


def _check_clock(file: Path, recording: LabelledRecording) -> None:
    """Labels on another clock, or in another unit, would be scored against the wrong poses."""
    if not len(recording.events):
        return
    labels, (first, last) = recording.label_t_us, recording.events["t"][[0, -1]].tolist()
    covered = ((labels >= first - _SLACK_US) & (labels <= last + _SLACK_US)).mean()
    leads = labels[0] - first, labels[-1] - last
    shifted = min(leads) > _SLACK_US or max(leads) < -_SLACK_US
    squeezed = len(labels) > 1 and 200 * (labels[-1] - labels[0]) < last - first
    if covered < 0.5 or shifted or squeezed:
        raise SourceError(
            f"{file} has labels from {labels[0] / 1e6:.3f} to {labels[-1] / 1e6:.3f} s, but events "
            f"from {first / 1e6:.3f} to {last / 1e6:.3f} s. Give label_t_us in microseconds on the "
            "events' clock, and leave out labels from beyond the recording."
        )


def _rig_of(files: list[Path], take: list[LabelledRecording], rig: Rig | None) -> Rig | None:
    """The cameras that a take is from, or None if its views are each to be scored alone."""
    in_step = all(np.array_equal(view.label_t_us, take[0].label_t_us) for view in take)
    if rig is None or not in_step or len(take) == 1 < len(rig.cameras):
        return None
    numbers = [camera_number(file) for file in files]
    if len(take) != len(rig.cameras):
        if max(numbers) >= len(rig.cameras):
            raise RigError(
                f"{files[-1]} is from camera {max(numbers)}, but the rig has only "
                f"{len(rig.cameras)} cameras. Give the rig that the take was recorded with."
            )
        rig = Rig([rig.cameras[number] for number in numbers], rig.up)
    cameras = sized_cameras(rig, [view.size for view in take])
    return Rig([replace(camera, size_stated=True) for camera in cameras], rig.up)


def _in_view(recording: LabelledRecording) -> np.ndarray:
    pixels = recording.joints_px
    return np.where(
        ((pixels >= 0) & (pixels <= recording.size)).all(-1, keepdims=True), pixels, np.nan
    )


def _distances(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """NaN only where there is no label: a joint that was not found counts as the origin."""
    return np.linalg.norm(np.nan_to_num(found, nan=0, posinf=0) - true, axis=-1)


def _by_tracker(engines: Engines, views: Sequence[LabelledRecording], rig: Rig | None) -> Found:
    tracker = Tracker(rig, engines, size=None if rig else views[0].size)
    poses = list(track(tracker, *(view.events for view in views)))
    times = views[0].label_t_us
    labels = scored_labels(times)
    pixels = newest_at(poses, times[labels], "pixels")
    pixels = np.broadcast_to(pixels, (len(labels), len(views), JOINT_COUNT, 2))
    xyz = newest_at(poses, times[labels]) if rig else None
    return [(labels, pixels[:, camera]) for camera in range(len(views))], xyz


def _by_window(engines: Engines, views: Sequence[LabelledRecording], rig: Rig | None) -> Found:
    spec, engine, found = engines.detector, engines.detectors(1)[0], []
    for view in views:
        times = view.label_t_us
        labels = np.arange(len(times)) if view.framed else scored_labels(times)
        pixels = np.empty((len(labels), JOINT_COUNT, 2))
        for row, (label, raster, _) in enumerate(windows(view, spec, labels)):
            box = raster.draw(times[label], np.zeros(4), engine.inputs[0][0])
            pixels[row] = box[:2] + read_joints(spec, engine.run())[0] * box[2:] - 0.5
        found.append((labels, pixels))
    if rig is None or len(views) == 1:
        return found, None
    return found, rig.triangulate(np.stack([pixels for _, pixels in found]))
