"""TensorRT: building engines, keeping them, and running them."""

import hashlib
import importlib
import importlib.util
import logging
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import platformdirs

from evpose._util.files import replacing
from evpose.errors import ModelError
from evpose.model.engines.cuda import CudaEngine, cuda_runtime, gpu_name

_log = logging.getLogger("evpose")


def import_tensorrt() -> ModuleType:
    for name in ("tensorrt", "tensorrt_rtx"):
        if importlib.util.find_spec(name):
            try:
                return importlib.import_module(name)
            except (ImportError, OSError) as error:
                raise ModelError(f"{name} is installed, but does not load: {error}") from error
    raise ModelError(
        "TensorRT is not installed. On a desktop: pip install tensorrt (or tensorrt-rtx). On a "
        "Jetson it comes with JetPack: make the venv with --system-site-packages."
    )


@cache
def _logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given, so there is only ever one."""
    return trt.Logger(trt.Logger.ERROR)


def build_plan(graph: bytes) -> bytes:
    """Compile an ONNX graph, in the precision that its own types and quantisers state."""
    trt = import_tensorrt()
    if trt.__name__ == "tensorrt":
        cuda_runtime()  # only tensorrt-rtx builds without a GPU
    builder, flags = trt.Builder(_logger(trt)), trt.NetworkDefinitionCreationFlag
    typed = hasattr(flags, "STRONGLY_TYPED")  # from version 10
    network = builder.create_network(
        1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH)
    )
    parser = trt.OnnxParser(network, _logger(trt))
    if not parser.parse(graph):
        raise ModelError(f"TensorRT {trt.__version__} cannot read the model: {parser.get_error(0)}")
    config = builder.create_builder_config()
    if not typed:
        layers = [network.get_layer(index) for index in range(network.num_layers)]
        if any(layer.type == trt.LayerType.QUANTIZE for layer in layers):
            config.set_flag(trt.BuilderFlag.INT8)
        if any(layer.get_output(0).dtype == trt.float16 for layer in layers):
            config.set_flag(trt.BuilderFlag.FP16)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise ModelError(
            f"TensorRT {trt.__version__} could not build the model; see its log above."
        )
    return bytes(plan)


def _load_engine(trt: ModuleType, graph: bytes, gpu: str) -> Any:
    """An engine fits one graph, version and GPU. One that is stale or damaged is built again."""
    key = hashlib.sha256(graph + f"{trt.__name__} {trt.__version__} {gpu}".encode()).hexdigest()
    path = platformdirs.user_cache_path("evpose") / f"{key[:32]}.plan"
    runtime = trt.Runtime(_logger(trt))
    with suppress(OSError):
        stored = path.read_bytes()
        digest, plan = stored[:32], stored[32:]
        # Checked first, because TensorRT trusts what it is given.
        if hashlib.sha256(plan).digest() == digest and (
            engine := runtime.deserialize_cuda_engine(plan)
        ):
            return runtime, engine
    _log.warning(
        "Building a TensorRT engine for the %s. This happens once, and can take minutes.", gpu
    )
    plan = build_plan(graph)
    engine = runtime.deserialize_cuda_engine(plan)
    if engine is None:
        raise ModelError(f"TensorRT {trt.__version__} cannot run its own engine on the {gpu}.")
    try:
        with replacing(path) as file:
            file.write(hashlib.sha256(plan).digest() + plan)
    except OSError as error:
        _log.warning("The engine cannot be kept for next time: %s", error)
    return runtime, engine


def open_tensorrt(graph: bytes) -> CudaEngine:
    cuda = cuda_runtime()
    trt = import_tensorrt()
    runtime, engine = _load_engine(trt, graph, gpu_name(cuda))
    context = engine.create_execution_context()
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
    outputs = [name for name in names if name not in inputs]
    dtypes: dict[Any, np.dtype] = {trt.float32: np.dtype(np.float32), trt.uint8: np.dtype(np.uint8)}
    layouts = {
        n: (tuple(engine.get_tensor_shape(n)), dtypes[engine.get_tensor_dtype(n)]) for n in names
    }

    # The default keeps the runtime and the engine alive for as long as their context.
    def enqueue(stream: int, addresses: list[int], _owners: Any = (runtime, engine)) -> None:
        for name, address in zip(inputs + outputs, addresses, strict=True):
            context.set_tensor_address(name, address)
        if not context.execute_async_v3(stream):
            raise ModelError("TensorRT could not run the engine; see its log above.")

    return CudaEngine(cuda, [layouts[n] for n in inputs], [layouts[n] for n in outputs], enqueue)
