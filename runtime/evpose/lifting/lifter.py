"""Lifts each view's keypoints to a 3D shape, one instant at a time, reusing earlier features."""

import math

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.errors import ModelError
from evpose.geometry.algebra import dot, load, plus, scaled, store
from evpose.lifting.features import FEATURES, USUAL_ERROR, describe, relate
from evpose.model.engines import Engines
from evpose.model.spec import LIFTER_OUTPUTS
from evpose.scene import ENDED, MAX_TRACKS, NOBODY, SHAPE, SceneState
from evpose.skeleton import JOINT_COUNT
from evpose.tracking.staleness import trunk_drift_m

#: The height, in multiples of `spread`, that a vote of zero stands for.
USUAL_HEIGHT = 3.3

_X, _Y, _DEPTH, _LOG_ACROSS, _LOG_ALONG, _LOG_HEIGHT, _SWAPPED = range(len(LIFTER_OUTPUTS))
_BATCH = 2


class StreamingLifter:
    def __init__(self, engines: Engines, cameras: int, step_s: float) -> None:
        spec, self._step_s = engines.lifter, step_s
        self._engines = [engines.lifter_for(count + 1) for count in range(min(cameras, _BATCH))]
        self._inputs = _places(spec.features, FEATURES)
        self._outputs = _places(spec.outputs, LIFTER_OUTPUTS)
        self._features = np.zeros((MAX_TRACKS, cameras, JOINT_COUNT, len(FEATURES)), np.float32)
        self._queue = np.zeros((MAX_TRACKS * cameras, 2), np.int64)
        self._bounds = np.cumsum([0, *spec.widths])
        # Earlier features are found by their age, which makes one model right at any rate.
        lags = np.rint(np.outer(spec.delays_ms, [2e-3, 1e-3]) / step_s)
        self._lags = lags.clip(1).astype(np.int64)
        history = (self._lags.max(), self._bounds[-1])
        self._memory = np.zeros((MAX_TRACKS, cameras, *history), np.float32)

    def run(self, scene: SceneState, elapsed_s: float) -> None:
        """Update the `shapes` of the views that are used, for everyone who moves."""
        features, memory = self._features, self._memory
        count = _prepare(scene, round(elapsed_s / self._step_s), features, memory, self._queue)
        for start in range(0, count, len(self._engines)):
            batch = self._queue[start : min(start + len(self._engines), count)]
            engine = self._engines[len(batch) - 1]
            layers = self._inputs, self._lags, self._bounds
            _load(scene.shapes, batch, features, memory, *layers, *engine.inputs)
            lifted, deeper = engine.run()
            _store(scene.shapes, batch, lifted, deeper, self._outputs, scene.config, memory)

    def alone(self, scene: SceneState, views: np.ndarray, past: np.ndarray) -> np.ndarray:
        """Shapes for two `views` (row, camera) that owe nothing to the rig.

        For a caller who asks several times a second. For their history they take the present
        pose, and the deeper features of the last call, which `past` (2, features) keeps.
        """
        engine, shapes = self._engines[-1], np.zeros(len(views), SHAPE)
        _load_alone(scene, views, past, self._inputs, shapes, *engine.inputs)
        lifted, past[:] = engine.run()
        _finish_alone(lifted, self._outputs, scene.config, shapes)
        return shapes

    def blank_past(self) -> np.ndarray:
        return np.zeros((_BATCH, self._bounds[-1]), np.float32)


def _places(names: tuple[str, ...], known: tuple[str, ...]) -> np.ndarray:
    if unknown := [name for name in names if name not in known]:
        raise ModelError(f"The model's lifter uses '{unknown[0]}'. Upgrade evpose to run it.")
    return np.array([known.index(name) for name in names])


@kernel
def _prepare(
    scene: SceneState,
    steps: int,
    features: np.ndarray,
    memory: np.ndarray,
    queue: np.ndarray,
) -> int:
    """Fill in the features of the views to be lifted, and list those in `queue`."""
    count, config, optics = 0, scene.config[0], scene.optics
    for row in range(MAX_TRACKS):
        track, views, shapes = scene.tracks[row], scene.views[row], scene.shapes[row]
        if track.stage == ENDED:
            continue
        due, first = track.moving, count
        for camera in range(len(optics)):
            due |= views[camera].used and shapes[camera].serial != views[camera].serial
        for camera in range(len(optics) if due else 0):
            if views[camera].used:
                keypoints, down = scene.keypoints[row, camera], scene.rig[camera].down
                describe(keypoints, optics[camera], down, shapes[camera], features[row, camera])
                _catch_up(shapes[camera], views[camera].serial, steps, memory[row, camera])
                queue[count, 0], queue[count, 1], count = row, camera, count + 1
        for index in range(first, count):
            camera = queue[index, 1]
            partner = shapes[camera].partner = _best_partner(
                views, shapes, scene.rig, camera, config
            )
            if partner != NOBODY:
                baseline = plus(load(optics[partner].centre), load(optics[camera].centre), -1.0)
                own, other = features[row, camera], features[row, partner]
                relate(shapes[camera], shapes[partner], baseline, own, other)
    return count


@kernel
def _catch_up(shape: Record, serial: int, steps: int, memory: np.ndarray) -> None:
    """Clear a new view's history, or repeat an old one's last features for skipped steps."""
    new, length = shape.serial != serial, len(memory)
    if new:
        shape.serial, shape.steps, shape.partner = serial, length, NOBODY
    for _ in range(length if new else min(steps - 1, length)):
        target, source = memory[shape.steps % length], memory[(shape.steps - 1) % length]
        for index in range(len(target)):
            target[index] = 0 if new else source[index]
        shape.steps += 1


