"""Ten minutes of two cameras on loopback, with one killed and restarted. Then an idle room."""

import resource
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import evpose
from benchmarks.common import table
from evpose import demo
from evpose.viewer.viewer import Viewer
from testbed import loopback, scenes

MINUTES = 10


class Stopwatch:
    """From the arrival of the packet that completes a pose's instant to the pose's callback."""

    def __init__(self, live):
        self.delays, self._arrivals, self._deliver = [], [deque(), deque()], live._line.deliver
        live._line.deliver = self._note

    def _note(self, camera, events, until_us):
        self._arrivals[camera].append((events["t"].item(-1), time.perf_counter()))
        self._deliver(camera, events, until_us)

    def __call__(self, pose):
        for arrivals in self._arrivals:
            while arrivals and arrivals[0][0] < pose.t_us:
                arrivals.popleft()
        if arrived := [arrivals[0][1] for arrivals in self._arrivals if arrivals]:
            self.delays.append(time.perf_counter() - max(arrived))


def memory_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def soak():
    ports, tracker, sinks = (
        [loopback.free_port(), loopback.free_port()],
        evpose.Tracker(demo.RIG),
        [],
    )

    def on_pose(pose):
        stopwatch(pose)
        for sink in sinks:
            sink.write(pose)

    def on_events(camera, events):
        for sink in sinks:
            sink.see(camera, events)

    def phase(title, seconds):
        stopwatch.delays, skipped = [], live.skipped
        live.wait(seconds)
        median, worst = 1000 * np.percentile(stopwatch.delays, (50, 99))
        return (
            title,
            f"{seconds:g}",
            len(stopwatch.delays),
            live.skipped - skipped,
            f"{median:.2f} / {worst:.2f}",
            f"{memory_mb():.0f}",
        )

    with ExitStack() as stack:
        cameras = [
            stack.enter_context(loopback.camera(*pair))
            for pair in zip(demo.RECORDINGS, ports, strict=True)
        ]
        live = evpose.Background(
            tracker,
            *(f"tcp://127.0.0.1:{port}" for port in ports),
            on_pose=on_pose,
            on_events=on_events,
            start=False,
        )
        stopwatch = Stopwatch(live)
        stack.enter_context(live)
        yield phase("Both cameras", 30 * MINUTES - 15)
        cameras[1].kill()
        yield phase("One killed", 15)
        stack.enter_context(loopback.camera(demo.RECORDINGS[1], ports[1]))
        yield phase("Restarted", 30 * MINUTES - 30)
        viewer = stack.enter_context(Viewer(tracker, port=loopback.free_port()))
        stack.enter_context(loopback.watching(viewer.url))
        sinks.append(viewer)
        yield phase("With the view open", 30)


def idle_share():
    rig = scenes.rig_apart(76)
    streams = [
        loopback.paced(r.events, 10_000) for r in scenes.empty_room(rig, 0, 10, scenes.Sensor())
    ]
    with evpose.Background(evpose.Tracker(rig), *streams) as live:
        live.wait(1)
        began = time.process_time()
        live.wait(8)
        return (time.process_time() - began) / 8


def main():
    table(
        ["Live", "Seconds", "Poses", "Skipped", "Median / p99 after the packet, ms", "Memory, MB"],
        soak(),
    )
    print(f"\nIn an empty room, the live loop uses {idle_share():.1%} of a core.")
