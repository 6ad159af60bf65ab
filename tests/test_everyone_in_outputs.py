"""Several people and many cameras in each output, from made-up poses."""

import csv
import json
import math
import os
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
import viser
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags.highlevel import AnyReader
from trc import TRCData

import evpose
from evpose import JOINTS, Pose
from evpose.cli.summary import Summary
from evpose.events import NO_EVENTS
from evpose.viewer.scene import Scene
from testbed import loopback
from testbed.support import events_of, stand_in

START_US = 1_700_000_000_000_000
SHAPE = np.random.default_rng(0).uniform((-0.3, -0.3, 0), (0.3, 0.3, 1.7), (13, 3))
#: Who is there at each instant. 4 is outlasted by 7, and 9 and 11 come into an empty room.
VISITS = [[], [4], [4, 7], [4, 7, 8], [7], [7], [], [9, 10], [], [11], []]


def ring(count):
    sizes = [(346, 260), (640, 480), (1280, 720)]
    turns = np.exp(2j * np.pi * np.arange(count) / count)
    return [
        evpose.Camera.guessed(sizes[index % 3], 62).aimed(
            np.array([4 * turn.real, 4 * turn.imag, 2.5]), np.array([0, 0, 1.0])
        )
        for index, turn in enumerate(turns)
    ]


CAMERAS = ring(4)


def xyz_of(number):
    return SHAPE + np.array([0.3 * number - 2, 0.2 * number - 1.5, 0])


def made_up(visits, cameras=CAMERAS):
    for instant, ids in enumerate(visits):
        t_us = START_US + 10_000 * instant
        people = [
            Pose(
                t_us,
                "held" if number == 8 else "tracked",
                xyz_of(number),
                np.full((13, 3), number / 10),
                np.full(13, 0.5),
                np.asfortranarray([camera.project(xyz_of(number)) for camera in cameras]),
                number,
            )
            for number in ids
        ]
        nobody = Pose(t_us, "absent", None, None, np.zeros(13), None)
        yield replace(people[0], others=tuple(people[1:])) if people else nobody


def written(path, visits=VISITS, overwrite=False):
    with evpose.open_sink(path, stand_in(CAMERAS), overwrite) as sink:
        for pose in made_up(visits):
            sink.write(pose)
    return path


def test_jsonl_lists_the_others_with_the_same_fields(tmp_path):
    lines = list(map(json.loads, written(tmp_path / "a.jsonl").read_text().splitlines()))
    assert [line["id"] for line in lines] == [ids[0] if ids else None for ids in VISITS]
    assert [[other["id"] for other in line["others"]] for line in lines] == [v[1:] for v in VISITS]
    last = lines[3]["others"][1]
    assert last.keys() == lines[3].keys() and last["state"] == "held"
    assert np.array_equal(last["xyz"], xyz_of(8)) and np.shape(last["pixels"]) == (4, 13, 2)


def test_csv_has_a_row_for_each_person_with_the_id_last(tmp_path):
    table = csv.DictReader(written(tmp_path / "a.csv").read_text().splitlines(), strict=True)
    rows = list(table)
    assert table.fieldnames[-2:] == ["left_foot_cam3_v", "id"]
    assert [(int(row["t_us"]), row["id"]) for row in rows] == [
        (START_US + 10_000 * instant, str(number))
        for instant, ids in enumerate(VISITS)
        for number in ids or [""]
    ]
    (row,) = [row for row in rows if row["id"] == "8"]
    assert [float(row[f"left_hip_{part}"]) for part in ("y", "vz", "cam2_u")] == pytest.approx(
        [xyz_of(8)[6, 1], 0.8, CAMERAS[2].project(xyz_of(8))[6, 0]], abs=1e-6
    )


def test_csv_has_columns_for_the_cameras_that_came_to_be_used(tmp_path):
    tracker = stand_in(CAMERAS)
    with evpose.open_sink(tmp_path / "a.csv", tracker) as sink:
        tracker.cameras = CAMERAS[:1]
        for pose in made_up(VISITS, tracker.cameras):
            sink.write(pose)
    assert {line.count(",") for line in (tmp_path / "a.csv").read_text().splitlines()} == {
        2 + 13 * 9
    }


