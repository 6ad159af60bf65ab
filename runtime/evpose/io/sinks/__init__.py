"""Where poses go: logs, pictures and the screen."""

import os
from pathlib import Path

from evpose._util.files import PathLike
from evpose.errors import EvposeError, needing_extra
from evpose.io.sinks.base import Sink
from evpose.io.sinks.logs import CsvSink, JsonlSink, TrcSink
from evpose.tracker import Tracker

__all__ = ["Sink", "open_sink"]


def open_sink(path: PathLike, tracker: Tracker, overwrite: bool = False) -> Sink:
    """A writer for the Tracker's poses, chosen by the suffix. `-` is JSONL on standard output."""
    suffix = Path(path).suffix.lower()
    if os.fspath(path) == "-" or suffix == ".jsonl":
        return JsonlSink(path, overwrite)
    if suffix == ".csv":
        return CsvSink(path, overwrite, len(tracker.cameras))
    if suffix == ".trc":
        return TrcSink(path, overwrite, tracker.cameras, tracker.rate_hz)
    if suffix == ".mcap":
        with needing_extra("formats", "Writing MCAP"):
            from evpose.io.sinks.mcap import McapSink
        return McapSink(path, overwrite, tracker.cameras)
    if suffix in (".mp4", ".gif"):
        with needing_extra("view", "Writing video"):
            from evpose.io.sinks.video import VideoSink
        return VideoSink(path, overwrite, tracker.cameras)
    raise EvposeError(f"{path} must end in .jsonl, .csv, .trc, .mcap, .mp4 or .gif, or be -.")
