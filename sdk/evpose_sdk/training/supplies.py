"""Where each kind of model gets its samples."""

from functools import partial
from pathlib import Path

import numpy as np

from evpose._util.files import reading_npz
from evpose.model.spec import InputSpec
from evpose.recording import LabelledRecording
from evpose_sdk.datasets.folders import find_recordings
from evpose_sdk.datasets.sequences import draw_windows, load_sequences
from evpose_sdk.datasets.track_samples import draw_sequence
from evpose_sdk.datasets.tracks import load_tracks
from evpose_sdk.models.base import Detector, Model
from evpose_sdk.models.lifters import PaperLifter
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
            detector_supply(model.spec, config.data, config.motion, config.simulated_share),
            detector_supply(model.spec, config.val_data, config.val_motion, 0.0),
        )
    if not (config.data and config.val_data):
        raise ConfigError("A lifter needs data and val_data. evpose-data makes both.")
    if isinstance(model, PaperLifter):
        return _window_supply(model, config.data, True), _window_supply(
            model, config.val_data, False
        )
    return (
        partial(draw_sequence, load_tracks(config.data), True),
        partial(draw_sequence, load_tracks(config.val_data), False),
    )


def in_steps(config: Config) -> Config:
    """The same settings, with `steps` worked out from `epochs`."""
    if config.epochs is None:
        return config
    if config.data is None:
        raise ConfigError(
            "epochs count passes over data. Give --data, or --steps for simulated people."
        )
    labels = 0
    for file in find_recordings(config.data):
        with reading_npz(file, ()) as stored:
            labels += (
                stored["lengths"].sum()
                if "lengths" in stored
                else len(stored.get("label_t_us", ()))
            )
    return config.model_copy(
        update={"steps": max(int(config.epochs * labels) // config.batch_size, 1)}
    )


def _window_supply(model: PaperLifter, data: Path, vary: bool) -> Draw:
    sequences = load_sequences(data, model.joints)
    return partial(
        draw_windows, sequences, np.cumsum([len(s.joints) for s in sequences]), model.frames, vary
    )


def detector_supply(spec: InputSpec, data: Path | None, motion: Path | None, share: float) -> Draw:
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
