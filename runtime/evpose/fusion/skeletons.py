"""Brings every track's skeleton up to date with its views."""

import math

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.fusion.bones import steady_bones
from evpose.fusion.motion import coast, follow, steady_distances
from evpose.fusion.multiview import intersect, locate
from evpose.geometry.algebra import ORIGIN, dot, load, plus, scaled, store
from evpose.geometry.floor import learn_floor, on_floor
from evpose.scene import ENDED, MAX_TRACKS, SceneState, trunk_velocity


@kernel
def fuse(scene: SceneState, height: float, step_s: float) -> None:
    """`height` is what a new person is taken to be, in metres."""
    config, used = scene.config[0], np.empty(len(scene.optics), np.int64)
    for row in range(MAX_TRACKS):
        track, skeleton, views = scene.tracks[row], scene.skeletons[row], scene.views[row]
        if track.stage == ENDED:
            continue
        count, sources, swaps = 0, 0, 0
        for camera in range(len(views)):
            if views[camera].used:
                used[count], count, swaps = camera, count + 1, swaps + views[camera].swaps
                source = views[camera].serial * 16 + scene.shapes[row, camera].partner
                sources = (sources * 1_000_003 + source) % (1 << 40)
        new, changed = skeleton.serial != track.serial, sources != skeleton.sources
        if count and (new or track.moving):
            if new:
                _start(skeleton, track.serial, height, config.fusion)
            _estimate(scene, row, used[:count], step_s, config)
            # All views' left and right can change at once, which is no movement.
            swapped = count <= 2 and not changed and swaps != skeleton.swaps
            follow(skeleton, new or swapped, changed, step_s, config.motion)
            skeleton.sources, skeleton.swaps = sources, swaps
        elif count:
            coast(skeleton, ORIGIN, 0.0, step_s)
        elif not new:
            up, velocity = load(scene.rig[0].up), trunk_velocity(skeleton)
            level = plus(velocity, up, -dot(velocity, up))
            error_m = config.motion.coasting_error_m_a_second * step_s
            coast(
                skeleton, scaled(level, math.exp(-step_s / config.motion.coast_s)), error_m, step_s
            )
            skeleton.views = skeleton.sources = 0


@kernel
def _start(skeleton: Record, serial: int, height: float, config: Record) -> None:
    skeleton.serial, skeleton.height = serial, height
    skeleton.height_variance, skeleton.floor.seconds = (config.height_spread * height) ** 2, 0
    for bone in range(len(skeleton.lengths)):
        skeleton.lengths[bone] = skeleton.length_weights[bone] = 0
    for camera in range(len(skeleton.ranges)):
        skeleton.ranges[camera, 0] = 0


@kernel
def _estimate(
    scene: SceneState, row: int, cameras: np.ndarray, step_s: float, config: Record
) -> None:
    skeleton, views, shapes = scene.skeletons[row], scene.views[row], scene.shapes[row]
    optics, up, first = scene.optics, load(scene.rig[0].up), cameras[0]
    for camera in range(len(skeleton.distances)):
        skeleton.distances[camera] = 0
    if len(cameras) > 1:
        variance = locate(views, shapes, optics, cameras, skeleton, step_s, config.fusion)
    else:
        # Whoever has not stood before several cameras is taken to stand where others have.
        floor = skeleton.floor if skeleton.floor.seconds > config.floor.least_s else scene.floor[0]
        shape, centre = shapes[first], load(optics[first].centre)
        guess = skeleton.height / shape.height
        skeleton.distances[first] = on_floor(floor, up, shape, centre, guess, config.floor)
        relative = config.fusion.size_error**2 + skeleton.height_variance / skeleton.height**2
        variance = guess**2 * relative
    steady_distances(skeleton, variance, step_s, config.fusion)
    intersect(views, shapes, optics, cameras, skeleton, variance, config.fusion)
    steady_bones(skeleton, step_s, config.fusion)
    if len(cameras) > 1:
        for floor in (skeleton.floor, scene.floor[0]):
            learn_floor(floor, up, skeleton.fused, skeleton.errors, step_s, config.floor)
    skeleton.views, skeleton.scale_error = (
        len(cameras),
        math.sqrt(variance) / skeleton.distances[first],
    )
    store(load(optics[first].centre), skeleton.viewpoint)
