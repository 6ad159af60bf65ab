import gc
import threading

import pytest

import evpose
from evpose._util.workers import WorkerPool
from testbed import scenes


def workers():
    return {thread for thread in threading.enumerate() if thread.name == "evpose-worker"}


@pytest.mark.parametrize("shares", [2, 5])
def test_all_shares_run_at_once(shares):
    meeting = threading.Barrier(shares, timeout=30)
    WorkerPool(5).run(lambda _: meeting.wait(), shares)
    assert not meeting.broken


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_a_failure_in_any_share_reaches_the_caller_and_spoils_nothing(failing):
    pool, meeting, done = WorkerPool(3), threading.Barrier(3, timeout=30), []
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda share: meeting.wait() / (share - failing), 3)
    pool.run(done.append, 3)
    assert sorted(done) == [0, 1, 2]


def test_the_threads_end_with_their_tracker_and_one_thread_starts_none(rig, take):
    before = workers()
    alone = evpose.Tracker(rig, threads=1)
    assert scenes.poses_of(alone, take) and workers() <= before
    tracker = evpose.Tracker(rig, threads=2)
    (thread,) = workers() - before
    del tracker
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


def test_leaving_a_with_block_ends_the_threads_at_once(rig, take):
    before = workers()
    with evpose.Tracker(rig, threads=2) as tracker:
        scenes.poses_of(tracker, take)
        assert workers() - before
    assert workers() <= before
