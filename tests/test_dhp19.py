"""A miniature DHP19, written byte by byte. Each marker fires a small patch of events."""

import json

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from evpose import EVENT_DTYPE, Rig, demo
from evpose.recording import LabelledRecording
from evpose_sdk.datasets.dhp19 import _sync_window
from testbed import scenes, writers
from testbed.support import run

PARTS = ("shoulder", "elbow", "hip", "hand", "knee", "foot")
MARKERS = ["head", *(part + side for part in PARTS for side in "RL")]
START_US, ROWS, HOT = 5_000_000, 100, (10, 10)


@pytest.fixture(scope="module")
def matrices():
    """By channel: from millimetres to pixels, with v upwards."""
    if scenes.DATA:
        return [np.load(scenes.DATA / f"dhp19/P{number}.npy") for number in (4, 1, 3, 2)]
    upwards = np.array([[1, 0, 0], [0, -1, 260], [0, 0, 1]])
    return [
        upwards @ c.matrix @ c.world_to_camera[:3] * [1, 1, 1, 1000]
        for c in Rig.load(demo.RIG).cameras
    ] * 2


def upright_pixels(matrix, xyz_mm):
    u, v, w = np.moveaxis(xyz_mm @ matrix[:, :3].T + matrix[:, 3], -1, 0)
    return np.stack([u / w, 260 - v / w], axis=-1)


