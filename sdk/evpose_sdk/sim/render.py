"""Draws capsules frame by frame, and fires events where the log brightness has changed."""

import math

import numpy as np

from evpose._util.jit import Record, fast_kernel
from evpose.geometry.camera import Camera
from evpose_sdk.sim.motion import RATE_HZ, at_frames
from evpose_sdk.sim.shapes import Capsules

# An event is packed as t, y, x, p from the top bit down, so that sorting orders by time.
X_SHIFT, Y_SHIFT, T_SHIFT = 1, 13, 25
COORDINATE = (1 << 12) - 1

_STEP_PX = 2.5
_SLOWEST_HZ, _FASTEST_HZ = 15, 360
_NEAREST_M = 0.35
_MOST_EVENTS_AT_ONCE = 8
_X, _Y, _DEPTH, _RADIUS = range(4)
_F = np.float32


def fire(
    capsules: Capsules,
    camera: Camera,
    wall: np.ndarray,
    thresholds: np.ndarray,
    offsets: np.ndarray,
    blur_px: float,
) -> np.ndarray:
    """Return packed events. `offsets` is how far each pixel starts from its reference level."""
    focal = camera.matrix[1, 1]
    depth = camera.depth(capsules.ends)
    pixels = np.nan_to_num(camera.project(capsules.ends))
    radii = focal * capsules.radii / np.maximum(depth, _NEAREST_M)
    ends = np.concatenate([pixels.clip(-1e4, 1e4), depth[..., None], radii[..., None]], axis=-1)
    frames = _frames_to_draw(ends, camera)
    return _fire(
        np.rint(frames * 1e6 / RATE_HZ).astype(np.int64),
        at_frames(ends, frames).astype(_F),
        at_frames(capsules.spin, frames).astype(_F),
        capsules.surfaces,
        wall,
        thresholds,
        wall + offsets,
        _F(focal),
        _F(blur_px),
    )


def _frames_to_draw(ends: np.ndarray, camera: Camera) -> np.ndarray:
    """Draw often enough that nothing in view jumps by more than a few pixels."""
    pixels = ends[..., :2]
    in_view = np.all((pixels > 0) & (pixels < camera.size), axis=-1)
    jumps = (np.abs(np.diff(pixels, axis=0)).max(axis=-1) * in_view[1:]).max(axis=(1, 2))
    step_px = _STEP_PX * max(1, camera.size[1] / 400)
    draws = np.clip(jumps / step_px, _SLOWEST_HZ / RATE_HZ, _FASTEST_HZ / RATE_HZ)
    drawn = np.append(0, np.cumsum(draws))
    return np.interp(np.linspace(0, drawn[-1], math.ceil(drawn[-1]) + 1), drawn, range(len(drawn)))


@fast_kernel
def _zigzag(cycles: np.float32) -> np.float32:
    return _F(4) * abs(cycles - np.floor(cycles) - _F(0.5)) - _F(1)


@fast_kernel
def _clip(value: np.float32, low: float, high: float) -> np.float32:
    return min(max(value, _F(low)), _F(high))


