"""The stated limits and an unwritable install, each in a process of its own."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import evpose
from testbed.support import run

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
import numpy as np, evpose
from evpose import demo

def packet(count, t_us, side=200):
    events = np.zeros(count, evpose.EVENT_DTYPE)
    events["x"], events["y"] = np.random.default_rng(t_us).integers(0, side, (2, count), np.uint16)
    events["t"] = t_us
    return events

try:
    {}
except evpose.EvposeError as error:
    print("refused:", error)
"""
STEREO = "tracker = evpose.Tracker(demo.RIG)\n    "
# Thread pools reserve memory for each core, which would make the cap depend on the machine.
ONE_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1"}


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (
            "print(len(evpose.Tracker(size=(4096, 4096)).push(0, packet(10**6, 0, 4096), 50_000)))",
            "5",
        ),
        ("evpose.Tracker(size=(4097, 4096))", "refused: A sensor's size"),
        (STEREO + "print(sum(len(tracker.push(0, packet(10**6, n))) for n in range(32)))", "0"),
        (
            STEREO + "[tracker.push(0, packet(10**6, n)) for n in range(10**6)]",
            "refused: The cameras",
        ),
        (
            STEREO
            + "tracker.push(0, packet(1, 0)); print(len(tracker.push(0, packet(1, 119_999_000))))",
            "0",
        ),
        (
            STEREO + "[tracker.push(0, packet(1, n * 10**6)) for n in range(10**9)]",
            "refused: The cameras",
        ),
        (
            "evpose.Tracker().push(0, packet(1, 0), until_us=2**60)",
            "refused: Camera 0's time jumps",
        ),
    ],
)
def test_up_to_a_limit_works_and_beyond_it_is_refused_within_2_gb(code, said):
    assert run(sys.executable, "-c", CAPPED.format(code), env=ONE_THREAD).startswith(said)


def test_the_demo_runs_where_no_cache_can_be_written(tmp_path):
    package = shutil.copytree(
        Path(evpose.__file__).parent, tmp_path / "evpose", ignore=lambda *_: ["__pycache__"]
    )
    # Permissions would not stop root, but a file in the place of each folder does.
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    before = set(tmp_path.rglob("*"))
    environment = os.environ | nowhere | {"PYTHONPATH": str(tmp_path)}
    assert "tracked" in run("evpose-run", "--demo", env=environment, cwd=tmp_path)
    assert set(tmp_path.rglob("*")) == before
