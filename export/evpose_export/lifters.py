"""The lifters' graphs. They stay in fp32, and are verified against PyTorch."""

from collections.abc import Callable

import numpy as np

from evpose.errors import ModelError
from evpose.model.bundle import Graph
from evpose.model.engines import open_engine
from evpose.skeleton import JOINT_COUNT
from evpose_export.graph import trace
from evpose_sdk.models.base import Model
from evpose_sdk.models.lifters import STRIDE, CausalLifter, LifterStep, PaperLifter

_MOST_DIFFERENCE = 1e-3


def streaming_graphs(model: CausalLifter, say: Callable[[str], None]) -> dict[Graph, bytes]:
    graphs = {}
    for views in (1, 2):
        poses = np.random.default_rng(0).standard_normal(
            (views, JOINT_COUNT, model.inputs), np.float32
        )
        history = np.zeros((views, 2, sum(model.spec.widths)), np.float32)
        step = LifterStep(model, views)
        content = trace(
            step, {"poses": poses, "history": history}, step.output_names
        ).SerializeToString()
        graphs[Graph("lifter", "cpu", views, "fp32")] = content
    first = np.pad(poses[:, None], ((0, 0), (STRIDE - 1, 0), (0, 0), (0, 0)))
    _verify(model, content, poses, first, say)
    return graphs


def centred_graph(model: PaperLifter, verify: bool, say: Callable[[str], None]) -> bytes:
    keypoints = (
        np.random.default_rng(0)
        .uniform(-1, 1, (1, model.frames, model.joints, 2))
        .astype(np.float32)
    )
    content = trace(model, {"keypoints": keypoints}, model.output_names).SerializeToString()
    if verify:
        _verify(model, content, keypoints, keypoints, say)
    return content


def _verify(
    model: Model,
    content: bytes,
    graph_input: np.ndarray,
    model_input: np.ndarray,
    say: Callable[[str], None],
) -> None:
    engine = open_engine(content, "cpu", 1)
    engine.inputs[0][:] = graph_input
    difference = np.abs(engine.run()[0].ravel() - model.infer(model_input)[0].ravel()).max()
    say(f"lifter, fp32: at most {difference:.1e} from PyTorch")
    if not difference < _MOST_DIFFERENCE:
        raise ModelError("The exported lifter differs from PyTorch's, so nothing was written.")
