"""Scores poses against any number of people."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from evpose.pose import Pose
from evpose.scoring import SCORED_EVERY_US

#: A skeleton matches a person within this mean joint distance.
MATCH_M = 0.3
#: A person counts from this long after they have first moved so far.
COUNTS_AFTER_US, FIRST_MOVE_M = 500_000, 0.05


class CrowdScore(NamedTuple):
    #: The share of people who are matched.
    found: float
    #: The matched joints' mean distance, and the mean error that their confidence states.
    error_m: float
    stated_m: float
    #: The share of instants with a skeleton that matches nobody.
    wrong: float
    #: How often a person's id changed.
    switches: int


def score_crowd(poses: Sequence[Pose], times_us: np.ndarray, truth: np.ndarray) -> CrowdScore:
    """`truth` is (people, labels, 13, 3). Every 20 ms, skeletons and people are paired off."""
    moved = np.linalg.norm(truth - truth[:, :1], axis=-1).max(axis=-1) > FIRST_MOVE_M
    counts_from_us = np.where(moved, times_us, np.inf).min(axis=1) + COUNTS_AFTER_US
    labels = np.flatnonzero((times_us % SCORED_EVERY_US == 0) & (times_us >= counts_from_us.min()))
    newest = np.searchsorted([pose.t_us for pose in poses], times_us[labels], "right") - 1
    errors, stated, ids = [], [], dict[int, int | None]()
    wrong = switches = 0
    for label, index in zip(labels, newest, strict=True):
        people = poses[index].people if index >= 0 else ()
        found = np.array([person.xyz for person in people]).reshape(-1, 1, *truth.shape[2:])
        distances = np.linalg.norm(found - truth[:, label], axis=-1).mean(axis=-1)
        pairs = zip(
            *linear_sum_assignment(np.where(distances < MATCH_M, distances, 1e3)), strict=True
        )
        matches = [pair for pair in pairs if distances[pair] < MATCH_M]
        wrong += len(matches) < len(people)
        for skeleton, person in matches:
            if times_us[label] >= counts_from_us[person]:
                errors.append(distances[skeleton, person])
                stated.append(np.mean(0.05 * (1 / people[skeleton].confidence - 1)))
                switches += ids.get(person, people[skeleton].id) != people[skeleton].id
                ids[person] = people[skeleton].id
    counted = (times_us[labels] >= counts_from_us[:, None]).sum()
    error_m, stated_m = (float(np.mean(each or np.nan)) for each in (errors, stated))
    return CrowdScore(len(errors) / counted, error_m, stated_m, wrong / len(labels), switches)
