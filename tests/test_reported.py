"""The files that users have reported, each against the answers that came with it."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import evpose
from evpose import Rig
from evpose.cli.run import app as run_app
from evpose_sdk.datasets.human36m import read_videopose3d
from testbed.hints import hints_for
from testbed.support import read_all

RECORDINGS = [
    *("aedat2_dvs640_v2e", "aedat2_dvxplorer_a", "aedat2_imx636_jaer", "esim_npz"),
    *("metavision_hdf5_ecf_hd", "metavision_hdf5_plain", "npy_transposed_float"),
    *("raw_evt21_legacy_in_format", "text_inf_in_skipped_column"),
]
CALIBRATIONS = [
    *("basalt", "caliscope_camera_array_a", "dv_xml_stereo", "imu_chain", "opencv_npz"),
    *("opencv_zero_based_davis240", "unused_camera_unplaced"),
]


def assert_sums(events, expected):
    found = {"events": len(events), "on_events": events["p"].sum()}
    found |= {"sum_x": events["x"].sum(), "sum_y": events["y"].sum()}
    found |= {"first_t_us": events["t"][0], "last_t_us": events["t"][-1]}
    assert found == {key: expected[key] for key in found}


def check_recording(folder, expected, _):
    name = f"{folder}/{expected.get('open_as', expected['file'])}"
    assert list(evpose.open_source(name).size) == expected["size"]
    assert_sums(read_all(name), expected)


def check_calibration(folder, expected, _):
    rig = Rig(Rig.load(*(folder / f for f in expected["files"]), **expected["load"]).cameras[:2])
    probes = expected["probe"]
    found = rig.triangulate([[probe[f"pixel_cam{c}"] for probe in probes] for c in (0, 1)])
    true = [probe["point_m"] for probe in probes]
    np.testing.assert_allclose(found, true, atol=1e-3)
    assert rig.baseline == pytest.approx(expected["baseline_m"], abs=1e-5)
    sizes = [list(camera.size) for camera in rig.cameras]
    assert sizes == expected.get("sizes", sizes)


def check_two_cameras(folder, expected, _):
    for options in ("", ",columns=txyp", ",columns=txypc"):
        hints = hints_for(f"{folder}/rec.txt#size=240x180{options}")
        for hint, camera in zip(hints, expected["cameras"], strict=True):
            assert_sums(read_all(hint), camera)


def check_coco_keypoints(folder, expected, _):
    files = folder / "data_3d_h36m.npz", folder / "data_2d_h36m_detectron_pt_coco.npz"
    first = read_videopose3d(*files)["test"][0]
    true = expected["first_test_sequence"]["first_frame_joints_m"]
    np.testing.assert_allclose(first.joints[0], true, atol=0.01)
    assert first.keypoint_mirror.tolist() == [
        0,
        2,
        1,
        4,
        3,
        6,
        5,
        8,
        7,
        10,
        9,
        12,
        11,
        14,
        13,
        16,
        15,
    ]


def check_strays(folder, expected, scratch):
    if "events" in expected:
        check_recording(folder, expected, scratch)
    log = scratch / "poses.jsonl"
    result = CliRunner().invoke(
        run_app, ["--cam0", f"{folder / expected['file']}", "--out", str(log)]
    )
    assert result.exit_code == 0 and "Stray events dropped: 1" in result.output, result.output
    times = [json.loads(line)["t_us"] for line in log.read_text().splitlines()]
    first, last = read_all(folder / expected["file"])["t"][[0, -1]]
    assert set(np.diff(times)) == {10_000} and abs(len(times) - (last - first) / 10_000) < 2


CHECKS = {
    **dict.fromkeys(RECORDINGS, check_recording),
    **dict.fromkeys(CALIBRATIONS, check_calibration),
    **dict.fromkeys(
        ("bag_one_stray_time", "evt3_off_sensor", "evt3_time_steps_back"), check_strays
    ),
    "text_two_cameras": check_two_cameras,
    "h36m_coco_keypoints": check_coco_keypoints,
}


def test_every_reported_file_has_a_check(data):
    assert {folder.name for folder in (data / "reported").iterdir()} <= CHECKS.keys()


@pytest.mark.parametrize("case", CHECKS)
def test_a_reported_file_gives_its_expected_values(data, tmp_path, case):
    folder = data / "reported" / case
    CHECKS[case](folder, json.loads((folder / "expected.json").read_text("utf-8")), tmp_path)
