"""Calibration by walking, and the checks of a set-up, on random simulated rigs."""

import tempfile
import time
from pathlib import Path

import numpy as np

import evpose
from benchmarks.common import dhp19_rig, table
from evpose.calibration.walking import calibrate_recordings
from testbed import scenes
from testbed.measures import set_ups


def walks(width, count=20):
    for seed in range(count):
        rng = np.random.default_rng([1, seed])
        rig = scenes.rig_apart(rng.uniform(40, 120), rng)
        take, height = scenes.walking_about(rig, seed, width=width)
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{camera}.npz") for camera in (0, 1)]
            for path, recording in zip(paths, take, strict=True):
                recording.save(path)
            began = time.perf_counter()
            try:
                found = calibrate_recordings(paths, height, rig.cameras).rig
            except evpose.EvposeError:
                yield np.nan, np.nan, time.perf_counter() - began
            else:
                yield *scenes.rig_difference(found, rig), time.perf_counter() - began


def mistakes():
    wide = dhp19_rig()
    rigs = {"DHP19": wide, "40°": scenes.rig_apart(40), "110°": scenes.rig_apart(110)}
    rigs |= {
        f"{baseline} m": scenes.rig_beside(wide.cameras[0], baseline)
        for baseline in (0.06, 0.15, 0.6)
    }
    for name, rig in rigs.items():
        takes = [scenes.walking_about(rig, seed, 3.5)[0] for seed in range(6)]
        takes += [scenes.exercising(rig, seed, 3.5) for seed in range(6)]
        cells = []
        for given, word in set_ups(rig):
            refusals = list(
                filter(None, (scenes.seconds_until_refused(given, take) for take in takes))
            )
            named = sum(
                word is None or (seconds < 3 and word in message) for seconds, message in refusals
            )
            cells.append(f"{named} of {len(takes)}")
        yield name, *cells


def calibrations(width):
    angles, baselines, seconds = np.array(list(walks(width))).T
    good, refused = (angles < 2) & (baselines < 0.05), np.isnan(angles)
    return (
        width,
        good.sum(),
        refused.sum(),
        (~good & ~refused).sum(),
        f"{np.nanmedian(angles):.2f}°, {np.nanmax(angles):.2f}°",
        f"{np.nanmedian(baselines):.1%}, {np.nanmax(baselines):.1%}",
        f"{seconds.max():.1f} s",
    )


def main():
    errors = ("Angle, median and worst", "Baseline, median and worst")
    table(
        ["Loops, m across", "Within 2° and 5%", "Refused", "Wrong", *errors, "Longest time"],
        map(calibrations, (1, 2)),
    )
    table(["Rig", "False alarms", "Swapped", "Feet for metres", "Tilted by 10°"], mistakes())
