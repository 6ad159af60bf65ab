"""Feeds recordings to a Tracker, dropping no valid event."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, pairwise

import numpy as np

from evpose._util.files import PathLike
from evpose.errors import SourceError
from evpose.events import MAX_SENSOR_SIDE, MAX_TIME_US, NO_EVENTS, Size, as_events, join_events
from evpose.frontend.strays import StrayCount
from evpose.frontend.streams import Streams
from evpose.frontend.synchroniser import LONGEST_GAP_US, LONGEST_LEAD_US
from evpose.geometry.rig import MAX_CAMERAS
from evpose.geometry.sensors import check_source_count, fit_size, usual_sizes
from evpose.io.sources import Source, open_source
from evpose.pose import Pose
from evpose.tracker import Tracker

#: A file's name, an open source, a whole array of events, or packets of them.
Recording = PathLike | np.ndarray | Iterable[np.ndarray]
#: Called with a camera's number and some of its events.
EventListener = Callable[[int, np.ndarray], None]

_SLICE_US = 50_000
_SAME_START_US = 1_000_000
_PACKET_EVENTS = 1 << 16
# How much of an iterable is read ahead to see its sensor's size, as it cannot be read twice.
_PREVIEW_EVENTS = 200_000
_ANY_SIZE = (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE)


def track(
    tracker: Tracker, *recordings: Recording, on_events: EventListener | None = None
) -> Iterator[Pose]:
    """The poses in one recording for each camera, on one clock. The Tracker is reset first."""
    return play(tracker, prepare(tracker, recordings), on_events)


def play(
    tracker: Tracker, sources: Sequence[Iterable[np.ndarray]], on_events: EventListener | None
) -> Iterator[Pose]:
    """Track what `prepare` gave. Sources beyond the Tracker's cameras go only to `on_events`."""
    strays = StrayCount()
    for camera, events, until_us in slices(sources, _SLICE_US, sizes_of(tracker, sources), strays):
        tracker.count_dropped(strays.take())
        if on_events and len(events):
            on_events(camera, events)
        if camera < len(tracker.cameras):
            yield from tracker.push(camera, events, until_us)
    tracker.count_dropped(strays.take())


def prepare(
    tracker: Tracker, recordings: Sequence[Recording], recording: bool = False
) -> list[Iterable[np.ndarray]]:
    """Open the recordings, and reset the Tracker for their sensors.

    When they are being recorded, a Tracker without a rig takes several, and tracks the first.
    """
    tracked = tracked_count(tracker, len(recordings), recording)
    opened = [_open(one, tracker, camera) for camera, one in enumerate(recordings)]
    sources = open_recordings([source for source, _ in opened])
    tracker.reset([size for _, size in opened[:tracked]])
    return sources


def tracked_count(tracker: Tracker, sources: int, recording: bool) -> int:
    """How many of some sources the Tracker is to take. A number that it cannot is refused."""
    if not 1 <= sources <= MAX_CAMERAS:
        raise SourceError(f"Give one source for each camera, 1 to {MAX_CAMERAS}, not {sources}.")
    count = 1 if recording and tracker.rig is None else sources
    check_source_count(tracker.rig, count)
    return count


def sizes_of(tracker: Tracker, sources: Sequence[object]) -> list[Size]:
    """The sensors' sizes, with those that are recorded and not tracked."""
    sizes = [camera.size for camera in tracker.cameras]
    usual = usual_sizes(None, tracker.size)[0]
    return sizes + [s.size if isinstance(s, Source) else usual for s in sources[len(sizes) :]]


def open_recordings(recordings: Sequence[Recording]) -> list[Iterable[np.ndarray]]:
    """Packets for each camera. Files are checked to be different ones, on one clock."""
    sources = [open_source(r) if isinstance(r, str | os.PathLike) else r for r in recordings]
    files = [source for source in sources if isinstance(source, Source)]
    for first, second in combinations(files, 2):
        if first.is_same(second):
            raise SourceError(
                f"The same source was given twice: {first.name}. Give each camera its own."
            )
    if len(files) == len(sources) > 1:
        _check_overlap(files)
    return [[source] if isinstance(source, np.ndarray) else source for source in sources]


def slices(
    sources: Sequence[Iterable[np.ndarray]],
    slice_us: int,
    sizes: Sequence[Size] | None = None,
    strays: StrayCount | None = None,
) -> Iterator[tuple[int, np.ndarray, int | None]]:
    """The arguments of `Tracker.push` that take all cameras through time together.

    Strays are gone, and time goes on through wraps and resets.
    """
    reader = _Reader(sources, sizes, strays or StrayCount())
    starts = reader.next_times()
    horizon_us = min(starts)
    if not all(isinstance(source, Source) for source in sources):
        for camera, start_us in enumerate(starts):
            if horizon_us + LONGEST_LEAD_US < start_us < MAX_TIME_US:
                raise _clocks_apart(starts, starts.index(horizon_us), camera)
    next_us = horizon_us
    while next_us < MAX_TIME_US:
        if next_us - horizon_us > LONGEST_GAP_US:
            raise SourceError(
                f"Time jumps from {horizon_us} to {next_us} µs; the limit is "
                f"{LONGEST_GAP_US // 10**6} s. Check the recording's unit of time, or split it "
                "there."
            )
        horizon_us += slice_us
        if next_us < horizon_us:
            for camera, events in enumerate(reader.take(horizon_us)):
                if len(events):
                    yield camera, events, None
            next_us = min(reader.next_times())
        until_us = horizon_us if next_us < MAX_TIME_US else reader.newest_us
        for camera in range(len(sources)):
            yield camera, NO_EVENTS, until_us


