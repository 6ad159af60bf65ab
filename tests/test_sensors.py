"""Sensors' sizes that nothing states, and sources for only some of a rig's cameras."""

from dataclasses import replace

import numpy as np
import pytest

import evpose
from evpose import EvposeError, demo
from evpose.geometry.camera import Camera
from evpose.geometry.sensors import fit_size, guess_size, usual_sizes
from testbed import scenes
from testbed.glitches import steady, with_strays
from testbed.support import assert_same_poses


def without_size(camera, centre=None):
    """As a calibration without a size is loaded."""
    matrix = camera.matrix.copy()
    matrix[:2, 2] = matrix[:2, 2] if centre is None else centre
    return replace(camera, matrix=matrix, size=np.ceil(2 * matrix[:2, 2]), size_stated=False)


@pytest.fixture(scope="module")
def unsized(rig):
    return evpose.Rig([without_size(camera) for camera in rig.cameras])


@pytest.fixture(scope="module")
def second(take):
    return [recording.events[recording.events["t"] < 1_000_000] for recording in take]


def test_a_davis346s_events_fit_by_every_path(unsized, second, poses, tmp_path):
    tracker, paths = evpose.Tracker(unsized), [tmp_path / "0.npy", tmp_path / "1.npy"]
    assert unsized.cameras[0].size != (346, 260)
    assert_same_poses(tracker.push(0, second[0]) + tracker.push(1, second[1]), poses[:99])
    for path, events in zip(paths, second, strict=True):
        np.save(path, events)
    for recordings in (second, paths, [iter(np.array_split(e, 7)) for e in second]):
        assert_same_poses(list(evpose.track(tracker, *recordings)), poses[:99])
        assert tracker.dropped == 0
    with evpose.Background(tracker, *(iter([events]) for events in second)) as live:
        assert live.wait(60) and tracker.dropped == 0


def test_a_given_size_wins_over_the_events_and_a_stated_one_over_both(unsized, rig, second):
    tracker = evpose.Tracker(unsized, size=(400, 300))
    evpose.track(tracker, *second)
    assert [camera.size for camera in tracker.cameras] == [(400, 300)] * 2
    evpose.track(tracker, *demo.RECORDINGS)
    assert [camera.size for camera in tracker.cameras] == [(346, 260)] * 2
    mixed = evpose.Rig([rig.cameras[0], unsized.cameras[1]])
    assert usual_sizes(mixed, (400, 300)) == [(346, 260), (400, 300)]
    with pytest.raises(EvposeError, match=r"400×300.*346×260"):
        usual_sizes(rig, (400, 300))


@pytest.mark.parametrize("size", [(128, 128), (240, 180), (346, 260), (640, 480), (1280, 720)])
def test_the_guess_holds_a_sensor_whose_lens_is_off_centre(size):
    for offset in np.random.default_rng(0).uniform(-0.08, 0.08, (50, 2)):
        guess = np.array(guess_size(without_size(Camera.guessed(size), (0.5 + offset) * size)))
        assert (size <= guess).all() and (guess < 1.4 * np.array(size)).all()


@pytest.mark.parametrize(
    ("size", "centre"),
    [((346, 260), (120, 95)), ((240, 180), (132, 110)), ((500, 400), (200, 170))],
)
def test_events_settle_the_size_whatever_the_principal_point_and_strays(size, centre):
    events = with_strays(steady(50_000, 0, size=size), [(5, "off the side"), (9, "off the bottom")])
    assert fit_size(without_size(Camera.guessed(size), centre), [events]) == size


def test_fewer_sources_than_cameras_are_refused_with_the_choices(tracker, second):
    others = scenes.rig_apart(140).cameras
    tracker.rig = evpose.Rig([*tracker.rig.cameras, *others])
    for start in (evpose.track, evpose.Background):
        for sources in (second, [iter([events]) for events in second]):
            with pytest.raises(EvposeError, match=r"3 \(.*cameras=\(0, 1\).*--cameras 0,1"):
                start(tracker, *sources)
    assert next(evpose.track(tracker, second[0])) and len(tracker.cameras) == 1
    assert np.array_equal(tracker.cameras[0].centre, tracker.rig.cameras[0].centre)
    with pytest.raises(EvposeError, match="1 to 8, not 9"):
        evpose.track(tracker, *second[:1] * 9)
