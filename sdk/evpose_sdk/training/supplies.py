"""Where each kind of model gets its samples."""

from functools import partial
from pathlib import Path

import numpy as np

from evpose.recording import LabelledRecording
from evpose.spec import InputSpec
from evpose_sdk.datasets.folders import find_recordings
from evpose_sdk.datasets.tracks import draw_sequence, load_tracks
from evpose_sdk.models.base import Detector, Model
from evpose_sdk.samples import cut_samples
from evpose_sdk.sim.mocap import MotionLibrary
from evpose_sdk.sim.variety import random_recording
from evpose_sdk.training.config import Config, ConfigError
from evpose_sdk.training.data import Draw


def supplies(model: Model, config: Config) -> tuple[Draw, Draw]:
    """Return what to train on, and what to validate on."""
    if config.data and not config.val_data:
        raise ConfigError(
            "Set val_data beside data, to other people or sessions: it chooses the best checkpoint."
        )
    if isinstance(model, Detector):
        return (
            _detector_supply(model.spec, config.data, config.motion, config.simulated_share),
            _detector_supply(model.spec, config.val_data, config.val_motion, 0.0),
        )
    if not (config.data and config.val_data):
        raise ConfigError("A lifter needs data and val_data. evpose-data makes both.")
    return (
        partial(draw_sequence, load_tracks(config.data), True),
        partial(draw_sequence, load_tracks(config.val_data), False),
    )


def _detector_supply(spec: InputSpec, data: Path | None, motion: Path | None, share: float) -> Draw:
    library = MotionLibrary.load(motion) if motion else None
    return partial(_draw_events, spec, find_recordings(data) if data else [], library, share)


def _draw_events(
    spec: InputSpec,
    files: list[Path],
    library: MotionLibrary | None,
    simulated_share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    if files and rng.random() >= simulated_share:
        return cut_samples(LabelledRecording.load(files[rng.integers(len(files))]), spec, rng)
    return cut_samples(random_recording(library, rng), spec, rng)
