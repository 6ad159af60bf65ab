"""The lifters: the second paper's, and the small causal one that the runtime streams."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from evpose.errors import ModelError
from evpose.lifting.features import FEATURES, MISSES, TO_MIRROR, USUAL_ERROR
from evpose.lifting.lifter import USUAL_HEIGHT
from evpose.model.spec import LIFTER_OUTPUTS, LifterSpec
from evpose.skeleton import BONES, JOINT_COUNT
from evpose_sdk.models.base import Batch, Model
from evpose_sdk.models.stunet import Skeleton, STUNet, TemporalNet

#: The causal lifter learns from sequences with this much time between poses, and from the
#: last of every so many.
STEP_MS, STRIDE = 20.0, 3

_GATES = MISSES - TO_MIRROR
#: Misses of more than so many usual errors count for less and less.
_HOPELESS = 8.0
#: The log-odds that a sample has its sides swapped. The votes leave this out: they are evidence.
_SWAPPED_PRIOR = -2.0

#: By their number of joints: evpose's, HumanEva's and Human3.6M's.
SKELETONS = {
    13: Skeleton(
        tuple((first, second) for first, second in BONES.tolist()),
        ((0, 1, 2, 5, 6), (3, 7), (4, 8), (9, 11), (10, 12)),
    ),
    15: Skeleton(
        tuple(enumerate([0, 1, 2, 3, 1, 5, 6, 0, 8, 9, 0, 11, 12, 1], 1)),
        ((0, 1, 14), (2, 3, 4), (5, 6, 7), (8, 9, 10), (11, 12, 13)),
    ),
    17: Skeleton(
        tuple(enumerate([0, 1, 2, 0, 4, 5, 0, 7, 8, 9, 8, 11, 12, 8, 14, 15], 1)),
        ((0, 7, 8, 9, 10), (1, 2, 3), (4, 5, 6), (11, 12, 13), (14, 15, 16)),
    ),
}

# For each receptive field: the widths, the temporal layers, and where the graph is pooled.
_PAPER = {
    27: ((392, 784, 1568), 3, (1, 2)),
    81: ((416, 832, 1408), 4, (1, 3)),
    243: ((472, 944, 1888), 5, (2, 4)),
}


class PaperLifter(Model):
    """From `frames` of 2D keypoints to the middle one's joints in metres, relative to the root."""

    output_names = ("joints",)
    error_unit = "mm"

    def __init__(self, frames: int = 27, joints: int = 17, scale: float = 1.0) -> None:
        super().__init__()
        if frames not in _PAPER or joints not in SKELETONS:
            raise ModelError(f"STUNet takes frames of {[*_PAPER]} and joints of {[*SKELETONS]}.")
        self.frames, self.joints = frames, joints
        widths, layers, pool_after = _PAPER[frames]
        scaled = [round(width * scale) for width in widths]
        self.net = STUNet(SKELETONS[joints], (2, 3), scaled, layers, pool_after, dropout=0.2)

    def output_layers(self) -> list[nn.Module]:
        return [self.net.head]

    def forward(self, keypoints: Tensor) -> tuple[Tensor]:
        return (self.net.middle(keypoints),)

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        return (outputs[0].float() - batch["joints"]).norm(dim=-1).mean()

    def errors(self, samples: np.ndarray) -> np.ndarray:
        return 1000 * np.linalg.norm(self.infer(samples["input"])[0] - samples["joints"], axis=-1)


