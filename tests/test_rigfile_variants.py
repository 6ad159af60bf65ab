"""Each calibration format as its writers vary it, and files of more than two cameras."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from evpose import EvposeError, Rig
from testbed.rigs import mixed_ring

POINTS = np.array([[0.3, -0.2, 3.0], [-0.5, 0.4, 4.0]])
RADTAN, FISHEYE = [-0.2, 0.05, 1e-05, 0.002], [-0.04, 0.02, -0.01, 0.003]
IMU_TO_FIRST = np.array([[0, -1, 0, 0.08], [0, 0, -1, -0.01], [1, 0, 0, -0.03], [0, 0, 0, 1.0]])


def optical_rig(count=2, distortion=RADTAN, model="radtan"):
    """In its first camera's axes."""
    cameras = mixed_ring(8).cameras[:count]
    lenses = [replace(c, distortion=distortion, distortion_model=model) for c in cameras]
    return Rig(lenses).transformed(cameras[0].world_to_camera)


def assert_same_cameras(found, cameras):
    assert len(found.cameras) == len(cameras)
    for one, other in zip(found.cameras, cameras, strict=True):
        np.testing.assert_allclose(one.project(POINTS), other.project(POINTS), atol=1e-4)
        assert one.size == other.size or not one.size_stated


def saved(path, document):
    path.write_text(json.dumps(document, default=np.ndarray.tolist))
    return path


def kalibr_entry(camera):
    return {
        "camera_model": "pinhole",
        "intrinsics": camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]],
        "distortion_model": "radtan",
        "distortion_coeffs": camera.distortion,
        "resolution": camera.size,
    }


def kalibr_chain(cameras):
    chain = {f"cam{index}": kalibr_entry(camera) for index, camera in enumerate(cameras)}
    for index in range(1, len(cameras)):
        before, this = (cameras[i].world_to_camera for i in (index - 1, index))
        chain[f"cam{index}"]["T_cn_cnm1"] = this @ np.linalg.inv(before)
    return chain


@pytest.mark.parametrize(
    "keys", [("T_cam_imu",) * 3, ("T_imu_cam",) * 3, ("T_imu_cam", "T_cam_imu", None)]
)
def test_a_chain_that_is_placed_from_an_imu(tmp_path, keys):
    cameras = optical_rig(3).cameras
    chain = kalibr_chain(cameras)
    for entry, camera, key in zip(chain.values(), cameras, keys, strict=True):
        if key:
            pose = camera.world_to_camera @ IMU_TO_FIRST
            entry.pop("T_cn_cnm1", None)
            entry[key] = pose if key == "T_cam_imu" else np.linalg.inv(pose)
    assert_same_cameras(Rig.load(saved(tmp_path / "chain.yaml", chain)), cameras)


def test_a_lens_that_cannot_be_used_matters_only_if_it_is_chosen(tmp_path):
    cameras = optical_rig(4).cameras
    chain = kalibr_chain(cameras)
    chain["cam1"]["camera_model"] = "omni"
    path = saved(tmp_path / "chain.yaml", chain)
    assert_same_cameras(Rig.load(path, cameras=(3, "cam2")), cameras[:1:-1])
    with pytest.raises(EvposeError, match=r"omni.*--cameras.*3 \(cam3\)"):
        Rig.load(path)


@pytest.mark.parametrize(
    ("model", "names", "values"),
    [
        ("kb4", "k1 k2 k3 k4", FISHEYE),
        ("pinhole", "", []),
        (
            "pinhole-radtan8",
            "k1 k2 p1 p2 k3 k4 k5 k6",
            [0.4, 0.1, 1e-3, 2e-3, 0.02, 0.7, 0.15, 0.03],
        ),
    ],
)
def test_basalts_lenses(tmp_path, model, names, values):
    cameras = optical_rig(4, values, "fisheye" if model == "kb4" else "radtan").cameras
    document = {"T_imu_cam": [], "intrinsics": [], "resolution": [c.size for c in cameras]}
    for camera in cameras:
        pose = np.linalg.inv(camera.world_to_camera @ IMU_TO_FIRST)
        numbers = [*pose[:3, 3], *-Rotation.from_matrix(pose[:3, :3]).as_quat()]
        document["T_imu_cam"].append(
            dict(zip(["px", "py", "pz", "qx", "qy", "qz", "qw"], numbers, strict=True))
        )
        numbers = [*kalibr_entry(camera)["intrinsics"], *values]
        lens = dict(zip(f"fx fy cx cy {names}".split(), numbers, strict=True))
        document["intrinsics"].append({"camera_type": model, "intrinsics": lens})
    assert_same_cameras(Rig.load(saved(tmp_path / "a.json", {"value0": document})), cameras)


