"""Strays, wraps and resets on their way from live cameras, on a host clock that the tests set."""

from types import SimpleNamespace

import numpy as np
import pytest

import evpose
from evpose import EvposeError
from evpose.events import join_events
from evpose.live.clocks import ClockMap
from evpose.live.feeds import Inlet, Line
from testbed.glitches import HOUR_US, STRAYS, reset_at, steady, with_strays, wrapped
from testbed.support import read_all, shifted

HOST_US, PACKET_US, DELAY_US = 1_800_000_000_000_000, 2000, 500


def received(true_streams, spoil, sync=False):
    """What the loop gets, on the true clock. `spoil(camera, packet)` is what the sensor sends."""
    given, host = [[] for _ in true_streams], SimpleNamespace(now_us=None)
    line, shared = (
        Line(lambda camera, events, _: given[camera].append(events), [], host),
        ClockMap(),
    )
    inlets = [Inlet(line, n, (64, 64), shared if sync else ClockMap()) for n in range(len(given))]
    first_us, last_us = true_streams[0]["t"][[0, -1]].tolist()
    for end_us in range(first_us + PACKET_US, last_us + 100_000, PACKET_US):
        for camera, events in enumerate(true_streams):
            host.now_us = lambda late_us=end_us + DELAY_US * (camera + 1): HOST_US + late_us
            start, end = np.searchsorted(events["t"], (end_us - PACKET_US, end_us))
            inlets[camera].put(spoil(camera, events[start:end]))
    return [shifted(join_events(parts), -HOST_US) for parts in given], line.strays.total


def assert_on_time(found, true):
    assert np.array_equal(found[["x", "y", "p"]], true[["x", "y", "p"]])
    assert (np.diff(found["t"]) >= 0).all()
    assert np.abs(found["t"] - true["t"]).max() < PACKET_US + 3 * DELAY_US


@pytest.mark.parametrize("kind", STRAYS)
@pytest.mark.parametrize("place", [0, 10**6])
def test_a_stray_at_either_end_of_every_tenth_packet_moves_no_clock(kind, place):
    true, spoilt = steady(20_000, 50_000_000, interval_us=20), []

    def spoil(_, packet):
        if not len(packet) or packet["t"][0] // PACKET_US % 10:
            return packet
        spoilt.append(packet)
        return with_strays(packet, [(min(place, len(packet)), kind)])

    (found,), dropped = received([true], spoil)
    assert_on_time(found, true)
    assert dropped >= len(spoilt) - 1 > 10


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda _, packet: wrapped(packet),
        lambda camera, packet: reset_at(packet, 2**32 + 3000 * camera, 2**32 - 10**9),
        lambda camera, packet: reset_at(packet, 2**32, 10**9) if camera == 1 else packet,
        lambda _, packet: reset_at(packet, 2**32, -HOUR_US),
    ],
    ids=["wrap", "reset of all", "reset of one", "step ahead"],
)
def test_events_keep_their_true_times_through_a_change_of_clock(spoil, sync):
    true = [steady(20_000, 2**32 - 200_000, interval_us=20, seed=seed) for seed in range(3)]
    found, dropped = received(true, spoil, sync)
    for pair in zip(found, true, strict=True):
        assert_on_time(*pair)
    assert dropped == 0


def test_cameras_on_a_sync_cable_share_a_clock_again_after_a_reset():
    true = [steady(20_000, 10**8, interval_us=20, seed=seed) for seed in range(3)]
    found, _ = received(true, lambda _, packet: reset_at(packet, 10**8 + 200_000), sync=True)
    assert np.ptp([a["t"][-1] - b["t"][-1] for a, b in zip(found, true, strict=True)]) < 50


def test_the_event_after_a_pause_is_not_held_back():
    true = steady(1001, 0, interval_us=20)
    true["t"][-1] += 500_000
    assert_on_time(received([true], lambda _, packet: packet)[0][0], true)


def test_the_loop_counts_strays_and_records_the_rest_from_eight_cameras(tmp_path, caplog):
    true = [steady(3000, 10**8, size=(346, 260), seed=seed) for seed in range(8)]
    strays = [(0, "zero"), (1500, "off the side"), (3000, "an hour ahead")]
    streams = [iter(np.array_split(with_strays(events, strays), 5)) for events in true]
    tracker = evpose.Tracker()
    with evpose.Background(tracker, *streams, record=tmp_path / "a") as live:
        assert live.wait(60)
    assert tracker.dropped == 24 and caplog.text.count("stray event") == 1
    for camera, events in enumerate(true):
        recorded = read_all(tmp_path / f"a.cam{camera}.aedat")
        assert np.array_equal(recorded[["x", "y", "p"]], events[["x", "y", "p"]])
        assert (np.diff(recorded["t"]) >= 0).all()


def test_recordings_at_their_own_pace_lose_their_strays_and_need_no_rig_to_be_recorded(tmp_path):
    true = [steady(3000, 2**32 - 10**5, size=(346, 260), seed=seed) for seed in range(3)]
    spoilt = [with_strays(wrapped(events), [(0, "a second ahead")]) for events in true]
    tracker = evpose.Tracker()
    with evpose.Background(tracker, *spoilt, record=tmp_path / "a") as live:
        assert live.wait(60) and live.latest().t_us > 2**32 and tracker.dropped == 3
    for camera, events in enumerate(true):
        assert np.array_equal(read_all(tmp_path / f"a.cam{camera}.aedat"), events)


def test_a_live_stream_of_the_wrong_size_stops_the_loop():
    with (
        pytest.raises(EvposeError, match="outside its 346×260 sensor"),
        evpose.Background(evpose.Tracker(), iter([steady(3000, 0, size=(640, 480))])) as live,
    ):
        live.wait(60)
