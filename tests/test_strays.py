"""Strays, wraps and resets, against the streams that they were put into."""

import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import evpose
from evpose import EvposeError
from evpose.events import NO_EVENTS, join_events
from evpose.frontend.strays import StrayCount
from evpose.frontend.synchroniser import Synchroniser
from evpose.replay import slices
from evpose.scoring import mean_error_mm
from testbed import writers
from testbed.glitches import HOUR_US, STRAYS, reset_at, steady, with_strays, wrapped
from testbed.support import assert_same_poses, events_of, read_all, run, shifted

SIZE, START_US = (64, 64), 50_000_000
examples = settings(max_examples=60, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)


def synchronised(streams, seed=None, until=None):
    """Each camera's events as its steps get them, the steps' times, and the count of strays.

    With a seed, packets have random sizes and turns. `until(camera, index)` is the promise that
    goes with a packet that ends before an index.
    """
    rng, packets = np.random.default_rng(seed), []
    for events in streams:
        cuts = [] if seed is None else rng.integers(0, len(events), rng.choice([3, 40, 600]))
        ends = [*np.sort(cuts), len(events)]
        packets.append(list(zip(np.split(events, ends[:-1]), ends, strict=True)))
    turns = np.repeat(np.arange(len(streams)), [len(each) for each in packets])
    subject, steps = Synchroniser([SIZE] * len(streams), Fraction(100)), []
    for camera in turns if seed is None else rng.permutation(turns):
        events, end = packets[camera].pop(0)
        subject.add(int(camera), events, until(camera, end) if until else None)
        steps += [(t_us, [part.copy() for part in parts]) for _, t_us, _, parts in subject.due()]
    times = [t_us for t_us, _ in steps]
    assert times == list(range(times[0], times[-1] + 1, 10_000))
    for t_us, parts in steps:
        assert all(((t_us - 10_000 <= part["t"]) & (part["t"] < t_us)).all() for part in parts)
    given = [join_events([parts[camera] for _, parts in steps]) for camera in range(len(streams))]
    return given, times, subject.dropped


def replayed(streams):
    given, strays = [[] for _ in streams], StrayCount()
    for camera, events, _ in slices([[s] for s in streams], 50_000, [SIZE] * len(streams), strays):
        given[camera].append(events)
    return [join_events(parts) for parts in given], strays.total


