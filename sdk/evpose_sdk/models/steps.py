"""The few operations that the runtime's kernels do much faster on a CPU than a graph can."""

from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional


class Step(nn.Module):
    """In an exported graph for the CPU, the kernel of this name takes the module's place."""

    kernel: ClassVar[str]

    def __init__(self, setting: float = 0) -> None:
        super().__init__()
        self.setting = setting


class Largest(Step):
    """Where the `setting` largest values of each row are, in any order."""

    kernel = "largest"

    def forward(self, values: Tensor) -> Tensor:
        return values.topk(min(int(self.setting), values.shape[-1]), sorted=False).indices


class Attend(Step):
    """The mean of values (batch, points, neighbours, channels) by scores times `setting`."""

    kernel = "attend"

    def forward(self, scores: Tensor, values: Tensor) -> Tensor:
        return ((scores * self.setting).softmax(2) * values).sum(2)


class PoolSlices(Step):
    """A LeakyReLU of slope `setting`, then each slice's maximum and mean.

    It takes (batch, slices, points, channels).
    """

    kernel = "pool_slices"

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = functional.leaky_relu(features, self.setting)
        return features.amax(2), features.mean(2)


class PoolNeighbours(Step):
    """Each centre's maximum over its neighbours, which are numbers of `rows` (points, channels)."""

    kernel = "pool_neighbours"

    def forward(self, rows: Tensor, neighbours: Tensor) -> Tensor:
        return functional.embedding(neighbours, rows).amax(2)
