"""Lifts each view's skeleton to a 3D shape, one pose at a time, reusing earlier features."""

import math

import numpy as np

from evpose._util.jit import kernel
from evpose.geometry.algebra import load, plus, scaled, store
from evpose.lifting.features import CUES, SHAPE_DTYPE, USUAL_ERROR, Pair, describe, relate
from evpose.model.engines import Engine
from evpose.model.spec import LifterSpec
from evpose.skeleton import JOINT_COUNT

#: For each joint: corrections to x and y, depth, the logarithms of their two errors, and votes on
#: the logarithm of the person's height and on `swapped`. Lengths are multiples of `spread`.
OUTPUTS = 7
#: A lifter that is not shown the other view takes and gives only the first so many values.
LONE_CHANNELS = 6
#: What a vote of zero stands for.
USUAL_HEIGHT = 3.3

# Without another view, a correction rests only on what simulated bodies look like.
_LONE_CORRECTION = 0.4
_LEAVING_LAG = 2.0


class StreamingLifter:
    def __init__(self, spec: LifterSpec, engine: Engine, optics: np.ndarray, step_s: float) -> None:
        self._engine, self._optics, self._step_s = engine, optics, step_s
        self.shapes, self._lone_shapes = np.zeros((2, len(optics)), SHAPE_DTYPE)
        self._cues = np.zeros((len(optics), JOINT_COUNT, len(CUES)), np.float32)
        self._bounds = np.cumsum([0, *spec.widths])
        # Earlier features are found by their age, which makes one model right at any rate.
        self._lags = (
            np.rint(np.outer(spec.delays_ms, [2e-3, 1e-3]) / step_s).clip(1).astype(np.int64)
        )
        self._memory = np.zeros((len(optics), self._lags.max(), self._bounds[-1]), np.float32)
        self._lone_features = np.zeros_like(self._memory[:, 0])
        self._steps = 0

    def forget(self, camera: int) -> None:
        self._memory[camera] = 0

    def step(self, joints: np.ndarray, seen: Pair, trusted: Pair, elapsed_s: float) -> None:
        """Update the `shapes` of the cameras that have `seen` someone, from joints (cameras, 13).

        A view that is `trusted` is shown to the other.
        """
        length = self._memory.shape[1]
        for _ in range(round(elapsed_s / self._step_s) - 1):  # the steps that a live loop skipped
            self._memory[:, self._steps % length] = self._memory[:, (self._steps - 1) % length]
            self._steps += 1
        poses, history = self._engine.inputs
        _prepare(joints, seen, trusted, self._optics, self.shapes, self._cues, poses)
        _recall(self._memory, self._steps, self._lags, self._bounds, history)
        lifted, self._memory[:, self._steps % length] = self._engine.run()
        _finish(lifted, seen, trusted, self.shapes)
        self._steps += 1

    def alone(self, joints: np.ndarray) -> np.ndarray:
        """Two shapes that owe nothing to the rig, for a caller who asks several times a second.

        For their past they take the present pose, and the deeper features of the last call.
        """
        poses, history = self._engine.inputs
        both, neither, shapes = (True, True), (False, False), self._lone_shapes
        _prepare(joints, both, neither, self._optics, shapes, self._cues, poses)
        self._lone_features[:, : self._bounds[1]] = poses.reshape(len(poses), -1)
        history[:] = self._lone_features[:, None]
        lifted, self._lone_features[:] = self._engine.run()
        _finish(lifted, both, neither, shapes)
        return shapes


@kernel
def _prepare(
    joints: np.ndarray,
    seen: Pair,
    trusted: Pair,
    optics: np.ndarray,
    shapes: np.ndarray,
    cues: np.ndarray,
    poses: np.ndarray,
) -> None:
    for camera in range(len(shapes)):
        if seen[camera]:
            describe(joints[camera], optics[camera], shapes[camera], cues[camera])
    for camera in range(len(shapes)):
        other = 1 - camera
        if seen[camera] and trusted[other]:
            baseline = plus(load(optics[other].centre), load(optics[camera].centre), -1.0)
            relate(shapes[camera], shapes[other], baseline, cues[camera], cues[other])
        for joint in range(JOINT_COUNT):
            for cue in range(poses.shape[-1]):
                poses[camera, joint, cue] = cues[camera, joint, cue]


@kernel
def _recall(
    memory: np.ndarray, steps: int, lags: np.ndarray, bounds: np.ndarray, history: np.ndarray
) -> None:
    for camera in range(len(memory)):
        for layer in range(len(lags)):
            for tap in range(2):
                earlier = memory[camera, (steps - lags[layer, tap]) % memory.shape[1]]
                for index in range(np.uint64(bounds[layer]), np.uint64(bounds[layer + 1])):
                    history[camera, tap, index] = earlier[index]


@kernel
def _finish(lifted: np.ndarray, seen: Pair, trusted: Pair, shapes: np.ndarray) -> None:
    for camera in range(len(shapes)):
        if not seen[camera]:
            continue
        shape, tall, swapped = shapes[camera], 0.0, 0.0
        # Someone who leaves a view seems to linger at its edge, so the other's word counts more.
        leaving = 0.0
        if trusted[1 - camera]:
            for joint in range(JOINT_COUNT):
                leaving += shape.outside[joint] - shapes[1 - camera].outside[joint]
        lag = _LEAVING_LAG * shape.spread * max(leaving / JOINT_COUNT, 0) ** 2
        right, down, usual = load(shape.axes[0]), load(shape.axes[1]), shape.spread * USUAL_ERROR
        reach = usual if trusted[1 - camera] else usual * _LONE_CORRECTION
        for joint in range(JOINT_COUNT):
            own = lifted[camera, joint]
            ray = plus(plus(load(shape.rays[joint]), right, reach * own[0]), down, reach * own[1])
            store(scaled(ray, max(1 + shape.spread * own[2], 0.2)), shape.points[joint])
            shape.across[joint] = math.hypot(usual * math.exp(own[3]), lag)
            shape.along[joint] = math.hypot(usual * math.exp(own[4]), lag)
            tall += own[5] / JOINT_COUNT
            swapped += own[6] / JOINT_COUNT if len(own) > LONE_CHANNELS else 0.0
        shape.height, shape.swapped = shape.spread * USUAL_HEIGHT * math.exp(tall), swapped
