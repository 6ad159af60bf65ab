import numpy as np
import pytest

from evpose import EVENT_DTYPE, EvposeError
from evpose.events import as_events, join_events
from evpose.frontend.denoise import Denoiser
from evpose_sdk.sim.sensor import Sensor
from testbed import scenes
from testbed.support import events_of


def test_other_layouts_are_converted_by_name():
    layout = [("polarity", "i1"), ("y", "f4"), ("x", "i4"), ("timestamp", "u8")]
    events = as_events(np.array([(-1, 7, 3, 10), (1, 8, 4, 2**40)], layout))
    assert events.dtype == EVENT_DTYPE
    assert events.tolist() == [(10, 3, 7, 0), (2**40, 4, 8, 1)]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (np.zeros((5, 4)), "structured array"),
        (None, "structured array"),
        (np.zeros(1, [("t", "i8"), ("x", "i4"), ("y", "i4")]), "field for 'p'"),
        (np.array([(0.5, 1, 1, 1)], [(name, "f8") for name in "txyp"]), "microseconds"),
        (np.array([(5, -1, 1, 1)] * 200, [(name, "i8") for name in "txyp"]), "holds -1"),
        (events_of(*[(5, 346, 1, 1)] * 200), "outside its 346×260 sensor"),
        (events_of(*[(5, 1, 260, 1)] * 200), "outside its 346×260 sensor"),
        (events_of((5, 1, 1, 255)), "polarity 255"),
        (events_of(*[(t, 1, 1, 1) for t in range(900_000, 0, -200)]), "backwards"),
    ],
)
def test_bad_events_are_refused_and_leave_the_tracker_usable(tracker, events, message):
    with pytest.raises(EvposeError, match=message):
        tracker.push(0, events)
    tracker.push(0, events_of((0, 0, 0, 1)), until_us=20_000)
    assert [pose.t_us for pose in tracker.push(1, events_of(), 20_000)] == [10_000, 20_000]


def test_the_denoiser_drops_most_noise_hot_pixels_and_flicker(rig):
    events = scenes.empty_room(rig, 0, 3)[0].events
    kept = Denoiser((346, 260))(events)
    assert (kept["t"] > 1e6).sum() < 0.15 * (events["t"] > 1e6).sum()


def test_the_denoiser_keeps_a_person(rig):
    events = scenes.exercising(rig, 0, sensor=Sensor(noise_hz=0, hot_pixels=0))[0].events
    assert len(Denoiser((346, 260))(events)) > 0.85 * len(events)


@pytest.mark.parametrize("seed", range(3))
def test_the_denoiser_does_not_depend_on_packets(take, seed):
    events, denoiser = take[0].events, Denoiser((346, 260))
    cuts = np.sort(np.random.default_rng(seed).integers(len(events), size=200))
    in_packets = join_events([denoiser(part) for part in np.split(events, cuts)])
    assert np.array_equal(in_packets, Denoiser((346, 260))(events))
