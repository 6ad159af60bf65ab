"""Where poses go: logs, pictures and the screen."""

import os
from collections.abc import Sequence
from pathlib import Path

from evpose._util.files import PathLike
from evpose._util.outputs import STDOUT
from evpose.errors import EvposeError, needing_extra
from evpose.io.sinks.base import FileSink, Sink
from evpose.io.sinks.logs import CsvSink, JsonlSink
from evpose.io.sinks.trc import TrcSink, further_files
from evpose.tracker import Tracker

__all__ = ["Sink", "files_written", "open_sink"]


def open_sink(path: PathLike, tracker: Tracker, overwrite: bool = False) -> Sink:
    """A writer for the Tracker's poses, chosen by the suffix. `-` is JSONL on standard output.

    The path is checked now. A file that is there already is replaced only at the first pose, and
    never if it is an open recording.
    """
    return _sink_type(path)(path, tracker, overwrite)


def files_written(paths: Sequence[PathLike]) -> list[PathLike]:
    """What sinks at these paths may write, for `check_outputs`. Refuses what has no sink."""
    tables = [path for path in paths if _sink_type(path) is TrcSink]
    return [*paths, *(file for table in tables for file in further_files(table, paths))]


def _sink_type(path: PathLike) -> type[FileSink]:
    match ".jsonl" if os.fspath(path) == STDOUT else Path(path).suffix.lower():
        case ".jsonl":
            return JsonlSink
        case ".csv":
            return CsvSink
        case ".trc":
            return TrcSink
        case ".mcap":
            with needing_extra("formats", "Writing MCAP"):
                from evpose.io.sinks.mcap import McapSink
            return McapSink
        case ".mp4" | ".gif":
            with needing_extra("view", "Writing video"):
                from evpose.io.sinks.video import VideoSink
            return VideoSink
    raise EvposeError(f"{path} must end in .jsonl, .csv, .trc, .mcap, .mp4 or .gif, or be -.")
