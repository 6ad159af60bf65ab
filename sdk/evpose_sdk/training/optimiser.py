"""The two ways to step: Adam alone, or Muon for the hidden layers' matrices."""

from typing import Any

import torch
from torch import Tensor, nn

from evpose_sdk.models.base import Model

_WEIGHT_DECAY = 0.05


def _as_matrix(weight: Tensor) -> Tensor:
    """A view, for convolutions that are stored channels-last."""
    return weight.movedim(1, -1).view(len(weight), -1)


class Optimiser:
    def __init__(self, model: Model, kind: str) -> None:
        outputs = model.output_layers()
        self._hidden = [
            layer.weight
            for layer in model.modules()
            if kind == "muon" and isinstance(layer, nn.Conv2d | nn.Linear) and layer not in outputs
        ]
        self._matrices = [_as_matrix(weight.detach()) for weight in self._hidden]
        rest = [p for p in model.parameters() if all(p is not weight for weight in self._hidden)]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(rest, amsgrad=kind == "amsgrad", fused=True)
        ]
        if self._hidden:
            self._parts.append(
                torch.optim.Muon(
                    self._matrices, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
                )
            )

    def step(self, learning_rate: float) -> None:
        for weight, matrix in zip(self._hidden, self._matrices, strict=True):
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
