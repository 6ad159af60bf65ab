"""Whether the states are honest: the worst of several simulated people in each situation."""

import numpy as np

import evpose
from benchmarks.common import table
from testbed import scenes
from testbed.measures import entry_and_exit_s

SEEDS = range(6)


def rows():
    rig = scenes.rig_apart(76)
    tracker = evpose.Tracker(rig)

    def each(scene, *arguments):
        for seed in SEEDS:
            take = scene(rig, seed, *arguments)
            yield scenes.poses_of(tracker, take), take

    absent = [
        np.mean([pose.state == "absent" for pose in poses])
        for poses, _ in each(scenes.empty_room, 10)
    ]
    yield (
        "An empty room with 2 Hz of noise, hot pixels and a lamp: `absent`",
        f"{min(absent):.1%}",
        "99%",
    )

    frozen = [
        (
            np.mean([pose.state == "held" for pose in poses[400:]]),
            scenes.errors_of(poses, take)[400:].mean(axis=1).max(),
        )
        for poses, take in (*each(scenes.freezing, 60), *each(scenes.freezing, 10, scenes.NOISY))
    ]
    held, errors = np.array(frozen).T
    yield (
        "Someone who freezes for 60 s, or for 10 s in that noise: `held`",
        f"{held.min():.1%}",
        "100%",
    )
    yield "Their error", f"{1000 * errors.max():.0f} mm (mean {1000 * errors.mean():.0f})", "100 mm"

    found, lost = np.array([entry_and_exit_s(*run) for run in each(scenes.walking_through)]).T
    yield "From walking wholly into a view until `tracked`", f"{found.max():.2f} s", "0.3 s"
    yield "From the last joint leaving both views until `absent`", f"{lost.max():.2f} s", "2 s"
    passed = [scenes.errors_of(*run)[100:].mean() for run in each(scenes.passed_behind)]
    yield (
        "Error while someone passes behind",
        f"{1000 * max(passed):.0f} mm (mean {1000 * np.mean(passed):.0f})",
        "",
    )
    yield (
        "Lag on a 2 Hz wave",
        f"{1000 * max(scenes.lag_s(*run) for run in each(scenes.waving)):.0f} ms",
        "30 ms",
    )


def main():
    table(["Situation", "Worst of six", "Target"], rows())
