"""One camera's events with the true pose beside them, for training and for scoring."""

import logging
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from evpose._util.files import PathLike, read_npz, replacing
from evpose.errors import SourceError
from evpose.events import MAX_TIME_US, Size, as_events, check_size
from evpose.frontend.strays import StrayCount
from evpose.frontend.streams import Streams
from evpose.skeleton import JOINT_COUNT

_REQUIRED = ("events", "width", "height", "label_t_us", "joints_px")


@dataclass(frozen=True, eq=False)
class LabelledRecording:
    """Labels are NaN where a joint is unknown. A person who is not there has NaN for all."""

    events: np.ndarray
    size: Size
    label_t_us: np.ndarray
    joints_px: np.ndarray
    joints_xyz: np.ndarray | None = None
    action: str = ""
    #: Whether the events are already filtered, and each label is for those since the one before.
    framed: bool = False

    @classmethod
    def load(cls, path: PathLike) -> "LabelledRecording":
        stored = read_npz(path, _REQUIRED)
        size = check_size((stored["width"].item(), stored["height"].item()))
        events = _without_strays(as_events(stored["events"]), size, str(path))
        times = stored["label_t_us"]
        if times.ndim != 1 or not len(times) or (np.diff(times) < 0).any() or (times % 1).any():
            raise SourceError(f"{path}: label_t_us must list whole microseconds, in rising order.")
        labels = {}
        for name, axes in (("joints_px", 2), ("joints_xyz", 3)):
            if name in stored:
                labels[name] = stored[name].astype(np.float64)
                if labels[name].shape != (len(times), JOINT_COUNT, axes):
                    raise SourceError(
                        f"{path}: {name} must have the shape {(len(times), JOINT_COUNT, axes)}, "
                        f"one pose for each of label_t_us, not {labels[name].shape}."
                    )
        return cls(
            events,
            size,
            times.astype(np.int64),
            labels["joints_px"],
            labels.get("joints_xyz"),
            str(stored.get("action", "")),
            bool(stored.get("framed", False)),
        )

    def of(self, action: str) -> "LabelledRecording":
        return replace(self, action=action)

    def save(self, path: PathLike) -> None:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        fields["width"], fields["height"] = fields.pop("size")
        with replacing(path) as file:
            np.savez_compressed(file, **fields)


def _without_strays(events: np.ndarray, size: Size, name: str) -> np.ndarray:
    """The events that a Tracker would take."""
    strays = StrayCount(quiet=True)
    streams = Streams([size], [name], strays)
    streams.add(0, events)
    streams.end(0)
    (stream,) = streams.cameras
    if stream.resets:
        raise SourceError(
            f"{name}: time runs backwards after {stream.resets[0].at_us} µs, so the labels have no "
            "one clock. Put the events in order of time, or split the recording there."
        )
    if count := strays.take():
        _report_strays(name, count)
    return stream.queue.take(MAX_TIME_US)


@cache
def _report_strays(name: str, count: int) -> None:
    """Once for each file, however often training loads it."""
    logging.getLogger("evpose").warning("%s: stray events dropped: %d.", name, count)