def events_on_markers(matrix, xyz_mm, rng, count=40_000):
    events = np.zeros(count, EVENT_DTYPE)
    t = np.sort(rng.integers(1, (ROWS - 1) * 10_000, count))
    spots = upright_pixels(matrix, xyz_mm)[(t + 5000) // 10_000, rng.integers(13, size=count)]
    events["t"], events["p"] = START_US + t, rng.integers(2, size=count)
    events["x"], events["y"] = (
        (spots.astype(int) + rng.integers(-1, 2, (count, 2))).clip(0, [345, 259]).T
    )
    return events


@pytest.fixture(scope="module")
def xyz_mm(take):
    return take[0].joints_xyz[100] * 900 + np.linspace(0, 150, ROWS)[:, None, None] * [1, 1, 0]


@pytest.fixture
def root(tmp_path, matrices):
    for number, matrix in zip((4, 1, 3, 2), matrices, strict=True):
        np.save(tmp_path / f"P{number}.npy", matrix)
    return tmp_path


@pytest.fixture
def raw(root, matrices, xyz_mm):
    (root / "Vicon_data").mkdir()
    for subject, syncs in ((1, 1), (13, 1), (4, 6)):
        rng, records = (
            np.random.default_rng(subject),
            [[[1 << 10, START_US]] * syncs, [[1 << 31, START_US + 5]]],
        )
        for channel, matrix in enumerate(matrices):
            events = events_on_markers(matrix, xyz_mm, rng)
            hot = events[::3].copy()
            hot["x"], hot["y"] = HOT
            records += [writers.aedat2_records(part, (346, 260), channel) for part in (events, hot)]
        records = np.concatenate(records)
        (folder := root / f"DVS_movies/S{subject}/session2").mkdir(parents=True)
        (folder / "mov3.aedat").write_bytes(
            writers.aedat2_file(records[records[:, 1].argsort(kind="stable")])
        )
        savemat(
            root / f"Vicon_data/S{subject}_2_3.mat",
            {"XYZPOS": dict(zip(MARKERS, xyz_mm.swapaxes(0, 1), strict=True))},
        )
    return root


def assert_labels_lie_on_their_events(path, frames):
    recording = LabelledRecording.load(path)
    events = np.split(
        recording.events, np.searchsorted(recording.events["t"], recording.label_t_us)
    )
    assert len(recording.label_t_us) == frames
    for frame, label in zip(events, recording.joints_px, strict=False):
        misses = np.stack([frame["x"], frame["y"]], axis=1)[:, None] - label
        own = misses[np.arange(len(frame)), np.linalg.norm(misses, axis=-1).argmin(axis=1)]
        assert np.abs(own).max() < 8
        assert "last" in path.name or np.abs(own.mean(axis=0)).max() < 0.4
    return recording


def test_raw_files_go_through_prepare_train_and_eval(raw, matrices, xyz_mm):
    assert "holds 2 takes. Corrupt or too short: S4_2_3" in run(
        "evpose-data", "dhp19", ".", "--out", "out", "--workers", 1, cwd=raw
    )
    for camera, channel in enumerate((2, 3)):
        recording = assert_labels_lie_on_their_events(raw / f"out/test/S13_2_3.cam{camera}.npz", 5)
        assert np.array_equal(
            recording.joints_px,
            np.floor(upright_pixels(matrices[channel], 1000 * recording.joints_xyz)),
        )
        last_row = (recording.label_t_us[0] - 1 - START_US + 5000) // 10_000
        np.testing.assert_allclose(
            1000 * recording.joints_xyz[0], xyz_mm[: last_row + 1].mean(axis=0)
        )

    kept, lost = raw / "out/test/S13_2_3.cam1.npz", raw / "out/train/S1_2_3.cam1.npz"
    written = kept.stat().st_mtime_ns
    lost.unlink()
    run("evpose-data", "dhp19", ".", "--out", "out", "--workers", 1, cwd=raw)
    assert lost.exists() and kept.stat().st_mtime_ns == written

    small = (
        f"--set={s}"
        for s in ("epochs=1", "batch_size=2", "chunk_steps=2", "mixed_chunks=1", "val_samples=2")
    )
    assert "step 5:" in run(
        "evpose-train", "pointnet", "--data", "out/train", "--val-data", "out/test", *small, cwd=raw
    )
    run("evpose-eval", "runs/pointnet/last.ckpt", "out/test", "--json", "scores.json", cwd=raw)
    scores = json.loads((raw / "scores.json").read_text())
    assert (scores["2D px"]["labels"], scores["3D mm"]["labels"]) == (130, 65)
    assert list(scores["3D mm"]["actions"]) == ["session2-mov3"]


def test_last_labels(raw):
    run("evpose-data", "dhp19", ".", "--out", "out", "--last-label", "--workers", 1, cwd=raw)
    assert_labels_lie_on_their_events(raw / "out/train/S1_2_3-last.cam0.npz", 5)


@pytest.mark.parametrize(
    ("syncs", "window"),
    [
        ([], (100, 900)),
        ([150], (150, 650)),
        ([800, 801], (300, 800)),
        ([200, 300, 700], (200, 700)),
        ([1] * 6, None),
    ],
)
def test_the_sync_window(syncs, window):
    assert _sync_window(np.array([100, 900]), np.array(syncs), 500) == window


@pytest.mark.parametrize("extracted", [False, True])
def test_event_point_poses_folders(root, matrices, xyz_mm, extracted):
    rng, pose, name = np.random.default_rng(0), xyz_mm[0], "S14_session1_mov2"
    folder = root / ("test_MeanLabel_extract" if extracted else "test_MeanLabel")
    for part in ("data", "label", "3Dlabel"):
        (folder / part).mkdir(parents=True)
    views = [
        events_on_markers(matrix, np.tile(pose, (ROWS, 1, 1)), rng, 7500) for matrix in matrices
    ]
    stored = [np.column_stack([e["x"] + 1.0, 259.0 - e["y"], e["t"], e["p"]]) for e in views]
    if extracted:
        np.save(folder / f"3Dlabel/{name}_frame0_3Dlabel.npy", pose.T)
        for channel, matrix in enumerate(matrices):
            np.save(folder / f"data/{name}_frame0_cam{channel}.npy", stored[channel])
            np.save(
                folder / f"label/{name}_frame0_cam{channel}_label.npy",
                [*upright_pixels(matrix, pose).astype(int).T, [1] * 13],
            )
    else:
        with (
            h5py.File(folder / f"data/{name}.h5", "w") as data,
            h5py.File(folder / f"label/{name}_label.h5", "w") as labels,
        ):
            data["DVS"] = [np.concatenate(stored), np.full((30_000, 4), np.nan)]
            data["CamPointNum"], labels["XYZ"] = np.full((2, 4), 7500.0), [pose.T] * 2
    run("evpose-data", "dhp19", ".", "--out", "out", "--workers", 1, cwd=root)
    assert np.array_equal(
        assert_labels_lie_on_their_events(root / "out/test/S14_1_2.cam1.npz", 1).events, views[3]
    )
