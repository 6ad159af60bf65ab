"""Runs sources and a Tracker off the caller's thread."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice

import numpy as np

from evpose._util.files import PathLike
from evpose._util.outputs import check_outputs
from evpose.errors import SourceError
from evpose.events import Size
from evpose.geometry.sensors import usual_sizes
from evpose.io.sources import Source
from evpose.live import feeds
from evpose.live.callbacks import Callbacks
from evpose.live.clocks import ClockMap
from evpose.live.drivers import is_camera
from evpose.live.inbox import Inbox
from evpose.live.recorder import Recorder, recording_paths
from evpose.pose import Pose
from evpose.replay import EventListener, Recording, prepare, sizes_of, tracked_count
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
    says that a cable joins the cameras' clocks. `record` names the files to save the events in,
    as `RECORD.cam0.aedat`, `RECORD.cam1.aedat` and so on; a Tracker without a rig then records all
    cameras and tracks with the first. The callbacks share a thread of their own, and one that
    cannot keep up gets the newest.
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
        self._tracker = tracker
        tracked = tracked_count(tracker, len(sources), record is not None)
        self._callbacks = Callbacks(on_pose, on_events, tracked, tracker.rate_hz)
        self._inbox = Inbox(tracked)
        self._line = feeds.Line(self._deliver, [True] * len(sources))
        self._latest: Pose | None = None
        self._error: BaseException | None = None
        self._ended = threading.Event()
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
            self._caller = self._start(self._callbacks.run)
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
        """The poses that were left out to keep up, by the Tracker or for a slow `on_pose`."""
        return self._tracker.skipped + self._callbacks.skipped

    @property
    def thinned(self) -> int:
        """The events that were left out to keep up, from a flood or for a slow `on_events`."""
        return self._inbox.thinned + self._callbacks.thinned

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
        elif threading.current_thread() is not self._caller:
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
            opened = prepare(tracker, sources, recording)
            sizes = sizes_of(tracker, opened)
            return [partial(feeds.pace, line, opened, sizes)], sizes
        if any(recorded):
            raise SourceError(
                "A recording and a live camera have no clock in common. Give sources of one kind."
            )
        for address, count in Counter(addresses.values()).items():
            if count > 1:
                raise SourceError(
                    f"The same source was given twice: {address}. Give each its serial or port."
                )
        sizes = list(islice(cycle(usual_sizes(tracker.rig, tracker.size)), len(sources)))
        groups = (
            [addresses]
            if sync and addresses
            else [{index: name} for index, name in addresses.items()]
        )
        cameras = [stack.enter_context(closing(feeds.CameraFeed(line, group))) for group in groups]
        for camera in cameras:
            for index, size in camera.sizes().items():
                sizes[index] = size
        tracker.reset(sizes[: tracked_count(tracker, len(sources), recording)])
        jobs, shared = [camera.run for camera in cameras], ClockMap()
        for index, source in enumerate(sources):
            if index not in addresses:
                inlet = feeds.Inlet(line, index, sizes[index], shared if sync else ClockMap())
                jobs.append(partial(feeds.forward, line, index, source, inlet))  # type: ignore[arg-type]
        return jobs, sizes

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
                    self._tracker.count_dropped(self._line.strays.take())
                    self._callbacks.close()
                    self._caller.join()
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
            if self._line.flowing.is_set():
                began = time.perf_counter()
                if count := self._track(max(int(_CATCH_UP_S / pose_s), 1)):
                    pose_s += ((time.perf_counter() - began) / count - pose_s) * 0.1

    def _track(self, most_poses: int) -> int:
        now_us, count = self._line.timeline.now_us(), 0
        self._tracker.count_dropped(self._line.strays.take())
        for camera in range(len(self._tracker.cameras)):
            events, until_us = self._inbox.take(camera, now_us)
            if poses := self._tracker.push(camera, events, until_us, most_poses=most_poses):
                self._latest, count = poses[-1], count + len(poses)
            self._callbacks.put_events(camera, events)
            self._callbacks.put_poses(poses)
        return count
