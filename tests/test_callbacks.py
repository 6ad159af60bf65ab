"""Callbacks that are quick, slow or stuck."""

import sys
import threading
import time

import numpy as np
import pytest

import evpose
from evpose import demo
from evpose.events import join_events
from evpose.live.callbacks import Callbacks
from testbed.glitches import steady
from testbed.support import wait_for


def test_a_quick_callback_gets_everything_in_order():
    poses, seen, events = [], [], steady(1000, 0)
    callbacks = Callbacks(poses.append, lambda _, part: seen.append(part), 1, 100)
    callbacks.put_events(0, events[:300])
    callbacks.put_events(0, events[300:])
    callbacks.put_poses(list(range(20)))
    callbacks.close()
    callbacks.run()
    assert poses == list(range(20)) and np.array_equal(join_events(seen), events)
    assert callbacks.skipped == callbacks.thinned == 0


def test_a_slow_callback_gets_the_newest_pose():
    poses, usual_s = [], sys.getswitchinterval()
    callbacks = Callbacks(lambda pose: (poses.append(pose), time.sleep(0.02)), None, 1, 100)
    callbacks.put_poses(list(range(20)))
    callbacks.close()
    callbacks.run()
    assert poses == [0, 19] and callbacks.skipped == 18
    assert sys.getswitchinterval() == usual_s


@pytest.mark.parametrize("stuck", ["on_pose", "on_events"])
def test_tracking_goes_on_while_a_callback_is_stuck_and_nothing_piles_up(tracker, take, stuck):
    calls, free = [], threading.Event()
    second = [recording.events[recording.events["t"] < 1_500_000] for recording in take]

    def callback(*values):
        calls.append(values[-1])
        free.wait(60)

    with evpose.Background(tracker, *second, **{stuck: callback}) as live:
        wait_for(lambda: live.latest() and live.latest().t_us >= 1_490_000)
        assert len(calls) == 1
        free.set()
        assert live.wait(60)
    if stuck == "on_pose":
        assert calls[-1] is live.latest() and len(calls) < 50
        assert len(calls) + live.skipped >= 149
    else:
        assert sum(map(len, calls)) + live.thinned == sum(map(len, second)) < 2 * live.thinned


def test_a_callback_may_stop_the_loop_and_an_error_in_on_events_does(tracker):
    live = evpose.Background(tracker, *demo.RECORDINGS, on_pose=lambda _: live.stop(), start=False)
    with live:
        assert live.wait(60) and live.latest().t_us < 3_900_000
    with (
        pytest.raises(ZeroDivisionError),
        evpose.Background(tracker, *demo.RECORDINGS, on_events=lambda *_: 1 / 0) as live,
    ):
        live.wait(60)
