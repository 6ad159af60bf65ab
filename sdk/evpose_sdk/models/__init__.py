"""The detectors and lifters, by name."""

from collections.abc import Callable
from typing import Any

from evpose.errors import ModelError
from evpose_sdk.models.backbones import DGCNN, PointNet, PointTransformer
from evpose_sdk.models.base import Model
from evpose_sdk.models.gridnet import GridNet
from evpose_sdk.models.lifters import CausalLifter, PaperLifter
from evpose_sdk.models.points import PointDetector

MODELS: dict[str, Callable[..., Model]] = {
    "gridnet": GridNet,
    "pointnet": lambda **options: PointDetector(PointNet(), **options),
    "dgcnn": lambda **options: PointDetector(DGCNN(), **options),
    "point-transformer": lambda **options: PointDetector(PointTransformer(), **options),
    "stunet": PaperLifter,
    "stunet-causal": CausalLifter,
}


def build_model(name: str = "gridnet", **options: Any) -> Model:
    """Make an untrained model."""
    if name not in MODELS:
        raise ModelError(f"There is no model called '{name}'. Choose from {', '.join(MODELS)}.")
    try:
        model = MODELS[name](**options)
    except TypeError as error:
        raise ModelError(f"Wrong options for the model '{name}': {error}") from error
    model.recipe = {"name": name, **options}
    return model
