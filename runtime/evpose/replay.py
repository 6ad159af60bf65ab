"""Feeds recordings to a Tracker, dropping nothing."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from evpose._util.files import PathLike
from evpose.errors import SourceError
from evpose.events import MAX_TIME_US, NO_EVENTS, as_events
from evpose.frontend.event_queue import first_at_or_after
from evpose.frontend.synchroniser import LONGEST_GAP_US, LONGEST_LEAD_US
from evpose.geometry.rig import Rig
from evpose.geometry.sensors import check_source_count, usual_sizes
from evpose.io.sources import Source, open_source
from evpose.pose import Pose
from evpose.tracker import Tracker

#: A file's name, an open source, a whole array of events, or packets of them.
Recording = PathLike | np.ndarray | Iterable[np.ndarray]
#: Called with a camera's number and some of its events.
EventListener = Callable[[int, np.ndarray], None]

_SLICE_US = 50_000
_SAME_START_US = 1_000_000


def track(
    tracker: Tracker, *recordings: Recording, on_events: EventListener | None = None
) -> Iterator[Pose]:
    """The poses in one recording, or in two that share a clock. The Tracker is reset first."""
    return play(tracker, prepare(tracker, recordings), on_events)


def play(
    tracker: Tracker, sources: Sequence[Iterable[np.ndarray]], on_events: EventListener | None
) -> Iterator[Pose]:
    for camera, events, until_us in slices(sources, _SLICE_US):
        if on_events and len(events):
            on_events(camera, events)
        yield from tracker.push(camera, events, until_us)


def prepare(tracker: Tracker, recordings: Sequence[Recording]) -> list[Iterable[np.ndarray]]:
    """Open the recordings, and reset the Tracker for their sensors."""
    sources = open_recordings(recordings, tracker.rig)
    check_source_count(tracker.rig, len(sources))
    usual = usual_sizes(tracker.rig, tracker.size)[: len(sources)]
    tracker.reset(
        [s.size if isinstance(s, Source) else size for s, size in zip(sources, usual, strict=True)]
    )
    return sources


def open_recordings(recordings: Sequence[Recording], rig: Rig | None) -> list[Iterable[np.ndarray]]:
    if len(recordings) not in (1, 2):
        raise SourceError(f"Give one recording for each camera, one or two, not {len(recordings)}.")
    likely = {
        i: camera.size for i, camera in enumerate(rig.cameras if rig else ()) if camera.size_stated
    }
    sources: list[Iterable[np.ndarray]] = []
    for index, one in enumerate(recordings):
        if isinstance(one, str | os.PathLike):
            one = open_source(one, likely_size=likely.get(index))
        sources.append([one] if isinstance(one, np.ndarray) else one)
    first, last = sources[0], sources[-1]
    if len(sources) == 2 and isinstance(first, Source) and isinstance(last, Source):
        if first.is_same(last):
            raise SourceError(
                f"The same source was given twice: {first.name}. Give each camera its own."
            )
        _check_overlap(first, last)
    return sources


def slices(
    sources: Sequence[Iterable[np.ndarray]], slice_us: int
) -> Iterator[tuple[int, np.ndarray, int | None]]:
    """The arguments of `Tracker.push` that take all cameras through time together."""
    cursors = [_Cursor(source) for source in sources]
    horizon_us = min(cursor.next_us for cursor in cursors)
    if not all(isinstance(source, Source) for source in sources):
        starts = [cursor.next_us for cursor in cursors if cursor.next_us < MAX_TIME_US]
        if starts and max(starts) - horizon_us > LONGEST_LEAD_US:
            raise _clocks_apart(*starts)
    while (next_us := min(cursor.next_us for cursor in cursors)) < MAX_TIME_US:
        if next_us - horizon_us > LONGEST_GAP_US:
            raise SourceError(
                f"Time jumps from {horizon_us} to {next_us} µs; the limit is "
                f"{LONGEST_GAP_US // 10**6} s. Check the recording's unit of time, or split it "
                "there."
            )
        horizon_us += slice_us
        for camera, cursor in enumerate(cursors):
            for events in cursor.take(horizon_us):
                yield camera, events, None
        ended = all(cursor.next_us == MAX_TIME_US for cursor in cursors)
        until_us = max(cursor.newest_us for cursor in cursors) if ended else horizon_us
        for camera in range(len(cursors)):
            yield camera, NO_EVENTS, until_us


class _Cursor:
    def __init__(self, packets: Iterable[np.ndarray]) -> None:
        self._packets = (as_events(packet) for packet in packets if len(packet))
        self.newest_us = -MAX_TIME_US
        self._keep(NO_EVENTS)

    def _keep(self, rest: np.ndarray) -> None:
        self._rest = rest if len(rest) else next(self._packets, NO_EVENTS)
        self.next_us = self._rest["t"].item(0) if len(self._rest) else MAX_TIME_US

    def take(self, before_us: int) -> Iterator[np.ndarray]:
        while self.next_us < before_us:
            count = first_at_or_after(self._rest, 1, len(self._rest), before_us)
            self.newest_us = self._rest["t"].item(count - 1)
            yield self._rest[:count]
            self._keep(self._rest[count:])


def _check_overlap(first: Source, second: Source) -> None:
    starts = [_Cursor(source).next_us for source in (first, second)]
    if max(starts) < MAX_TIME_US and abs(starts[0] - starts[1]) > _SAME_START_US:
        earlier = first if starts[0] < starts[1] else second
        if not any(packet["t"][-1] >= max(starts) for packet in earlier):
            raise _clocks_apart(*starts)


def _clocks_apart(first_us: int, second_us: int) -> SourceError:
    return SourceError(
        f"The cameras' clocks do not overlap: camera 0 starts at {first_us * 1e-6:.3f} s and "
        f"camera 1 at {second_us * 1e-6:.3f} s. Record both on one clock, with a sync cable or "
        "evpose-run "
        "--record."
    )
