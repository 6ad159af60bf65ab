"""Rigs of many cameras, unlike each other and mounted any way."""

from dataclasses import replace

import numpy as np

from evpose import Camera, Rig
from testbed.scenes import rolled

_SIZES = [(346, 260), (240, 180), (320, 240)]
_LENSES = [("radtan", []), ("radtan", [-0.15, 0.04, 0, 0]), ("fisheye", [0.1, 0.01, 0, 0])]


def mixed_ring(count, radius=4.2, rolls=(0,), view_deg=62):
    """Cameras of three sizes and lenses round the origin, in a world whose z is up."""
    cameras = []
    for index in range(count):
        angle = 2 * np.pi * index / max(count, 4)
        centre = np.array([radius * np.cos(angle), radius * np.sin(angle), 1.8 + 0.3 * (index % 3)])
        model, distortion = _LENSES[index % 3]
        camera = Camera.guessed(_SIZES[index % 3], view_deg).aimed(centre, np.array([0, 0, 0.95]))
        camera = replace(camera, name=f"cam{index}", distortion=distortion, distortion_model=model)
        cameras.append(camera)
    return rolled(Rig(cameras), *rolls)
