"""An hour of unbroken movement, on a clock that passes 2³² µs."""

import resource
import time

import numpy as np

import evpose
from benchmarks.common import table
from evpose import demo
from evpose.recording import LabelledRecording

TURN_US, TURNS_A_MINUTE = 4_000_000, 15
START_US = 4_000_000_000


def minutes():
    """The demo plays forwards and backwards in turn, so that the person never jumps."""
    take = [LabelledRecording.load(path) for path in demo.RECORDINGS]
    forwards = [recording.events[recording.events["t"] < TURN_US] for recording in take]
    backwards = [events[::-1].copy() for events in forwards]
    for events in backwards:
        events["t"] = TURN_US - 1 - events["t"]
    truth, tracker = take[0].joints_xyz, evpose.Tracker(demo.RIG)
    for minute in range(60):
        errors, began = [], time.perf_counter()
        for turn in range(minute * TURNS_A_MINUTE, (minute + 1) * TURNS_A_MINUTE):
            start_us = START_US + turn * TURN_US
            for camera, events in enumerate(map(np.copy, backwards if turn % 2 else forwards)):
                events["t"] += start_us
                poses = tracker.push(camera, events, start_us + TURN_US)
            for pose in filter(lambda pose: pose.xyz is not None, poses):
                label = (pose.t_us - start_us) // 10_000
                true = truth[min(400 - label if turn % 2 else label, len(truth) - 1)]
                errors.append(np.linalg.norm(pose.xyz - true, axis=-1).mean())
        yield (
            minute + 1,
            len(errors),
            f"{1000 * np.mean(errors):.1f}",
            f"{time.perf_counter() - began:.1f}",
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        )


def main():
    table(
        ["Minute", "Poses with a person", "Error, mm", "Seconds", "Most memory so far, MB"],
        (row for row in minutes() if row[0] in (2, 6, 60)),
    )