@pytest.mark.parametrize(
    "names",
    [
        "K1 D1 K2 D2 R T",
        "K0 D0 K1 D1 rvec tvec",
        "mtx_left dist_left mtx_right dist_right rot trans",
        "mtxL distL mtxR distR Rot Trans",
        "cameraMatrix1 distCoeffs1 cameraMatrix2 distCoeffs2 R T",
        "left_camera_matrix left_distortion right_camera_matrix right_distortion R T",
        "cam0_matrix cam0_dist_coeffs cam1_matrix cam1_dist_coeffs rotation translation_vector",
    ],
)
@pytest.mark.parametrize("suffix", ["npz", "json"])
def test_opencvs_results_under_peoples_names(tmp_path, names, suffix):
    first, second = cameras = optical_rig().cameras
    pose = second.world_to_camera
    rotation = cv2.Rodrigues(pose[:3, :3])[0] if "rvec" in names else pose[:3, :3]
    values = (
        first.matrix,
        first.distortion[None],
        second.matrix,
        second.distortion,
        rotation,
        pose[:3, 3:],
    )
    document = dict(zip(names.split(), values, strict=True), R1=np.eye(3), R2=np.eye(3), rms=0.2)
    if suffix == "npz":
        corners = np.array([np.zeros(3), np.zeros(4)], object)
        np.savez(tmp_path / "a.npz", **document, corners=corners, map_x=np.zeros((480, 640)))
    else:
        saved(tmp_path / "a.json", document)
    assert_same_cameras(Rig.load(tmp_path / f"a.{suffix}", unit="m"), cameras)


@pytest.mark.parametrize("fisheye", [False, True])
@pytest.mark.parametrize("suffix", ["xml", "yml"])
def test_inivations_older_files(tmp_path, fisheye, suffix):
    cameras = (optical_rig(2, FISHEYE, "fisheye") if fisheye else optical_rig()).cameras
    for count in (1, 2):
        storage = cv2.FileStorage(str(path := tmp_path / f"a.{suffix}"), cv2.FILE_STORAGE_WRITE)
        for name, camera in zip(("DVXplorer_DXA9", "DAVIS346_001"), cameras[:count], strict=False):
            storage.startWriteStruct(name, cv2.FILE_NODE_MAP)
            storage.write("camera_matrix", camera.matrix)
            storage.write("distortion_coefficients", camera.distortion)
            storage.write("image_width", camera.size[0])
            storage.write("image_height", camera.size[1])
            storage.endWriteStruct()
        if count == 2:
            storage.write("R", cameras[1].world_to_camera[:3, :3])
            storage.write("T", 1000 * cameras[1].world_to_camera[:3, 3])
        storage.write("use_fisheye_model", int(fisheye))
        storage.write("board_width", 9)
        storage.release()
        found = Rig.load(path, unit="mm")
        assert_same_cameras(found, cameras[:count])
        assert all(camera.size_stated for camera in found.cameras)


