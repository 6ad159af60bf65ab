import subprocess
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from typer.main import get_command

import evpose
from evpose import demo
from evpose.events import join_events

ROOT = Path(__file__).parents[1]
SCRIPTS = Path(sys.executable).parent
DEMO = ("--cam0", demo.RECORDINGS[0], "--cam1", demo.RECORDINGS[1], "--rig", demo.RIG)


def start(command, *arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([SCRIPTS / command, *map(str, arguments)], **pipes | options)


def run(command, *arguments, fails=False, **options):
    """What an installed command prints."""
    with start(command, *arguments, **options) as process:
        output = process.communicate(timeout=600)[0]
    assert bool(process.returncode) == fails, output
    assert "Traceback" not in output, output
    return output


def call(command, *arguments):
    """Run a command in this process. Its errors are raised."""
    (script,) = entry_points(group="console_scripts", name=command)
    get_command(script.load()).main(list(map(str, arguments)), command, standalone_mode=False)


def stand_in(cameras, up=(0, 0, 1)):
    """What an output needs of a Tracker."""
    return SimpleNamespace(cameras=cameras, up=np.array(up, float), rate_hz=100)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def events_of(*rows):
    return np.array(list(rows), evpose.EVENT_DTYPE)


def shifted(events, by_us):
    moved = events.copy()
    moved["t"] += by_us
    return moved


def read_all(source, *arguments, **options):
    return join_events(list(evpose.open_source(source, *arguments, **options)))


def assert_same_poses(first, second):
    assert [(p.t_us, p.state) for p in first] == [(p.t_us, p.state) for p in second]
    assert any(pose.state == "tracked" for pose in first)
    for one, other in zip(first, second, strict=True):
        for field in ("xyz", "velocity", "confidence", "pixels"):
            assert np.array_equal(getattr(one, field), getattr(other, field))
