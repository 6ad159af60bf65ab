"""Compares an exported detector with the PyTorch model that it came from."""

import time
from dataclasses import dataclass

import numpy as np

from evpose.model.engines import Engine
from evpose.skeleton import MIRROR
from evpose_sdk.models.base import Detector, read_joints

_FP32_SHIFT_PX = 0.05
_LOW_PRECISION_SHIFT_PX = 1.0
_LOW_PRECISION_SHIFT_SHARE = 0.1  # of the model's own error, where that allows more
_MOST_ADDED_ERROR = 0.02


@dataclass(frozen=True)
class Parity:
    #: The mean and the median distance from PyTorch's joints.
    mean_px: float
    median_px: float
    #: PyTorch's mean error against the labels, and the share by which it grew. None without labels.
    error_px: float | None
    added_error: float | None
    latency_ms: float  #: for each view

    def holds_for(self, precision: str) -> bool:
        if precision == "fp32":
            return self.mean_px <= _FP32_SHIFT_PX
        most_px = max(_LOW_PRECISION_SHIFT_PX, _LOW_PRECISION_SHIFT_SHARE * (self.error_px or 0))
        return self.median_px <= most_px and (self.added_error or 0) < _MOST_ADDED_ERROR

    def __str__(self) -> str:
        added = "" if self.added_error is None else f", error {self.added_error:+.1%}"
        shift = f"{self.mean_px:.3f} px from PyTorch (median {self.median_px:.3f})"
        return f"{shift}{added}, {self.latency_ms:.2f} ms"


class Reference:
    def __init__(self, model: Detector, samples: np.ndarray) -> None:
        self._spec, self._samples = model.spec, samples[: len(samples) // 2 * 2]
        pairs = self._samples["input"].reshape(-1, 2, *model.spec.shape)
        self._joints = np.concatenate(
            [read_joints(model.spec, model.infer(pair)) for pair in pairs]
        )

    def compare(self, engine: Engine) -> Parity:
        (inputs,), found, seconds = engine.inputs, [], []
        for batch in self._samples["input"].reshape(-1, *inputs.shape):
            inputs[:] = batch
            began = time.perf_counter()
            outputs = engine.run()
            seconds.append(time.perf_counter() - began)
            found.append(read_joints(self._spec, outputs))
        joints, labels = np.concatenate(found), self._samples["joints"]
        shifts, before, added = self._apart(joints, self._joints), None, None
        if np.isfinite(labels).any():
            after, before = (self._error(one, labels) for one in (joints, self._joints))
            added = after / before - 1
        latency_ms = 1000 * float(np.median(seconds)) / len(inputs)
        return Parity(float(shifts.mean()), float(np.median(shifts)), before, added, latency_ms)

    def _apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Left and right count either way round, since the Tracker settles them over time."""
        box = self._samples["box_px"][:, None]
        direct, mirrored = (
            np.linalg.norm((one - second) * box, axis=-1) for one in (first, first[:, MIRROR])
        )
        return np.where((np.nansum(mirrored, 1) < np.nansum(direct, 1))[:, None], mirrored, direct)

    def _error(self, joints: np.ndarray, labels: np.ndarray) -> float:
        return float(np.nanmean(self._apart(joints, labels)))
