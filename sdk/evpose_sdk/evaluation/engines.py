"""Lets the runtime's stages run a PyTorch model, so that what is scored is what runs."""

import numpy as np
import torch

from evpose.model.bundle import DEFAULT_MODEL, Bundle
from evpose.model.engines import Engine, Engines
from evpose_sdk.models.base import Detector


class TorchEngine:
    def __init__(self, model: Detector, views: int) -> None:
        self._model = model
        self.inputs: list[np.ndarray] = [np.zeros((views, *model.spec.shape), model.spec.dtype)]

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        return self._model.infer(self.inputs[0][:rows])


class TorchEngines(Engines):
    """A checkpoint's detector, with the shipped lifter."""

    def __init__(self, model: Detector) -> None:
        super().__init__(Bundle.load(DEFAULT_MODEL), "cpu", 1)
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu")
        self.detector, self.backend = model.spec, "torch"
        self._engine = TorchEngine(self._model, 1)

    def detectors(self, count: int) -> list[Engine]:
        return [self._engine]
