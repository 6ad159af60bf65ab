"""Trained detectors through the export: how far each precision is from PyTorch, and how fast.

The paper's models are first trained briefly, in `runs/parity`, where a later run finds them.
"""

from pathlib import Path

from benchmarks.common import cnn_s
from benchmarks.paper_models import BASELINES, tracked_s, walker
from evpose_export.exporter import export
from evpose_sdk.training.config import Config
from evpose_sdk.training.loop import train

FOLDER = Path("runs/parity")
#: Steps, and samples a step.
TRAINING = {"pointnet": (1024, 16), "dgcnn": (256, 4), "point-transformer": (128, 4)}


def trained(name):
    steps, batch_size = TRAINING[name]
    out, quick = FOLDER / name, {"workers": 0, "chunk_steps": 16, "val_samples": 64}
    adam = {"optimiser": "adam", "learning_rate": 1e-3, "save_every": 128}
    train(Config(model=name, out=out, steps=steps, batch_size=batch_size, **adam, **quick))
    return out / "last.ckpt"


def main():
    checkpoints = {"default": "default"} | {name: trained(name) for name in TRAINING}
    for name, checkpoint in checkpoints.items():
        print(f"\n{name}")
        export(checkpoint, FOLDER / f"{name}.fp32.evpose", precision="fp32")
        (bundle,) = export(checkpoint, FOLDER / f"{name}.evpose")
        if name in BASELINES:
            seconds = tracked_s(bundle, *walker())
            times = BASELINES[name] * cnn_s() / seconds
            print(f"Tracker: {1000 * seconds:.1f} ms, {times:.1f} times faster than the baseline")
