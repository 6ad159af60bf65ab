"""What `evpose-run` does once its arguments are understood."""

import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress

from evpose import demo
from evpose.cli.summary import Summary
from evpose.events import Size
from evpose.io.sinks import Sink, open_sink
from evpose.io.sinks.base import headline
from evpose.io.sources import Source, open_source
from evpose.live.background import Background
from evpose.live.drivers import is_camera
from evpose.live.recorder import Recorder, recording_paths
from evpose.pose import Pose
from evpose.recording import LabelledRecording
from evpose.replay import Recording, play, prepare, sizes_of
from evpose.scoring import mean_error_mm
from evpose.tracker import Tracker
from evpose.viewer.viewer import Viewer


class Runner:
    def __init__(
        self,
        tracker: Tracker,
        outputs: Sequence[Path],
        overwrite: bool,
        view_at: tuple[str, int] | None,
        is_demo: bool,
    ) -> None:
        self._tracker, self._outputs, self._overwrite = tracker, outputs, overwrite
        self._view_at, self._is_demo = view_at, is_demo
        self._sinks: list[Sink] = []
        self._viewer: Viewer | None = None
        self._demo_poses: list[Pose] = []
        self._summary = Summary(tracker)
        self._console = Console(stderr=True, markup=False, highlight=False)

    def run(
        self,
        names: Sequence[str],
        size: Size | None,
        realtime: bool,
        sync: bool,
        record: Path | None,
    ) -> None:
        sources: list[Recording] = [
            open_source(n, size) if size and not is_camera(n) else n for n in names
        ]
        with ExitStack() as stack:
            try:
                if realtime or any(map(is_camera, names)):
                    self._run_live(sources, sync, record, stack)
                else:
                    self._replay(sources, record, stack)
                stopped = False
            except KeyboardInterrupt:
                stopped = True
                if not self._summary.count:
                    stack.close()  # closed amid the interrupt, the outputs leave older files alone
            self._report()
            if self._viewer and self._console.is_terminal and not stopped:
                self._console.print("Press Ctrl-C to close the view.")
                with suppress(KeyboardInterrupt):
                    threading.Event().wait()

    def _open_sinks(self, stack: ExitStack, can_wait: bool) -> None:
        for path in self._outputs:
            sink = stack.enter_context(open_sink(path, self._tracker, self._overwrite))
            sink.caption = "simulated" if self._is_demo else ""
            self._sinks.append(sink)
        if self._view_at:
            self._viewer = viewer = Viewer(self._tracker, *self._view_at)
            self._sinks.append(stack.enter_context(viewer))
            self._console.print(f"Open {viewer.url} to watch.")
            if can_wait and self._console.is_terminal:
                viewer.watched.wait()

    def _replay(
        self, recordings: Sequence[Recording], record: Path | None, stack: ExitStack
    ) -> None:
        sources = prepare(self._tracker, recordings, record is not None)
        self._open_sinks(stack, can_wait=True)
        paths = recording_paths(record, len(sources))
        recorders = [
            stack.enter_context(closing(Recorder(path, size, self._overwrite)))
            for path, size in zip(paths, sizes_of(self._tracker, sources), strict=False)
        ]

        def see(camera: int, events: np.ndarray) -> None:
            if camera < len(self._tracker.cameras):
                self._see(camera, events)
            if recorders:
                recorders[camera].write(events)

        self._summary.start()
        origin_s = None
        with Progress(
            console=self._console, transient=True, redirect_stdout=False, refresh_per_second=4
        ) as progress:
            bar = progress.add_task("Tracking", total=1)
            for count, pose in enumerate(play(self._tracker, sources, see)):
                self._write(pose, self._summary.seconds_a_pose)
                if count % 25 == 0:
                    progress.update(bar, completed=_progress(sources))
                if self._viewer:
                    origin_s = origin_s or time.monotonic() - pose.t_us * 1e-6
                    time.sleep(max(origin_s + pose.t_us * 1e-6 - time.monotonic(), 0))

    def _run_live(
        self, sources: Sequence[Recording], sync: bool, record: Path | None, stack: ExitStack
    ) -> None:
        def write(pose: Pose) -> None:
            age_s = live.age_s(pose)
            self._summary.note_latency(age_s)
            self._write(pose, age_s)

        live = Background(
            self._tracker,
            *sources,
            on_pose=write,
            on_events=self._see,
            sync=sync,
            record=record,
            overwrite=self._overwrite,
            start=False,
        )
        stack.callback(live.stop)
        self._open_sinks(stack, can_wait=not any(map(is_camera, sources)))
        self._summary.start()
        try:
            with (
                live,
                Progress(
                    "{task.description}",
                    console=self._console,
                    transient=True,
                    redirect_stdout=False,
                    refresh_per_second=2,
                ) as progress,
            ):
                line = progress.add_task("Tracking. Ctrl-C stops.")
                while not live.wait(0.25):
                    if pose := live.latest():
                        news = f"{headline(pose)}, {self._summary.count} poses. Ctrl-C stops."
                        progress.update(line, description=news)
        finally:
            self._summary.thinned = live.thinned

    def _see(self, camera: int, events: np.ndarray) -> None:
        for sink in self._sinks:
            sink.see(camera, events)

    def _write(self, pose: Pose, latency_s: float) -> None:
        self._summary.add(pose)
        if self._is_demo:
            self._demo_poses.append(pose)
        if self._viewer:
            self._viewer.latency_s = latency_s
        for sink in self._sinks:
            sink.write(pose)

    def _report(self) -> None:
        lines = self._summary.lines()
        if self._is_demo:
            truth = LabelledRecording.load(demo.RECORDINGS[0])
            assert truth.joints_xyz is not None
            error_mm = mean_error_mm(self._demo_poses, truth.label_t_us, truth.joints_xyz)
            lines.append(f"Mean 3D error against the simulated truth: {error_mm:.1f} mm")
        print("\n".join(lines), file=sys.stderr if Path("-") in self._outputs else sys.stdout)


def _progress(sources: Sequence[Iterable[np.ndarray]]) -> float:
    return min(source.progress for source in sources if isinstance(source, Source))
