import gc
import threading

import numpy as np
import pytest

import evpose
from evpose._util.workers import Helper
from evpose_sdk.sim.sensor import Sensor
from testbed import scenes


def helpers():
    return {thread for thread in threading.enumerate() if thread.name == "evpose-helper"}


def test_both_jobs_run_at_once():
    meeting = threading.Barrier(2, timeout=30)
    Helper()(meeting.wait, meeting.wait)
    assert not meeting.broken


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_in_either_job_reaches_the_caller_and_spoils_nothing(failing):
    helper, meeting, done = Helper(), threading.Barrier(2, timeout=30), []
    jobs = [meeting.wait] * 2
    jobs[failing] = lambda: 1 / (meeting.wait() * 0)
    with pytest.raises(ZeroDivisionError):
        helper(*jobs)
    helper(lambda: done.append(0), lambda: done.append(1))
    assert sorted(done) == [0, 1]


def test_the_thread_ends_with_its_tracker_and_one_thread_starts_none(rig, take):
    before = helpers()
    alone = evpose.Tracker(rig, threads=1)
    assert helpers() <= before and alone.backend
    tracker = evpose.Tracker(rig, threads=2)
    scenes.poses_of(tracker, take)
    (thread,) = helpers() - before
    del tracker
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


@pytest.mark.parametrize("noise_hz", [0.1, 6])
def test_threads_make_no_difference_to_the_poses(rig, noise_hz):
    take = scenes.exercising(rig, 3, 1.5, Sensor(noise_hz=noise_hz))
    one, two, four = (
        [pose.xyz for pose in scenes.poses_of(evpose.Tracker(rig, threads=n), take)[-30:]]
        for n in (1, 2, 4)
    )
    assert one[-1] is not None
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one, four, atol=0.02)
