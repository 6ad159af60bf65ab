"""Compares every output of an exported detector with the PyTorch model that it came from."""

import time
from dataclasses import dataclass

import numpy as np

from evpose.model.engines import Engine
from evpose.skeleton import MIRROR
from evpose_sdk.models.base import Detector, read_detections

_FP32_SHIFT_PX = 0.05
_LOW_PRECISION_SHIFT_PX = 1.0
_LOW_PRECISION_SHIFT_SHARE = 0.1  # of the model's own error, where that allows more
_MOST_ADDED_ERROR = 0.02
_FP32_CHANGE, _LOW_PRECISION_CHANGE = 0.005, 0.2


@dataclass(frozen=True)
class Parity:
    #: The mean and the median distance from PyTorch's joints.
    mean_px: float
    median_px: float
    #: PyTorch's mean error against the labels, and the share by which it grew. None without labels.
    error_px: float | None
    added_error: float | None
    #: The median share by which each other output differs. NaN if any of its values is not finite.
    changes: dict[str, float]
    latency_ms: float  #: for each ROI

    def holds_for(self, precision: str) -> bool:
        most_change = _FP32_CHANGE if precision == "fp32" else _LOW_PRECISION_CHANGE
        if not all(change <= most_change for change in self.changes.values()):
            return False
        if precision == "fp32":
            return self.mean_px <= _FP32_SHIFT_PX
        most_px = max(_LOW_PRECISION_SHIFT_PX, _LOW_PRECISION_SHIFT_SHARE * (self.error_px or 0))
        return self.median_px <= most_px and (self.added_error or 0) < _MOST_ADDED_ERROR

    def __str__(self) -> str:
        added = "" if self.added_error is None else f", error {self.added_error:+.1%}"
        shift = f"{self.mean_px:.3f} px from PyTorch (median {self.median_px:.3f})"
        others = f"other outputs within {np.max(list(self.changes.values())):.1%}"
        return f"{shift}{added}, {others}, {self.latency_ms:.2f} ms"


class Reference:
    def __init__(self, model: Detector, samples: np.ndarray) -> None:
        self._spec, self._samples = model.spec, samples
        self._detections = np.concatenate(
            [read_detections(model.spec, model.infer(pair)) for pair in self._batches(2)]
        )

    def compare(self, engine: Engine, rows: int = 2) -> Parity:
        """Run the samples `rows` at a time, or as many as the engine takes."""
        (inputs,), parts, seconds = engine.inputs, [], []
        for batch in self._batches(min(rows, len(inputs))):
            inputs[: len(batch)] = batch
            began = time.perf_counter()
            outputs = engine.run(len(batch))
            seconds.append((time.perf_counter() - began) / len(batch))
            parts.append(read_detections(self._spec, outputs)[: len(batch)])
        true, labels = self._detections, self._samples["joints"]
        found = self._facing(np.concatenate(parts), true["joints"])
        shifts, before, added = self._apart(found["joints"], true["joints"]), None, None
        if np.isfinite(labels).any():
            after, before = (self._error(one, labels) for one in (found, true))
            added = after / before - 1
        # Log-odds near zero are compared as differences, and larger ones as ratios.
        changes = {
            name: _median_change(found[name], true[name], floor)
            for name, floor in (("errors", 0), ("presence", 1), ("swapped", 1))
        }
        latency_ms = 1000 * float(np.median(seconds))
        return Parity(
            float(shifts.mean()), float(np.median(shifts)), before, added, changes, latency_ms
        )

    def _batches(self, rows: int) -> list[np.ndarray]:
        return np.split(self._samples["input"], range(rows, len(self._samples), rows))

    def _apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm((first - second) * self._samples["box_px"][:, None], axis=-1)

    def _facing(self, detections: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """Left and right count either way round, since the Tracker settles them over time."""
        mirrored = detections.copy()
        for name in ("joints", "errors"):
            mirrored[name] = detections[name][:, MIRROR]
        mirrored["swapped"] *= -1
        misses = [
            np.nansum(self._apart(one["joints"], joints), 1) for one in (mirrored, detections)
        ]
        return np.where(misses[0] < misses[1], mirrored, detections)

    def _error(self, detections: np.ndarray, labels: np.ndarray) -> float:
        return float(np.nanmean(self._apart(self._facing(detections, labels)["joints"], labels)))


def _median_change(found: np.ndarray, true: np.ndarray, floor: float) -> float:
    changes = np.abs(found - true) / (np.abs(true) + floor)
    return float(np.median(changes)) if np.isfinite(changes).all() else np.nan
