import subprocess
import sys
import time

import numpy as np
import onnxruntime

import evpose
from evpose_sdk.sim.mocap import MotionLibrary
from testbed.scenes import DATA


def table(titles, rows):
    """Prints Markdown, each row as soon as it is measured."""
    print(f"\n| {' | '.join(titles)} |\n|{' --- |' * len(titles)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def median_s(work, runs):
    work()
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def cnn_s():
    """The peer: DHP19's CNN on two views, with ONNX Runtime's defaults."""
    session = onnxruntime.InferenceSession(DATA / "dhp19/cnn.onnx")
    counts = np.random.default_rng(0).integers(0, 255, (2, 1, 260, 344)).astype(np.float32)
    return median_s(lambda: session.run(None, {"counts": counts}), 30)


def dhp19_rig():
    return evpose.Rig.load(DATA / "dhp19/rig.yaml")


def test_clips():
    return MotionLibrary.load(DATA / "motion/test.npz").clips


def in_packets(take, packet_us=10_000):
    """The arguments of Tracker.push for each stretch of time."""
    ends = np.arange(packet_us, take[0].label_t_us[-1] + 1, packet_us)
    cameras = [np.split(r.events, np.searchsorted(r.events["t"], ends)) for r in take]
    return [
        [(camera, parts[n], int(end)) for camera, parts in enumerate(cameras)]
        for n, end in enumerate(ends)
    ]


def seconds_of_tracked_poses(tracker, stretches):
    """For each stretch that gave one pose of someone moving, so that the detector ran afresh."""
    seconds = []
    for pushes in stretches:
        began = time.perf_counter()
        poses = [pose for push in pushes for pose in tracker.push(*push)]
        took = time.perf_counter() - began
        if [pose.state for pose in poses] == ["tracked"]:
            seconds.append(took)
    return np.array(seconds)


def in_new_process(code, *arguments, environment=None):
    """The seconds that it takes, and the most memory that it holds, in MB."""
    report = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    began = time.perf_counter()
    command = [sys.executable, "-c", code + report, *map(str, arguments)]
    output = subprocess.run(
        command, check=True, capture_output=True, text=True, env=environment
    ).stdout
    return time.perf_counter() - began, int(output.split()[-1]) / 1024
