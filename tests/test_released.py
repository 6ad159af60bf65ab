"""Files that earlier releases wrote, with the outputs that those releases gave for them."""

from pathlib import Path

import numpy as np
import pytest

import evpose
from evpose.model.bundle import Bundle
from evpose.model.engines import Engines
from evpose_sdk import load_checkpoint, save_checkpoint
from testbed import scenes

RELEASED = Path(__file__).parent / "released"
SURFACES = (np.arange(128 * 128 * 4) % 251).astype(np.uint8).reshape(1, 128, 128, 4)


def outputs(version):
    return np.load(RELEASED / f"v{version}.outputs.npz")


@pytest.mark.parametrize(("version", "stage"), [(1, "detector"), (1, "lifter"), (2, "lifter")])
def test_an_old_checkpoint_gives_what_it_gave_also_when_saved_again(version, stage, tmp_path):
    save_checkpoint(load_checkpoint(RELEASED / f"v{version}.{stage}.ckpt"), tmp_path / "again.ckpt")
    model = load_checkpoint(tmp_path / "again.ckpt")
    if stage == "detector":
        found = model.infer(SURFACES)[0][0, :, 5, 5]
    else:
        poses = np.sin(np.arange(27 * 13 * model.inputs, dtype=np.float32)).reshape(1, 27, 13, -1)
        found = model.infer(poses)[0][0, -1]
    np.testing.assert_allclose(found, outputs(version)[stage], atol=1e-5)


@pytest.mark.parametrize(("version", "width"), [(1, 128), (2, 96)])
def test_an_old_bundle_runs_its_own_graphs(rig, take, version, width):
    path = RELEASED / f"v{version}.evpose"
    engine, _ = Engines(Bundle.load(path), "cpu", 1).detectors(2)
    engine.inputs[0][:] = SURFACES[:, :, :width]
    np.testing.assert_allclose(engine.run()[0][0, :, 5, 5], outputs(version)["detector"], atol=1e-5)
    # Its detector is untrained, but a Tracker lifts a made-up person as it starts.
    assert len(scenes.poses_of(evpose.Tracker(rig, path), take)) >= 299
