"""STUNet: a U-Net over a skeleton's graph and time. Features are (batch, time, nodes, width)."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from evpose_sdk.models.base import folded


@dataclass(frozen=True)
class Skeleton:
    edges: tuple[tuple[int, int], ...]
    #: The joints of the trunk and of each of the four limbs.
    parts: tuple[tuple[int, ...], ...]

    @property
    def joints(self) -> int:
        return sum(map(len, self.parts))


class Dense(nn.Module):
    """A linear map that all nodes share, then batch norm and a bias for each node."""

    def __init__(self, nodes: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)
        self.bias = nn.Parameter(torch.zeros(nodes, outputs))

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            mapped = self.linear(features)
            return self.norm(mapped.flatten(0, -2)).view_as(mapped) + self.bias
        # In this form the norm folds into constants when the model is exported.
        gain, bias = folded(self.norm)
        return features @ (self.linear.weight * gain[:, None]).T + (self.bias + bias)

    def repeat(self, bodies: int) -> None:
        self.bias.data = self.bias.repeat(bodies, 1)


class GraphConv(nn.Module):
    """Equations 3 and 4: one weight for a node and one for its neighbours, under a learnt mask."""

    adjacency: Tensor

    def __init__(self, adjacency: Tensor, inputs: int, outputs: int) -> None:
        super().__init__()
        degrees = adjacency.sum(1).clamp(min=1).rsqrt()
        self.register_buffer("adjacency", degrees[:, None] * adjacency * degrees, persistent=False)
        self.mask = nn.Parameter(torch.ones_like(adjacency))
        self._joined = len(adjacency) > 1
        self.dense = Dense(len(adjacency), inputs * (1 + self._joined), outputs)

    def forward(self, features: Tensor) -> Tensor:
        if self._joined:
            features = torch.cat([features, (self.adjacency * self.mask) @ features], -1)
        return self.dense(features).relu()

    def repeat(self, bodies: int) -> None:
        self.adjacency = torch.block_diag(*[self.adjacency] * bodies)
        self.mask.data = self.mask.repeat(bodies, bodies)


class NonLocal(nn.Module):
    """Equation 5: every node draws on every other, as their features decide."""

    gains: Tensor
    strangers: Tensor

    def __init__(self, nodes: int, width: int) -> None:
        super().__init__()
        self._inner = width // 2
        gains = torch.tensor([self._inner**-0.5, 1, 1]).repeat_interleave(self._inner)
        self.register_buffer("gains", gains[:, None], persistent=False)
        self.register_buffer("strangers", torch.zeros(nodes, nodes), persistent=False)
        self.project = nn.Linear(width, 3 * self._inner, bias=False)
        self.restore = nn.Linear(self._inner, width, bias=False)
        nn.init.zeros_(self.restore.weight)

    def forward(self, features: Tensor) -> Tensor:
        projected = functional.linear(features, self.project.weight * self.gains)
        queries, keys, values = projected.split(self._inner, -1)
        affinity = (queries @ keys.transpose(-1, -2) + self.strangers).softmax(-1)
        # As a plain product, back ends fuse it with the sum.
        return affinity @ values @ self.restore.weight.T + features

    def repeat(self, bodies: int) -> None:
        self.strangers = -1e4 * (1 - torch.block_diag(*[1 + self.strangers] * bodies))


class _Level(nn.Module):
    """A temporal convolution that keeps the skeleton, then the semantic graph layers."""

    def __init__(
        self, adjacency: Tensor, inputs: int, width: int, taps: int, dropout: float
    ) -> None:
        super().__init__()
        self.temporal = Dense(len(adjacency), taps * inputs, width)
        self.graph, self.dropout = GraphConv(adjacency, width, width), nn.Dropout(dropout)
        self.non_local = NonLocal(len(adjacency), width) if len(adjacency) > 1 else nn.Identity()

    def forward(self, taps: Sequence[Tensor]) -> Tensor:
        features = self.temporal(torch.cat(list(taps), -1)).relu()
        return self.non_local(features + self.dropout(self.graph(features)))


TapSource = Callable[[int, Tensor], list[Tensor]]


class _Dilated(nn.Module):
    """Layers that each see their input at `taps` instants, 1, 3, 9, … frames apart."""

    taps: int
    head: nn.Linear
    #: The nodes and the width of each layer's input.
    layer_inputs: list[tuple[int, int]]

    def walk(self, features: Tensor, taps_of: TapSource) -> Tensor:
        """Run all layers. `taps_of` gives a layer's input at its instants, oldest first."""
        raise NotImplementedError

    def side_by_side(self, bodies: int) -> "_Dilated":
        """A copy that takes the nodes of several bodies as one graph, with no batch.

        On plain matrices, back ends fuse each layer's product, bias and ReLU.
        """
        twin = copy.deepcopy(self)
        for module in twin.modules():
            if isinstance(module, Dense | GraphConv | NonLocal | STUNet):
                module.repeat(bodies)
        return twin

    def forward(self, poses: Tensor) -> Tensor:
        """Causal: the outputs of frames 2, 5, 8, …, from those up to them, with zeros before all.

        These need no other frame's features, and so cost a third of what all frames would.
        """

        def taps_of(layer: int, features: Tensor) -> list[Tensor]:
            if layer == 0:
                return [features[:, tap::3] for tap in range(3)][-self.taps :]
            dilation, frames = 3 ** (layer - 1), features.shape[1]
            padded = functional.pad(features, (0, 0, 0, 0, (self.taps - 1) * dilation, 0))
            return [padded.narrow(1, tap * dilation, frames) for tap in range(self.taps)]

        return self.walk(poses, taps_of)

    def middle(self, poses: Tensor) -> Tensor:
        """Centred: the middle frame of exactly one receptive field, where strides do as well."""
        return self.walk(poses, lambda _, features: [features[:, tap::3] for tap in range(3)])[:, 0]


