"""The lifters' graphs. They stay in fp32, and are verified against PyTorch."""

from collections.abc import Callable

import numpy as np

from evpose.errors import ModelError
from evpose.model.bundle import Graph
from evpose.model.engines import Engine, open_engine
from evpose.model.spec import LifterSpec
from evpose.skeleton import JOINT_COUNT
from evpose_export.graph import trace
from evpose_sdk.models.lifters import STEP_MS, STRIDE, CausalLifter, LifterStep, PaperLifter

_MOST_DIFFERENCE = 1e-3
# Twice the receptive field, so that every layer's history is filled.
_FRAMES = 54


def streaming_graphs(model: CausalLifter, say: Callable[[str], None]) -> dict[Graph, bytes]:
    """Streamed with the history that it gave itself, each must equal PyTorch on the sequence."""
    graphs, differences = {}, []
    for views in (1, 2):
        shape = (views, _FRAMES, JOINT_COUNT, model.inputs)
        poses = np.random.default_rng(0).standard_normal(shape, np.float32)
        history = np.zeros((views, 2, sum(model.spec.widths)), np.float32)
        step, examples = LifterStep(model, views), {"poses": poses[:, 0].copy(), "history": history}
        content = trace(step, examples, step.output_names).SerializeToString()
        streamed = _streamed(open_engine(content, "cpu", 1), model.spec, poses)
        differences.append(streamed[:, STRIDE - 1 :: STRIDE] - model.infer(poses)[0])
        graphs[Graph("lifter", "cpu", views, "fp32")] = content
    _judge(np.concatenate(differences), say)
    return graphs


def centred_graph(model: PaperLifter, verify: bool, say: Callable[[str], None]) -> bytes:
    shape = (1, model.frames, model.joints, 2)
    keypoints = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    content = trace(model, {"keypoints": keypoints}, model.output_names).SerializeToString()
    if verify:
        engine = open_engine(content, "cpu", 1)
        engine.inputs[0][:] = keypoints
        _judge(engine.run()[0] - model.infer(keypoints)[0], say)
    return content


def _streamed(engine: Engine, spec: LifterSpec, poses: np.ndarray) -> np.ndarray:
    """The outputs for poses (views, frames, joints, features), given one frame at a time."""
    delays = np.repeat(np.rint(np.divide(spec.delays_ms, STEP_MS)).astype(int), spec.widths)
    lags, columns = np.outer([2, 1], delays), np.arange(len(delays))
    # Before the first frame, a lag reaches round to the frames that are still zero.
    features, lifted = np.zeros((len(poses), poses.shape[1] + lags.max(), len(delays))), []
    for frame in range(poses.shape[1]):
        engine.inputs[0][:] = poses[:, frame]
        engine.inputs[1][:] = features[:, frame - lags, columns]
        outputs, features[:, frame] = engine.run()
        lifted.append(outputs.copy())
    return np.stack(lifted, axis=1)


def _judge(differences: np.ndarray, say: Callable[[str], None]) -> None:
    largest = np.abs(differences).max()
    say(f"lifter, fp32: at most {largest:.1e} from PyTorch")
    if not largest < _MOST_DIFFERENCE:
        raise ModelError("The exported lifter differs from PyTorch's, so nothing was written.")