def rows_of_trc(path):
    """Each row's instant, and whose head is in it."""
    trc = TRCData()
    trc.load(path)
    assert trc["Frame#"] == list(range(1, trc["NumFrames"] + 1))
    return [
        (round(100 * time), round((head[0] - xyz_of(0)[0, 0]) / 0.3))
        for time, head in zip(trc["Time"], trc["head"], strict=True)
    ]


def test_trc_has_a_file_for_each_further_person_on_one_clock(tmp_path):
    written(tmp_path / "a.trc")
    assert {path.name: rows_of_trc(path) for path in tmp_path.iterdir()} == {
        "a.trc": [(0, 4), (1, 4), (2, 4), (6, 9), (8, 11)],
        "a.7.trc": [(1, 7), (2, 7), (3, 7), (4, 7)],
        "a.8.trc": [(2, 8)],
        "a.10.trc": [(6, 10)],
    }


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.integers(0, 4), unique=True), max_size=10))
def test_trc_loses_nobody_and_never_mixes_people_who_meet(tmp_path_factory, visits):
    folder, visits = tmp_path_factory.mktemp("trc"), [[0], *visits]
    written(folder / "a.trc", visits)
    files = {path.name: rows_of_trc(path) for path in folder.iterdir()}
    assert sorted(row for rows in files.values() for row in rows) == [
        (instant, number) for instant, ids in enumerate(visits) for number in sorted(ids)
    ]
    for name, rows in files.items():
        assert all(earlier[0] < later[0] for earlier, later in combinations(rows, 2))
        assert name == "a.trc" or {f"a.{number}.trc" for _, number in rows} == {name}


def test_trc_keeps_open_only_the_files_of_those_present(tmp_path):
    with evpose.open_sink(tmp_path / "a.trc", stand_in(CAMERAS)) as sink:
        before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        for pose in made_up([[0, number] for number in range(1, 50)]):
            sink.write(pose)
        assert len(os.listdir("/proc/self/fd")) <= before + 2  # noqa: PTH208


def test_further_trc_files_of_an_earlier_run_are_refused_or_named(tmp_path, caplog):
    written(tmp_path / "a.trc").unlink()
    with pytest.raises(evpose.EvposeError, match=r"a\.10\.trc exists already"):
        evpose.open_sink(tmp_path / "a.trc", stand_in(CAMERAS))
    written(tmp_path / "a.trc", [[1, 7, 10]], overwrite=True)
    assert rows_of_trc(tmp_path / "a.7.trc") == [(0, 7)]
    assert caplog.messages == [f"Left from an earlier run: {tmp_path / 'a.8.trc'}"]


def test_opensim_loads_trc_and_fits_a_model_across_its_gaps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opensim = pytest.importorskip("opensim", reason="OpenSim has no build for this Python")
    opensim.Logger.removeFileSink()
    path = str(written(tmp_path / "a.trc"))
    assert opensim.TimeSeriesTableVec3(path).getIndependentColumn() == (0, 0.01, 0.02, 0.06, 0.08)
    assert opensim.MarkerData(path).getNumFrames() == 5
    model, body = opensim.Model(), opensim.Body("body", 1, opensim.Vec3(0), opensim.Inertia(1))
    model.addBody(body)
    model.addJoint(opensim.FreeJoint("free", model.getGround(), body))
    for name, (x, y, z) in zip(JOINTS, SHAPE, strict=True):
        model.addMarker(opensim.Marker(name, body, opensim.Vec3(x, z, -y)))
    model.initSystem()
    tool = opensim.InverseKinematicsTool()
    tool.setModel(model)
    tool.setMarkerDataFileName(path)
    tool.setOutputMotionFileName("fitted.mot")
    tool.run()
    rows = (tmp_path / "fitted.mot").read_text().partition("endheader\n")[2].splitlines()
    assert np.loadtxt(rows[1:])[:, 4] == pytest.approx([-0.8, -0.8, -0.8, 0.7, 1.3], abs=1e-3)
    nobody = opensim.TimeSeriesTableVec3(str(written(tmp_path / "nobody.trc", [[], []])))
    assert nobody.getNumRows() == 1


