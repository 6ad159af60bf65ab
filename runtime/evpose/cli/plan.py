"""A rig in words, and drawn from above in characters."""

import math
from itertools import combinations

import numpy as np

from evpose.geometry.camera import Camera, meeting_point
from evpose.geometry.rig import MAX_CAMERAS, Rig, axis_name
from evpose.geometry.vertical import z_up_from

_COLUMNS, _ROWS = 61, 15
# Measured by benchmarks/accuracy.py at this distance: the baseline in metres, and the error in mm.
_MEASURED_AT_M = 3.5
_BASELINES_M = (0.06, 0.15, 0.6, 1.5, 4.0)
_ERRORS_MM = (113, 94, 66, 50, 47)


def describe(rig: Rig) -> str:
    lines = []
    for index, camera in enumerate(rig.cameras):
        width, height = camera.size
        left, right = camera.rays(np.array([[0, height / 2], [width - 1, height / 2]]))
        size = f"{width}×{height}" if camera.size_stated else "size not stated"
        place = ", ".join(f"{value:.2f}" for value in camera.centre)
        lines.append(
            f"Camera {index} ({camera.name}): {size}, {np.degrees(np.arccos(left @ right)):.0f}° "
            f"across, at ({place}) m"
        )
    if len(rig.cameras) > 1:
        many = len(rig.cameras) > 2
        lines.append(
            f"{'Longest baseline' if many else 'Baseline'} {rig.baseline:.3f} m, "
            f"{'widest ' * many}angle {rig.angle_deg:.1f}°"
        )
        error_mm, distance = min(map(_expected_error, combinations(rig.cameras, 2)))
        lines.append(
            f"Expect a 3D error of about {round(error_mm, -1):.0f} mm for a "
            f"person {distance:.1f} m away{', with the best two cameras' * many} (from simulation)."
        )
    up = axis_name(rig.likely_up) or ", ".join(f"{value:.2f}" for value in rig.likely_up)
    lines.append(
        f"Up is not stated: tracking finds it from the first person. The plan takes it to be {up}."
        if rig.up is None
        else f"Up is {up}."
    )
    return "\n".join([*lines, "From above:", _from_above(rig)])


def _expected_error(pair: tuple[Camera, Camera]) -> tuple[float, float]:
    """In mm, and the distance in metres that it is for."""
    middle = meeting_point(pair)
    distance = float(np.mean([np.linalg.norm(middle - camera.centre) for camera in pair]))
    cosine = pair[0].world_to_camera[2, :3] @ pair[1].world_to_camera[2, :3]
    if cosine > np.cos(np.radians(15)) or not 1.5 < distance < 8:
        distance = _MEASURED_AT_M
    scale = distance / _MEASURED_AT_M
    baseline = max(math.dist(pair[0].centre, pair[1].centre) / scale, _BASELINES_M[0])
    return scale * float(np.interp(np.log(baseline), np.log(_BASELINES_M), _ERRORS_MM)), distance


def _from_above(rig: Rig) -> str:
    marks = []
    for index, camera in enumerate(rig.cameras):
        # The view's sides are the ends of its rows, or of its columns if it lies on its side.
        ends = camera.rays(np.array([[[0, 0.5], [1, 0.5]], [[0.5, 0], [0.5, 1]]]) * camera.size)
        edges = ends[np.abs(camera.world_to_camera[:2, :3] @ rig.likely_up).argmin()]
        reaches = np.linspace(0, 5 if len(rig.cameras) <= 2 else 2, 40)
        marks += [(".", camera.centre + reach * edge) for edge in edges for reach in reaches]
        marks.append((str(index), camera.centre))
    marks.sort(key=lambda mark: mark[0] != ".")
    rotation = z_up_from(rig.likely_up)
    forwards = np.array([camera.world_to_camera[2, :3] for camera in rig.cameras]) @ rotation.T
    # Cameras all round a room look in no one direction.
    ahead = forwards.sum(axis=0) if np.hypot(*forwards.mean(axis=0)[:2]) > 0.2 else forwards[0]
    turn = np.exp(1j * (np.pi / 2 - np.arctan2(ahead[1], ahead[0])))
    spots = np.array([complex(*(rotation @ point)[:2]) * turn for _, point in marks])
    # A character is about twice as tall as it is wide.
    across, down = 2 * (spots.real - spots.real.min()), spots.imag.max() - spots.imag
    step = max(across.max() / (_COLUMNS - 1), down.max() / (_ROWS - 1))
    canvas = np.full((_ROWS, _COLUMNS + MAX_CAMERAS), " ")
    for (mark, _), column, row in zip(
        marks, np.rint(across / step).astype(int), np.rint(down / step).astype(int), strict=True
    ):
        canvas[row, column + np.char.isdigit(canvas[row, column:]).argmin()] = mark
    return "\n".join(("  " + "".join(row)).rstrip() for row in canvas).rstrip()
