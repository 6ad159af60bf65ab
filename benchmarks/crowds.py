"""Scenes with any number of people, and cameras that are mounted any way."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import evpose
from benchmarks.common import dhp19_rig, table, test_clips
from evpose_sdk.sim.motion import RATE_HZ
from testbed import scenes

ROLLS = (35, 90, 180)


def scores(rig, people, count, staged_for=None):
    clips = [clip for clip in test_clips() if len(clip) >= 3 * RATE_HZ]
    takes = (scenes.crowd(rig, clips, people, seed, staged_for=staged_for) for seed in range(count))
    with evpose.Tracker(rig, threads=1) as tracker:
        return np.nanmean([scenes.poses_and_score(tracker, take)[1] for take in takes], axis=0)


def main():
    corners = scenes.corners()
    rolled = {degrees: scenes.rolled(corners, degrees) for degrees in ROLLS}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = {
            "Two people, DHP19's rig": pool.submit(scores, dhp19_rig(), 2, 24),
            "Four people, corners": pool.submit(scores, corners, 4, 12),
            "One person, corners": pool.submit(scores, corners, 1, 16),
        }
        for degrees, rig in rolled.items():
            jobs[f"The same, cameras rolled by {degrees}°"] = pool.submit(
                scores, rig, 1, 16, corners
            )
        table(
            ["Scene", "Found", "Error, mm", "Stated error, mm", "Wrong", "Switches a scene"],
            (
                (
                    title,
                    f"{found:.1%}",
                    f"{1000 * error:.1f}",
                    f"{1000 * stated:.0f}",
                    f"{wrong:.1%}",
                    f"{switches:.2f}",
                )
                for title, job in jobs.items()
                for found, error, stated, wrong, switches in [job.result()]
            ),
        )
