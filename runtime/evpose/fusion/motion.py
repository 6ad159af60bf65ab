"""A skeleton through time: smoothed distances, velocities, changes of views, and coasting."""

import math

from evpose._util.jit import Record, kernel
from evpose.geometry.algebra import Vector, load, plus, scaled, store
from evpose.skeleton import JOINT_COUNT


@kernel
def steady_distances(skeleton: Record, variance: float, step_s: float, config: Record) -> None:
    """An alpha-beta filter, which smooths for longer the less sure a distance is."""
    doubt = math.sqrt(variance)
    kept = math.exp(
        -step_s * (doubt + config.half_smoothing_m) / (config.longest_smoothing_s * doubt)
    )
    for camera in range(len(skeleton.distances)):
        measured = skeleton.distances[camera]
        smoothed, speed = skeleton.ranges[camera, 0], skeleton.ranges[camera, 1]
        if measured and smoothed:
            surprise = measured - smoothed - speed * step_s
            smoothed = max(measured - kept**2 * surprise, measured / 2)
            speed += config.trend_gain * (1 - kept) ** 2 * surprise / step_s
        else:
            smoothed, speed = measured, 0.0
        skeleton.distances[camera] = skeleton.ranges[camera, 0] = smoothed
        skeleton.ranges[camera, 1] = speed


@kernel
def follow(skeleton: Record, restart: bool, changed: bool, step_s: float, config: Record) -> None:
    """From `fused` to `xyz` and `velocity`. A jump when the views have `changed` is spread out."""
    xyz, jump = skeleton.xyz, skeleton.jump
    rough, velocity = skeleton.rough_velocity, skeleton.velocity
    handover_s = config.handover_s if skeleton.views > 1 else config.lone_handover_s
    kept, gain = math.exp(-step_s / handover_s), 1 - math.exp(-step_s / config.velocity_s)
    for joint in range(JOINT_COUNT):
        for axis in range(3):
            at, place = (joint, axis), skeleton.fused[joint, axis]
            if restart:
                xyz[at] = place
                jump[at] = rough[at] = velocity[at] = 0
            elif changed:
                jump[at] = xyz[at] + velocity[at] * step_s - place
            jump[at] *= kept
            place += jump[at]
            # Smoothed twice, since differences magnify the jitter from pose to pose.
            rough[at] += ((place - xyz[at]) / step_s - rough[at]) * gain
            velocity[at] += (rough[at] - velocity[at]) * gain
            xyz[at] = place


@kernel
def coast(skeleton: Record, velocity: Vector, error_m: float, step_s: float) -> None:
    """Move the whole body on, and add to every joint's error."""
    for joint in range(JOINT_COUNT):
        store(velocity, skeleton.velocity[joint])
        store(velocity, skeleton.rough_velocity[joint])
        store(plus(load(skeleton.xyz[joint]), scaled(velocity, step_s), 1.0), skeleton.xyz[joint])
        skeleton.errors[joint] += error_m
