"""--cam, --cameras and --up, in evpose-run and evpose-ros."""

import json
import struct
import sys
import time
from collections import defaultdict
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from trc import TRCData
from typer import BadParameter

import evpose
from evpose import EvposeError, demo
from testbed import scenes
from testbed.support import call, read_all, shifted

BOTH = ("--cam", demo.RECORDINGS[0], "--cam", demo.RECORDINGS[1], "--rig", demo.RIG)


def each(option, values):
    return [word for value in values for word in (option, value)]


def last_pose(folder, *arguments):
    call("evpose-run", *arguments, "--out", folder / "poses.jsonl", "--overwrite")
    return json.loads((folder / "poses.jsonl").read_text().splitlines()[-1])


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    """A rig file of four cameras, their recordings, and the true markers at the end."""
    folder, lens = tmp_path_factory.mktemp("four"), evpose.Camera.guessed((346, 260), 55)
    corners = [(3, 2), (-2, 3), (-3, -2), (2, -3)]
    rig = evpose.Rig([lens.aimed(np.array([x, y, 1.5]), np.array([0, 0, 1.0])) for x, y in corners])
    rig.save(folder / "rig.yaml")
    take = scenes.exercising(rig, seed=1, seconds=1.5)
    paths = [folder / f"cam{index}.npz" for index in range(4)]
    for recording, path in zip(take, paths, strict=True):
        recording.save(path)
    return folder / "rig.yaml", paths, take[0].joints_xyz[-1]


def test_cam_gives_what_the_library_does(tmp_path, poses):
    assert np.array_equal(last_pose(tmp_path, *BOTH)["xyz"], poses[-1].xyz)


@pytest.mark.parametrize("chosen", [(0, 1, 2, 3), (3, 2), (1, 3, 0), (2,)])
def test_any_of_four_cameras_are_tracked_and_recorded(tmp_path, four, chosen):
    rig, paths, truth = four
    sources = [paths[index] for index in chosen]
    which = ("--cameras", ",".join(map(str, chosen))) if len(chosen) < 4 else ()
    pose = last_pose(
        tmp_path, *each("--cam", sources), "--rig", rig, *which, "--record", tmp_path / "w"
    )
    assert np.shape(pose["pixels"]) == (len(chosen), 13, 2)
    assert np.linalg.norm(pose["xyz"] - truth, axis=1).mean() < (0.15 if chosen[1:] else 0.6)
    for index, source in enumerate(sources):
        assert np.array_equal(read_all(tmp_path / f"w.cam{index}.aedat"), read_all(source))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_fewer_sources_than_cameras_are_refused(four, count):
    with pytest.raises(EvposeError, match=r"4 cameras: 0 \(.*3 \(.*--cameras 0"):
        call("evpose-run", *each("--cam", four[1][:count]), "--rig", four[0])


def test_cam0_alone_is_the_first_camera(tmp_path, four):
    rig, (first, *_), _ = four
    by_name = last_pose(tmp_path, "--cam", first, "--rig", rig, "--cameras", 0)
    assert by_name["xyz"] and last_pose(tmp_path, "--cam0", first, "--rig", rig) == by_name


@pytest.mark.parametrize("command", ["evpose-run", "evpose-ros"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cam", "a", "--cam1", "b"], "cannot be mixed"),
        (["--cam1", "b"], "needs --cam0"),
        (each("--cam", range(9)), "limit is 8"),
        ([], "Give --cam"),
    ],
)
def test_wrong_sources_are_refused(command, arguments, message):
    with pytest.raises(BadParameter, match=message):
        call(command, *arguments, "--rig", demo.RIG)


def test_up_keeps_people_upright_in_a_world_on_its_side(tmp_path, rig, poses):
    minus_x_up = np.array([[0, 0, -1, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
    evpose.Rig([camera.moved(minus_x_up) for camera in rig.cameras]).save(tmp_path / "rig.yaml")
    call("evpose-run", *BOTH[:5], tmp_path / "rig.yaml", "--up", "-x", "--out", tmp_path / "a.trc")
    trc = TRCData()
    trc.load(tmp_path / "a.trc")
    assert trc["head"][-1][1] == pytest.approx(poses[-1].xyz[0, 2], abs=0.05)


def event_array(events, size):
    """A dvs_msgs/EventArray, as ROS 2 serialises it."""
    content = b"\0\1\0\0" + struct.pack("<iIIi3I", 0, 0, 1, 0, size[1], size[0], len(events))
    for index, (t, x, y, p) in enumerate(events.tolist()):
        layout = "<xHHxxiI?" if index else "<HHiI?"
        content += struct.pack(layout, x, y, t // 10**6, t % 10**6 * 1000, p)
    return content


def test_the_node_subscribes_to_each_camera_and_publishes_poses(monkeypatch, four):
    rig, paths, truth = four
    topics = {f"/{index}/events": read_all(paths[index]) for index in (3, 0, 1)}
    callbacks, published, rclpy = {}, defaultdict(list), MagicMock()
    node = rclpy.create_node.return_value
    node.create_subscription = lambda _, topic, take, *_a, **_k: callbacks.update({topic: take})
    node.create_publisher = lambda _, topic, _depth: SimpleNamespace(
        publish=published[topic].append
    )
    rclpy.executors.ExternalShutdownException = InterruptedError
    rosidl = SimpleNamespace(set_message_fields=dict.update, get_message=lambda _: dict)
    monkeypatch.setitem(sys.modules, "rclpy", rclpy)
    for name in ("rosidl_runtime_py", "rosidl_runtime_py.utilities"):
        monkeypatch.setitem(sys.modules, name, rosidl)

    def spin_once(*_, **__):
        """Plays the recordings over and over, by the clock, until there is a pose."""
        for start_us in range(0, 90_000_000, 10_000):
            for topic, events in topics.items():
                laps_us, at_us = start_us - start_us % 1_500_000, start_us % 1_500_000
                first, last = np.searchsorted(events["t"], (at_us, at_us + 10_000))
                callbacks[topic](event_array(shifted(events[first:last], laps_us), (346, 260)))
            if any(message["poses"] for message in published["/evpose/poses"]):
                raise KeyboardInterrupt
            time.sleep(0.01)
        pytest.fail("no pose was published")

    rclpy.spin_once = spin_once
    options = ("--cameras", "3,0,1", "--up", "z", "--message-type", "dvs_msgs/msg/EventArray")
    call("evpose-ros", *each("--cam", topics), "--rig", rig, *options, "--sync")
    assert list(callbacks) == list(topics)
    head = next(m["poses"] for m in published["/evpose/poses"] if m["poses"])[0]["position"]
    assert [head[axis] for axis in "xyz"] == pytest.approx(truth[0], abs=0.7)
