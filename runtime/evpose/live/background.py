"""Runs sources and a Tracker off the caller's thread."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from evpose._util.files import PathLike
from evpose._util.outputs import check_outputs
from evpose.errors import SourceError
from evpose.events import Size
from evpose.geometry.sensors import usual_sizes
from evpose.io.sources import Source
from evpose.live import feeds
from evpose.live.clocks import ClockMap
from evpose.live.drivers import is_camera
from evpose.live.inbox import Inbox
from evpose.live.recorder import Recorder, recording_paths
from evpose.pose import Pose
from evpose.replay import EventListener, Recording, prepare
from evpose.tracker import Tracker

#: How long catching up may take. The poses that do not fit into it are skipped.
_CATCH_UP_S = 0.008
_IDLE_S = 0.01
#: With nobody there, waking costs more than tracking does, so packets are left to gather.
_DOZE_S = 0.025


class Background:
    """Tracks from the moment it is made until `stop`, or the end of a `with` block.

    A source is a camera's address (`inivation:SERIAL`, `evk4:SERIAL`, `tcp://HOST:PORT`), a
    recording to play at its own pace, or an iterable that gives packets as they happen. `sync`
    says that a cable joins the two cameras' clocks. `record` names the files to save the events
    in, as `RECORD.cam0.aedat` and `RECORD.cam1.aedat`; a Tracker without a rig then records two
    cameras and tracks with the first. The callbacks run in the worker's thread.
    """

    def __init__(
        self,
        tracker: Tracker,
        *sources: Recording,
        on_pose: Callable[[Pose], None] | None = None,
        on_events: EventListener | None = None,
        sync: bool = False,
        record: PathLike | None = None,
        overwrite: bool = False,
        start: bool = True,
    ) -> None:
        files = [s.path if isinstance(s, Source) else s for s in sources]
        inputs = [file for file in files if isinstance(file, str | os.PathLike)]
        check_outputs(recording_paths(record, len(sources)), inputs, overwrite)
        self._tracker, self._on_pose, self._on_events = tracker, on_pose, on_events
        self._inbox = Inbox(len(sources))
        self._line = feeds.Line(self._deliver, [True] * len(sources))
        self._latest: Pose | None = None
        self._error: BaseException | None = None
        self._flowing, self._ended = threading.Event(), threading.Event()
        with ExitStack() as stack:
            self._jobs, sizes = self._open(sources, sync, record is not None, stack)
            self._recorders = [
                stack.enter_context(closing(Recorder(path, size, overwrite)))
                for path, size in zip(recording_paths(record, len(sources)), sizes, strict=False)
            ]
            self._resources = stack.pop_all()
        self._worker: threading.Thread | None = None
        if start:
            self.start()

    def start(self) -> None:
        """For one that was made with `start=False`. Entering a `with` block does the same."""
        if self._worker is None:
            self._feeds = [self._start(job) for job in self._jobs]
            self._worker = self._start(self._work)

    def latest(self) -> Pose | None:
        """The newest pose, or None before the first. Raises whatever stopped the worker."""
        self._raise_error()
        return self._latest

    def age_s(self, pose: Pose) -> float:
        """How long ago the instant was that a pose describes."""
        return (self._line.timeline.now_us() - pose.t_us) * 1e-6

    @property
    def connected(self) -> tuple[bool, ...]:
        return tuple(self._line.connected)

    @property
    def skipped(self) -> int:
        """The poses that were left out to keep up."""
        return self._tracker.skipped

    @property
    def thinned(self) -> int:
        """The events that were left out to keep up."""
        return self._inbox.thinned

    @property
    def overflows(self) -> tuple[int, ...]:
        """How often each camera's driver has lost events because its buffer was full."""
        return tuple(self._line.overflows[camera] for camera in range(len(self._line.connected)))

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait for the sources to end, and say whether they have."""
        ended = self._ended.wait(timeout_s)
        self._raise_error()
        return ended

    def stop(self) -> None:
        """Stop, and close every camera and file. A second call does nothing."""
        self._line.stopping.set()
        if self._worker is None:
            self._resources.close()
        elif threading.current_thread() is not self._worker:
            self._ended.wait()
            error, self._error = self._error, None
            if error:
                raise error

    def __enter__(self) -> "Background":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _open(
        self, sources: Sequence[Recording], sync: bool, recording: bool, stack: ExitStack
    ) -> tuple[list[Callable[[], None]], list[Size]]:
        """Return a job for each feed, and the sensors' sizes."""
        line, tracker = self._line, self._tracker
        addresses = {
            index: str(source) for index, source in enumerate(sources) if is_camera(source)
        }
        recorded = [
            isinstance(s, str | os.PathLike | Source | np.ndarray) and not is_camera(s)
            for s in sources
        ]
        if all(recorded):
            job = partial(feeds.pace, line, prepare(tracker, sources))
            return [job], [camera.size for camera in tracker.cameras]
        if any(recorded):
            raise SourceError(
                "A recording and a live camera have no clock in common. Give two of a kind."
            )
        if len(set(addresses.values())) < len(addresses):
            raise SourceError(
                f"The same source was given twice: {sources[0]}. Give each camera's serial or port."
            )
        usual = usual_sizes(tracker.rig, tracker.size)
        sizes = {index: usual[index % len(usual)] for index in range(len(sources))}
        groups = (
            [addresses]
            if sync and addresses
            else [{index: name} for index, name in addresses.items()]
        )
        cameras = [stack.enter_context(closing(feeds.CameraFeed(line, group))) for group in groups]
        for camera in cameras:
            sizes |= camera.sizes()
        tracker.reset([sizes[0]] if recording and not tracker.rig else list(sizes.values()))
        shared = ClockMap()
        return [camera.run for camera in cameras] + [
            partial(feeds.forward, line, index, source, shared if sync else ClockMap())  # type: ignore[arg-type]
            for index, source in enumerate(sources)
            if index not in addresses
        ], list(sizes.values())

    def _start(self, job: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                job()
            except BaseException as error:
                self._fail(error)

        thread = threading.Thread(target=guarded, name="evpose", daemon=True)
        thread.start()
        return thread

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        self._line.stopping.set()

    def _raise_error(self) -> None:
        if self._error:
            raise self._error

    def _deliver(self, camera: int, events: np.ndarray, until_us: int | None) -> None:
        if self._line.stopping.is_set():
            return
        if camera < len(self._tracker.cameras):
            self._inbox.put(camera, events, self._line.timeline.now_us(), until_us)
        self._flowing.set()
        if self._recorders:
            self._recorders[camera].write(events)

    def _work(self) -> None:
        try:
            with self._resources:
                try:
                    self._track_until_stopped()
                finally:
                    self._line.stopping.set()
                    for thread in self._feeds:
                        thread.join(0.5)  # the caller's own iterable may be waiting for good
        except BaseException as error:
            self._fail(error)
        self._ended.set()

    def _track_until_stopped(self) -> None:
        pose_s, fed = _CATCH_UP_S / 4, True
        while fed and not self._line.stopping.is_set():
            fed = any(thread.is_alive() for thread in self._feeds)
            if self._latest and self._latest.state == "absent":
                time.sleep(_DOZE_S)
            self._inbox.arrived.wait(_IDLE_S)
            self._inbox.arrived.clear()
            if self._flowing.is_set():
                began = time.perf_counter()
                if count := self._track(max(int(_CATCH_UP_S / pose_s), 1)):
                    pose_s += ((time.perf_counter() - began) / count - pose_s) * 0.1

    def _track(self, most_poses: int) -> int:
        now_us, count = self._line.timeline.now_us(), 0
        for camera in range(len(self._tracker.cameras)):
            events, until_us = self._inbox.take(camera, now_us)
            if self._on_events and len(events):
                self._on_events(camera, events)
            for self._latest in self._tracker.push(camera, events, until_us, most_poses=most_poses):  # noqa: B020
                count += 1
                if self._on_pose:
                    self._on_pose(self._latest)
        return count
