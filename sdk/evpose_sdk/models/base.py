"""What the trainer, the evaluator and the exporter ask of every model."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from evpose.detection.keypoints import DETECTION_DTYPE, decode
from evpose.model.spec import InputSpec
from evpose.skeleton import MIRROR

Batch = dict[str, Tensor]


class Model(nn.Module):
    """`forward` takes a batch's `input`, and gives a tuple of `output_names`."""

    output_names: ClassVar[tuple[str, ...]]
    #: What `errors` measures in.
    error_unit: ClassVar[str]
    #: The arguments of `build_model` that make this model again.
    recipe: dict[str, Any]

    @property
    def conventions(self) -> dict[str, Any]:
        """The options that give its weights their meaning. A checkpoint states them all."""
        return {}

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        raise NotImplementedError

    def errors(self, samples: np.ndarray) -> np.ndarray:
        """Each joint's distance from its label, or NaN where it has none."""
        raise NotImplementedError

    def output_layers(self) -> list[nn.Module]:
        """The layers whose values are coordinates, and so need more care than features."""
        raise NotImplementedError

    @torch.no_grad()
    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Run in evaluation mode, on the model's own device."""
        training, device = self.training, next(self.parameters()).device
        outputs = self.eval()(torch.from_numpy(inputs.copy()).to(device))
        self.train(training)
        return [output.contiguous().cpu().numpy() for output in outputs]


class Detector(Model):
    """Its samples are those of `evpose_sdk.samples`."""

    error_unit = "px"
    spec: InputSpec
    #: The modules that int8 leaves in floats, and that fp16 leaves in fp32, by their names.
    kept_in_float: ClassVar[tuple[str, ...]]
    kept_in_fp32: ClassVar[tuple[str, ...]] = ()
    #: How many ROIs a GPU takes at once.
    largest_batch: ClassVar[int]
    #: How many samples an export is calibrated and verified on.
    export_samples: ClassVar[int]
    #: The layer that an export for the CPU tries to factor.
    widest_layer: str | None = None

    def errors(self, samples: np.ndarray) -> np.ndarray:
        misses = read_joints(self.spec, self.infer(samples["input"])) - samples["joints"]
        return np.linalg.norm(misses * samples["box_px"][:, None], axis=-1)


def folded(norm: nn.Module) -> tuple[Tensor, Tensor]:
    """A batch norm's gain and bias in evaluation, which an export turns into constants."""
    assert isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d)
    assert norm.running_var is not None and norm.running_mean is not None
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    return gain, norm.bias - gain * norm.running_mean


def read_detections(spec: InputSpec, outputs: list[np.ndarray]) -> np.ndarray:
    detections = np.zeros(len(outputs[0]), DETECTION_DTYPE)
    decode(spec, outputs, detections)
    return detections


def read_joints(spec: InputSpec, outputs: list[np.ndarray]) -> np.ndarray:
    """Decode as the runtime does, to shares of the input's width and height."""
    detections = read_detections(spec, outputs)
    joints = detections["joints"]
    return np.where(detections["swapped"][:, None, None] > 0, joints[:, MIRROR], joints)