def messages_in(path):
    with AnyReader([path]) as bag:
        return {
            (c.topic, (t // 1000 - START_US) // 10_000): bag.deserialize(raw, c.msgtype)
            for c, t, raw in bag.messages()
        }


def test_ros_messages_carry_everyone(tmp_path):
    messages = messages_in(written(tmp_path / "a.mcap"))
    shown = set()
    for instant, ids in enumerate(VISITS):
        points = [p.position for p in messages["/evpose/poses", instant].poses]
        assert [[p.x, p.y, p.z] for p in points] == [p for n in ids for p in xyz_of(n).tolist()]
        for marker in messages["/evpose/markers", instant].markers:
            (shown.add if marker.action == marker.ADD else shown.discard)(marker.id)
        assert shown == set(ids)

    def heads(instant):
        frames = messages["/tf", instant].transforms
        return {f.child_frame_id: f.transform.translation.x for f in frames[::13]}

    x = {number: xyz_of(number)[0, 0] for number in (4, 7, 11)}
    assert heads(2) == {"person/head": x[4], "person_7/head": x[7]}
    assert heads(4) == {"person/head": x[7], "person_7/head": x[7]}
    assert heads(9) == {"person/head": x[11]}
    values = {pair.key: pair.value for pair in messages["/diagnostics", 3].status[0].values}
    assert (values["people"], values["ids"]) == ("3", "4 7 8")


def test_up_is_what_the_tracker_says_at_the_first_person(tmp_path):
    tracker = stand_in(CAMERAS)
    with (
        evpose.open_sink(tmp_path / "a.trc", tracker) as table,
        evpose.open_sink(tmp_path / "a.mcap", tracker) as bag,
    ):
        for pose, up in zip(made_up([[], [4], [4]]), np.eye(3)[[2, 0, 1]], strict=True):
            tracker.up = up
            table.write(pose)
            bag.write(pose)
    trc = TRCData()
    trc.load(tmp_path / "a.trc")
    head = messages_in(tmp_path / "a.mcap")["/evpose/poses", 2].poses[0].position
    heights = [trc["head"][0][1], trc["head"][1][1], head.z]
    assert heights == pytest.approx([xyz_of(4)[0, 0]] * 3, abs=1e-6)


@pytest.mark.parametrize(("count", "rows"), [(1, 1), (2, 1), (3, 2), (5, 2), (8, 3)])
def test_a_film_shows_each_camera_and_each_person(tmp_path, count, rows):
    cameras, columns = ring(count), math.ceil((count + 1) / rows)

    def last_frame(ids, lit=None):
        with evpose.open_sink(tmp_path / "a.mp4", stand_in(cameras), overwrite=True) as sink:
            if lit is not None:
                sink.see(lit, events_of(*[(START_US - 1, x, y, 1) for x, y in np.ndindex(60, 60)]))
            sink.write(next(made_up([ids], cameras)))
        return cv2.VideoCapture(str(tmp_path / "a.mp4")).read()[1].astype(int).sum(axis=2)

    def panels_changed(frame):
        """By row, and by column of even width, which is right for their middles."""
        y, x = np.nonzero(np.abs(frame - alone) > 250)
        return set(y // 360 * columns + x * columns // frame.shape[1])

    alone = last_frame([6])
    assert alone.shape[0] == 360 * rows
    assert panels_changed(last_frame([6, 7])) == set(range(count + 1))
    y, _ = np.nonzero(last_frame([6], lit=count - 1) - alone > 250)
    assert len(y) > 400 and set(y // 360) == {(count - 1) // columns}


def test_the_view_shows_those_present_upright():
    server = viser.ViserServer("127.0.0.1", loopback.free_port(), verbose=False)
    try:
        scene = Scene(server, CAMERAS, np.array([0, 0, 1.0]))
        for ids, pose in zip(VISITS, made_up(VISITS), strict=True):
            scene.show(pose, np.array([1.0, 0, 0]), [NO_EVENTS] * 4, 100, 0)
            for number in range(12):
                skeleton = server.scene.get_handle_by_name(f"/person {number}")
                assert (skeleton is not None) == (number in ids)
                if skeleton:
                    heights = xyz_of(number)[evpose.BONES, 0]
                    assert skeleton.points[..., 2] == pytest.approx(heights, abs=1e-5)
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("visits", "expected"), [(VISITS, ["6 people tracked, up to 3 at once"]), ([[], [3], []], [])]
)
def test_the_summary_counts_people(tracker, visits, expected):
    summary = Summary(tracker)
    summary.start()
    tracker.push(0, NO_EVENTS)
    for pose in made_up(visits):
        summary.add(pose)
    assert [line for line in summary.lines() if "people" in line] == expected
