"""TensorRT: building engines, keeping them, and running them."""

import hashlib
import importlib
import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import platformdirs

from evpose._util.files import replacing
from evpose.errors import ModelError, pip_command
from evpose.model.engines.base import batch_sizes
from evpose.model.engines.cuda import CudaEngine, cuda_runtime, gpu_name

#: The length of an axis that a graph leaves open.
_OPEN = -1
#: The batch that kernels are chosen for: two people in two cameras, or one in four.
_USUAL_BATCH = 4

_log = logging.getLogger("evpose")


def import_tensorrt() -> ModuleType:
    for name in ("tensorrt", "tensorrt_rtx"):
        if importlib.util.find_spec(name):
            try:
                return importlib.import_module(name)
            except (ImportError, OSError) as error:
                raise ModelError(f"{name} is installed, but does not load: {error}") from error
    raise ModelError(
        f"TensorRT is not installed. On a desktop: {pip_command('install', 'tensorrt')} (or "
        "tensorrt-rtx). On a Jetson it comes with JetPack: make the venv with "
        "--system-site-packages."
    )


def import_builder() -> ModuleType:
    """TensorRT, once it is known that it can build here."""
    trt = import_tensorrt()
    if trt.__name__ == "tensorrt":
        try:
            cuda_runtime()
        except ModelError as error:
            raise ModelError(
                f"TensorRT needs a GPU to build engines; only tensorrt-rtx does not. {error}"
            ) from error
    return trt


@cache
def _logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given, so there is only ever one."""
    return trt.Logger(trt.Logger.ERROR)


@contextmanager
def _as_model_errors() -> Iterator[None]:
    """Its bindings raise TypeError when an object cannot be made, as on a GPU that is too old."""
    try:
        yield
    except (TypeError, RuntimeError, ValueError, AttributeError) as error:
        raise ModelError(
            f"TensorRT failed ({error}); see its log above. Check that it is version 10.13 or "
            "later, and that it supports this GPU and its driver."
        ) from error


@_as_model_errors()
def build_plan(graph: bytes, rows: int = 1) -> bytes:
    """Compile an ONNX graph, in the precision that its own types and quantisers state.

    If the graph leaves its batch open, the plan takes any from 1 to `rows`.
    """
    trt = import_builder()
    builder = trt.Builder(_logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _logger(trt))
    if not parser.parse(graph):
        raise ModelError(f"TensorRT {trt.__version__} cannot read the model: {parser.get_error(0)}")
    config = builder.create_builder_config()
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    if inputs[0].shape[0] == _OPEN:
        profile = builder.create_optimization_profile()
        for tensor in inputs:
            sizes, row = (1, min(_USUAL_BATCH, rows), rows), tuple(tensor.shape)[1:]
            profile.set_shape(tensor.name, *((size, *row) for size in sizes))
        config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise ModelError(
            f"TensorRT {trt.__version__} could not build the model; see its log above."
        )
    return bytes(plan)


def _load_engine(trt: ModuleType, graph: bytes, rows: int, gpu: str) -> Any:
    """An engine fits one graph, version and GPU. One that is stale or damaged is built again."""
    built_for = f"{rows} {trt.__name__} {trt.__version__} {gpu}"
    key = hashlib.sha256(graph + built_for.encode()).hexdigest()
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
    plan = build_plan(graph, rows)
    engine = runtime.deserialize_cuda_engine(plan)
    if engine is None:
        raise ModelError(f"TensorRT {trt.__version__} cannot run its own engine on the {gpu}.")
    try:
        with replacing(path) as file:
            file.write(hashlib.sha256(plan).digest() + plan)
    except OSError as error:
        _log.warning("The engine cannot be kept for next time: %s", error)
    return runtime, engine


def _context_setting(trt: ModuleType, engine: Any) -> Any:
    """Contexts are given their scratch memory later, so that all batch sizes share one block."""
    allocation = trt.ExecutionContextAllocationStrategy.USER_MANAGED
    if trt.__name__ == "tensorrt":
        return allocation
    config = engine.create_runtime_config()
    config.set_execution_context_allocation_strategy(allocation)
    # tensorrt-rtx would start a new shape with slow kernels, and those would be captured.
    eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
    config.dynamic_shapes_kernel_specialization_strategy = eager
    return config


@_as_model_errors()
def open_tensorrt(graph: bytes, rows: int) -> CudaEngine:
    cuda = cuda_runtime()
    trt = import_tensorrt()
    runtime, engine = _load_engine(trt, graph, rows, gpu_name(cuda))
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
    outputs = [name for name in names if name not in inputs]
    dtypes: dict[Any, np.dtype] = {trt.float32: np.dtype(np.float32), trt.uint8: np.dtype(np.uint8)}
    layouts = {
        name: (tuple(engine.get_tensor_shape(name))[1:], dtypes[engine.get_tensor_dtype(name)])
        for name in names
    }
    batch, scratch_bytes = engine.get_tensor_shape(inputs[0])[0], engine.device_memory_size_v2
    sizes = batch_sizes(rows) if batch == _OPEN else [batch]
    setting = _context_setting(trt, engine)
    # A CUDA graph is valid only while its context keeps its shapes, so each size has a context.
    contexts = {size: engine.create_execution_context(setting) for size in sizes}
    configured: set[int] = set()

    # The default keeps alive what the contexts were made from.
    def enqueue(
        stream: int,
        size: int,
        addresses: list[int],
        scratch: int,
        _owners: Any = (runtime, engine, setting),
    ) -> None:
        context = contexts[size]
        if size not in configured:
            configured.add(size)
            for name in inputs:
                context.set_input_shape(name, (size, *layouts[name][0]))
            for name, address in zip(inputs + outputs, addresses, strict=True):
                context.set_tensor_address(name, address)
            context.set_device_memory(scratch, scratch_bytes)
        if not context.execute_async_v3(stream):
            raise ModelError("TensorRT could not run the engine; see its log above.")

    taken, given = ([layouts[name] for name in side] for side in (inputs, outputs))
    return CudaEngine(cuda, taken, given, enqueue, sizes, scratch_bytes)