@kernel
def _best_partner(
    views: np.ndarray, shapes: np.ndarray, rig: np.ndarray, camera: int, config: Record
) -> int:
    """The view that tells most about this one's depths: a good one, from the side."""
    best, most, forward = NOBODY, 0.0, load(shapes[camera].axes[2])
    for other in range(0 if rig[camera].misfit else len(views)):
        view = views[other]
        if other == camera or not view.used or rig[other].misfit:
            continue
        if trunk_drift_m(view) < config.staleness.trusted_m:
            sideways = 1.01 - dot(forward, load(shapes[other].axes[2])) ** 2
            worth = sideways * (view.worth + 0.01) / (1 + view.misfit)
            worth *= config.lifting.partner_better_by if other == shapes[camera].partner else 1
            if worth > most:
                best, most = other, worth
    return best


@kernel
def _gather(features: np.ndarray, inputs: np.ndarray, pose: np.ndarray) -> None:
    for joint in range(JOINT_COUNT):
        for index in range(len(inputs)):
            pose[joint, index] = features[joint, inputs[index]]


@kernel
def _load(
    shapes: np.ndarray,
    batch: np.ndarray,
    features: np.ndarray,
    memory: np.ndarray,
    inputs: np.ndarray,
    lags: np.ndarray,
    bounds: np.ndarray,
    poses: np.ndarray,
    history: np.ndarray,
) -> None:
    for slot in range(len(batch)):
        row, camera = batch[slot, 0], batch[slot, 1]
        _gather(features[row, camera], inputs, poses[slot])
        for layer in range(len(lags)):
            for tap in range(2):
                step = (shapes[row, camera].steps - lags[layer, tap]) % memory.shape[2]
                earlier = memory[row, camera, step]
                for index in range(np.uint64(bounds[layer]), np.uint64(bounds[layer + 1])):
                    history[slot, tap, index] = earlier[index]


@kernel
def _store(
    shapes: np.ndarray,
    batch: np.ndarray,
    lifted: np.ndarray,
    deeper: np.ndarray,
    outputs: np.ndarray,
    configs: np.ndarray,
    memory: np.ndarray,
) -> None:
    config = configs[0]
    for slot in range(len(batch)):
        row, camera = batch[slot, 0], batch[slot, 1]
        shape = shapes[row, camera]
        newest = memory[row, camera, shape.steps % memory.shape[2]]
        for index in range(len(newest)):
            newest[index] = deeper[slot, index]
        shape.steps += 1
        # Someone who leaves a view seems to linger at its edge, so the partner's word counts more.
        leaving = 0.0
        for joint in range(0 if shape.partner == NOBODY else JOINT_COUNT):
            leaving += shape.outside[joint] - shapes[row, shape.partner].outside[joint]
        lag = config.lifting.leaving_lag * shape.spread * max(leaving / JOINT_COUNT, 0) ** 2
        _finish(lifted[slot], outputs, lag, config, shape)


@kernel
def _finish(
    lifted: np.ndarray, outputs: np.ndarray, lag: float, config: Record, shape: Record
) -> None:
    """From a view's outputs (joints, n) to its shape. What a lifter does not give is zero."""
    right, down, usual = load(shape.axes[0]), load(shape.axes[1]), shape.spread * USUAL_ERROR
    reach = usual * (config.lifting.lone_correction if shape.partner == NOBODY else 1)
    own, tall, shape.swapped = np.zeros(len(LIFTER_OUTPUTS)), 0.0, 0.0
    for joint in range(JOINT_COUNT):
        for index in range(len(outputs)):
            own[outputs[index]] = lifted[joint, index]
        ray = plus(plus(load(shape.rays[joint]), right, reach * own[_X]), down, reach * own[_Y])
        store(scaled(ray, max(1 + shape.spread * own[_DEPTH], 0.2)), shape.points[joint])
        shape.across[joint] = math.hypot(usual * math.exp(own[_LOG_ACROSS]), lag)
        shape.along[joint] = math.hypot(usual * math.exp(own[_LOG_ALONG]), lag)
        tall += own[_LOG_HEIGHT] / JOINT_COUNT
        shape.swapped += own[_SWAPPED] / JOINT_COUNT
    shape.height = shape.spread * USUAL_HEIGHT * math.exp(tall)


@kernel
def _load_alone(
    scene: SceneState,
    views: np.ndarray,
    past: np.ndarray,
    inputs: np.ndarray,
    shapes: np.ndarray,
    poses: np.ndarray,
    history: np.ndarray,
) -> None:
    features = np.empty((JOINT_COUNT, len(FEATURES)), np.float32)
    for slot in range(len(views)):
        row, camera = views[slot, 0], views[slot, 1]
        keypoints, down = scene.keypoints[row, camera], scene.rig[camera].down
        describe(keypoints, scene.optics[camera], down, shapes[slot], features)
        _gather(features, inputs, poses[slot])
        pose, shapes[slot].partner = poses[slot].reshape(-1), NOBODY
        for index in range(past.shape[1]):
            value = pose[index] if index < len(pose) else past[slot, index]
            history[slot, 0, index] = history[slot, 1, index] = value


@kernel
def _finish_alone(
    lifted: np.ndarray, outputs: np.ndarray, configs: np.ndarray, shapes: np.ndarray
) -> None:
    for slot in range(len(shapes)):
        _finish(lifted[slot], outputs, 0.0, configs[0], shapes[slot])