@fast_kernel
def _draw(
    ends: np.ndarray,
    spin: np.float32,
    surface: Record,
    focal: np.float32,
    blur: np.float32,
    wall: np.ndarray,
    image: np.ndarray,
    depths: np.ndarray,
    spans: np.ndarray,
) -> None:
    height, width = image.shape
    ax, ay, az, ar = ends[0, _X], ends[0, _Y], ends[0, _DEPTH], ends[0, _RADIUS]
    dx, dy = ends[1, _X] - ax, ends[1, _Y] - ay
    dz, dr = ends[1, _DEPTH] - az, ends[1, _RADIUS] - ar
    metres = (az + _F(0.5) * dz) / focal
    blur = max(blur, surface.softness / metres)
    length = np.sqrt(dx * dx + dy * dy) + _F(1e-3)
    ux, uy = dx / length, dy / length
    shadow, ripple, pattern = surface.shadow, surface.ripple, surface.pattern
    before, after = surface.level[0], surface.level[1]
    rim, side = surface.shading[0], surface.shading[1]
    hem, sharpness, coverage = surface.hem * length, surface.sharpness, surface.coverage
    girth = ar * metres
    round1, along1 = surface.waves[0] * girth, surface.waves[1] * metres
    round2, along2 = surface.waves[2] * girth, surface.waves[3] * metres
    reach = max(ar, ar + dr) * (1 + ripple) + blur / 2
    top, bottom = min(ay, ay + dy) - reach, max(ay, ay + dy) + reach
    for y in range(max(0, math.ceil(top)), min(height, math.floor(bottom) + 1)):
        py = _F(y) - ay
        slope = dy if abs(dy) > 1e-3 else _F(1e-3)
        x0, x1 = dx * _clip((py - reach) / slope, 0, 1), dx * _clip((py + reach) / slope, 0, 1)
        left = max(0, math.ceil(ax + min(x0, x1) - reach))
        right = min(width, math.floor(ax + max(x0, x1) + reach) + 1)
        if left >= right:
            continue
        spans[y, 0], spans[y, 1] = min(spans[y, 0], left), max(spans[y, 1], right)
        for x in range(np.uint64(left), np.uint64(right)):
            px = _F(x) - ax
            along = px * ux + py * uy
            share = _clip(along / length, 0, 1)
            ox, oy = px - share * dx, py - share * dy
            distance = np.sqrt(ox * ox + oy * oy)
            radius = (ar + share * dr) * (_F(1) + ripple * _zigzag(_F(5) * along * metres + spin))
            cover = min((radius - distance) / blur + _F(0.5), _F(1))
            if cover <= 0:
                continue
            if shadow > 0:
                image[y, x] = min(image[y, x], wall[y, x] - shadow * cover)
                continue
            inverse = _F(1) / radius
            facing = np.sqrt(max(_F(1) - (distance * inverse) ** 2, _F(0)))
            depth = az + share * dz - facing * radius * metres
            # Surfaces that meet blend over 2 cm, or their seam would flicker.
            cover *= _clip((depths[y, x] - depth) * _F(50) + _F(0.5), 0, 1)
            if cover <= 0:
                continue
            level = before + (after - before) * _clip((along - hem) / blur + _F(0.5), 0, 1)
            level += rim * (facing - _F(0.7)) + side * ox * inverse
            if pattern > 0:
                across = _clip((px * uy - py * ux) * inverse, -1, 1)
                angle = across * (_F(1) + _F(0.4) * across * across) + spin
                first = _zigzag(round1 * angle + along1 * along)
                second = _zigzag(round2 * angle + along2 * along + _F(0.2) * first)
                level += pattern * _clip(sharpness * (_F(0.5) * (first + second) + coverage), -1, 1)
            image[y, x] += (level - image[y, x]) * cover
            if cover > 0.5:
                depths[y, x] = depth


@fast_kernel
def _fire(
    times_us: np.ndarray,
    ends: np.ndarray,
    spins: np.ndarray,
    surfaces: np.ndarray,
    wall: np.ndarray,
    thresholds: np.ndarray,
    reference: np.ndarray,
    focal: np.float32,
    blur: np.float32,
) -> np.ndarray:
    height, width = wall.shape
    image, previous = wall.copy(), wall.copy()
    depths = np.full(wall.shape, 1e6, np.float32)
    # Only the stretch of each row that something covers, or covered a frame ago, can change.
    spans, old_spans = np.empty((height, 2), np.int64), np.empty((height, 2), np.int64)
    old_spans[:, 0], old_spans[:, 1] = width, 0
    events, count = np.empty(0, np.int64), 0
    for frame in range(len(times_us)):
        spans[:, 0], spans[:, 1] = width, 0
        distances = ends[frame, :, 0, _DEPTH] + ends[frame, :, 1, _DEPTH]
        for index in np.argsort(-distances - 1e3 * (surfaces["shadow"] > 0)):
            capsule, spin = ends[frame, index], spins[frame, index]
            if min(capsule[0, _DEPTH], capsule[1, _DEPTH]) > _NEAREST_M:
                _draw(capsule, spin, surfaces[index], focal, blur, wall, image, depths, spans)
        room = _MOST_EVENTS_AT_ONCE * wall.size
        if count + room > len(events):
            grown = np.empty(2 * (count + room), np.int64)
            grown[:count] = events[:count]
            events = grown
        start_us = times_us[max(frame - 1, 0)]
        interval_us = _F(times_us[frame] - start_us)
        for y in range(height):
            left, right = min(spans[y, 0], old_spans[y, 0]), max(spans[y, 1], old_spans[y, 1])
            for x in range(np.uint64(left), np.uint64(right)):
                level, before = image[y, x], previous[y, x]
                previous[y, x], image[y, x], depths[y, x] = level, wall[y, x], 1e6
                if frame == 0:
                    reference[y, x] += level - before
                change = level - reference[y, x]
                if abs(change) < thresholds[y, x] or level == before:
                    continue
                step = thresholds[y, x] if change > 0 else -thresholds[y, x]
                address = y << Y_SHIFT | np.int64(x) << X_SHIFT | (change > 0)
                crossings = int(change / step)
                for crossing in range(min(crossings, _MOST_EVENTS_AT_ONCE)):
                    crossed = reference[y, x] + _F(crossing + 1) * step
                    share = _clip((crossed - before) / (level - before), 0, 1)
                    events[count] = (start_us + int(share * interval_us)) << T_SHIFT | address
                    count += 1
                reference[y, x] += crossings * step
        spans, old_spans = old_spans, spans
    return events[:count]
