"""PointNet, DGCNN and Point Transformer, with the layer sizes of the paper's baseline."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from evpose.skeleton import JOINT_COUNT
from evpose_sdk.models.base import folded
from evpose_sdk.models.points import JOINT_FEATURES, Backbone, pointwise
from evpose_sdk.models.steps import Attend, Largest, PoolNeighbours

_WIDTHS = (5, 64, 64, 128, 256)
_OUTPUTS = JOINT_COUNT * JOINT_FEATURES


class Nearest(nn.Module):
    """For each centre, its `count` nearest points, as rows of the whole batch's points."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.largest = Largest(count)

    def forward(self, centres: Tensor, points: Tensor) -> Tensor:
        centres, points = (part.detach().float().flatten(2) for part in (centres, points))
        batch, _, size = points.shape
        # One product gives centre·point − ½|point|². The centre's own length is the same for all
        # its candidates, and so is left out.
        centres = torch.cat([centres, centres.new_ones(batch, 1, centres.shape[2])], 1)
        points = torch.cat([points, -0.5 * (points * points).sum(1, keepdim=True)], 1)
        with torch.autocast(points.device.type, enabled=False):
            nearness = centres.transpose(1, 2) @ points
        firsts = torch.arange(batch, device=points.device).view(-1, 1, 1) * size
        return self.largest(nearness) + firsts


def _rows(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1).reshape(-1, features.shape[1])


def gather(features: Tensor, neighbours: Tensor) -> Tensor:
    """From (batch, channels, points, 1) to (batch, channels, centres, neighbours)."""
    return nn.functional.embedding(neighbours, _rows(features)).permute(0, 3, 1, 2)


class PointNet(Backbone):
    width = 1024
    slope = 0.01
    head_bias = False
    widest_layer: str | None = "merge"

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(self.layer(*pair) for pair in pairwise(_WIDTHS))
        self.merge = pointwise(sum(_WIDTHS[1:]), self.width)

    def _dense(self, inputs: int, outputs: int, bias: bool = False) -> nn.Sequential:
        return pointwise(inputs, outputs, bias).append(nn.LeakyReLU(self.slope))

    def layer(self, inputs: int, outputs: int) -> nn.Module:
        return self._dense(inputs, outputs)

    def head(self, inputs: int) -> nn.Module:
        return nn.Sequential(
            self._dense(inputs, self.width),
            nn.Dropout(0.1),
            self._dense(self.width, _OUTPUTS, self.head_bias),
            nn.Dropout(0.1),
        )

    def forward(self, features: Tensor) -> Tensor:
        levels = []
        for layer in self.layers:
            features = layer(features)
            levels.append(features)
        return self.merge(torch.cat(levels, 1))


class EdgeConv(nn.Module):
    """The maximum over a point's neighbours of a layer on (neighbour − centre, centre)."""

    def __init__(self, inputs: int, outputs: int, slope: float) -> None:
        super().__init__()
        self.weight = nn.Linear(2 * inputs, outputs, bias=False)
        self.norm, self.activation = nn.BatchNorm2d(outputs), nn.LeakyReLU(slope)
        self.nearest, self.pool = Nearest(20), PoolNeighbours()

    def forward(self, features: Tensor) -> Tensor:
        # The layer is linear, so it is applied to each point once and not to each edge.
        neighbours = self.nearest(features, features)
        weight, inputs = self.weight.weight[..., None, None], features.shape[1]
        of_edge, of_centre = weight[:, :inputs], weight[:, inputs:]
        convolve = nn.functional.conv2d
        if self.training:
            edges = gather(convolve(features, of_edge), neighbours)
            edges = self.norm(edges + convolve(features, of_centre - of_edge))
            return self.activation(edges.amax(3, keepdim=True))
        # With the norm folded in, the maximum can come before the centre's share is added.
        gain, bias = folded(self.norm)
        gain = gain.view(-1, 1, 1, 1)
        best = self.pool(_rows(convolve(features, of_edge * gain)), neighbours)
        best = best[:, :, None].permute(0, 3, 1, 2)
        return self.activation(best + convolve(features, (of_centre - of_edge) * gain, bias))


class DGCNN(PointNet):
    slope = 0.2
    head_bias = True
    widest_layer = None  # its time goes on the neighbours

    def layer(self, inputs: int, outputs: int) -> nn.Module:
        return EdgeConv(inputs, outputs, self.slope)


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, outputs, 1))


class VectorAttention(nn.Module):
    def __init__(self, width: int, inner: int = 256) -> None:
        super().__init__()
        self.nearest, self.attend = Nearest(16), Attend(inner**-0.5)
        self.widen, self.narrow = nn.Conv2d(width, inner, 1), nn.Conv2d(inner, width, 1)
        self.query, self.key, self.value = (nn.Conv2d(inner, inner, 1, bias=False) for _ in "qkv")
        self.position, self.weigh = _two_layers(3, inner, inner), _two_layers(inner, inner, inner)

    def forward(self, places: Tensor, features: Tensor) -> Tensor:
        neighbours = self.nearest(places, places)
        wide = self.widen(features)
        position = self.position(places - gather(places, neighbours))
        # Back ends add bytes, but do not subtract them.
        less_key = nn.functional.conv2d(wide, -self.key.weight)
        scores = self.weigh(self.query(wide) + gather(less_key, neighbours) + position)
        values = gather(self.value(wide), neighbours) + position
        attended = self.attend(scores.permute(0, 2, 3, 1), values.permute(0, 2, 3, 1))
        return features + self.narrow(attended.transpose(1, 2)[..., None])


class TransitionDown(nn.Module):
    """Keeps a quarter of the points. They are in farthest-point order, so it keeps the first."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.nearest = Nearest(16)
        self.layers = nn.Sequential(
            pointwise(3 + inputs, outputs, bias=True).append(nn.ReLU()),
            pointwise(outputs, outputs, bias=True).append(nn.ReLU()),
        )

    def forward(self, places: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        kept = places[:, :, : places.shape[2] // 4]
        neighbours = self.nearest(kept, places)
        edges = torch.cat([gather(places, neighbours) - kept, gather(features, neighbours)], 1)
        return kept, self.layers(edges).amax(3, keepdim=True)


class PointTransformer(Backbone):
    width = 512
    pools_max = False
    farthest = 512

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256, self.width)
        self.embed = _two_layers(5, widths[0], widths[0])
        self.attentions = nn.ModuleList(VectorAttention(width) for width in widths)
        self.transitions = nn.ModuleList(TransitionDown(*pair) for pair in pairwise(widths))

    def head(self, inputs: int) -> nn.Module:
        return _two_layers(inputs, 256, _OUTPUTS).append(nn.ReLU())

    def forward(self, points: Tensor) -> Tensor:
        places = points[:, :3]
        features = self.attentions[0](places, self.embed(points))
        for transition, attention in zip(self.transitions, list(self.attentions)[1:], strict=True):
            places, features = transition(places, features)
            features = attention(places, features)
        return features
