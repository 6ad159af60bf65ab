"""The commands, the examples and the README, as a user runs them."""

import json
import os
import re
import sys

import pytest

from evpose import demo
from testbed.support import DEMO, ROOT, SCRIPTS, run


@pytest.mark.parametrize("name", ["run", "rig", "ros", "data", "train", "eval", "export"])
def test_help_and_version_load_nothing_heavy(name):
    said = run(f"evpose-{name}", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Usage:" in said and not re.search(r"\| +(numpy|torch)$", said, re.M)
    assert re.fullmatch(r"evpose [\d.]+\n", run(f"evpose-{name}", "--version"))


def test_the_demo_reports_its_error_and_its_stages():
    said = run("evpose-run", "--demo")
    assert float(re.search(r"simulated truth: ([\d.]+) mm", said)[1]) < 50
    assert re.search(r"399 poses at 100 Hz.*back end: \w+.*detect \d", said, re.S)


def test_one_camera_gives_keypoints_without_a_rig(tmp_path):
    run("evpose-run", "--cam0", demo.RECORDINGS[0], "--out", tmp_path / "poses.jsonl")
    (view,) = json.loads((tmp_path / "poses.jsonl").read_text().splitlines()[-1])["pixels"]
    assert len(view) == 13


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("evpose-run", "--cam0", "missing.raw"), "missing.raw: No such file"),
        (("evpose-run", "--cam0", demo.RIG), "not a recording"),
        (("evpose-run", *DEMO[:4]), "need --rig"),
        (("evpose-run", *DEMO[:5], demo.RECORDINGS[0]), "not a calibration"),
        (("evpose-run", "--cam0", DEMO[3], "--cam1", DEMO[1], *DEMO[4:]), "swapped"),
        (("evpose-run", "--demo", "--out", "poses.xlsx"), "must end in"),
        (("evpose-export", demo.RIG), "not an evpose checkpoint"),
        (("evpose-ros", "--cam0", "/events", *DEMO[4:]), "needs ROS 2"),
    ],
)
def test_mistakes_end_with_a_message(tmp_path, arguments, message):
    assert message in run(*arguments, fails=True, cwd=tmp_path)


def test_an_ascii_locale_still_gets_the_answer():
    said = run("evpose-rig", "show", demo.RIG, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "346×260" in said


def test_a_missing_extra_names_its_install_command_for_this_environment(tmp_path):
    (tmp_path / "events.h5").write_bytes(b"\x89HDF")
    code = "import sys; sys.modules['h5py'] = None; from evpose.cli.run import app; app()"
    said = run(sys.executable, "-c", code, "--cam0", tmp_path / "events.h5", fails=True)
    assert sys.executable in said and "pip install" in said and "'evpose[formats]'" in said


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("five_lines", "right hand"),
        ("control_loop", "slowed"),
        ("own_source", "tracked"),
        ("train_export_run", "mm"),
    ],
)
def test_examples(tmp_path, name, printed):
    assert printed in run(sys.executable, ROOT / f"examples/{name}.py", cwd=tmp_path)


def test_the_readmes_tour(tmp_path):
    """Its first two commands install evpose, and .ci/run runs those."""
    tour = (ROOT / "README.md").read_text("utf-8").partition("## A tour")[2]
    path = {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", tour, re.S)
    assert {language for language, _ in blocks} == {"sh", "python"}
    for language, code in blocks:
        command = ("/bin/sh", "-ec") if language == "sh" else (sys.executable, "-c")
        assert run(*command, code, cwd=tmp_path, env=os.environ | path)