def caliscope_file(path, cameras, title="cameras.{}", changes=None):
    lines = []
    for index, camera in enumerate(cameras):
        pose = camera.world_to_camera
        table = {"rotation_count": 0, "size": camera.size, "matrix": camera.matrix}
        table |= {
            "distortions": camera.distortion,
            "rotation": pose[:3, :3],
            "translation": pose[:3, 3],
        }
        table |= {"fisheye": camera.distortion_model == "fisheye"} | (changes or {}).get(index, {})
        lines.append(f"[{title.format(index + 1)}]")
        lines += [
            f"{key} = {json.dumps(value, default=np.ndarray.tolist)}"
            for key, value in table.items()
            if value is not None
        ]
    path.write_text("\n".join([*lines, "[stereo_1_2]", "translation = [1, 2, 3]"]))
    return path


@pytest.mark.parametrize("title", ["cameras.{}", "cam_{}"])
def test_by_default_a_rig_is_every_camera_that_is_in_use(tmp_path, caplog, title):
    cameras = mixed_ring(8).cameras
    changes = {
        1: {"rotation": "null", "translation": "null"},
        2: {"ignore": True},
        4: dict.fromkeys(("matrix", "distortions", "rotation", "translation")),
    }
    path = caliscope_file(tmp_path / "a.toml", cameras, title)
    assert_same_cameras(Rig.load(path), cameras)
    assert not caplog.text
    caliscope_file(path, [*cameras, cameras[7]], title, changes)
    assert_same_cameras(Rig.load(path), [cameras[index] for index in (0, 3, 5, 6)])
    assert "The rig is the cameras" in caplog.text
    assert_same_cameras(Rig.load(path, cameras=(2, 7)), [cameras[2], cameras[7]])
    with pytest.raises(EvposeError, match="has no place"):
        Rig.load(path, cameras=(0, 1))
    with pytest.raises(EvposeError, match="same place"):
        Rig.load(path, cameras=(7, 8))


def test_numbers_as_text_are_names_where_they_can_be(tmp_path):
    path = caliscope_file(tmp_path / "a.toml", cameras := mixed_ring(4).cameras)
    assert_same_cameras(Rig.load(path, cameras=("1", "2")), cameras[:2])
    assert_same_cameras(Rig.load(path, cameras=("0", "1")), cameras[:2])
    assert_same_cameras(Rig.load(path, cameras=(1, 2)), cameras[1:3])


def test_of_more_than_eight_cameras_some_must_be_chosen(tmp_path):
    cameras = [*mixed_ring(8).cameras, *mixed_ring(3, radius=5).cameras]
    path = caliscope_file(tmp_path / "a.toml", cameras, "cam_{}")
    with pytest.raises(EvposeError, match=r"11 cameras.*--cameras.*10 \(cam_11\)"):
        Rig.load(path)
    assert_same_cameras(Rig.load(path, cameras=("cam_11", "cam_2")), [cameras[10], cameras[1]])


@pytest.mark.parametrize("up", [None, "z", "-y", (0.1, 0.2, 0.9)])
def test_up_survives_saving_and_choosing_cameras(tmp_path, up):
    rig = Rig(mixed_ring(4).cameras, up)
    rig.save(path := tmp_path / "rig.yaml")
    assert ("up" in yaml.safe_load(path.read_text())) == (up is not None)
    for cameras in (None, (1, 0), (2, 3)):
        assert Rig.load(path, cameras=cameras).up == (up and pytest.approx(rig.up))
    assert Rig.load(path, up="-x").up.tolist() == [-1, 0, 0]


def test_a_files_convention_for_up_does_not_depend_on_the_cameras_chosen(tmp_path):
    path = saved(tmp_path / "chain.yaml", kalibr_chain(optical_rig(5).cameras))
    for cameras in (None, (1, 0), (2, 3), (4,)):
        rig = Rig.load(path, cameras=cameras)
        assert rig.up is None and rig.likely_up.tolist() == [0, -1, 0]


def test_one_cameras_file_keeps_its_lens_model(tmp_path):
    (camera,) = cameras = optical_rig(1, FISHEYE, "fisheye").cameras
    document = {"image_width": 346, "image_height": 260, "distortion_model": "equidistant"}
    document |= {"camera_matrix": camera.matrix, "distortion_coefficients": camera.distortion}
    assert_same_cameras(Rig.load(saved(tmp_path / "left.yaml", document)), cameras)
