"""Cuts labelled recordings into a detector's samples, through the runtime's own stages."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evpose._util.jit import kernel
from evpose.events import Size
from evpose.frontend.denoise import Denoiser
from evpose.frontend.event_queue import first_at_or_after
from evpose.frontend.raster import Raster, make_raster
from evpose.frontend.raster.points import PointRaster
from evpose.geometry.silhouette import square_round
from evpose.model.spec import InputSpec, PointSpec, SurfaceSpec
from evpose.recording import LabelledRecording
from evpose.skeleton import JOINT_COUNT, MIRROR

Random = np.random.Generator

_SAMPLES_A_SECOND = 20
_LONGEST_EXCERPT_US = 8_000_000
_FIRST_SAMPLE_US = 100_000
_MEMORY_US = 1_500_000
_FAINTEST_TRACE = 0.008  # events for each pixel of the sensor
_LEAST_TRAVEL_PX = 2
_LONGEST_FRAME = 30_000


def sample_dtype(spec: InputSpec) -> np.dtype:
    """`joints` are shares of the box's width and height. NaN marks what is not to be learnt."""
    labels = [("joints", "f4", (JOINT_COUNT, 2)), ("present", "f4"), ("box_px", "f4", (2,))]
    return np.dtype([("input", spec.dtype, spec.shape), *labels])


def windows(
    recording: LabelledRecording, spec: InputSpec, labels: np.ndarray
) -> Iterator[tuple[int, Raster, float]]:
    """For each of some rising labels: the raster at its time, and how much has lately moved."""
    events, times, size = recording.events, recording.label_t_us, recording.size
    denoiser = Denoiser(size)

    def index(t_us: int) -> int:
        return first_at_or_after(events, 0, len(events), t_us)

    if recording.framed and isinstance(spec, PointSpec):
        frame = PointRaster(replace(spec, events=_LONGEST_FRAME), size)
        for label in labels:
            frame.clear()
            frame.add(events[index(times[label - 1]) if label else 0 : index(times[label])])
            yield label, frame, np.inf
        return
    if len(labels):
        events = events[index(times[labels[0]] - 3 * _MEMORY_US) : index(times[labels[-1]])]
    events = events if recording.framed else denoiser(events)
    raster, start = make_raster(spec, size), 0
    for label in labels:
        end = index(times[label])
        raster.add(events[start:end])
        start = end
        noise = denoiser.residual_hz * min(times[label] - times[0], _MEMORY_US) * 1e-6
        yield label, raster, (end - index(times[label] - _MEMORY_US)) / (size[0] * size[1]) - noise


def cut_samples(recording: LabelledRecording, spec: InputSpec, rng: Random) -> np.ndarray:
    times, pixels = recording.label_t_us, recording.joints_px
    length_us = min(times[-1] - times[0], _LONGEST_EXCERPT_US)
    # Excerpts may overhang the ends, or these would be drawn less often than the middle.
    spare_us = times[-1] - times[0] - length_us
    start_us = times[0] + np.clip(
        rng.uniform(-length_us / 2, spare_us + length_us / 2), 0, spare_us
    )
    first_us = max(start_us, times[0] + _FIRST_SAMPLE_US * (not recording.framed))
    candidates = np.flatnonzero((times >= first_us) & (times <= start_us + length_us))
    wanted = max(round(length_us * 1e-6 * _SAMPLES_A_SECOND), 1)
    chosen = np.sort(rng.choice(candidates, min(wanted, len(candidates)), replace=False))

    on_sensor = np.all((pixels >= 0) & (pixels < recording.size), axis=-1)
    samples = np.empty(len(chosen), sample_dtype(spec))
    inputs, count = samples["input"], 0
    for label, raster, trace in windows(recording, spec, chosen):
        pose, seen = pixels[label], on_sensor[label]
        recent = pixels[np.searchsorted(times, times[label] - _MEMORY_US) : label + 1]
        travels = np.nan_to_num(np.abs(recent - pose)).max(axis=(0, 2)) * seen
        # Someone who has not moved lately has left no trace to learn from.
        traceless = trace < _FAINTEST_TRACE or travels.max() <= _LEAST_TRAVEL_PX
        if seen.any() and traceless and not recording.framed:
            continue
        still = np.mean(travels <= 2 * _LEAST_TRAVEL_PX)
        box = _random_box(pose, seen, still, recording.size, rng)
        box = raster.draw(times[label], box, inputs[count])
        joints = (pose + 0.5 - box[:2]) / box[2:]
        shown = (seen & ((joints > 0) & (joints < 1)).all(axis=-1)).sum()
        joints = joints if shown >= 4 else np.full_like(joints, np.nan)
        if isinstance(spec, SurfaceSpec):
            joints = _vary(inputs[count], joints, spec.empty_level, rng)
        samples["joints"][count], samples["box_px"][count] = joints, box[2:]
        samples["present"][count] = 1 if shown >= 6 else 0 if shown <= 1 else np.nan
        count += 1
    return samples[:count]


def _random_box(
    pose: np.ndarray, seen: np.ndarray, still: float, size: Size, rng: Random
) -> np.ndarray:
    """Mostly what the tracker uses while it follows someone; sometimes what it searches with.

    The more of the joints are `still`, the less the box says about them. Otherwise the detector
    would read unseen limbs off its box, which the tracker draws round those very limbs.
    """
    kind = rng.random()
    if not seen.any() or kind < 0.04:
        side = min(size) * rng.uniform(0.35, 1.3)
        middle = rng.uniform(0.1, 0.9, 2) * size
    else:
        x, y, side = square_round(np.where(np.isfinite(pose), pose, pose[seen].mean(axis=0)), 0.0)
        middle = np.array([x, y]) + 0.5
        if kind < 0.16:
            side *= np.exp(rng.uniform(-0.45, 0.8))
            middle += side * rng.uniform(-1, 1, 2) * [0.25, 0.3]
        else:
            middle += side * rng.normal(0, 0.04 + 0.07 * still, 2)
            side *= np.exp(rng.normal(0, 0.11 + 0.15 * still))
    return np.array([*(middle - side / 2), side, side])


def _vary(surfaces: np.ndarray, joints: np.ndarray, empty: int, rng: Random) -> np.ndarray:
    """Lean, mirror and brighten a crop, so that those from one recording are less alike."""
    side, width, _ = surfaces.shape
    shifts = np.rint(rng.normal(0, 0.06) * (np.arange(side) - side / 2)).astype(np.int64)
    mirrored = rng.random() < 0.5
    shades = np.arange(256 - empty) / (255 - empty)
    gain = np.exp(rng.normal(0, 0.25))
    levels = np.arange(256)
    levels[empty:] = np.rint(empty + (255 - empty) * gain * shades / (1 + (gain - 1) * shades))
    _redraw(surfaces, shifts, mirrored, levels.astype(np.uint8))
    x, y = joints.T
    x = x + (y - 0.5) * (shifts[-1] - shifts[0]) / width
    return np.stack([1 - x, y], axis=1)[MIRROR] if mirrored else np.stack([x, y], axis=1)


@kernel
def _redraw(surfaces: np.ndarray, shifts: np.ndarray, mirrored: bool, levels: np.ndarray) -> None:
    width = surfaces.shape[1]
    for row, shift in enumerate(shifts):
        old = surfaces[row].copy()
        for column in range(width):
            source = min(max((width - 1 - column if mirrored else column) - shift, 0), width - 1)
            for channel in range(4):
                surfaces[row, column, channel] = levels[old[np.uint64(source), channel]]