def assert_all_up_to_the_last_step(given, times, clean):
    assert times[0] == (min(events["t"][0] for events in clean) // 10_000 + 1) * 10_000
    assert times[-1] == min(events["t"][-1] for events in clean) // 10_000 * 10_000
    for found, events in zip(given, clean, strict=True):
        assert np.array_equal(found, events[events["t"] < times[-1]])


places = st.sampled_from([0, 0, 1, 2, 999, 1000, 1000]) | st.integers(0, 1000)
stray_lists = st.lists(st.tuples(places, st.sampled_from(STRAYS)), max_size=6).map(sorted)


@examples
@given(st.lists(stray_lists, min_size=1, max_size=8), seeds)
@example([[(0, "zero"), (15, "an hour ahead")]], 0)
@example([[(1000, "a second ahead"), (1000, "an hour ahead")]], 0)
def test_strays_anywhere_leave_the_clean_streams_whatever_the_packets(strays, seed):
    clean = [steady(1000, START_US + 70 * n, seed=seed + n) for n in range(len(strays))]
    spoilt = [with_strays(*pair) for pair in zip(clean, strays, strict=True)]
    given, times, _ = synchronised(spoilt, seed)
    assert_all_up_to_the_last_step(given, times, clean)
    given, dropped = replayed(spoilt)
    assert all(map(np.array_equal, given, clean)) and dropped == sum(map(len, strays))


@examples
@given(st.lists(st.tuples(st.integers(20, 1000), st.sampled_from(STRAYS)), max_size=6), seeds)
def test_until_us_passes_a_stray_that_is_held_and_a_real_pause(strays, seed):
    clean = steady(1000, START_US, seed=seed)
    clean["t"][seed % 900 + 20 :] += [3000, 150_000][seed % 2]
    spoilt = with_strays(clean, sorted(strays))
    valid = np.flatnonzero(np.isin(spoilt, clean))
    end_us = clean["t"][-1] + 200_000

    def until(_, index):
        return [*clean["t"].tolist(), int(end_us)][np.searchsorted(valid, index)]

    (given,), times, _ = synchronised([spoilt], seed, until)
    assert np.array_equal(given, clean) and times[-1] == end_us // 10_000 * 10_000


@pytest.mark.parametrize("kind", STRAYS)
@pytest.mark.parametrize("place", [0, 500])
def test_a_stray_alone_in_its_packet_with_until_us(kind, place):
    clean, subject = steady(1000, 1_800_000_000_000_000), Synchroniser([SIZE], Fraction(100))
    spoilt, given = with_strays(clean, [(place, kind)]), []
    if place == 0 and kind == "a second early":
        clean = spoilt  # with nothing before it, and a promise after it, it is a valid event
    for events, until_us in (
        (spoilt[:place], None),
        (spoilt[place : place + 1], spoilt["t"].item(place + 1)),
        (spoilt[place + 1 :], spoilt["t"].item(-1) + 10_000),
    ):
        subject.add(0, events, until_us)
        given += [parts[0].copy() for *_, parts in subject.due()]
    assert np.array_equal(join_events(given), clean) and len(given) < 120
    assert subject.dropped == len(spoilt) - len(clean)


@pytest.mark.parametrize("by_us", [-START_US, -4096, 8192 * 16, HOUR_US])
@pytest.mark.parametrize("place", [20_000, 39_000])
def test_a_wrong_time_word_loses_only_its_own_events(by_us, place):
    events = steady(40_000, START_US, interval_us=3)
    wrong = slice(place, place + 1000)
    clean = np.delete(events, wrong)
    events["t"][wrong] += by_us
    (given,), dropped = replayed([events])
    assert np.array_equal(given, clean) and dropped == 1000


def test_a_packet_of_random_times_is_dropped():
    for seed in range(20):
        events = steady(3000, START_US, seed=seed)
        events["t"][1000:1200] = np.random.default_rng(seed).integers(10**8, 2**32, 200)
        assert np.array_equal(replayed([events])[0][0], np.delete(events, slice(1000, 1200)))


def test_a_stray_a_little_ahead_costs_a_busy_stream_no_valid_event():
    events = steady(5000, START_US, interval_us=10)
    events["t"][2500] += 20_000
    assert np.array_equal(replayed([events])[0][0], np.delete(events, 2500))


@pytest.mark.parametrize("interval_us", [2000, 60_000, 1_000_000])
@pytest.mark.parametrize("count", [1, 2, 5, 200])
def test_a_sparse_stream_loses_nothing(interval_us, count):
    events = steady(count, 0)
    events["t"] = np.arange(count) * interval_us
    (given,), dropped = replayed([events])
    assert np.array_equal(given, events) and dropped == 0


@examples
@given(st.integers(1, 8), st.integers(2000, 90_000), stray_lists, seeds)
def test_a_wrap_of_all_cameras_is_undone_exactly(cameras, before_us, strays, seed):
    clean = [steady(1000, 2**32 - before_us + n, seed=seed + n) for n in range(cameras)]
    spoilt = [wrapped(events) for events in clean]
    off_sensor = [stray for stray in strays if stray[1].startswith("off")]
    spoilt[0] = with_strays(spoilt[0], off_sensor)
    given, times, _ = synchronised(spoilt, seed)
    assert_all_up_to_the_last_step(given, times, clean)
    assert all(map(np.array_equal, replayed(spoilt)[0], clean))


def test_a_wrap_of_one_camera_in_a_silence_with_disorder_and_strays_about_it():
    clean = steady(3000, 2**32 - 150_000)
    silent = clean[np.abs(clean["t"] - 2**32) > 80_000]
    at = np.searchsorted(clean["t"], 2**32)
    disordered = with_strays(wrapped(clean), [(at - 300, "zero")])
    disordered["t"][at + 3] = 2**32 - 5
    given, dropped = replayed([disordered, wrapped(silent), clean])
    assert np.array_equal(np.delete(given[0], at + 2), np.delete(clean, at + 2)) and dropped == 1
    assert np.array_equal(given[1], silent) and np.array_equal(given[2], clean)


@examples
@given(st.lists(st.none() | st.integers(0, 3000), min_size=1, max_size=8), seeds)
def test_after_resets_of_any_cameras_time_goes_on_whatever_the_packets(delays, seed):
    clean = [steady(1500, START_US, seed=seed + n) for n in range(len(delays))]
    at_us = START_US + 60_000
    spoilt = [
        events if delay is None else reset_at(events, at_us + delay, at_us)
        for events, delay in zip(clean, delays, strict=True)
    ]
    whole, times, dropped = synchronised(spoilt)
    given, same_times, _ = synchronised(spoilt, seed)
    assert all(map(np.array_equal, given, whole)) and times == same_times and dropped == 0
    errors = set()
    for found, start, events, delay in zip(replayed(spoilt)[0], whole, clean, delays, strict=True):
        assert np.array_equal(found[: len(start)], start) and times[-1] > at_us + 50_000
        assert np.array_equal(found[["x", "y", "p"]], events[["x", "y", "p"]])
        assert np.abs(found["t"] - events["t"]).max() <= (0 if delay is None else 200)
        errors |= set() if delay is None else {found["t"][-1] - events["t"][-1]}
    assert len(errors) <= 1, "cameras that were reset together keep one clock"


def test_a_quiet_camera_takes_the_clock_of_the_busy_one_after_a_reset():
    clean = [steady(200, START_US, interval_us=50_000), steady(100_000, START_US)]
    spoilt = [reset_at(events, START_US + 4_000_000) for events in clean]
    for quiet, _ in (replayed(spoilt)[0], *(synchronised(spoilt, seed)[0] for seed in range(5))):
        assert len(quiet) > 150
        assert np.abs(quiet["t"] - clean[0]["t"][: len(quiet)]).max() <= 200


def test_cameras_that_are_reset_one_after_the_other_keep_their_own_clocks():
    clean = [steady(10_000, START_US, seed=seed) for seed in range(2)]
    spoilt = [reset_at(events, START_US + 300_000 + n * 50_000) for n, events in enumerate(clean)]
    for found, events in zip(replayed(spoilt)[0], clean, strict=True):
        assert np.abs(found["t"] - events["t"]).max() <= 200


@pytest.mark.parametrize("clock", ["the sensor's", "the poses'"])
@pytest.mark.parametrize("spoil", [wrapped, lambda events: reset_at(events, 2**32)])
def test_until_us_may_be_on_either_clock_and_a_silent_camera_follows(clock, spoil):
    clean = steady(6000, 2**32 - 300_000)
    spoilt, subject, given = spoil(clean), Synchroniser([SIZE] * 2, Fraction(100)), []
    for until_us in range(2**32 - 295_000, 2**32 + 500_000, 5000):
        start, end = np.searchsorted(clean["t"], (until_us - 5000, until_us))
        told_us = until_us % 2**32 if clock == "the sensor's" else until_us
        subject.add(0, spoilt[start:end], told_us)
        subject.add(1, NO_EVENTS, told_us)
        given += [(t_us, parts[0].copy()) for _, t_us, _, parts in subject.due()]
    assert 0 <= until_us - given[-1][0] < 10_000 and subject.dropped == 0
    assert np.abs(join_events([events for _, events in given])["t"] - clean["t"]).max() <= 200


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (steady(3000, 0, size=(128, 128)), "outside its 64×64 sensor"),
        (steady(30_000, 0, size=(80, 64)), "outside its 64×64 sensor"),
        (np.random.default_rng(0).permutation(steady(9000, 0)), "backwards"),
        (steady(9000, 0)[::-1], "backwards"),
    ],
)
def test_a_stream_that_is_mostly_wrong_is_refused_with_its_cause(events, cause):
    for seed in (None, 1, 2):
        with pytest.raises(EvposeError, match=cause):
            synchronised([events], seed)
    with pytest.raises(EvposeError, match=cause):
        replayed([events])


