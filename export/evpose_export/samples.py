"""The inputs that calibrate a quantiser, and the others that verify the result."""

from functools import partial
from pathlib import Path

import numpy as np

from evpose.errors import SourceError
from evpose.io.sources import open_source
from evpose.replay import slices
from evpose.tracker import Tracker
from evpose_sdk.evaluation.engines import TorchEngines
from evpose_sdk.models.base import Detector
from evpose_sdk.samples import sample_dtype
from evpose_sdk.training.data import Draw, draw_samples
from evpose_sdk.training.supplies import detector_supply

_STEP_US = 20_000
_KEPT_EVERY = 5
_SAMPLES_A_DRAW = 6


def samples_for(model: Detector, data: str | None, count: int) -> np.ndarray:
    """From the simulator, a folder of labelled recordings, or any one recording."""
    if data and not (Path(data).is_dir() and any(Path(data).rglob("*.npz"))):
        return _from_recording(model, data, count)
    draw = detector_supply(model.spec, Path(data) if data else None, None, 0.0)
    return draw_samples(partial(_few_with_someone, draw), count, [0])


def _few_with_someone(draw: Draw, rng: np.random.Generator) -> np.ndarray:
    samples = draw(rng)
    return rng.permutation(samples[samples["present"] == 1])[:_SAMPLES_A_DRAW]


def _from_recording(model: Detector, name: str, count: int) -> np.ndarray:
    """What the detector is shown as it follows someone through the recording."""
    source, engines = open_source(name), TorchEngines(model)
    samples = np.zeros(count, sample_dtype(model.spec))
    samples["joints"], samples["box_px"] = np.nan, source.size[1]
    (engine,), followed = engines.detectors(1), 0
    tracker = Tracker(model=engines, rate_hz=10**6 / _STEP_US, size=source.size)
    for camera, events, until_us in slices([source], _STEP_US):
        if any(pose.state == "tracked" for pose in tracker.push(camera, events, until_us)):
            samples["input"][followed // _KEPT_EVERY] = engine.inputs[0][0]
            followed += 1
        if followed == count * _KEPT_EVERY:
            break
    if followed < 16 * _KEPT_EVERY:
        raise SourceError(
            f"{name} shows someone moving for under 2 s, which is too little to calibrate on."
        )
    return samples[: followed // _KEPT_EVERY]
