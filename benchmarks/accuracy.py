"""The shipped model's errors, through Tracker with its defaults."""

from dataclasses import replace

import numpy as np

import evpose
from benchmarks.common import dhp19_rig, in_packets, table, test_clips
from evpose.recording import LabelledRecording
from evpose.scoring import newest_at, scored_labels
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.trials import trials
from tests.scenes import DATA, MIDDLE, NOISY, poses_of, rig_beside

CNN_PX = {"S1_1_1": 27.8, "S1_2_1": 7.3, "S1_2_3": 8.8, "S1_3_3": 18.1}
BASELINES_M = (0.06, 0.15, 0.3, 0.6, 1.2, 2.4, 4.0)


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


def simulated(rig, sensor=None, cameras=2):
    """For each clip: the poses' errors, and their confidences."""
    tracker = evpose.Tracker(rig)
    for _, take in trials(test_clips(), rig, sensor or Sensor()):
        scored = scored_labels(take[0].label_t_us)
        times, true = take[0].label_t_us[scored], take[0].joints_xyz[scored]
        poses = poses_of(tracker, take[:cameras])
        misses = newest_at(poses, times) - true
        if cameras == 1:
            misses -= misses[:, 5:7].mean(axis=1, keepdims=True)
        yield np.linalg.norm(misses, axis=-1), newest_at(poses, times, "confidence")


def mean_mm(clips):
    return f"{1000 * np.mean([errors.mean() for errors, _ in clips]):.1f}"


def main():
    means, moving, frozen = real_people()
    table(
        ["Real people, px", *means, "Mean", "Moving joints"],
        [
            [
                "evpose",
                *(f"{px:.1f}" for px in (*means.values(), np.mean([*means.values()]))),
                f"{moving:.1f} ({moving / frozen:.2f} of a frozen pose)",
            ],
            ["DHP19 CNN", *CNN_PX.values(), f"{np.mean([*CNN_PX.values()]):.1f}", "13.4 (0.80)"],
        ],
    )
    rig = dhp19_rig()
    usual = list(simulated(rig))

    def rows():
        yield "DHP19 rig, 346×260", mean_mm(usual), 45
        for size in ((240, 180), (640, 480), (1280, 720)):
            resized = evpose.Rig(tuple(camera.resized(size) for camera in rig.cameras))
            yield f"The same at {size[0]}×{size[1]}", mean_mm(simulated(resized)), 55
        yield (
            "With 2 Hz of noise, 50 hot pixels and a lamp",
            mean_mm(simulated(rig, NOISY)),
            "a quarter more",
        )
        yield "One camera, relative to the hips", mean_mm(simulated(rig, cameras=1)), 80

    table(["Simulated people", "Mean 3D error, mm", "Target"], rows())
    errors, confidence = (np.concatenate(part).ravel() for part in zip(*usual, strict=True))
    ranked = errors[confidence.argsort()]
    ratio = ranked[: len(ranked) // 10].mean() / ranked[len(ranked) // 2 :].mean()
    print(
        f"\nThe least confident tenth of joints has {ratio:.1f} times the error of the most confident half."
    )
    table(
        ["Baseline, m", "Tracker, mm", "Plain triangulation, mm (median)"],
        (baseline_row(rig, b) for b in BASELINES_M),
    )


def baseline_row(rig, baseline):
    """DHP19's first camera, and one beside it. From 1 m apart, the second turns to the person."""
    first, second = rig_beside(rig.cameras[0], baseline).cameras
    if baseline > 1:
        reach = first.centre - MIDDLE
        turned = complex(*reach[:2]) * np.exp(2j * np.arcsin(baseline / 2 / np.hypot(*reach[:2])))
        second = first.aimed(MIDDLE + np.array([turned.real, turned.imag, reach[2]]), MIDDLE)
    pair = evpose.Rig((first, second))
    fused, plain = [], []
    for _, take in trials(test_clips(), pair, Sensor()):
        scored = scored_labels(take[0].label_t_us)
        times, true = take[0].label_t_us[scored], take[0].joints_xyz[scored]
        poses, keypoints = _with_keypoints(pair, take)
        fused.append(np.linalg.norm(newest_at(poses, times) - true, axis=-1).mean())
        triangulated = pair.triangulate(newest_at(keypoints, times, "pixels").swapaxes(0, 1))
        plain.append(np.nanmedian(np.linalg.norm(triangulated - true, axis=-1)))
    return baseline, f"{1000 * np.mean(fused):.0f}", f"{1000 * np.mean(plain):.0f}"


def _with_keypoints(rig, take):
    """The poses, and the same with each view's own keypoints, from before the lifter."""
    tracker, poses, keypoints = evpose.Tracker(rig), [], []
    for pushes in in_packets(take):
        for pose in (pose for push in pushes for pose in tracker.push(*push)):
            poses.append(pose)
            if all(follower.following for follower in tracker._views.followers):
                keypoints.append(replace(pose, pixels=tracker._views.joints["position"].copy()))
    return poses, keypoints
