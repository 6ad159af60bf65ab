"""Rigs of more than two cameras, of mixed sizes, through replay and the live loop."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

import evpose
from evpose import EvposeError
from evpose.geometry.camera import Camera
from testbed import loopback
from testbed.glitches import steady
from testbed.support import read_all, shifted, wait_for

SIZES = [
    (346, 260),
    (640, 480),
    (240, 180),
    (320, 320),
    (346, 260),
    (128, 128),
    (304, 240),
    (64, 48),
]


def ring(count):
    angles = np.arange(count) * 2 * np.pi / 9
    centres = np.stack([4 * np.cos(angles), 4 * np.sin(angles), np.full(count, 2.0)], axis=1)
    return evpose.Rig(
        [
            replace(Camera.guessed(size).aimed(centre, np.array([0, 0, 1.0])), name=f"cam{index}")
            for index, (size, centre) in enumerate(zip(SIZES, centres, strict=False))
        ]
    )


def noise(count):
    return [steady(3000, 7 * n, size=size, seed=n) for n, size in enumerate(SIZES[:count])]


def saved(take, streams, folder):
    paths = [folder / f"{camera}.npz" for camera in range(len(streams))]
    for path, events, size in zip(paths, streams, SIZES, strict=False):
        replace(take[0], events=events, size=size).save(path)
    return paths


@pytest.mark.parametrize("count", [3, 8])
def test_replay_gives_each_camera_its_events_even_if_one_ends_early(count):
    tracker, streams, seen = evpose.Tracker(ring(count)), noise(count), [[] for _ in range(count)]
    streams[1] = streams[1][:500]
    poses = list(evpose.track(tracker, *streams, on_events=lambda n, part: seen[n].append(part)))
    last_us = max(events["t"][-1] for events in streams)
    assert [pose.t_us for pose in poses] == list(range(10_000, last_us + 1, 10_000))
    assert all(map(np.array_equal, map(np.concatenate, seen), streams)) and tracker.dropped == 0


def test_the_camera_with_another_clock_size_or_a_copy_is_named(take, tmp_path):
    tracker, streams = evpose.Tracker(ring(3)), noise(3)
    paths = saved(take, [*streams[:2], shifted(streams[2], 10**7)], tmp_path)
    with pytest.raises(EvposeError, match=r"do not overlap.*camera 2 at 10\.000 s"):
        evpose.track(tracker, *paths)
    with pytest.raises(EvposeError, match=r"given twice.*0\.npz"):
        evpose.track(tracker, paths[0], paths[1], paths[0])
    with pytest.raises(EvposeError, match="Camera 2 has events outside its 240×180 sensor"):
        list(evpose.track(tracker, streams[0], streams[1], streams[1]))


@pytest.mark.parametrize("kind", ["recordings", "iterables"])
def test_the_live_loop_tracks_and_records_eight(kind, tmp_path):
    streams = noise(8)
    sources = streams if kind == "recordings" else [loopback.paced(e, 5000) for e in streams]
    with evpose.Background(evpose.Tracker(ring(8)), *sources, record=tmp_path / "a") as live:
        assert live.wait(60) and live.latest() and len(live.connected) == 8
    for camera, events in enumerate(streams):
        path = tmp_path / f"a.cam{camera}.aedat"
        assert evpose.open_source(path).size == SIZES[camera]
        assert np.array_equal(read_all(path)[["x", "y", "p"]], events[["x", "y", "p"]])


def test_three_network_cameras_in_one_sync_group_are_recorded_without_a_rig(take, tmp_path):
    ports, paths = [loopback.free_port() for _ in range(3)], saved(take, noise(3), tmp_path)
    recorded = [tmp_path / f"a.cam{camera}.aedat" for camera in range(3)]
    with ExitStack() as stack:
        for pair in zip(paths, ports, strict=True):
            stack.enter_context(loopback.camera(*pair))
        addresses = [f"tcp://127.0.0.1:{port}" for port in ports]
        with evpose.Background(
            evpose.Tracker(), *addresses, sync=True, record=tmp_path / "a"
        ) as live:
            wait_for(lambda: live.latest() and all(p.stat().st_size > 10_000 for p in recorded))
    assert [evpose.open_source(path).size for path in recorded] == SIZES[:3]
