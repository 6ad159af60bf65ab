"""Reads sub-pixel keypoints, with their expected errors, off a detector's outputs."""

import math
from collections.abc import Sequence

import numpy as np

from evpose._util.jit import fast_kernel
from evpose.model.spec import InputSpec, PointSpec
from evpose.skeleton import JOINT_COUNT

#: What a detector says of one ROI. Lengths are shares of the ROI, and errors of its width.
DETECTION_DTYPE = np.dtype(
    [
        ("joints", "f8", (JOINT_COUNT, 2)),
        ("errors", "f8", (JOINT_COUNT,)),
        ("presence", "f8"),  # log-odds that someone is there
        ("swapped", "f8"),  # log-odds that left and right are the wrong way round
    ]
)

NEGLIGIBLE_LOGIT = 5.0
SHARPEN = 1.5
MEDIAN_STEPS = 3
LEAST_VARIANCE = 4.0
# SimDR has no output for an empty room, but its curves are flat there. Nor has it one for sides.
FLAT_ERROR, PRESENCE_GAIN, SIMDR_SWAPPED = 0.2, 40.0, -2.0


def decode(spec: InputSpec, outputs: Sequence[np.ndarray], detections: np.ndarray) -> None:
    """Fill `detections` from the first rows of `outputs`, as far as both reach."""
    if len(outputs) == 1:  # a graph for the GPU has done this itself
        rows = min(len(outputs[0]), len(detections))
        detections[:rows].view(np.float64)[:] = outputs[0][:rows].ravel()
    elif isinstance(spec, PointSpec):
        _decode_bins(outputs[0], outputs[1], spec.sigma, detections)
    else:
        _decode_votes(outputs[0], outputs[1], spec.vote_reach, *spec.vote_spreads, detections)


@fast_kernel
def _gather_votes(
    maps: np.ndarray, joint: int, reach: float, least: float, wider: float, votes: np.ndarray
) -> int:
    """List a joint's votes that carry any weight, as (x, y, spread, weight)."""
    columns = maps.shape[-1]
    planes = maps.reshape(4, JOINT_COUNT, -1)
    heat = planes[0, joint]
    peak = heat[0]
    for logit in heat:
        peak = max(peak, logit)
    count = 0
    for cell in range(len(heat)):
        if heat[cell] >= peak - NEGLIGIBLE_LOGIT:
            across, down, width = (
                planes[1, joint, cell],
                planes[2, joint, cell],
                planes[3, joint, cell],
            )
            votes[count, 0] = cell % columns + 0.5 + reach * across / (1 + abs(across))
            votes[count, 1] = cell // columns + 0.5 + reach * down / (1 + abs(down))
            votes[count, 2] = least + wider / (1 + math.exp(-width))
            votes[count, 3] = math.exp(SHARPEN * (heat[cell] - peak))
            count += 1
    return count


@fast_kernel
def _decode_votes(
    maps: np.ndarray,
    flags: np.ndarray,
    reach: float,
    least: float,
    wider: float,
    detections: np.ndarray,
) -> None:
    rows, columns = maps.shape[-2:]
    votes = np.empty((rows * columns, 4))
    for view in range(min(len(maps), len(detections))):
        detection = detections[view]
        detection.presence, detection.swapped = flags[view, 0], flags[view, 1]
        for joint in range(JOINT_COUNT):
            count = _gather_votes(maps[view], joint, reach, least, wider, votes)
            # Weiszfeld's steps lead from the mean to the median, which a rival peak cannot drag.
            x = y = error = 0.0
            for step in range(1 + MEDIAN_STEPS):
                sum_x = sum_y = pull = mass = error = 0.0
                for index in range(count):
                    vote_x, vote_y, spread, weight = votes[index]
                    miss = math.sqrt((vote_x - x) ** 2 + (vote_y - y) ** 2 + 4 * spread**2)
                    share = weight / miss if step else weight
                    sum_x, sum_y, pull = (
                        sum_x + share * vote_x,
                        sum_y + share * vote_y,
                        pull + share,
                    )
                    error, mass = error + weight * miss, mass + weight
                x, y, error = sum_x / pull, sum_y / pull, error / mass
            detection.joints[joint, 0], detection.joints[joint, 1] = x / columns, y / rows
            detection.errors[joint] = error / columns


@fast_kernel
def _peak_of(logits: np.ndarray) -> tuple[float, float]:
    """The middle of the strongest peak, and the variance about it, in bins."""
    best = 0
    for index in range(len(logits)):
        best = index if logits[index] > logits[best] else best
    near = near_mass = first = second = mass = 0.0
    for index in range(len(logits)):
        weight, offset = math.exp(logits[index] - logits[best]), index - best
        # Powers of the weights single out the peak from long tails, and still move smoothly.
        weight *= weight
        near, near_mass = near + weight**2 * offset, near_mass + weight**2
        first, second, mass = first + weight * offset, second + weight * offset**2, mass + weight
    shift = near / near_mass
    return best + shift, (second - 2 * shift * first) / mass + shift**2


@fast_kernel
def _decode_bins(
    x_logits: np.ndarray, y_logits: np.ndarray, sigma: float, detections: np.ndarray
) -> None:
    width, height = x_logits.shape[-1], y_logits.shape[-1]
    for view in range(min(len(x_logits), len(detections))):
        detection = detections[view]
        total = 0.0
        for joint in range(JOINT_COUNT):
            x, x_variance = _peak_of(x_logits[view, joint])
            y, y_variance = _peak_of(y_logits[view, joint])
            detection.joints[joint, 0] = (x + 0.5) / width
            detection.joints[joint, 1] = (y + 0.5) / height
            error = math.sqrt(max(x_variance + y_variance - sigma**2, LEAST_VARIANCE)) / width
            detection.errors[joint] = error
            total += error / JOINT_COUNT
        detection.presence, detection.swapped = PRESENCE_GAIN * (FLAT_ERROR - total), SIMDR_SWAPPED