class _Reader:
    """Reads each source only as far as is needed."""

    def __init__(
        self,
        sources: Sequence[Iterable[np.ndarray]],
        sizes: Sequence[Size] | None,
        strays: StrayCount,
    ) -> None:
        names = [s.name if isinstance(s, Source) else f"Camera {i}" for i, s in enumerate(sources)]
        sizes = sizes or [s.size if isinstance(s, Source) else _ANY_SIZE for s in sources]
        self._streams = Streams(sizes, names, strays)
        self._cameras = self._streams.cameras
        self._packets = [_small_packets(source) for source in sources]

    @property
    def newest_us(self) -> int:
        return max(stream.filter.complete_us for stream in self._cameras)

    def next_times(self) -> list[int]:
        """Each camera's next event's, or `MAX_TIME_US` if it has no more."""
        while any(not len(s.queue) and s.complete_us < MAX_TIME_US for s in self._cameras):
            self._read_slowest()
        return [s.queue.first_us if len(s.queue) else MAX_TIME_US for s in self._cameras]

    def take(self, before_us: int) -> list[np.ndarray]:
        while any(stream.complete_us < before_us for stream in self._cameras):
            self._read_slowest()
        return [join_events([stream.queue.take(before_us)]) for stream in self._cameras]

    def _read_slowest(self) -> None:
        _, camera = min(
            (stream.complete_us, camera)
            for camera, stream in enumerate(self._cameras)
            if not (stream.ended or stream.filter.reset)
        )
        if (events := next(self._packets[camera], None)) is None:
            self._streams.end(camera)
        else:
            self._streams.add(camera, events)


def _small_packets(packets: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for events in (as_events(packet) for packet in packets if len(packet)):
        for start in range(0, len(events), _PACKET_EVENTS):
            yield events[start : start + _PACKET_EVENTS]


def _open(recording: Recording, tracker: Tracker, index: int) -> tuple[Recording, Size]:
    """A size is the source's, else the rig's, else the Tracker's, else one that the events fit."""
    camera = tracker.rig.cameras[index] if tracker.rig else None
    known = camera.size if camera and camera.size_stated else tracker.size
    if isinstance(recording, str | os.PathLike):
        source = open_source(recording, likely_size=known or (_ANY_SIZE if camera else None))
        if camera and not known and source.size == _ANY_SIZE:
            source = open_source(recording, likely_size=fit_size(camera, source))
        return source, source.size
    if isinstance(recording, Source):
        return recording, recording.size
    if known or not camera:
        return recording, usual_sizes(None, known)[0]
    if isinstance(recording, np.ndarray):
        return recording, fit_size(camera, _small_packets([recording]))
    packets, preview, count = _small_packets(recording), [], 0
    while count < _PREVIEW_EVENTS and (events := next(packets, None)) is not None:
        preview.append(events.copy())
        count += len(events)
    return chain(preview, packets), fit_size(camera, [join_events(preview)[:_PREVIEW_EVENTS]])


def _check_overlap(sources: Sequence[Source]) -> None:
    """Each recording must start before one of the earlier ones has ended."""

    def reader(camera: int) -> _Reader:
        return _Reader([sources[camera]], None, StrayCount(quiet=True))

    def reaches(camera: int, t_us: int) -> bool:
        events = reader(camera)
        while (next_us := events.next_times()[0]) < t_us:
            events.take(min(next_us + _SAME_START_US, t_us))
        return next_us < MAX_TIME_US

    starts = [reader(camera).next_times()[0] for camera in range(len(sources))]
    order = sorted((c for c, t in enumerate(starts) if t < MAX_TIME_US), key=starts.__getitem__)
    for place, (earlier, later) in enumerate(pairwise(order), 1):
        if starts[later] - starts[earlier] > _SAME_START_US and not any(
            reaches(camera, starts[later]) for camera in order[:place]
        ):
            raise _clocks_apart(starts, earlier, later)


def _clocks_apart(starts: Sequence[int], *cameras: int) -> SourceError:
    first, second = sorted(cameras)
    return SourceError(
        f"The cameras' clocks do not overlap: camera {first} starts at {starts[first] * 1e-6:.3f} "
        f"s and camera {second} at {starts[second] * 1e-6:.3f} s. Record them on one clock, with "
        "a sync cable or evpose-run --record."
    )
