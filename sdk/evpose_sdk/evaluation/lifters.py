"""Scores a lifter."""

from itertools import product
from pathlib import Path

import numpy as np

from evpose.skeleton import JOINT_COUNT, JOINTS
from evpose_sdk.datasets.sequences import load_sequences
from evpose_sdk.datasets.track_samples import FRAMES, cut_sequence
from evpose_sdk.datasets.tracks import VIEWS, load_tracks
from evpose_sdk.evaluation.scores import Scores
from evpose_sdk.models.lifters import CausalLifter, PaperLifter

_BATCH = 256


def aligned(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each pose moved, turned and scaled to lie nearest to the true one, but not mirrored."""
    middle = true.mean(axis=1, keepdims=True)
    found = found - found.mean(axis=1, keepdims=True)
    left, stretch, right = np.linalg.svd(found.transpose(0, 2, 1) @ (true - middle))
    handedness = np.sign(np.linalg.det(left @ right))
    left[..., -1] *= handedness[:, None]
    stretch[:, -1] *= handedness
    scale = stretch.sum(axis=1) / ((found**2).sum(axis=(1, 2)) + 1e-12)
    return scale[:, None, None] * found @ left @ right + middle


def evaluate_paper_lifter(model: PaperLifter, data: Path) -> Scores:
    scores = Scores(
        JOINTS if model.joints == JOINT_COUNT else [f"joint {n}" for n in range(model.joints)]
    )
    for sequence in load_sequences(data, model.joints):
        frames = np.arange(len(sequence.joints))
        for middles in np.split(frames, frames[_BATCH::_BATCH]):
            samples = sequence.windows(middles, model.frames)
            found, true = model.infer(samples["input"])[0], samples["joints"]
            scores.add("3D mm", sequence.action, 1000 * np.linalg.norm(found - true, axis=-1))
            scores.add(
                "aligned mm",
                sequence.action,
                1000 * np.linalg.norm(aligned(found, true) - true, axis=-1),
            )
    return scores


def evaluate_causal_lifter(model: CausalLifter, data: Path) -> Scores:
    scores = Scores(JOINTS)
    for track in load_tracks(data):
        for start, own in product(range(0, len(track.xyz) - FRAMES + 1, FRAMES), range(VIEWS)):
            for name, views in (("one view", [own]), ("two views", [own, (own + 1) % VIEWS])):
                scores.add("3D mm", name, model.errors(cut_sequence(track, views, start, None))[0])
    return scores
