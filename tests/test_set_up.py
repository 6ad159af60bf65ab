"""A wrong set-up is an error that names its cause."""

from dataclasses import replace

import numpy as np
import pytest

import evpose
from evpose import EvposeError, demo
from testbed import scenes
from testbed.measures import set_ups
from testbed.support import shifted


@pytest.mark.parametrize("narrow", [False, True])
def test_a_wrong_rig_is_refused_within_three_seconds_and_a_right_one_never(rig, narrow):
    rig = scenes.rig_beside(rig.cameras[0], 0.3) if narrow else rig
    take = scenes.walking_about(rig, 10, seconds=5)[0]
    for given, word in set_ups(rig):
        refusal = scenes.seconds_until_refused(given, take)
        assert refusal is None if word is None else refusal[0] < 3 and word in refusal[1]


def test_the_same_source_twice(tracker, take):
    with pytest.raises(EvposeError, match="given twice"):
        evpose.track(tracker, demo.RECORDINGS[0], demo.RECORDINGS[0])
    with pytest.raises(EvposeError, match="given twice"):
        scenes.poses_of(tracker, [take[0], take[0]])


@pytest.mark.parametrize("apart_us", [10_000_000, 10**15])
def test_clocks_that_do_not_overlap(tracker, take, tmp_path, apart_us):
    replace(take[1], events=shifted(take[1].events, apart_us)).save(tmp_path / "late.npz")
    with pytest.raises(EvposeError, match="clocks do not overlap"):
        evpose.track(tracker, demo.RECORDINGS[0], tmp_path / "late.npz")


def test_a_sensor_of_another_size():
    tracker = evpose.Tracker(scenes.rig_apart(70, size=(640, 480)))
    with pytest.raises(EvposeError, match=r"346×260.*640×480"):
        evpose.track(tracker, *demo.RECORDINGS)


def test_a_bumped_camera_is_reported_and_lowers_confidence(tracker, rig, caplog):
    take = scenes.walking_about(rig, 10, seconds=8)[0]
    events = take[1].events
    events["y"] += np.uint16(40) * (events["t"] > 4e6)
    poses = scenes.poses_of(tracker, [take[0], replace(take[1], events=events[events["y"] < 260])])
    before, after = (
        np.mean([pose.confidence for pose in part]) for part in (poses[200:400], poses[700:])
    )
    assert not tracker.rig_fits and "bumped" in caplog.text
    assert after < 0.6 * before
