"""Checkpoints: a model's recipe and weights, and optionally the state of its training."""

import pickle
from pathlib import Path
from typing import Any

import torch

from evpose._util.files import PathLike, replacing
from evpose.errors import ModelError
from evpose.model.migrations import UNSTATED_CONVENTIONS
from evpose_sdk.models import build_model
from evpose_sdk.models.base import Model

FORMAT_VERSION = 3
DEFAULT_CHECKPOINT = Path(__file__).parent / "assets" / "default.ckpt"

# What a recipe left unsaid, up to each version.
_UNSTATED: dict[int, dict[str, dict[str, Any]]] = {
    1: {"gridnet": {"crop_width": 128}, "stunet-causal": {"stereo": False}},
    2: {
        "gridnet": UNSTATED_CONVENTIONS["surfaces"],
        **dict.fromkeys(("pointnet", "dgcnn", "point-transformer"), UNSTATED_CONVENTIONS["points"]),
    },
}


def save_checkpoint(model: Model, path: PathLike, training: dict[str, Any] | None = None) -> None:
    stored = {
        "evpose_checkpoint": FORMAT_VERSION,
        "recipe": model.recipe | model.conventions,
        "weights": model.state_dict(),
        "training": training,
    }
    with replacing(path) as file:
        torch.save(stored, file)


def read_checkpoint(path: PathLike) -> dict[str, Any]:
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        version = stored["evpose_checkpoint"]
        for old in range(version, FORMAT_VERSION):
            stored["recipe"] = _UNSTATED[old].get(stored["recipe"]["name"], {}) | stored["recipe"]
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise ModelError(
            f"{path} is not an evpose checkpoint, or is damaged. "
            "Give a .ckpt from evpose-train or save_checkpoint."
        ) from error
    if version > FORMAT_VERSION:
        raise ModelError(f"{path} was written by a newer evpose. Upgrade evpose to load it.")
    return stored


def load_checkpoint(path: PathLike) -> Model:
    """Return the stored model, in evaluation mode. `default` is the shipped detector."""
    stored = read_checkpoint(DEFAULT_CHECKPOINT if str(path) == "default" else path)
    try:
        model = build_model(**stored["recipe"])
        model.load_state_dict(stored["weights"])
    except (RuntimeError, KeyError) as error:
        raise ModelError(f"{path} is damaged: its weights do not fit its model.") from error
    return model.eval()
