"""Runs a graph for one view that is split into pieces, with kernels between them.

Such a graph is a zip file of the pieces, with a plan that lists the steps in order.
"""

import io
import json
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnxruntime import InferenceSession

from evpose._util.files import ARCHIVE_ERRORS
from evpose.errors import ModelError
from evpose.model.engines.base import Engine
from evpose.model.engines.kernels import KERNELS
from evpose.model.engines.ort import OrtEngine, open_session

PLAN = "plan.json"


def open_split(graph: bytes, threads: int, count: int) -> list[Engine]:
    try:
        with zipfile.ZipFile(io.BytesIO(graph)) as archive:
            plan = json.loads(archive.read(PLAN))
            names = [step["piece"] for step in plan["steps"] if "piece" in step]
            sessions = {name: open_session(archive.read(name), threads) for name in names}
        return [_SplitEngine(plan, sessions) for _ in range(count)]
    except (*ARCHIVE_ERRORS, KeyError, TypeError) as error:
        raise ModelError(f"The model's graph is damaged ({error}). Export it again.") from error


class _SplitEngine:
    def __init__(self, plan: dict[str, Any], sessions: dict[str, InferenceSession]) -> None:
        buffers: dict[str, np.ndarray] = {}
        pieces = {name: OrtEngine(session, buffers) for name, session in sessions.items()}
        self.inputs = [buffers[name] for name in plan["inputs"]]
        self._outputs = [buffers[name] for name in plan["outputs"]]
        self._steps: list[Callable[[], object]] = [
            pieces[step["piece"]].run
            if "piece" in step
            else partial(
                KERNELS[step["kernel"]],
                float(step["setting"]),
                np.array(step["levels"], np.float64),
                *(buffers[name] for name in step["tensors"]),
            )
            for step in plan["steps"]
        ]

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        for step in self._steps:
            step()
        return self._outputs
