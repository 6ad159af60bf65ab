"""Cuts labelled recordings into training samples, through the runtime's own stages."""

import numpy as np

from evpose.crop import box_round
from evpose.denoise import Denoiser
from evpose.raster import make_raster
from evpose.recording import LabelledRecording
from evpose.skeleton import JOINT_COUNT, MIRROR
from evpose.spec import InputSpec, SurfaceSpec

Random = np.random.Generator

_SAMPLES_A_SECOND = 24
_FIRST_SAMPLE_US = 100_000
_MEMORY_US = 2_000_000


def sample_dtype(spec: InputSpec) -> np.dtype:
    """`joints` are shares of the box's width and height. NaN marks what is not to be learnt."""
    return np.dtype(
        [("input", spec.dtype, spec.shape), ("joints", "f4", (JOINT_COUNT, 2)), ("present", "f4")]
    )


def cut_samples(recording: LabelledRecording, spec: InputSpec, rng: Random) -> np.ndarray:
    times, pixels = recording.label_t_us, recording.joints_px
    candidates = np.flatnonzero(times >= times[0] + _FIRST_SAMPLE_US)
    wanted = round((times[-1] - times[0]) * 1e-6 * _SAMPLES_A_SECOND)
    chosen = np.sort(rng.choice(candidates, min(wanted, len(candidates)), replace=False))

    events = Denoiser(recording.size)(recording.events)
    raster = make_raster(spec, recording.size)
    ends = np.searchsorted(events["t"], times[chosen])
    on_sensor = ((pixels >= 0) & (pixels < recording.size)).all(axis=-1)
    samples = np.empty(len(chosen), sample_dtype(spec))
    inputs, count, start = samples["input"], 0, 0
    for label, end in zip(chosen, ends, strict=True):
        raster.add(events[start:end])
        start = end
        pose, seen = pixels[label], on_sensor[label]
        recent = pixels[np.searchsorted(times, times[label] - _MEMORY_US) : label + 1 : 4, seen]
        # Someone who has not moved yet has left no trace to learn from.
        if seen.any() and not np.ptp(recent, axis=0).max() > 2:
            continue
        box = _random_box(pose if seen.any() else None, recording.size, rng)
        box = raster.draw(times[label], box, inputs[count])
        joints = (pose + 0.5 - box[:2]) / box[2:]
        shown = (seen & ((joints > 0) & (joints < 1)).all(axis=-1)).sum()
        joints = joints if shown >= 4 else np.full_like(joints, np.nan)
        if isinstance(spec, SurfaceSpec) and rng.random() < 0.5:
            image = inputs[count].view(np.uint32)
            image[:] = image[:, ::-1]
            joints = (joints * [-1, 1] + [1, 0])[MIRROR]
        samples["joints"][count] = joints
        samples["present"][count] = 1 if shown >= 6 else 0 if shown <= 1 else np.nan
        count += 1
    return samples[:count]


def _random_box(pose: np.ndarray | None, size: tuple[int, int], rng: Random) -> np.ndarray:
    """Mostly what the tracker uses while it follows someone; sometimes what it searches with."""
    kind = rng.random()
    if pose is None or kind < 0.04 or not np.isfinite(pose).all():
        side = min(size) * rng.uniform(0.35, 1.3)
        middle = rng.uniform(0.1, 0.9, 2) * size
    else:
        left, top, side, _ = box_round(pose)
        middle = np.array([left, top]) + side / 2
        if kind < 0.18:
            side *= np.exp(rng.uniform(-0.45, 0.8))
            middle += side * rng.uniform(-0.3, 0.3, 2)
        else:
            side *= np.exp(rng.normal(0, 0.09))
            middle += side * rng.normal(0, 0.04, 2)
    return np.array([*(middle - side / 2), side, side])