def test_a_short_recording_that_is_all_wrong_is_refused_at_its_end():
    with pytest.raises(EvposeError, match="outside its 64×64 sensor"):
        replayed([events_of((1, 70, 1, 1), (2, 80, 1, 1))])


def test_strays_in_a_drivers_own_layout_stay_strays():
    clean = steady(1000, START_US)
    spoilt = clean.astype([("timestamp", "u8"), ("x", "i4"), ("y", "i4"), ("polarity", "?")])
    spoilt["x"][10], spoilt["y"][20], spoilt["timestamp"][30] = -1, 65536 + 3, 2**64 - 1
    (given,), dropped = replayed([spoilt])
    assert np.array_equal(given, np.delete(clean, [10, 20, 30])) and dropped == 3


@pytest.mark.parametrize("write", [writers.dat, writers.aedat2])
def test_a_file_takes_neither_a_late_reset_nor_a_first_stray_for_a_wrap(write, tmp_path):
    for start_us in (START_US, 3_000_000_000):
        clean = steady(3000, start_us, size=(346, 260))
        spoilt = with_strays(reset_at(clean, start_us + 100_000), [(0, "an hour ahead")])
        (tmp_path / "events").write_bytes(write(wrapped(spoilt), (346, 260)))
        found = join_events(
            [e for _, e, _ in slices([evpose.open_source(tmp_path / "events")], 10**6)]
        )
        assert np.abs(found["t"] - clean["t"]).max() <= 200


