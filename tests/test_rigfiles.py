import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from evpose import EvposeError, Rig, demo
from testbed import scenes

POINTS = np.array([[0.3, -0.2, 2.0], [-0.5, 0.4, 3.0]])


@pytest.fixture
def pair():
    """A narrow rig in its first camera's axes, with distortion."""
    cameras = scenes.rig_apart(8).cameras
    lenses = tuple(replace(camera, distortion=[-0.2, 0.05, 1e-05, 0.002]) for camera in cameras)
    return Rig(lenses).transformed(cameras[0].world_to_camera)


def assert_same_rig(found, expected):
    np.testing.assert_allclose(found.project(POINTS), expected.project(POINTS), atol=1e-4)


def test_others_calibrations_reproduce_their_probes(data):
    folder = data / "calibration"
    for name, case in json.loads((folder / "expected.json").read_text())["rigs"].items():
        rig = Rig.load(*(folder / file for file in case["files"]), unit=case["length_unit"])
        rig = Rig(rig.cameras[:2])
        found = rig.triangulate(
            [[probe[f"pixel_cam{camera}"] for probe in case["probe"]] for camera in (0, 1)]
        )
        pose = rig.cameras[0].world_to_camera
        expected = [probe["point_m"] for probe in case["probe"]]
        np.testing.assert_allclose(
            found @ pose[:3, :3].T + pose[:3, 3], expected, atol=1e-3, err_msg=name
        )


def test_unusable_calibrations_are_refused_with_the_reason(data):
    folder = data / "calibration"
    with pytest.raises(EvposeError, match="squares"):
        Rig.load(*folder.glob("opencv_wafgo_*"))
    with pytest.raises(EvposeError, match="needs 2 cameras"):
        Rig.load(folder / "kalibr_hku_mono.yaml").triangulate(np.zeros((2, 1, 2)))
    for name in ("opencv_thaytan_mm.yml", "anipose_trackstudio_mm.toml"):
        with pytest.raises(EvposeError, match="unit='mm'"):
            Rig.load(folder / name)
    with pytest.raises(EvposeError, match="in that order"):
        Rig.load(folder / "ros_esvo_rpg_right.yaml", folder / "ros_esvo_rpg_left.yaml")


def test_dhp19s_matrices_give_its_rig(data):
    found = Rig.load(
        data / "dhp19/P3.npy", data / "dhp19/P2.npy", unit="mm", size=(346, 260), y_up=True
    )
    expected = Rig.load(data / "dhp19/rig.yaml")
    np.testing.assert_allclose(
        found.project(scenes.MIDDLE), expected.project(scenes.MIDDLE), atol=0.02
    )


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_what_opencv_writes(pair, tmp_path, suffix):
    path, pose = tmp_path / f"stereo.{suffix}", pair.cameras[1].world_to_camera
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for number, camera in enumerate(pair.cameras, 1):
        storage.write(f"cameraMatrix{number}", camera.matrix)
        storage.write(f"distCoeffs{number}", camera.distortion)
    storage.write("R", pose[:3, :3])
    storage.write("T", 1000 * pose[:3, 3])
    storage.release()
    assert_same_rig(Rig.load(path, unit="mm"), pair)


def test_a_kalibr_chain(pair, tmp_path):
    chain = {
        f"cam{index}": {
            "camera_model": "pinhole",
            "intrinsics": camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
            "distortion_model": "radtan",
            "distortion_coeffs": camera.distortion.tolist(),
            "resolution": list(camera.size),
            "T_cn_cnm1": camera.world_to_camera.tolist(),
        }
        for index, camera in enumerate(pair.cameras)
    }
    path = tmp_path / "camchain.yaml"
    path.write_text(yaml.safe_dump(chain).replace("1.0e-05", "1e-05"))
    assert_same_rig(Rig.load(path), pair)
    assert_same_rig(Rig.load(path, cameras=("cam1", 0)), Rig(pair.cameras[::-1]))
    path.write_text(path.read_text().replace("pinhole", "omni"))
    with pytest.raises(EvposeError, match="omni"):
        Rig.load(path)


def test_projection_matrices_of_any_scale(rig, tmp_path):
    paths = [tmp_path / "left.txt", tmp_path / "right.txt"]
    for path, camera, scale in zip(paths, rig.cameras, (0.01, -7), strict=True):
        np.savetxt(path, scale * camera.matrix @ camera.world_to_camera[:3])
    assert_same_rig(Rig.load(*paths, unit="m"), rig)


def test_a_rig_survives_saving_and_windows(pair, tmp_path):
    path = tmp_path / "rig.yaml"
    pair.save(path)
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert_same_rig(Rig.load(path), pair)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("evpose_rig: 1", "evpose_rig: 2", "newer evpose"),
        ("distortion:", "distorsion:", "Did you mean 'distortion'"),
        ("size: [346, 260]", "size: [346, 260]\n  size: [640, 480]", "given twice"),
        ("size: [346, 260]", "size: [100, 80]", "does not fit"),
        ("172.5", "172,5", "decimal"),
        ("cameras:", "cameras: !!python/object/apply:print", "cannot be parsed"),
    ],
)
def test_mistakes_in_a_rig_file_are_named(tmp_path, old, new, message):
    path = tmp_path / "rig.yaml"
    path.write_text(demo.RIG.read_text().replace(old, new))
    with pytest.raises(EvposeError, match=message):
        Rig.load(path)
