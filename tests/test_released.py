"""Files that earlier releases wrote, with the outputs that those releases gave for them."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import evpose
from evpose.model.bundle import Bundle
from evpose.scoring import mean_error_mm, newest_at
from evpose_sdk import build_model, load_checkpoint, save_checkpoint
from evpose_sdk.checkpoint import read_checkpoint
from testbed import scenes
from testbed.support import ROOT

RELEASED = Path(__file__).parent / "released"
SURFACES = (np.arange(128 * 128 * 4) % 251).astype(np.uint8).reshape(1, 128, 128, 4)


# Each checkpoint's format, and that of the bundle which was exported from it.
@pytest.mark.parametrize(
    ("version", "stage", "exported"),
    [(1, "detector", 1), (1, "lifter", 1), (2, "detector", 3), (2, "lifter", 2)],
)
def test_an_old_checkpoint_gives_what_it_gave_also_when_saved_again(
    version, stage, exported, tmp_path
):
    save_checkpoint(load_checkpoint(RELEASED / f"v{version}.{stage}.ckpt"), tmp_path / "again.ckpt")
    model = load_checkpoint(tmp_path / "again.ckpt")
    assert model.spec == getattr(Bundle.load(RELEASED / f"v{exported}.evpose"), stage)
    if stage == "detector":
        found = model.infer(SURFACES[:, :, : model.spec.width])[0][0, :, 5, 5]
    else:
        poses = np.sin(np.arange(27 * 13 * model.inputs, dtype=np.float32)).reshape(1, 27, 13, -1)
        found = model.infer(poses)[0][0, -1]
    expected = np.load(RELEASED / f"v{exported}.outputs.npz")[stage]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("gridnet", {"empty_level": 16, "vote_reach": 1.5, "vote_spreads": (0.05, 1.2)}),
        ("pointnet", {"sigma": 8.0}),
    ],
)
def test_no_checkpoint_leaves_its_conventions_to_the_defaults(tmp_path, name, stated):
    torch.save({"evpose_checkpoint": 2, "recipe": {"name": name}}, tmp_path / "old.ckpt")
    assert read_checkpoint(tmp_path / "old.ckpt")["recipe"] == {"name": name, **stated}
    save_checkpoint(build_model(name), tmp_path / "new.ckpt")
    assert torch.load(tmp_path / "new.ckpt")["recipe"].keys() == {"name", *stated}


def test_the_demo_s_poses_stay_near_those_of_the_last_release(poses):
    golden = np.load(RELEASED / "v3.demo_poses.npz")
    assert np.linalg.norm(newest_at(poses, golden["t_us"]) - golden["xyz"], axis=-1).mean() < 0.01


@pytest.mark.parametrize(
    ("release", "error_mm"), [("4b5b280", 27.5), ("585cf7a", 25.1), ("f0541c5", 25.4)]
)
def test_each_release_s_own_bundle_tracks_the_demo_as_under_0_3_0(
    rig, take, tmp_path, release, error_mm
):
    command = ["git", "show", f"{release}:runtime/evpose/assets/default.evpose"]
    shown = subprocess.run(command, cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("needs the repository's history")
    (tmp_path / "old.evpose").write_bytes(shown.stdout)
    poses = scenes.poses_of(evpose.Tracker(rig, tmp_path / "old.evpose"), take)
    assert mean_error_mm(poses, take[0].label_t_us, take[0].joints_xyz) < 1.1 * error_mm
