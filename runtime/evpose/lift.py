"""Lifts each view's skeleton to a 3D shape, one pose at a time, reusing earlier features.

The lifter sees what a camera would see if it were turned to face the person and zoomed to a
standard size. So it needs to know nothing of the lens, or of where in the view they stand.
"""

import math

import numpy as np

from evpose.algebra import cross, dot, load, plus, scaled, store, unit
from evpose.camera import cast_rays
from evpose.engines import Engine
from evpose.jit import Record, kernel
from evpose.skeleton import JOINT_COUNT, TRUNK
from evpose.spec import LifterSpec

#: For each joint: x, y, their velocities, the logarithm of their error, and 1.
INPUTS = 6
#: For each joint: corrections to x and y, depth, the logarithms of their two errors, and a vote on
#: the logarithm of the person's height. Lengths are multiples of `spread`.
OUTPUTS = 6
#: What the lifter's outputs of zero stand for.
USUAL_ERROR, USUAL_HEIGHT = 0.1, 3.3

#: Lengths are multiples of the trunk's distance from the camera, which one view cannot know.
SHAPE_DTYPE = np.dtype(
    [
        ("axes", "f8", (3, 3)),  # right, down and forward of the turned camera, in the world
        ("spread", "f8"),
        ("height", "f8"),
        ("points", "f8", (JOINT_COUNT, 3)),  # from the camera, along the world's axes
        ("across", "f8", (JOINT_COUNT,)),  # expected errors across and along the line of sight
        ("along", "f8", (JOINT_COUNT,)),
    ]
)

_VELOCITY_S = 0.1


class StreamingLifter:
    def __init__(self, spec: LifterSpec, engine: Engine, optics: np.ndarray, step_s: float) -> None:
        self._engine, self._optics, self._step_s = engine, optics, step_s
        self.shapes = np.zeros(len(optics), SHAPE_DTYPE)
        self._bounds = np.cumsum([0, *spec.widths])
        # Earlier features are found by their age, which makes one model right at any rate.
        self._lags = (
            np.rint(np.outer(spec.delays_ms, [2e-3, 1e-3]) / step_s).clip(1).astype(np.int64)
        )
        self._memory = np.zeros((len(optics), self._lags.max(), self._bounds[-1]), np.float32)
        self._steps = 0

    def forget(self, camera: int) -> None:
        self._memory[camera] = 0

    def step(self, joints: np.ndarray, seen: np.ndarray, elapsed_s: float) -> None:
        """Update `shapes` from the joints (cameras, 13) of the cameras that see someone."""
        for _ in range(round(elapsed_s / self._step_s) - 1):  # the steps that a live loop skipped
            length = self._memory.shape[1]
            self._memory[:, self._steps % length] = self._memory[:, (self._steps - 1) % length]
            self._steps += 1
        poses, history = self._engine.inputs
        _prepare(joints, seen, self._optics, self.shapes, poses)
        _recall(self._memory, self._steps, self._lags, self._bounds, history)
        lifted, features = self._engine.run()
        self._memory[:, self._steps % self._memory.shape[1]] = features[: len(self._memory)]
        _finish(poses, lifted, seen, self.shapes)
        self._steps += 1


@kernel
def describe(joints: np.ndarray, optics: Record, shape: Record, pose: np.ndarray) -> None:
    """Fill the lifter's input `pose` for one view, and the `axes` and `spread` that it is in."""
    pixels, rays = np.empty((2 * JOINT_COUNT, 2)), np.empty((2 * JOINT_COUNT, 3))
    for index, joint in enumerate(joints):
        for axis in range(2):
            pixels[index, axis] = joint.position[axis]
            pixels[JOINT_COUNT + index, axis] = joint.position[axis] + 0.01 * joint.velocity[axis]
    cast_rays(optics, pixels, rays)
    forward = (0.0, 0.0, 0.0)
    for index in TRUNK:
        forward = plus(forward, load(rays[index]), 1.0)
    forward = unit(forward)
    right = unit(cross(load(optics.rotation[1]), forward))
    down = cross(forward, right)
    for row, direction in enumerate((right, down, forward)):
        store(direction, shape.axes[row])

    for index in range(len(rays)):
        ray = load(rays[index])
        ahead = max(dot(ray, forward), 0.2)
        pixels[index, 0], pixels[index, 1] = dot(ray, right) / ahead, dot(ray, down) / ahead
    squares = 1e-6
    for x, y in pixels[:JOINT_COUNT]:
        squares += (x * x + y * y) / JOINT_COUNT
    spread = shape.spread = math.sqrt(squares)
    for index, joint in enumerate(joints):
        for axis in range(2):
            moved = (pixels[JOINT_COUNT + index, axis] - pixels[index, axis]) / spread
            pose[index, axis] = pixels[index, axis] / spread
            pose[index, 2 + axis] = math.tanh(moved * _VELOCITY_S / 0.01) * 2
        pose[index, 4] = math.log(joint.error / optics.matrix[1, 1] / spread / USUAL_ERROR)
        pose[index, 5] = 1


@kernel
def _prepare(
    joints: np.ndarray, seen: np.ndarray, optics: np.ndarray, shapes: np.ndarray, poses: np.ndarray
) -> None:
    for camera in range(len(seen)):
        if seen[camera]:
            describe(joints[camera], optics[camera], shapes[camera], poses[camera])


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
def _finish(poses: np.ndarray, lifted: np.ndarray, seen: np.ndarray, shapes: np.ndarray) -> None:
    for camera in range(len(seen)):
        if not seen[camera]:
            continue
        shape, votes = shapes[camera], 0.0
        right, down, forward = load(shape.axes[0]), load(shape.axes[1]), load(shape.axes[2])
        for joint in range(JOINT_COUNT):
            across, downward, depth, error, depth_error, vote = lifted[camera, joint]
            ray = plus(
                forward, right, shape.spread * (poses[camera, joint, 0] + USUAL_ERROR * across)
            )
            ray = plus(ray, down, shape.spread * (poses[camera, joint, 1] + USUAL_ERROR * downward))
            store(scaled(ray, max(1 + shape.spread * depth, 0.2)), shape.points[joint])
            shape.across[joint] = shape.spread * USUAL_ERROR * math.exp(error)
            shape.along[joint] = shape.spread * USUAL_ERROR * math.exp(depth_error)
            votes += vote / JOINT_COUNT
        shape.height = shape.spread * USUAL_HEIGHT * math.exp(votes)
