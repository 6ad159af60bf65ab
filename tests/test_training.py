import json
import shutil
import signal

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from evpose import EvposeError, demo
from evpose.recording import LabelledRecording
from evpose.scoring import mean_error_mm
from evpose_sdk import load_checkpoint, train
from evpose_sdk.training.config import load_config, presets
from testbed.support import SCRIPTS, run, start, wait_for


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "takes").mkdir()
    for path in demo.RECORDINGS:
        shutil.copy(path, tmp_path / "takes")
    shutil.copy(demo.RIG, tmp_path / "takes/rig.yaml")
    (tmp_path / "small.yaml").write_text(
        "{data: takes, val_data: takes, options: {widths: [8, 8, 16, 16]}, batch_size: 8,"
        " steps: 120, save_every: 10, val_samples: 16, chunk_steps: 16, mixed_chunks: 2,"
        " learning_rate: 1e-2}"
    )
    return tmp_path


def logged(folder, name):
    return [scalar.value for scalar in EventAccumulator(str(folder)).Reload().Scalars(name)]


def test_a_killed_run_resumes_to_the_same_weights(folder):
    run("evpose-train", "small.yaml", "--out", "whole", cwd=folder)
    with start("evpose-train", "small.yaml", "--out", "broken", cwd=folder, stdout=-3) as process:
        wait_for((folder / "broken/last.ckpt").exists)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    said = run("evpose-train", "small.yaml", "--out", "broken", "--set", "workers=0", cwd=folder)
    assert "step 10:" not in said and "step 120:" in said
    whole, broken = (
        load_checkpoint(folder / name / "last.ckpt").state_dict() for name in ("whole", "broken")
    )
    torch.testing.assert_close(whole, broken, atol=0, rtol=0)
    assert "other settings (seed)" in run(
        "evpose-train", "small.yaml", "--out", "whole", "--set", "seed=1", cwd=folder, fails=True
    )


def test_two_processes_learn_together(folder):
    launch = (
        "--nproc-per-node",
        2,
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--no-python",
        SCRIPTS / "evpose-train",
    )
    said = run("torchrun", *launch, "small.yaml", "--out", "two", "--set", "workers=0", cwd=folder)
    errors = logged(folder / "two", "val/error_px")
    assert said.count("step 120:") == 1 and errors[-1] < 0.4 * errors[0]


def test_fine_tuning_starts_from_the_shipped_weights(folder):
    small = (
        f"--set={s}" for s in ("batch_size=4", "chunk_steps=2", "mixed_chunks=1", "val_samples=32")
    )
    run(
        "evpose-train",
        "finetune",
        "--data",
        "takes",
        "--val-data",
        "takes",
        "--steps",
        2,
        *small,
        cwd=folder,
    )
    assert logged(folder / "runs/finetune", "val/error_px")[0] < 8


def test_every_preset_loads_and_a_mistyped_key_gets_a_suggestion(tmp_path):
    assert {load_config(name, {}).model for name in presets()} >= {"gridnet", "dgcnn", "stunet"}
    (tmp_path / "mine.yaml").write_text("lerning_rate: 0.1\nsteps: many")
    with pytest.raises(EvposeError, match=r"steps: .*'many'.*Did you mean 'learning_rate'"):
        load_config(str(tmp_path / "mine.yaml"), {})


def test_eval_scores_what_the_tracker_gives(folder, poses, take):
    said = run(
        "evpose-eval",
        "default",
        "takes",
        "--json",
        "scores.json",
        "--worst",
        "worst.png",
        cwd=folder,
    )
    scores = json.loads((folder / "scores.json").read_text())
    assert scores["3D mm"]["mean"] == pytest.approx(
        mean_error_mm(poses, take[0].label_t_us, take[0].joints_xyz)
    )
    assert scores["2D px"]["labels"] == 2 * 13 * 151 and "left_hand" in said
    assert (folder / "worst.png").stat().st_size > 5000


def test_labels_that_do_not_fit_are_refused(take, tmp_path):
    np.savez(
        tmp_path / "a.npz",
        events=take[0].events,
        width=346,
        height=260,
        label_t_us=[0, 5],
        joints_px=np.zeros((2, 17, 2)),
    )
    with pytest.raises(EvposeError, match=r"\(2, 13, 2\)"):
        LabelledRecording.load(tmp_path / "a.npz")


@pytest.mark.parametrize("change", ["options.joints=17", "options.crop_width=64", "model=dgcnn"])
def test_settings_that_a_checkpoint_would_override_are_refused(tmp_path, change):
    config = load_config("finetune", {"out": tmp_path, "steps": 1}, [change])
    with pytest.raises(EvposeError, match=f"{change} does not go with init"):
        train(config)
