"""Keeps a person's bones the same length."""

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import dot, load, load_matrix, norm, plus, scaled, store, times
from evpose.skeleton import BONES


@kernel
def steady_bones(skeleton: Record, step_s: float, config: Record) -> None:
    """Learn each bone's length, and move its ends towards that in the ways that they are unsure."""
    xyz, lengths, weights = skeleton.fused, skeleton.lengths, skeleton.length_weights
    for bone in range(len(BONES)):
        first, second = BONES[bone, 0], BONES[bone, 1]
        span = plus(load(xyz[second]), load(xyz[first]), -1.0)
        length = norm(span) + 1e-9
        axis = scaled(span, 1 / length)
        give_first = times(load_matrix(skeleton.covariance[first]), axis)
        give_second = times(load_matrix(skeleton.covariance[second]), axis)
        variance = dot(axis, give_first) + dot(axis, give_second)

        weight = step_s / variance
        weights[bone] = weights[bone] * max(1 - step_s / config.bone_memory_s, 0) + weight
        lengths[bone] += (length / skeleton.height - lengths[bone]) * weight / weights[bone]
        excess = (length - lengths[bone] * skeleton.height) / (variance + config.bone_slack_m**2)
        store(plus(load(xyz[first]), give_first, excess), xyz[first])
        store(plus(load(xyz[second]), give_second, -excess), xyz[second])
