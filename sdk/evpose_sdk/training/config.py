"""The settings of a training run, from YAML files, presets and the command line."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic import ValidationError as Invalid

from evpose._util.text import read_document
from evpose.errors import EvposeError


class ConfigError(EvposeError):
    """Training settings that cannot be used."""


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = "gridnet"
    options: dict[str, Any] = {}
    init: Path | None = None
    out: Path = Path("runs/model")

    data: Path | None = None
    val_data: Path | None = None
    simulated_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    motion: Path | None = None
    val_motion: Path | None = None

    steps: PositiveInt = 32_768
    #: Passes over `data`. If this is set, `steps` follows from it.
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 96
    optimiser: Literal["muon", "adam", "amsgrad"] = "muon"
    learning_rate: PositiveFloat = 2e-3
    schedule: Literal["linear", "steps", "exponential"] = "linear"
    mixed_precision: bool = True
    average_weights: bool = True
    seed: NonNegativeInt = 0

    workers: NonNegativeInt = 1
    threads: PositiveInt | None = None
    chunk_steps: PositiveInt = 64
    mixed_chunks: PositiveInt = 8
    val_samples: PositiveInt = 3072
    save_every: PositiveInt = 512


#: The settings that may change when a run is resumed, since the weights do not depend on them.
INCIDENTAL = {"out", "workers", "threads", "save_every"}


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("presets/*.yaml"))}


def load_config(
    source: str | None, overrides: dict[str, Any], changes: Sequence[str] = ()
) -> Config:
    """`source` is a YAML file or a preset's name. `changes` are `[options.]key=value`."""
    settings = _read(source) if source else {}
    overrides = dict(overrides)
    for change in changes:
        key, _, text = change.partition("=")
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            value = text
        if key.startswith("options."):
            settings["options"] = {
                **settings.get("options", {}),
                key.removeprefix("options."): value,
            }
        else:
            overrides[key] = value
    if "steps" in overrides:
        settings.pop("epochs", None)
    return make_config({**settings, **overrides})


def _read(source: str) -> dict[str, Any]:
    path = presets().get(source, Path(source))
    if not path.exists():
        raise ConfigError(f"{source} is neither a file nor one of {', '.join(presets())}.")
    settings = read_document(path, ConfigError) or {}
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} must hold lines of the form 'setting: value'.")
    return settings


def make_config(settings: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(settings)
    except Invalid as invalid:
        problems = []
        for error in invalid.errors():
            key = str(error["loc"][0])
            if error["type"] == "extra_forbidden":
                (nearest,) = difflib.get_close_matches(key, Config.model_fields, 1, 0)
                problems.append(f"There is no setting '{key}'. Did you mean '{nearest}'?")
            else:
                problems.append(f"{key}: {error['msg']}, not {error['input']!r}.")
        raise ConfigError(" ".join(problems)) from None
