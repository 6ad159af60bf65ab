"""The shipped model's errors, through Tracker with its defaults."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np

import evpose
from benchmarks.common import dhp19_rig, in_packets, table, test_clips
from evpose.scoring import newest_at, scored_labels
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.trials import trials
from testbed.measures import CNN_PX, real_people
from testbed.scenes import MIDDLE, NOISY, poses_of, rig_beside

BASELINES_M = (0.06, 0.15, 0.6, 1.5, 4.0)


def simulated(rig, sensor):
    """For each clip: the joints' errors, their confidences, and plain triangulation's errors."""
    clips = []
    for _, take in trials(test_clips(), rig, sensor):
        times, true = _scored(take)
        tracker, poses, keypoints = evpose.Tracker(rig), [], []
        for pushes in in_packets(take):
            for pose in (pose for push in pushes for pose in tracker.push(*push)):
                poses.append(pose)
                if np.isfinite(tracker.keypoints).all():
                    keypoints.append(replace(pose, pixels=tracker.keypoints))
        plain = rig.triangulate(newest_at(keypoints, times, "pixels").swapaxes(0, 1))
        errors, plain = (
            np.linalg.norm(xyz - true, axis=-1) for xyz in (newest_at(poses, times), plain)
        )
        clips.append((errors, newest_at(poses, times, "confidence"), plain))
    return clips


def one_camera(rig):
    """The mean error from the hips, and that of the hips' distance as a share."""
    rig, clips = evpose.Rig(rig.cameras[:1]), []
    for _, take in trials(test_clips(), rig, Sensor()):
        times, true = _scored(take)
        found = newest_at(poses_of(evpose.Tracker(rig), take), times)
        hips = [xyz[:, 5:7].mean(axis=1, keepdims=True) for xyz in (found, true)]
        guessed, actual = (np.linalg.norm(place - rig.cameras[0].centre, axis=-1) for place in hips)
        relative = np.linalg.norm(found - hips[0] - true + hips[1], axis=-1).mean()
        clips.append((relative, np.abs(guessed / actual - 1).mean()))
    return np.mean(clips, axis=0)


def _scored(take):
    scored = scored_labels(take[0].label_t_us)
    return take[0].label_t_us[scored], take[0].joints_xyz[scored]


def with_baseline(first, baseline):
    """A second camera beside the first. From 1 m apart, it turns to the person."""
    if baseline < 1:
        return rig_beside(first, baseline)
    reach = first.centre - MIDDLE
    turned = complex(*reach[:2]) * np.exp(2j * np.arcsin(baseline / 2 / np.hypot(*reach[:2])))
    return evpose.Rig(
        (first, first.aimed(MIDDLE + np.array([turned.real, turned.imag, reach[2]]), MIDDLE))
    )


def mean_mm(clips):
    return f"{1000 * np.mean([errors.mean() for errors, _, _ in clips]):.1f}"


def main():
    rig = dhp19_rig()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        real, alone = pool.submit(real_people), pool.submit(one_camera, rig)
        conditions = {
            "DHP19's rig, 346×260": pool.submit(simulated, rig, Sensor()),
            "With 2 Hz of noise, 50 hot pixels and a lamp": pool.submit(simulated, rig, NOISY),
        }
        for size in ((640, 480), (1280, 720)):
            resized = evpose.Rig(tuple(camera.resized(size) for camera in rig.cameras))
            conditions[f"At {size[0]}×{size[1]}"] = pool.submit(simulated, resized, Sensor())
        baselines = {
            b: pool.submit(simulated, with_baseline(rig.cameras[0], b), Sensor())
            for b in BASELINES_M
        }

        means, moving, frozen = real.result()
        ours, cnn = (
            [f"{px:.1f}" for px in (*each.values(), np.mean([*each.values()]))]
            for each in (means, CNN_PX)
        )
        table(
            ["Real people, px", *means, "Mean", "Moving joints, over a frozen pose"],
            [["evpose", *ours, f"{moving / frozen:.2f}"], ["DHP19 CNN", *cnn, "0.80"]],
        )
        relative, distance = alone.result()
        print(f"\nOne camera: {1000 * relative:.1f} mm from the hips, {distance:.1%} in distance.")
        usual = next(iter(conditions.values())).result()
        errors, confidence, _ = (np.concatenate(part).ravel() for part in zip(*usual, strict=True))
        ranked = errors[confidence.argsort()]
        ratio = ranked[: len(ranked) // 10].mean() / ranked[len(ranked) // 2 :].mean()
        print(f"The least confident tenth has {ratio:.1f} times the most confident half's error.")
        table(
            ["Simulated people", "Mean 3D error, mm"],
            ((title, mean_mm(job.result())) for title, job in conditions.items()),
        )
        table(
            ["Baseline, m", "With the lifter, mm", "Plain triangulation, mm (median)"],
            (
                (
                    baseline,
                    mean_mm(job.result()),
                    f"{1000 * np.mean([np.nanmedian(plain) for *_, plain in job.result()]):.0f}",
                )
                for baseline, job in baselines.items()
            ),
        )
