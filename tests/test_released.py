"""Files that earlier releases wrote, with the outputs that those releases gave for them."""

from pathlib import Path

import numpy as np
import pytest

import evpose
from evpose.bundle import Bundle
from evpose.engines import Engines
from evpose_sdk import load_checkpoint, save_checkpoint
from tests import scenes

RELEASED = Path(__file__).parent / "released"
SURFACES = (np.arange(128 * 128 * 4) % 251).astype(np.uint8).reshape(1, 128, 128, 4)
POSES = np.sin(np.arange(27 * 13 * 6, dtype=np.float32)).reshape(1, 27, 13, 6)
OUTPUTS = dict(np.load(RELEASED / "v1.outputs.npz"))


@pytest.mark.parametrize("stage", OUTPUTS)
def test_a_first_version_checkpoint_gives_what_it_gave_also_when_saved_again(stage, tmp_path):
    save_checkpoint(load_checkpoint(RELEASED / f"v1.{stage}.ckpt"), tmp_path / "again.ckpt")
    model = load_checkpoint(tmp_path / "again.ckpt")
    found = (
        model.infer(SURFACES)[0][0, :, 5, 5]
        if stage == "detector"
        else model.infer(POSES)[0][0, -1]
    )
    np.testing.assert_allclose(found, OUTPUTS[stage], atol=1e-5)


def test_a_first_version_bundle_runs_its_own_graphs(rig, take):
    engine, _ = Engines(Bundle.load(RELEASED / "v1.evpose"), "cpu", 1).detectors_for(2)
    engine.inputs[0][:] = SURFACES
    np.testing.assert_allclose(engine.run()[0][0, :, 5, 5], OUTPUTS["detector"], atol=1e-5)
    # Its detector is untrained, but a Tracker lifts a made-up person as it starts.
    assert len(scenes.poses_of(evpose.Tracker(rig, RELEASED / "v1.evpose"), take)) >= 299
