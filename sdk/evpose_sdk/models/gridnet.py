"""The default detector: a small U-Net on a crop of event counts at four time scales."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from evpose.model.spec import SurfaceSpec
from evpose.skeleton import JOINT_COUNT, MIRROR
from evpose_sdk.models.base import Batch, Detector, folded

_LEVELS_PER_UNIT = 64
_PATCH = 4


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = 0 if kernel == stride else kernel // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs)
    )


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return _conv(inputs, outputs, kernel, stride).append(nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_layer(width, width), _conv(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.branch(features))


class _Rise(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow, self.mix = _conv(coarse, fine, 1), _layer(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        coarse = self.narrow(coarse)
        if self.training:
            return self.mix(fine + functional.interpolate(coarse, scale_factor=2.0))
        # Back ends copy whole cells faster than they resize.
        _, width, rows, columns = coarse.shape
        cells = coarse.permute(0, 2, 3, 1).reshape(-1, rows * columns, width)
        sources = [[y // 2 * columns + x // 2 for x in range(2 * columns)] for y in range(2 * rows)]
        return self.mix(fine + cells[:, torch.tensor(sources)].permute(0, 3, 1, 2))


class GridNet(Detector):
    """`maps` is (views, 4·13, 16, width / 8): each cell's weight, offset and spread for a joint."""

    output_names = ("maps", "flags")
    kept_in_float = ("maps", "flags")
    largest_batch = 128  # 16 people in 8 cameras
    export_samples = 512
    spec: SurfaceSpec

    def __init__(
        self,
        widths: tuple[int, int, int, int] = (32, 64, 128, 160),
        crop_width: int = 96,
        empty_level: int = SurfaceSpec.empty_level,
        vote_reach: float = SurfaceSpec.vote_reach,
        vote_spreads: tuple[float, float] = SurfaceSpec.vote_spreads,
    ) -> None:
        super().__init__()
        self.spec = SurfaceSpec(
            width=crop_width,
            empty_level=empty_level,
            vote_reach=vote_reach,
            vote_spreads=(vote_spreads[0], vote_spreads[1]),
        )
        stem, fine, middle, coarse = widths
        self.fine = nn.Sequential(
            _layer(self.spec.shape[-1], stem, _PATCH, _PATCH),
            _layer(stem, fine, 3, 2),
            _layer(fine, fine),
        )
        self.middle = nn.Sequential(_layer(fine, middle, 3, 2), _Residual(middle))
        self.coarse = nn.Sequential(_layer(middle, coarse, 3, 2), _Residual(coarse))
        self.to_middle, self.to_fine = _Rise(coarse, middle), _Rise(middle, fine)
        self.maps = nn.Conv2d(fine, 4 * JOINT_COUNT, 1)
        self.flags = nn.Conv2d(coarse, 2, (self.spec.side // 32, crop_width // 32))
        for head in (self.maps, self.flags):
            nn.init.normal_(head.weight, std=0.01)

    @property
    def conventions(self) -> dict[str, Any]:
        names = ("empty_level", "vote_reach", "vote_spreads")
        return {name: getattr(self.spec, name) for name in names}

    def output_layers(self) -> list[nn.Module]:
        return [self.maps, self.flags]

    def forward(self, surfaces: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine[2](self.fine[1](self._patches(surfaces.float() * (1 / _LEVELS_PER_UNIT))))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        features = self.to_fine(self.to_middle(coarse, middle), fine)
        # A reshape here would be quantised, and the flags with it.
        return self.maps(features), self.flags(coarse).squeeze((2, 3))

    def _patches(self, image: Tensor) -> Tensor:
        if self.training:
            return self.fine[0](image.permute(0, 3, 1, 2))
        # Four channels are too few to fill a vector, so a patch's columns count as channels too.
        convolution, norm, _ = self.fine[0].children()
        assert isinstance(convolution, nn.Conv2d)
        gain, bias = folded(norm)
        weight = (convolution.weight * gain.view(-1, 1, 1, 1)).permute(0, 3, 1, 2).flatten(1, 2)
        strips = image.reshape(-1, self.spec.side, self.spec.width // _PATCH, weight.shape[1])
        strips = strips.permute(0, 3, 1, 2)
        return functional.conv2d(strips, weight[..., None], bias, (_PATCH, 1)).relu()

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        joints, present = batch["joints"], batch["present"]
        maps, flags = (output.float() for output in outputs)
        direct, mirrored = _log_likelihoods(
            self.spec, maps, torch.stack([joints, joints[:, MIRROR]])
        )
        known = joints.isfinite().all(-1)
        # A body looks much the same from the front and from behind. So a pose may be mirrored as a
        # whole: the maps commit to one reading, and a flag says whether it is the wrong one.
        place = -torch.logaddexp(direct, mirrored).sum()

        targets = torch.stack([present.nan_to_num(), (mirrored - direct).detach().sigmoid()], 1)
        weights = torch.stack([0.5 * present.isfinite(), 0.5 * known.any(1)], 1)
        verdicts = functional.binary_cross_entropy_with_logits(flags, targets, weights)
        return place / (JOINT_COUNT * len(joints)) + 2 * verdicts


def votes_of(spec: SurfaceSpec, maps: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each cell's logit, place and spread for each joint, in cells: (batch, 13, cells)."""
    rows, columns = maps.shape[-2:]
    heat, across, down, width = maps.reshape(-1, 4 * JOINT_COUNT, rows * columns).chunk(4, 1)
    y, x = maps.new_tensor([divmod(cell, columns) for cell in range(rows * columns)]).unbind(1)
    x = x + 0.5 + spec.vote_reach * functional.softsign(across)
    y = y + 0.5 + spec.vote_reach * functional.softsign(down)
    return heat, x, y, spec.vote_spreads[0] + spec.vote_spreads[1] * width.sigmoid()


def _log_likelihoods(spec: SurfaceSpec, maps: Tensor, poses: Tensor) -> Tensor:
    """Of each pose (..., batch, 13, 2), under every joint's mixture of Laplace votes."""
    rows, columns = maps.shape[-2:]
    heat, x, y, spread = votes_of(spec, maps.contiguous())
    sides = poses.new_tensor([columns, rows])
    target = (poses.nan_to_num() * sides).clamp(min=-0.7).minimum(sides + 0.7)
    miss = ((x - target[..., :1]) ** 2 + (y - target[..., 1:]) ** 2 + 1e-4).sqrt()
    each = (heat.log_softmax(-1) - 2 * spread.log() - miss / spread).logsumexp(-1)
    return (each * poses.isfinite().all(-1)).sum(-1)
