"""No command destroys its input, touches a file before it refuses, or leaves half a record."""

import json
import os
import resource
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from trc import TRCData

import evpose
from evpose import EvposeError, demo
from evpose._util.outputs import check_outputs
from evpose.live.recorder import Recorder
from testbed.support import SCRIPTS, call, read_all


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bag").mkdir()
    names = ["a.csv", "a.jsonl", "w.cam0.aedat", "w.cam1.aedat", "p.3.trc", "m.evpose"]
    for name in [*names, "a.npz", "train.npz", "best.ckpt", "bag/0.mcap", "bag/scores.json"]:
        Path(name).write_text(name)
    shutil.copy(demo.RIG, "rig.yaml")
    Path("soft.csv").symlink_to("a.csv")
    Path("hard.csv").hardlink_to("a.csv")
    Path("here").symlink_to(".")
    Path("bag/linked.npz").symlink_to("../a.npz")
    Path("rig.jsonl").symlink_to("rig.yaml")
    Path("model.jsonl").symlink_to("m.evpose")
    return tmp_path


@contextmanager
def refused(folder, message):
    before = contents(folder)
    with pytest.raises(EvposeError, match=message):
        yield
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "run --cam0 w.cam0.aedat --record w",
        "run --cam a.csv --cam w.cam0.aedat#0 --rig rig.yaml --record here/w",
        "run --cam w.cam0.aedat --realtime --record ./w",
        "run --cam a.csv --out a.csv",
        "run --cam a.csv#size=346x260,unit=us --out soft.csv",
        "run --cam soft.csv --out hard.csv",
        "run --cam a.csv --out new/../a.csv",
        "run --cam bag#/events --out bag/0.mcap",
        "run --cam p.3.trc --out p.trc",
        "run --cam a.csv --rig rig.yaml --out rig.jsonl",
        "run --cam a.csv --model m.evpose --out model.jsonl",
        "rig show rig.yaml --picture rig.yaml",
        "rig import rig.yaml",
        "rig calibrate --cam0 a.npz --cam1 a.csv#0 --height 1.7 --fov 60 --out a.csv",
        "rig calibrate --cam0 a.npz --cam1 a.csv --height 1.7 --lens rig.yaml",
        "rig calibrate --cam a.npz --cam a.csv --cam p.3.trc --height 1.7 --fov 60 --out p.3.trc",
        "rig calibrate --pixels a.jsonl --places a.csv --out soft.csv",
        "data simulate --rig rig.yaml --out .",
        "data tracks --motion a.npz --out a.npz",
        "data tracks --model m.evpose --out m.evpose",
        "data project a.npz --out here/a.npz",
        "data human36m a.npz train.npz --out .",
        "eval m.evpose a.npz --json m.evpose",
        "eval default bag --json a.npz",
        "eval default a.npz --worst rig.yaml",
        "train finetune --set init=best.ckpt --out .",
        "export default --lifter best.ckpt --out best.ckpt",
        "export default --data a.npz --out a.npz",
    ],
)
def test_no_output_may_be_an_input(folder, line):
    command, *arguments = line.split()
    overwrite = [] if command in ("train", "export") else ["--overwrite"]
    with refused(folder, "would destroy the input"):
        call(f"evpose-{command}", *arguments, *overwrite)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out b.nonsense", "must end in"),
        ("--out here/a.jsonl", "same file"),
        ("--out - --out -", "same file"),
        ("--out q.trc --out q.2.trc", "same file"),
        ("--out a.csv/b.csv", "not a folder"),
        ("--out b.csv --out b.csv/c.csv", "output file too"),
        (f"--out {'b' * 300}.csv", "too long"),
        ("--record a.csv/w", "not a folder"),
        ("--model m.evpose", "m.evpose"),
        ("--up sideways", "axis"),
        ("--size 64x64", "sensor"),
    ],
)
def test_a_refusal_leaves_every_file_alone(folder, arguments, message):
    common = "--demo --out a.jsonl --out new/b.mcap --overwrite"
    with refused(folder, message):
        call("evpose-run", *common.split(), *arguments.split())


