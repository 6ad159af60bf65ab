import os

import pytest

import evpose
from evpose import demo
from evpose.recording import LabelledRecording
from testbed import scenes

# The tests run side by side, so each keeps to one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    if scenes.DATA is None:
        pytest.skip("needs other people's files in EVPOSE_DATA")
    return scenes.DATA


@pytest.fixture(scope="session")
def rig():
    return evpose.Rig.load(demo.RIG)


@pytest.fixture(scope="session")
def take():
    return [LabelledRecording.load(path) for path in demo.RECORDINGS]


@pytest.fixture(scope="session")
def poses(rig, take):
    return scenes.poses_of(evpose.Tracker(rig), take)


@pytest.fixture
def tracker(rig):
    return evpose.Tracker(rig)
