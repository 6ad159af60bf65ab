"""Each output, read back by a library that did not write it."""

import csv
import json
import signal
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader
from PIL import Image
from rosbags.highlevel import AnyReader
from trc import TRCData

import evpose
from evpose import JOINTS, EvposeError
from evpose.io.sinks.ros_messages import POSES, MessageMaker
from evpose.viewer.viewer import Viewer
from testbed import loopback
from testbed.support import DEMO, run, stand_in, start, wait_for


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    run(
        "evpose-run",
        *DEMO,
        *(f"--out={folder}/poses.{kind}" for kind in ("jsonl", "csv", "trc", "mcap", "gif")),
        "--video",
        folder / "run.mp4",
    )
    return folder


def test_jsonl(outputs, poses):
    lines = [json.loads(line) for line in (outputs / "poses.jsonl").read_text().splitlines()]
    assert lines[0] == {
        "t_us": 10_000,
        "state": "absent",
        "xyz": None,
        "velocity": None,
        "confidence": [0] * 13,
        "pixels": None,
        "id": None,
        "others": [],
    }
    assert len(lines) == len(poses)
    for field, value in lines[200].items():
        assert np.array_equal(value, getattr(poses[200], field))


def test_csv(outputs, poses):
    rows, pose = list(csv.DictReader((outputs / "poses.csv").read_text().splitlines())), poses[200]
    assert (len(rows), rows[0]["head_x"], rows[200]["t_us"], rows[200]["state"]) == (
        len(poses),
        "",
        "2010000",
        "tracked",
    )
    found = [float(rows[200][f"left_hand_{part}"]) for part in ("z", "vy", "confidence", "cam1_u")]
    assert found == pytest.approx(
        [pose.xyz[8, 2], pose.velocity[8, 1], pose.confidence[8], pose.pixels[1, 8, 0]], abs=1e-6
    )


def read_trc(path):
    trc = TRCData()
    trc.load(path)
    return trc


def test_trc_is_in_metres_with_y_up(outputs, poses):
    trc = read_trc(outputs / "poses.trc")
    present = [pose for pose in poses if pose.people]
    assert (trc["NumFrames"], trc["DataRate"], trc["Units"], trc["Markers"]) == (
        len(present),
        100,
        "m",
        list(JOINTS),
    )
    x, y, z = present[200].xyz[0]
    assert [trc["Time"][200], *trc["head"][200]] == pytest.approx([2.0, x, z, -y], abs=1e-6)


def test_mcap_holds_standard_ros_2_messages(outputs, poses):
    with AnyReader([outputs / "poses.mcap"]) as bag:
        messages = {(c.topic, t): bag.deserialize(raw, c.msgtype) for c, t, raw in bag.messages()}
    pose, t_ns = poses[199], 2_000_000_000
    array, frames = messages["/evpose/poses", t_ns], messages["/tf", t_ns].transforms
    assert (array.header.stamp.sec, array.header.stamp.nanosec, array.header.frame_id) == (
        2,
        0,
        "world",
    )
    assert np.array_equal(
        [[p.position.x, p.position.y, p.position.z] for p in array.poses], pose.xyz
    )
    assert (frames[7].child_frame_id, frames[7].transform.translation.z) == (
        "person/right_hand",
        pose.xyz[7, 2],
    )
    assert len(messages["/evpose/markers", t_ns].markers[0].points) == 2 * len(evpose.BONES)
    assert messages["/diagnostics", t_ns].status[0].message == "tracked"
    assert messages["/evpose/poses", 10_000_000].poses == []


def test_a_cameras_own_axes_become_rep_103s():
    pose = evpose.Pose(0, "held", np.tile([1.0, 2, 3], (13, 1)), None, np.ones(13), None)
    message = MessageMaker(stand_in([evpose.Camera.guessed((346, 260))], (0, -1, 0)))(pose)[POSES]
    assert message["poses"][0]["position"] == {"x": 3, "y": -1, "z": -2}


def test_films_show_the_run(outputs):
    film = cv2.VideoCapture(str(outputs / "run.mp4"))
    frames = list(iter(lambda: film.grab() and film.retrieve()[1].astype(int).std(), False))
    assert len(frames) == 100 and min(frames[20:]) > 10
    with Image.open(outputs / "poses.gif") as gif:
        assert gif.n_frames == 80


def test_logs_are_readable_after_a_kill(tmp_path):
    paths = {kind: tmp_path / f"poses.{kind}" for kind in ("trc", "mcap", "csv", "jsonl")}
    with start(
        "evpose-run", *DEMO, "--realtime", *(f"--out={path}" for path in paths.values())
    ) as process:
        wait_for(lambda: paths["jsonl"].exists() and paths["jsonl"].read_text().count("\n") > 90)
        process.send_signal(signal.SIGKILL)
    lines = [json.loads(line) for line in paths["jsonl"].read_text().splitlines()]
    times = [line["t_us"] for line in lines]
    assert [int(row["t_us"]) for row in csv.DictReader(paths["csv"].read_text().splitlines())][
        : len(times)
    ] == times
    present = np.array([line["t_us"] for line in lines if line["xyz"]])
    assert read_trc(paths["trc"])["Time"][: len(present)] == pytest.approx(
        (present - present[0]) / 1e6
    )
    logged = []
    with paths["mcap"].open("rb") as file, suppress(McapError):
        for _, _, message in NonSeekingReader(file).iter_messages([POSES], log_time_order=False):
            logged.append(message.log_time // 1000)
    assert len(logged) > len(times) - 50 and logged[: len(times)] == times[: len(logged)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.trc", "a.mcap", "a.mp4"])
def test_no_file_is_overwritten_unasked(tmp_path, tracker, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(EvposeError, match="--overwrite"):
        evpose.open_sink(tmp_path / name, tracker)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("kind", ["jsonl", "trc", "mcap", "mp4"])
def test_a_full_disk_is_a_message(tmp_path, kind):
    (tmp_path / f"full.{kind}").symlink_to("/dev/full")
    assert "No space left" in run(
        "evpose-run", "--demo", "--out", tmp_path / f"full.{kind}", fails=True
    )


def test_a_pipe_gets_only_poses_and_may_be_closed():
    with start("evpose-run", "--demo", "--out", "-", stderr=-1) as process:
        assert json.loads(process.stdout.readline())["t_us"] == 10_000
        process.stdout.close()
        assert process.stderr.read().strip() == ""


def test_the_viewer_serves_poses_on_loopback(tracker, take, poses):
    with Viewer(tracker, port=loopback.free_port()) as viewer:
        assert viewer.url.startswith("http://127.0.0.1:")
        viewer.see(0, take[0].events)
        viewer.write(poses[-1])
        with loopback.watching(viewer.url):
            assert viewer.watched.wait(60)


def test_the_viewer_goes_on_when_the_first_person_shows_which_way_is_up(rig, poses):
    tracker = stand_in(rig.cameras, (0, -1, 0))
    with Viewer(tracker, port=loopback.free_port()) as viewer, loopback.watching(viewer.url):
        tracker.up = np.array([0, 0, 1.0])
        viewer.write(replace(poses[-1], others=(replace(poses[100], id=5),)))
        for _ in range(3):  # the page asks for a frame once it has shown the last
            viewer.watched.clear()
            assert viewer.watched.wait(60)
