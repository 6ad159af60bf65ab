"""The first paper's detectors through the Tracker, beside the slower ways to run them.

Their weights are untrained, which makes no difference to their speed.
"""

import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import torch

import evpose
from benchmarks.common import cnn_s, in_packets, median_s, table
from evpose.model.bundle import Bundle
from evpose.model.engines import Engines
from evpose_export.exporter import export
from evpose_export.graph import trace
from evpose_sdk import build_model, save_checkpoint
from evpose_sdk.samples import cut_samples
from testbed import scenes

#: How many times as long as the DHP19 CNN the baseline's own code takes.
BASELINES = {"pointnet": 0.45, "dgcnn": 7.5, "point-transformer": 13}


class CountingEngines(Engines):
    """Notes in `rois` how many each run of a detector was given."""

    def __init__(self, path):
        super().__init__(Bundle.load(path), "auto", None)
        self.rois = []

    def detectors(self, count):
        return [
            SimpleNamespace(inputs=engine.inputs, run=partial(self._run, engine))
            for engine in super().detectors(count)
        ]

    def _run(self, engine, rows=None):
        self.rois.append(rows or len(engine.inputs[0]))
        return engine.run(rows)


def tracked_s(bundle, rig, take):
    engines = CountingEngines(bundle)
    tracker, stretches, counts = evpose.Tracker(rig, engines), iter(in_packets(take)), []

    def next_pose():
        engines.rois.clear()
        for push in next(stretches):
            tracker.push(*push)
        counts.append(sum(engines.rois))

    for _ in range(30):
        next_pose()
    seconds = median_s(next_pose, 30)
    assert min(counts[-31:]) >= 2, "every pose must run the detector on both views"
    return seconds


def walker():
    rig = scenes.rig_apart(76)
    return rig, scenes.walking_about(rig, 1, 2)[0]


def row(name, rig, take, folder):
    torch.manual_seed(0)
    model = build_model(name)
    clouds = cut_samples(take[0], model.spec, np.random.default_rng(0))["input"][-2:]
    eager_s = median_s(lambda: model.infer(clouds), 5)
    stock = onnxruntime.InferenceSession(
        trace(model, {"points": clouds}, model.output_names).SerializeToString()
    )
    stock_s = median_s(lambda: stock.run(None, {"points": clouds}), 5)
    save_checkpoint(model, folder / "model.ckpt")
    (bundle,) = export(folder / "model.ckpt", verify=False, say=lambda _: None)
    seconds, baseline_s = tracked_s(bundle, rig, take), BASELINES[name] * cnn_s()
    return (
        name,
        *(f"{1000 * s:.1f}" for s in (baseline_s, eager_s, stock_s, seconds)),
        f"{baseline_s / seconds:.1f}",
    )


def main():
    rig, take = walker()
    with tempfile.TemporaryDirectory() as folder:
        table(
            [
                "ms a stereo pose",
                "Baseline's code",
                "Eager PyTorch",
                "Stock ONNX",
                "Tracker",
                "Times faster than the baseline",
            ],
            (row(name, rig, take, Path(folder)) for name in BASELINES),
        )