@pytest.mark.parametrize("live", [[], ["--realtime"]])
def test_a_run_that_fails_to_start_leaves_every_file_alone(folder, live):
    outputs = [f"--out=a.{kind}" for kind in ("jsonl", "csv", "trc", "mcap", "mp4")]
    with pytest.MonkeyPatch.context() as patch, refused(folder, "did not start"):

        def fail(*_):
            raise EvposeError("The view did not start.")

        patch.setattr("evpose.cli.runner.Viewer", fail)
        call("evpose-run", "--demo", *outputs, "--record=w", "--overwrite", "--view", *live)


def test_one_file_that_exists_stops_the_others_from_being_made(folder):
    Path("w.cam0.aedat").unlink()
    with refused(folder, "w.cam1.aedat exists already"):
        call("evpose-run", "--demo", "--out", "new.csv", "--record", "w")


def test_standard_output_may_not_be_an_input(folder):
    with Path("a.csv").open("ab") as file:
        said = subprocess.run(
            [SCRIPTS / "evpose-run", "--cam", "a.csv", "--out", "-"], stdout=file, stderr=-1
        )
    assert b"would destroy" in said.stderr and Path("a.csv").read_text() == "a.csv"


def test_results_may_be_kept_in_a_folder_of_inputs(folder):
    before = contents(folder)
    check_outputs(["bag/scores.json", "bag/new.npz", None], ["bag", "tcp://host:1", None], True)
    assert contents(folder) == before


def test_a_link_or_a_pipe_is_written_through_and_not_replaced(folder, rig):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        rig.save("pipe")
        rig.save("soft.csv")
        assert reader.read() == Path("a.csv").read_bytes()
    assert Path("pipe").is_fifo() and Path("soft.csv").is_symlink()


def test_background_does_not_record_over_its_source(folder, tracker):
    for camera, path in enumerate(demo.RECORDINGS):
        shutil.copy(path, f"w.cam{camera}.aedat")
    sources = evpose.open_source("w.cam1.aedat"), demo.RECORDINGS[0]
    with refused(folder, "would destroy the input"):
        evpose.Background(tracker, *sources, record="here/w", overwrite=True)


def test_a_sink_does_not_replace_a_recording_that_is_opened_after_it(folder, tracker):
    shutil.copy(demo.RECORDINGS[0], "a.csv")
    with (
        refused(folder, "would destroy the input"),
        evpose.open_sink("soft.csv", tracker, overwrite=True) as sink,
    ):
        for pose in evpose.track(tracker, "a.csv"):
            sink.write(pose)


@contextmanager
def disk_full_at(size):
    """As on a full disk, a write is cut short and the next one fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [20_011, 50_021])
@pytest.mark.parametrize("kind", ["jsonl", "csv", "trc", "mcap"])
def test_a_failed_write_leaves_whole_records(tmp_path, tracker, poses, kind, size):
    path, count = tmp_path / f"a.{kind}", 0
    with disk_full_at(size), evpose.open_sink(path, tracker) as sink:
        for pose in poses:
            sink.write(pose)
            count += kind != "trc" or bool(pose.people)
    content = path.read_bytes()
    assert 0 < len(content) <= size
    if kind == "mcap":
        at = 8  # past the magic, each record is a byte, a length, and that many bytes
        while at < len(content):
            at += 9 + int.from_bytes(content[at + 1 : at + 9], "little")
        assert at == len(content)
    else:
        headings = {"jsonl": 0, "csv": 1, "trc": 6}[kind]
        assert content.endswith(b"\n") and content.count(b"\n") == headings + count
    if kind == "trc":
        trc = TRCData()
        trc.load(path)
        assert trc["NumFrames"] == count


def test_a_failed_write_to_standard_output_leaves_whole_lines(tmp_path):
    with (tmp_path / "a.jsonl").open("wb") as file:
        said = subprocess.run(
            [SCRIPTS / "evpose-run", "--demo", "--out", "-"],
            stdout=file,
            stderr=-1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_011, 30_011)),
        )
    assert said.returncode and b"too large" in said.stderr and b"Traceback" not in said.stderr
    assert len([json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]) > 9


@pytest.mark.filterwarnings("error")
def test_a_failed_write_leaves_whole_packets_in_a_recording(tmp_path, take):
    events, count = take[0].events, 0
    with disk_full_at(20_011), closing(Recorder(tmp_path / "a.aedat", take[0].size)) as recorder:
        for count in range(0, len(events), 500):
            recorder.write(events[count : count + 500])
    assert count and np.array_equal(read_all(tmp_path / "a.aedat"), events[:count])
