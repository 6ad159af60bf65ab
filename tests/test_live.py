import signal
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

import evpose
from evpose import EvposeError, demo
from evpose.live.clocks import ClockMap
from evpose.live.inbox import Inbox
from testbed import loopback, writers
from testbed.support import DEMO, events_of, read_all, run, start, wait_for


def test_recordings_play_at_their_own_pace_and_are_recorded_whole(tracker, take, tmp_path):
    poses, began = [], time.monotonic()
    with evpose.Background(
        tracker, *demo.RECORDINGS, on_pose=poses.append, record=tmp_path / "a"
    ) as live:
        assert live.wait(60)
    assert time.monotonic() - began > 3.9
    assert live.latest() is poses[-1] and poses[-1].state != "absent"
    assert len(poses) + live.skipped >= 399
    for camera, recording in enumerate(take):
        assert np.array_equal(read_all(tmp_path / f"a.cam{camera}.aedat"), recording.events)
    with pytest.raises(EvposeError, match="exists already"):
        evpose.Background(tracker, *demo.RECORDINGS, record=tmp_path / "a")


def test_a_slow_callback_skips_poses_and_builds_no_backlog(tracker):
    poses = []
    with evpose.Background(
        tracker, *demo.RECORDINGS, on_pose=lambda pose: (poses.append(pose), time.sleep(0.1))
    ) as live:
        assert live.wait(60)
    assert len(poses) < 80 and live.skipped > 320 and poses[-1].t_us >= 3_990_000


def test_an_error_in_the_worker_or_a_source_reaches_the_caller(tracker):
    with (
        pytest.raises(ZeroDivisionError),
        evpose.Background(tracker, *demo.RECORDINGS, on_pose=lambda _: 1 / 0) as live,
    ):
        live.wait(60)
    with (
        pytest.raises(EvposeError, match="structured array"),
        evpose.Background(evpose.Tracker(), iter([[1]])) as live,
    ):
        live.wait(60)


def test_poses_go_on_while_a_source_is_silent_and_stop_does_not_wait_for_it():
    poses, never = [], threading.Event()

    def packets():
        yield events_of((5, 1, 1, 1))
        never.wait()

    with evpose.Background(evpose.Tracker(), packets(), on_pose=poses.append) as live:
        wait_for(lambda: len(poses) > 30)
        assert live.latest().state == "absent"
    never.set()


def test_two_cameras_can_be_recorded_before_there_is_a_rig(take, tmp_path):
    streams = [loopback.paced(recording.events[:20_000], 10_000) for recording in take]
    with evpose.Background(evpose.Tracker(), *streams, record=tmp_path / "walk") as live:
        assert live.wait(60) and live.latest()
    for camera, recording in enumerate(take):
        events = read_all(tmp_path / f"walk.cam{camera}.aedat")
        assert np.array_equal(events[["x", "y", "p"]], recording.events[:20_000][["x", "y", "p"]])
        assert events["t"][-1] == pytest.approx(time.time() * 1e6, abs=60e6)


def test_a_flood_is_thinned_evenly():
    inbox, flood = Inbox(1), writers.random_events(np.random.default_rng(0), 1_500_000, (346, 260))
    flood["t"] = np.linspace(0, 10_000, len(flood))
    inbox.put(0, flood, 10_000)
    kept, _ = inbox.take(0, 10_000)
    assert len(kept) <= 300_000 and inbox.thinned == len(flood) - len(kept)
    assert kept["t"].mean() == pytest.approx(5000, abs=10)


@pytest.mark.parametrize("drift", [-1e-4, 0, 1e-4])
def test_a_sensors_clock_is_followed_through_drift_jitter_and_a_reset(drift):
    rng, clock, misses = np.random.default_rng(0), ClockMap(), []
    for true_us in range(10**9, 10**9 + 200_000_000, 20_000):
        events = events_of((round(true_us % 150_000_000 * (1 + drift)), 0, 0, 0))
        clock.align(0, events, true_us + round(rng.exponential(3000)))
        misses.append(events["t"][0] - true_us)
    assert np.percentile(np.abs(misses), 99) < 1000


def test_a_network_camera_that_is_killed_comes_back_while_the_other_carries_on(tracker, caplog):
    ports, poses = [loopback.free_port(), loopback.free_port()], []

    def fresh_tracked_poses():
        poses.clear()
        wait_for(lambda: sum(pose.state == "tracked" for pose in poses) > 30)

    with ExitStack() as stack:
        cameras = [
            stack.enter_context(loopback.camera(*pair))
            for pair in zip(demo.RECORDINGS, ports, strict=True)
        ]
        live = stack.enter_context(
            evpose.Background(
                tracker, *(f"tcp://127.0.0.1:{port}" for port in ports), on_pose=poses.append
            )
        )
        fresh_tracked_poses()
        cameras[1].kill()
        wait_for(lambda: live.connected == (True, False))
        fresh_tracked_poses()
        stack.enter_context(loopback.camera(demo.RECORDINGS[1], ports[1]))
        wait_for(lambda: live.connected == (True, True))
        fresh_tracked_poses()
    assert "is lost" in caplog.text and "is back" in caplog.text


@pytest.mark.parametrize("kind", ["tcp://127.0.0.1:{}", "inivation:NONE{}", "evk4:none{}"])
def test_a_camera_that_is_not_there_is_named(kind):
    address = kind.format(loopback.free_port())
    assert f"Cannot open {address}" in run("evpose-run", "--cam0", address, fails=True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_what_was_recorded_survives_a_signal(tmp_path, take, stop):
    log = tmp_path / "poses.jsonl"
    with start(
        "evpose-run", *DEMO, "--realtime", "--record", tmp_path / "a", "--out", log
    ) as process:
        wait_for(lambda: log.exists() and log.read_text().count("\n") > 20)
        process.send_signal(stop)
        output = process.communicate(timeout=20)[0]
    assert stop == signal.SIGKILL or ("poses at 100 Hz" in output and "Traceback" not in output)
    events = read_all(tmp_path / "a.cam0.aedat")
    assert 190_000 < events["t"][-1] < 3_900_000
    assert np.array_equal(events, take[0].events[: len(events)])