class TemporalNet(_Dilated):
    """A plain temporal convolution, for which a pose is one long vector."""

    def __init__(
        self, joints: int, channels: tuple[int, int], width: int, layers: int, taps: int
    ) -> None:
        super().__init__()
        self.taps, self._outputs = taps, channels[1]
        self.layer_inputs = [(1, joints * channels[0])] + [(1, width)] * (layers - 1)
        lone = torch.zeros(1, 1)
        self.levels = nn.ModuleList(_Level(lone, n, width, taps, 0) for _, n in self.layer_inputs)
        self.head = nn.Linear(width, joints * channels[1])

    def walk(self, features: Tensor, taps_of: TapSource) -> Tensor:
        features = features.reshape(*features.shape[:-2], -1, self.layer_inputs[0][1])
        for layer, level in enumerate(self.levels):
            features = level(taps_of(layer, features)) + (features if layer else 0)
        return self.head(features).reshape(*features.shape[:-2], -1, self._outputs)


class STUNet(_Dilated):
    """The graph is pooled (joints → 5 → 1) after the temporal layers numbered in `pool_after`."""

    parts: Tensor
    bodies: Tensor
    part_of: Tensor
    body_of: Tensor

    def __init__(
        self,
        skeleton: Skeleton,
        channels: tuple[int, int],
        widths: Sequence[int],
        layers: int,
        pool_after: Sequence[int],
        *,
        dropout: float = 0.0,
        taps: int = 3,
    ) -> None:
        super().__init__()
        self.taps, self._pool_after = taps, tuple(pool_after)
        part_of = torch.empty(skeleton.joints, dtype=torch.long)
        for number, part in enumerate(skeleton.parts):
            part_of[list(part)] = number
        # A part is padded with its own joints, which leaves its maximum as it is.
        longest = max(map(len, skeleton.parts))
        padded = [(part * longest)[:longest] for part in skeleton.parts]
        self.register_buffer("parts", torch.tensor(padded), persistent=False)
        self.register_buffer("part_of", part_of, persistent=False)
        self.register_buffer("bodies", torch.arange(len(padded))[None], persistent=False)
        self.register_buffer("body_of", part_of.new_zeros(len(padded)), persistent=False)
        edges = torch.tensor(skeleton.edges)
        graphs = [_adjacency(edges), _adjacency(part_of[edges]), torch.zeros(1, 1)]

        self.levels, self.layer_inputs = nn.ModuleList(), []
        inputs = channels[0]
        for layer in range(layers):
            depth = sum(layer >= pooled for pooled in pool_after)
            self.levels.append(_Level(graphs[depth], inputs, widths[depth], taps, dropout))
            self.layer_inputs.append((len(graphs[depth]), inputs))
            inputs = widths[depth]
        self.to_parts = GraphConv(graphs[1], inputs + widths[1], widths[1])
        self.to_joints = GraphConv(graphs[0], widths[1] + widths[0], widths[0])
        self.head = nn.Linear(widths[0], channels[1])

    def repeat(self, bodies: int) -> None:
        joints, parts = len(self.part_of), len(self.parts)
        counts = {"parts": joints, "part_of": parts, "bodies": parts, "body_of": 1}
        for name, count in counts.items():
            nodes = self.get_buffer(name)
            setattr(self, name, torch.cat([nodes + body * count for body in range(bodies)]))

    def walk(self, features: Tensor, taps_of: TapSource) -> Tensor:
        skips = []
        for layer, level in enumerate(self.levels):
            features = level(taps_of(layer, features))
            if layer + 1 in self._pool_after:
                skips.append(features)
                groups = self.parts if len(skips) == 1 else self.bodies
                features = features[..., groups, :].amax(-2)
        if features.ndim == 4 and features.shape[1] == 1:
            skips = [skip.narrow(1, skip.shape[1] // 2, 1) for skip in skips]
        parts = self.to_parts(torch.cat([features[..., self.body_of, :], skips[1]], -1))
        return self.head(self.to_joints(torch.cat([parts[..., self.part_of, :], skips[0]], -1)))


def _adjacency(edges: Tensor) -> Tensor:
    nodes = int(edges.max()) + 1
    adjacency = torch.zeros(nodes, nodes)
    adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
    return adjacency.fill_diagonal_(0)