class CausalLifter(Model):
    """From sequences of the runtime's features, its lifter's outputs for every third frame.

    Without `stereo` it is not shown the other view. `graph=False` and `taps=1` give the two simpler
    lifters that it is compared with.
    """

    output_names = ("lifted",)
    error_unit = "mm"
    leads: Tensor

    def __init__(
        self,
        widths: Sequence[int] = (40, 72, 128),
        taps: int = 3,
        graph: bool = True,
        stereo: bool = True,
    ) -> None:
        super().__init__()
        self.stereo = stereo
        features = FEATURES if stereo else FEATURES[: FEATURES.index("edge")]
        outputs = LIFTER_OUTPUTS if stereo else LIFTER_OUTPUTS[:-1]
        self.inputs = len(features)
        channels = (self.inputs, len(outputs) + _GATES * stereo)
        self.net = (
            STUNet(SKELETONS[JOINT_COUNT], channels, widths, 3, (1, 2), taps=taps)
            if graph
            else TemporalNet(JOINT_COUNT, channels, widths[-1], 3, taps)
        )
        nn.init.normal_(self.net.head.weight, std=0.01)
        self.spec = LifterSpec(
            tuple(nodes * width for nodes, width in self.net.layer_inputs),
            tuple(STEP_MS * 3**layer for layer in range(3)),
            features,
            outputs,
        )
        # The output that each of the gated features is added to: x, y, and four times depth.
        leads = torch.eye(len(LIFTER_OUTPUTS))[[0, 1, 2, 2, 2, 2]]
        leads[:2] /= USUAL_ERROR
        self.register_buffer("leads", leads, persistent=False)

    def output_layers(self) -> list[nn.Module]:
        return [self.net.head]

    def forward(self, poses: Tensor) -> tuple[Tensor]:
        return (self.gated(self.net(poses[..., : self.inputs]), poses[:, STRIDE - 1 :: STRIDE]),)

    def gated(self, outputs: Tensor, poses: Tensor) -> Tensor:
        """Choosing a measured place or depth is far easier to learn than reproducing it."""
        if not self.stereo:
            return outputs
        direct, gates = outputs.float().split([len(LIFTER_OUTPUTS), _GATES], -1)
        chosen = (gates - 2).sigmoid() * poses[..., TO_MIRROR:MISSES]
        return direct + chosen @ self.leads

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        lifted, known = outputs[0].float(), batch["height"].isfinite()
        across, along, height = _misses(lifted, batch)
        log_across, log_along = lifted[..., 3], lifted[..., 4]
        # The errors are learnt as Laplace scales. They do not weigh the distances, or the lifter
        # would give up on the hard poses.
        doubts = across.detach() * (-log_across).exp() + log_across
        doubts = doubts + along.detach() * (-log_along).exp() + log_along
        misses = _HOPELESS * torch.log1p(torch.hypot(across, along) / _HOPELESS)
        each = (1.5 * misses + 0.2 * doubts).mean(-1) + 15 * height
        if self.stereo:
            votes = lifted[..., 6].mean(-1) + _SWAPPED_PRIOR
            each = each + binary_cross_entropy_with_logits(
                votes, batch["swapped"], reduction="none"
            )
        return (each * known).mean()

    def errors(self, samples: np.ndarray) -> np.ndarray:
        batch = {name: torch.from_numpy(samples[name].copy()) for name in ("joints", "height")}
        across, along, _ = _misses(torch.from_numpy(self.infer(samples["input"])[0]), batch)
        millimetres = 1750 * USUAL_ERROR / USUAL_HEIGHT / batch["height"].exp()
        return (torch.hypot(across, along) * millimetres[..., None]).numpy()


def _misses(lifted: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Across and along the line of sight, in usual errors, and of the height's logarithm."""
    misses = lifted[..., :3] - batch["joints"]
    height = lifted[..., 5].mean(-1) - batch["height"].nan_to_num()
    across = (misses[..., :2].square().sum(-1) + 1e-6).sqrt()
    return across, misses[..., 2].abs() / USUAL_ERROR, height.abs()


class LifterStep(nn.Module):
    """A causal lifter's streaming form, as `evpose.model.spec.LifterSpec` describes it."""

    output_names = ("lifted", "features")

    def __init__(self, lifter: CausalLifter, views: int) -> None:
        super().__init__()
        self.lifter, self._views, self._widths = lifter, views, list(lifter.spec.widths)
        self.net = lifter.net.side_by_side(views)

    def forward(self, poses: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        """`history` is (views, 2, all widths): the older features, then the newer."""
        earlier, fresh = history.flatten(1).split(self._widths * 2, 1), []

        def taps_of(layer: int, features: Tensor) -> list[Tensor]:
            fresh.append(features.reshape(self._views, -1))
            taps = [tap.reshape_as(features) for tap in earlier[layer :: len(self._widths)]]
            return [*taps, features][-self.net.taps :]

        joints = poses.reshape(-1, self.lifter.inputs)
        lifted = self.lifter.gated(self.net.walk(joints, taps_of), joints)
        # A lifter without a past still has to take a history, and to give one.
        features = torch.cat(fresh, 1) if self.net.taps > 1 else history[:, 0]
        return lifted.view(self._views, JOINT_COUNT, -1), features
