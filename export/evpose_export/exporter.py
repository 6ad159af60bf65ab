"""Puts the stages' graphs into a bundle, and builds TensorRT engines beside it."""

from collections.abc import Callable
from pathlib import Path

from evpose._util.files import PathLike, replacing
from evpose._util.outputs import check_outputs
from evpose.errors import ModelError
from evpose.model.bundle import DEFAULT_MODEL, Bundle, Graph, write_bundle
from evpose.model.engines.cuda import cuda_runtime
from evpose.model.engines.tensorrt import build_plan, import_builder
from evpose_export.detectors import DetectorExport
from evpose_export.lifters import centred_graph, streaming_graphs
from evpose_sdk.checkpoint import DEFAULT_CHECKPOINT, load_checkpoint
from evpose_sdk.models.base import Detector
from evpose_sdk.models.lifters import CausalLifter, PaperLifter

PRECISIONS = ("fp32", "fp16", "int8")


def export(
    checkpoint: PathLike,
    out: PathLike | None = None,
    *,
    precision: str | None = None,
    lifter: PathLike | None = None,
    data: str | None = None,
    trt: bool = False,
    verify: bool = True,
    say: Callable[[str], None] = print,
) -> list[Path]:
    """Write a bundle, or plain ONNX for the paper's lifter, and return all the files written.

    A stage that no checkpoint is given for is the shipped one. `data` calibrates int8.
    """
    if precision not in (None, *PRECISIONS):
        raise ModelError(f"precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
    if trt:
        import_builder()
    model = load_checkpoint(checkpoint)
    if precision not in (None, "fp32") and not isinstance(model, Detector):
        raise ModelError("Lifters are exported in fp32. Leave the precision out.")
    path = Path(
        out
        or Path(checkpoint).with_suffix(".onnx" if isinstance(model, PaperLifter) else ".evpose")
    )
    engines = [path.with_suffix(f"{stage}.engine") for stage in ("", ".detector", ".lifter") if trt]
    source = DEFAULT_CHECKPOINT if str(checkpoint) == "default" else checkpoint
    check_outputs([path, *engines], [source, lifter, data], overwrite=True)
    if isinstance(model, PaperLifter):
        content = centred_graph(model, verify, say)
        return _write(
            {path: content, **({path.with_suffix(".engine"): build_plan(content)} if trt else {})}
        )

    shipped = Bundle.load(DEFAULT_MODEL)
    detector_spec, lifter_spec = shipped.detector, shipped.lifter
    graphs: dict[Graph, bytes] = {}
    streaming = load_checkpoint(lifter) if lifter else model
    if isinstance(streaming, CausalLifter):
        lifter_spec, graphs = streaming.spec, streaming_graphs(streaming, say)
    elif lifter:
        raise ModelError(f"{lifter} is not a streaming lifter. Train one with the preset 'lifter'.")
    if isinstance(model, Detector):
        detector = DetectorExport(model, data, verify, say)
        detector_spec, graphs = model.spec, detector.graphs(precision) | graphs
    stages = {graph.stage for graph in graphs}
    graphs |= {graph: shipped.read(graph) for graph in shipped.graphs if graph.stage not in stages}

    for_gpu = [
        g for g in graphs if trt and (g.target == "gpu" or (g.stage, g.views) == ("lifter", 2))
    ]
    plans = {
        path.with_suffix(f".{graph.stage}.engine"): build_plan(graphs[graph], graph.views)
        for graph in for_gpu
    }
    if trt and verify and isinstance(model, Detector):
        _verify_on_gpu(detector, graphs, say)
    write_bundle(path, detector_spec, lifter_spec, graphs)
    return [path, *_write(plans)]


def _verify_on_gpu(
    detector: DetectorExport, graphs: dict[Graph, bytes], say: Callable[[str], None]
) -> None:
    try:
        cuda_runtime()
    except ModelError as error:
        say(f"The engines cannot be run here, so they are not verified. {error}")
        return
    (graph,) = [graph for graph in graphs if graph.target == "gpu"]
    if not detector.holds(graph, graphs[graph], "tensorrt"):
        raise ModelError(
            "TensorRT's engine is too far from PyTorch, so nothing was written. Try --precision "
            "fp32."
        )


def _write(contents: dict[Path, bytes]) -> list[Path]:
    for path, content in contents.items():
        with replacing(path) as file:
            file.write(content)
    return list(contents)
