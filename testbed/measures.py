"""Measures that both a test and a benchmark take."""

import numpy as np

import evpose
from evpose.geometry.rigfiles.parts import rigid, rotation_of
from evpose.recording import LabelledRecording
from evpose.scoring import newest_at
from testbed.scenes import DATA, poses_of

#: The DHP19 CNN's errors, with its own filter and hold.
CNN_PX = {"S1_1_1": 27.8, "S1_2_1": 7.3, "S1_2_3": 8.8, "S1_3_3": 18.1}


def real_people():
    """Each recording's error, and the moving joints' errors beside a frozen pose's."""
    means, moving = {}, []
    for name in CNN_PX:
        recording = LabelledRecording.load(DATA / f"people/{name}.npz")
        scored = recording.label_t_us >= 2_000_000
        poses = poses_of(evpose.Tracker(size=recording.size), [recording])
        true = recording.joints_px[scored]
        found = newest_at(poses, recording.label_t_us[scored], "pixels")[:, 0]
        errors, frozen = (
            np.nanmean(np.linalg.norm(p - true, axis=-1), axis=0)
            for p in (found, np.nanmean(true, axis=0))
        )
        means[name] = errors.mean()
        moving += [pair for pair in zip(errors, frozen, strict=True) if pair[1] > 10]
    return means, *np.mean(moving, axis=0)


def entry_and_exit_s(poses, take):
    times = take[0].label_t_us
    inside = np.array([((r.joints_px > 0) & (r.joints_px < r.size)).all(axis=-1) for r in take])
    entered, left = (
        times[inside[:, :, :7].all(axis=2).any(axis=0)][0],
        times[inside.any(axis=(0, 2))][-1],
    )
    tracked = next(pose.t_us for pose in poses if pose.state == "tracked")
    present = max(pose.t_us for pose in poses if pose.state != "absent")
    return (tracked - entered) * 1e-6, (present - left) * 1e-6


def set_ups(rig):
    """Each way to give a rig, with the word that its error must hold."""
    first, second = rig.cameras
    turn = rigid(rotation_of([np.radians(10), 0, 0]), np.zeros(3))
    tilted = evpose.Camera(second.name, second.size, second.matrix, turn @ second.world_to_camera)
    yield rig, None
    yield evpose.Rig((second, first)), "swapped"
    yield evpose.Rig(tuple(camera.moved(np.eye(4), 1 / 0.3048) for camera in rig.cameras)), "unit"
    yield evpose.Rig((first, tilted)), "does not fit"
