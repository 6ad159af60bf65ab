"""`evpose.detection.keypoints` as graph operations, so that a GPU sends back only the keypoints."""

import torch
from torch import Tensor, nn

from evpose.detection import keypoints
from evpose.model.spec import PointSpec, SurfaceSpec
from evpose.skeleton import JOINT_COUNT
from evpose_sdk.models.base import Detector
from evpose_sdk.models.gridnet import votes_of


class Decoded(nn.Module):
    """Gives (ROIs, 41): the fields of `keypoints.DETECTION_DTYPE`, one after another."""

    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model
        spec = model.spec
        self.decode = _Bins(spec) if isinstance(spec, PointSpec) else _Votes(spec)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.decode(*self.model(inputs))


def _joined(x: Tensor, y: Tensor, errors: Tensor, flags: Tensor) -> Tensor:
    joints = torch.cat([x, y], -1).reshape(-1, 2 * JOINT_COUNT)
    return torch.cat([joints, errors.reshape(-1, JOINT_COUNT), flags], 1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True)


class _Votes(nn.Module):
    def __init__(self, spec: SurfaceSpec) -> None:
        super().__init__()
        self._spec = spec

    def forward(self, maps: Tensor, flags: Tensor) -> Tensor:
        rows, columns = maps.shape[-2:]
        heat, vote_x, vote_y, spread = votes_of(self._spec, maps)
        heat = heat - heat.amax(-1, keepdim=True)
        weights = (keypoints.SHARPEN * heat).exp() * (heat >= -keypoints.NEGLIGIBLE_LOGIT)
        x, y = _mean(vote_x, weights), _mean(vote_y, weights)
        for _ in range(keypoints.MEDIAN_STEPS):
            miss = ((vote_x - x) ** 2 + (vote_y - y) ** 2 + 4 * spread**2).sqrt()
            x, y = _mean(vote_x, weights / miss), _mean(vote_y, weights / miss)
        return _joined(x / columns, y / rows, _mean(miss, weights) / columns, flags)


class _Bins(nn.Module):
    def __init__(self, spec: PointSpec) -> None:
        super().__init__()
        self._spec = spec

    def forward(self, x_logits: Tensor, y_logits: Tensor) -> Tensor:
        (x, x_variance), (y, y_variance) = _peak_of(x_logits), _peak_of(y_logits)
        width, height = x_logits.shape[-1], y_logits.shape[-1]
        excess = x_variance + y_variance - self._spec.sigma**2
        errors = excess.clamp(min=keypoints.LEAST_VARIANCE).sqrt() / width
        presence = keypoints.PRESENCE_GAIN * (keypoints.FLAT_ERROR - errors.mean(1))
        flags = torch.cat([presence, 0 * presence + keypoints.SIMDR_SWAPPED], 1)
        return _joined((x + 0.5) / width, (y + 0.5) / height, errors, flags)


def _peak_of(logits: Tensor) -> tuple[Tensor, Tensor]:
    bins = torch.arange(logits.shape[-1], dtype=logits.dtype)
    weights = (2 * (logits - logits.amax(-1, keepdim=True))).exp()
    middle = _mean(bins, weights**2)
    return middle, _mean((bins - middle) ** 2, weights)
