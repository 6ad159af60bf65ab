"""Models, data, a simulator, training and evaluation for evpose."""

from importlib import import_module
from typing import TYPE_CHECKING

from evpose.errors import needing_extra

if TYPE_CHECKING:
    from evpose_sdk.checkpoint import load_checkpoint as load_checkpoint
    from evpose_sdk.checkpoint import save_checkpoint as save_checkpoint
    from evpose_sdk.models import build_model as build_model
    from evpose_sdk.training.config import Config as Config
    from evpose_sdk.training.loop import train as train

# Loaded on first use, so that `--help` and the simulator do not wait for torch.
_HOMES = {
    "Config": "training.config",
    "build_model": "models",
    "load_checkpoint": "checkpoint",
    "save_checkpoint": "checkpoint",
    "train": "training.loop",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'evpose_sdk' has no attribute {name!r}")
    with needing_extra("train", name):
        return getattr(import_module(f"evpose_sdk.{_HOMES[name]}"), name)
