"""For a machine with an NVIDIA GPU: each back end's parity and latency, beside eager PyTorch."""

import tempfile
from pathlib import Path

import torch

from benchmarks.common import table
from evpose import EvposeError
from evpose.model.bundle import Bundle
from evpose.model.engines import Engines
from evpose_export.exporter import export
from evpose_export.parity import Reference
from evpose_export.samples import samples_for
from evpose_sdk import build_model, load_checkpoint, save_checkpoint
from evpose_sdk.evaluation.engines import TorchEngine


def rows(folder):
    for name in ("gridnet", "pointnet", "dgcnn", "point-transformer"):
        torch.manual_seed(0)
        model = load_checkpoint("default") if name == "gridnet" else build_model(name)
        save_checkpoint(model, folder / "model.ckpt")
        (path,) = export(folder / "model.ckpt", verify=False, say=lambda _: None)
        reference = Reference(model, samples_for(model, None, 32))
        device = "cuda" if torch.cuda.is_available() else "cpu"
        yield (
            name,
            f"eager PyTorch on {device}",
            reference.compare(TorchEngine(model.to(device), 2)),
        )
        for backend in ("tensorrt", "cuda", "cpu"):
            try:
                (engine,) = Engines(Bundle.load(path), backend, None).detectors(1)
            except EvposeError as error:
                yield name, backend, f"not run: {error}"
                continue
            for count in sorted({min(count, len(engine.inputs[0])) for count in (2, 16)}):
                yield name, f"{backend}, {count} at once", reference.compare(engine, count)


def main():
    with tempfile.TemporaryDirectory() as folder:
        table(["Model", "Back end", "Each ROI, with copies"], rows(Path(folder)))
