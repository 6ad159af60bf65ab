"""Fine-tunes the shipped detector for a few steps, exports it, and tracks the demo with it."""

import tempfile
from pathlib import Path

import evpose
from evpose import demo
from evpose.recording import LabelledRecording
from evpose.scoring import mean_error_mm
from evpose_export.exporter import export
from evpose_sdk import Config, train

with tempfile.TemporaryDirectory() as folder:
    # With no `data`, people are simulated. A real run takes thousands of steps.
    small = {"steps": 8, "batch_size": 32, "chunk_steps": 1, "val_samples": 64, "workers": 0}
    train(Config(init="default", out=folder, learning_rate=1e-4, **small))
    (bundle,) = export(Path(folder, "best.ckpt"), precision="fp32")
    poses = list(evpose.track(evpose.Tracker(demo.RIG, model=bundle), *demo.RECORDINGS))

truth = LabelledRecording.load(demo.RECORDINGS[0])
print(f"Mean error: {mean_error_mm(poses, truth.label_t_us, truth.joints_xyz):.0f} mm")
