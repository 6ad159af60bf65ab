"""The first paper's detector: any point backbone, then ES-Seq, ETSC and SimDR.

Features are (batch, channels, points, 1), since convolutions are what back ends run fastest.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from evpose.frontend.raster.points import WINDOW_AS_PIXELS
from evpose.model.spec import PointSpec
from evpose.skeleton import JOINT_COUNT
from evpose_sdk.models.base import Batch, Detector
from evpose_sdk.models.steps import PoolSlices

JOINT_FEATURES = 128
_PIXELS_PER_UNIT = 64


def pointwise(inputs: int, outputs: int, bias: bool = False) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=bias), nn.BatchNorm2d(outputs))


class Backbone(nn.Module):
    """`forward` takes (batch, 5, points, 1), and gives features of `width` for the points left."""

    width: int
    #: Whether the baseline pools by the maximum as well as by the mean.
    pools_max = True
    #: If it keeps only some points, they are the first of so many in farthest-point order.
    farthest = 0
    #: That of the LeakyReLU that its features still need.
    slope = 1.0
    #: The convolution with batch norm that takes most of its time, if one does.
    widest_layer: str | None = None

    def head(self, inputs: int) -> nn.Module:
        """From the pooled features to `JOINT_FEATURES` for each joint."""
        raise NotImplementedError


class ETSC(nn.Module):
    """Event temporal slice convolution, on tokens (batch, channels, slices, 1)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(width, width // 2, (3, 1), padding=(1, 0), bias=False),
            nn.BatchNorm2d(width // 2),
            nn.ReLU(),
            nn.Conv2d(width // 2, width, (3, 1), padding=(2, 0), dilation=(2, 1), bias=False),
            nn.BatchNorm2d(width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.branch(tokens)


class SliceTokens(nn.Module):
    """ES-Seq for points in any order: each time slice's maximum, or zero if it has no points."""

    def __init__(self, slices: int) -> None:
        super().__init__()
        self._slices = slices

    def forward(self, features: Tensor, times: Tensor) -> Tensor:
        starts = torch.arange(self._slices, device=features.device) / self._slices
        member = ((times >= starts) & (times < starts + 1 / self._slices)).to(features.dtype)
        tokens = (features * member + (member - 1) * 1e4).amax(2, keepdim=True)
        return (tokens * member.amax(2, keepdim=True)).transpose(2, 3)


class PointDetector(Detector):
    """Without `temporal` and `edges` it is the paper's baseline."""

    output_names = ("x_logits", "y_logits")
    # In fp16 the nearest points would be as near as each other, and times would change slices.
    kept_in_fp32 = ("nearest", "slice_tokens")
    # Coordinates, too, span more than a byte can tell apart.
    kept_in_float = (*kept_in_fp32, "x_bins", "y_bins", "backbone.layers.0", "embed.0")
    largest_batch = 8  # a point cloud is a camera's whole view
    export_samples = 128
    spec: PointSpec
    scales: Tensor
    centre: Tensor

    def __init__(
        self,
        backbone: Backbone,
        temporal: bool = True,
        edges: bool = True,
        sigma: float = PointSpec.sigma,
    ) -> None:
        super().__init__()
        spec = PointSpec(farthest=backbone.farthest, sigma=sigma)
        self.spec = spec if edges else replace(spec, edge_gain=0.0)
        self.backbone, self.pool = backbone, PoolSlices(backbone.slope)
        self.slice_tokens = SliceTokens(spec.slices)
        self.widest_layer = backbone.widest_layer and f"backbone.{backbone.widest_layer}"
        self.etsc = ETSC(backbone.width) if temporal else None
        self._pools_max = backbone.pools_max or temporal
        self.head = backbone.head(backbone.width * (1 + self._pools_max + temporal))
        self.x_bins, self.y_bins = (nn.Linear(JOINT_FEATURES, bins) for bins in spec.grid)
        scales = torch.tensor([1, 1, WINDOW_AS_PIXELS, 6, 6]) / _PIXELS_PER_UNIT
        centre = torch.tensor([spec.grid[0] / 2, spec.grid[1] / 2, 0.5, 0, 0])
        self.register_buffer("scales", scales.view(5, 1, 1), persistent=False)
        self.register_buffer("centre", centre.view(5, 1, 1), persistent=False)

    @property
    def conventions(self) -> dict[str, Any]:
        return {"sigma": self.spec.sigma}

    def output_layers(self) -> list[nn.Module]:
        return [self.x_bins, self.y_bins]

    def forward(self, clouds: Tensor) -> tuple[Tensor, Tensor]:
        points = clouds.reshape(-1, self.spec.points, 1, 5).permute(0, 3, 1, 2)
        features = self.backbone((points - self.centre) * self.scales)
        _, width, count, _ = features.shape
        if self.spec.farthest:
            tokens = self.slice_tokens(features, points[:, 2:3, :count])
            peaks = means = features
        else:
            # The points lie slice after slice, in equal numbers.
            shape = (-1, self.spec.slices, count // self.spec.slices, width)
            slices = features.permute(0, 2, 3, 1).reshape(shape)
            peaks, means = (pooled.transpose(1, 2)[..., None] for pooled in self.pool(slices))
            tokens = peaks
        pooled = [peaks.amax(2, keepdim=True)] * self._pools_max + [means.mean(2, keepdim=True)]
        if self.etsc:
            pooled.append(self.etsc(tokens).mean(2, keepdim=True))
        joints = self.head(torch.cat(pooled, 1)).reshape(-1, JOINT_COUNT, JOINT_FEATURES)
        return self.x_bins(joints), self.y_bins(joints)

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        """SimDR: each axis's divergence from a Gaussian, or from a flat line if nobody is there."""
        joints = batch["joints"]
        empty = (batch["present"] == 0)[:, None]
        weights = ((joints > 0) & (joints < 1)).all(-1) | empty
        total = joints.new_zeros(())
        for logits, shares in zip(outputs, joints.nan_to_num().unbind(-1), strict=True):
            bins = torch.arange(logits.shape[-1], device=logits.device) + 0.5
            offsets = (bins - shares[..., None] * len(bins)) / self.spec.sigma
            target = (-0.5 * offsets**2 * ~empty[..., None]).log_softmax(-1)
            divergence = (target.exp() * (target - logits.float().log_softmax(-1))).sum(-1)
            total = total + (divergence * weights).mean()
        return total
