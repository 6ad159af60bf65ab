"""Start-up, memory, and the time that each command takes."""

import os
import tempfile
import time

from benchmarks.common import in_new_process, table
from testbed.support import run

FIRST_POSE = """
import evpose
from evpose import demo
next(evpose.track(evpose.Tracker(demo.RIG), *demo.RECORDINGS))
"""
LONG_RUN = """
import sys, numpy, evpose
from evpose import demo
tracker, take = evpose.Tracker(demo.RIG), [numpy.load(path)["events"] for path in demo.RECORDINGS]
for _ in range(int(sys.argv[1]) // 4):
    for camera, events in enumerate(take):
        tracker.push(camera, events)
        events["t"] += 4_000_000
"""
COMMANDS = (
    "evpose-run --help",
    "evpose-run --demo",
    "evpose-data simulate --takes 10 --out takes",
    "evpose-eval default takes",
    "evpose-export default",
)


def rows(folder):
    cold = os.environ | {"NUMBA_CACHE_DIR": folder}
    for title, code, *arguments in (
        ("First pose, on the very first start", FIRST_POSE),
        ("First pose, on a later start", FIRST_POSE),
        ("Tracking 36 s", LONG_RUN, 36),
        ("Tracking 6 minutes", LONG_RUN, 360),
    ):
        seconds, memory = in_new_process(code, *arguments, environment=cold)
        yield title, f"{seconds:.2f}", f"{memory:.0f}"
    for command in COMMANDS:
        began = time.perf_counter()
        run(*command.split(), cwd=folder)
        yield f"`{command}`", f"{time.perf_counter() - began:.2f}", ""


def main():
    with tempfile.TemporaryDirectory() as folder:
        table(["In a new process", "Seconds", "Most memory, MB"], rows(folder))