def test_strays_change_no_pose_and_are_counted_and_told_once(tracker, take, caplog, tmp_path):
    clean = [shifted(r.events[r.events["t"] < 1_000_000], START_US) for r in take]
    poses = list(evpose.track(tracker, *clean))
    assert tracker.dropped == 0 and not caplog.records
    spoilt = [
        with_strays(e, [(0, "zero"), (9000, "off the side"), (len(e), "an hour ahead")])
        for e in clean
    ]
    for camera, events in enumerate(spoilt):
        replace(take[camera], events=events).save(tmp_path / f"{camera}.npz")
    for recordings in (spoilt, [tmp_path / "0.npz", tmp_path / "1.npz"]):
        caplog.clear()
        assert_same_poses(list(evpose.track(tracker, *recordings)), poses)
        assert tracker.dropped == 6 and caplog.text.count("stray event") == 1
    tracker.reset()
    caplog.clear()
    assert_same_poses(tracker.push(0, spoilt[0]) + tracker.push(1, spoilt[1]), poses)
    assert tracker.dropped == 4, "the last of each camera may yet prove to end a real gap"
    assert caplog.text.count("stray event") == 1


def test_a_person_is_tracked_as_well_through_a_reset(tracker, take, poses):
    found = list(evpose.track(tracker, *(reset_at(r.events, 2_000_000) for r in take)))
    assert [pose.t_us for pose in found] == [pose.t_us for pose in poses]
    truth = take[0].label_t_us, take[0].joints_xyz
    assert mean_error_mm(found, *truth) < 1.1 * mean_error_mm(poses, *truth)


@pytest.mark.parametrize(
    ("case", "count"),
    [("bag_one_stray_time", 74), ("evt3_off_sensor", 204), ("evt3_time_steps_back", 204)],
)
def test_reported_recordings_run_to_their_end(data, case, count):
    folder, tracker = data / "reported" / case, evpose.Tracker()
    path = folder / json.loads((folder / "expected.json").read_text())["file"]
    seen = []
    poses = list(evpose.track(tracker, path, on_events=lambda _, events: seen.append(events)))
    assert abs(len(poses) - count) <= 1 and tracker.dropped == 1
    assert sum(map(len, seen)) == len(read_all(path)) - 1


def test_the_command_says_what_it_dropped_and_records_the_rest_without_a_rig(take, tmp_path):
    clean = [shifted(recording.events[:20_000], START_US) for recording in take]
    for camera, events in enumerate(clean):
        events = with_strays(events, [(5000, "zero"), (20_000, "an hour ahead")])
        replace(take[camera], events=events).save(tmp_path / f"{camera}.npz")
    said = run("evpose-run", "--cam", "0.npz", "--cam", "1.npz", "--record", "a", cwd=tmp_path)
    assert "Stray events dropped: 4" in said and said.count("sent a stray event") == 1
    for camera, events in enumerate(clean):
        assert np.array_equal(read_all(tmp_path / f"a.cam{camera}.aedat"), events)
