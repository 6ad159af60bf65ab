import numpy as np
import pytest

from evpose import Camera, EvposeError, Rig
from evpose.recording import LabelledRecording
from evpose_sdk.sim import motion as body
from evpose_sdk.sim.mocap import MotionLibrary
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.shapes import SURFACE_DTYPE, assemble
from evpose_sdk.sim.variety import random_recording
from testbed import scenes
from testbed.support import run

CLEAN = Sensor(mismatch=0, drift=0, jitter_us=0, noise_hz=0, hot_pixels=0)


def test_a_bright_bar_fires_as_the_event_model_says():
    """A step of 1.1 crosses four thresholds of 0.25, ON as it comes and OFF as it goes."""
    camera, surface = Camera.guessed((346, 260)), np.zeros((), SURFACE_DTYPE)
    surface["level"] = 1.1
    path = np.linspace([-0.5, 0, 3], [0.5, 0, 3], 61)
    bar = assemble([(path - np.eye(3)[1], path + np.eye(3)[1], 0.1, 0.1, surface)], np.zeros(61))
    events = CLEAN.record(
        bar, camera, np.zeros((260, 346), np.float32), 61, np.random.default_rng(0)
    )
    own = events[(events["x"] == 172) & (events["y"] == 130)]
    assert own["p"].tolist() == [1] * 4 + [0] * 4
    assert [own["t"][:4].mean(), own["t"][4:].mean()] == pytest.approx(
        [400_000, 600_000], abs=20_000
    )


def test_noise_has_its_stated_rate(rig):
    events = scenes.empty_room(rig, 0, 2, Sensor(noise_hz=0.5, hot_pixels=10, hot_hz=500))[0].events
    assert len(events) == pytest.approx(2 * (0.5 * 346 * 260 + 5000), rel=0.03)


def test_events_lie_on_the_labelled_person(rig):
    recording = scenes.exercising(rig, 0, sensor=CLEAN)[1]
    events = recording.events[::50]
    joints = recording.joints_px[events["t"] // 10_000]
    distances = np.linalg.norm(
        joints - np.stack([events["x"], events["y"]], axis=1)[:, None], axis=-1
    ).min(axis=1)
    assert len(events) > 500 and np.percentile(distances, 99) < 30


@pytest.mark.parametrize("seed", range(8))
def test_any_random_scene_is_a_valid_recording_that_its_seed_fixes(seed, tmp_path):
    first, second = (random_recording(None, np.random.default_rng(seed)) for _ in range(2))
    first.save(tmp_path / "a.npz")
    assert np.array_equal(LabelledRecording.load(tmp_path / "a.npz").events, second.events)


def bvh(frames):
    """A T-pose in centimetres with y up, facing z. It walks along z and lowers its left arm."""

    def chain(*joints):
        (name, offset), *rest = joints
        inner = chain(*rest) if rest else "End Site\n{\nOFFSET 0 10 0\n}\n"
        return f"JOINT rig:{name}\n{{\nOFFSET {offset}\nCHANNELS 1 Zrotation\n{inner}}}\n"

    limbs = ""
    for side, x in (("Left", ""), ("Right", "-")):
        limbs += chain(
            (f"{side}Arm", f"{x}18 45 0"),
            (f"{side}ForeArm", f"{x}30 0 0"),
            (f"{side}Hand", f"{x}25 0 0"),
        )
        limbs += chain(
            (f"{side}UpLeg", f"{x}9 -5 0"),
            (f"{side}Leg", "0 -42 0"),
            (f"{side}Foot", "0 -42 0"),
            (f"{side}ToeBase", "0 -4 12"),
        )
    rows = [f"0 93 {frame / 4} {-90 * frame / (frames - 1)}" + " 0" * 14 for frame in range(frames)]
    root = "ROOT rig:Hips\n{\nOFFSET 0 0 0\nCHANNELS 3 Xposition Yposition Zposition\n"
    return (
        f"HIERARCHY\n{root}{limbs}{chain(('Head', '0 58 0'))}}}\nMOTION\n"
        f"Frames: {frames}\nFrame Time: 0.0083333\n" + "\n".join(rows)
    )


def test_bvh_gives_metres_with_z_up(tmp_path):
    (tmp_path / "wave.bvh").write_text(bvh(481), newline="\r\n")
    (clip,) = MotionLibrary.load(tmp_path).clips
    arm = clip[:, body.WRISTS[0]] - clip[:, body.SHOULDERS[0]]
    np.testing.assert_allclose(arm[[0, -1]], [[0, 0.55, 0], [0, 0, -0.55]], atol=0.01)
    np.testing.assert_allclose(clip[-1, body.PELVIS], [1.2, 0, 0.96], atol=0.01)
    assert len(clip) == 241 and body.heading(clip)[0] == pytest.approx(0, abs=1e-6)
    (tmp_path / "wave.bvh").write_text(bvh(9).replace("LeftForeArm", "Bone7"))
    with pytest.raises(EvposeError, match="left_elbow"):
        MotionLibrary.load(tmp_path)


def test_simulate_writes_takes_for_a_rig_in_its_cameras_own_axes(tmp_path):
    (tmp_path / "wave.bvh").write_text(bvh(481))
    scenes.rig_beside(Camera.guessed((240, 180)), 0.2).save(tmp_path / "mine.yaml")
    arguments = ("simulate", "--rig", "mine.yaml", "--motion", "wave.bvh", "--out", "sim")
    run("evpose-data", *arguments, cwd=tmp_path)
    recording = LabelledRecording.load(tmp_path / "sim/take000.cam1.npz")
    assert (recording.size, recording.action) == ((240, 180), "wave")
    np.testing.assert_allclose(
        Rig.load(tmp_path / "sim/rig.yaml").project(recording.joints_xyz)[1], recording.joints_px
    )
    assert "exists already" in run("evpose-data", *arguments, cwd=tmp_path, fails=True)
