"""Replaces a detector's widest layer by two thin ones.

Its inputs are all made from five numbers a point, so its outputs vary in few directions.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from evpose_sdk.models.base import Detector


@torch.no_grad()
def factored(model: Detector, layer: str, rank: int, inputs: np.ndarray) -> Detector:
    """A copy whose `layer`, a convolution with batch norm, keeps its `rank` main directions."""
    model = copy.deepcopy(model)
    old, outputs = model.get_submodule(layer), []
    hook = old.register_forward_hook(
        lambda _, __, out: outputs.append(out[:, :, ::4].movedim(1, -1))
    )
    for pair in np.array_split(inputs, len(inputs) // 2):
        model.infer(pair)
    hook.remove()
    seen = torch.cat(outputs).flatten(0, -2)
    mean, directions = seen.mean(0), torch.linalg.eigh(seen.T.cov().double())[1][:, -rank:].float()
    # Mixed, the directions are about equally strong, which one int8 scale suits.
    mixing = torch.randn(rank, rank, generator=torch.Generator().manual_seed(0))
    directions = directions @ torch.linalg.qr(mixing)[0]

    convolution, norm = old.children()
    assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
    whole = fuse_conv_bn_eval(convolution, norm)
    assert whole.bias is not None
    narrow, widen = nn.Conv2d(whole.in_channels, rank, 1), nn.Conv2d(rank, whole.out_channels, 1)
    weight = directions.T @ whole.weight.flatten(1)
    bias = directions.T @ (whole.bias - mean)
    narrow.load_state_dict({"weight": weight[..., None, None], "bias": bias})
    widen.load_state_dict({"weight": directions[..., None, None], "bias": mean})
    model.set_submodule(layer, nn.Sequential(narrow, widen))
    return model
