"""A rig in words, and drawn from above in characters."""

import numpy as np

from evpose.geometry.camera import meeting_point
from evpose.geometry.rig import Rig
from evpose.geometry.vertical import usual_up, z_up_from

_COLUMNS, _ROWS = 61, 15
# Measured by benchmarks/accuracy.py at this distance: the baseline in metres, and the error in mm.
_MEASURED_AT_M = 3.5
_BASELINES_M = (0.06, 0.15, 0.6, 1.5, 4.0)
_ERRORS_MM = (118, 95, 71, 51, 48)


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
    if len(rig.cameras) == 2:
        middle = meeting_point(rig.cameras)
        distance = float(
            np.mean([np.linalg.norm(middle - camera.centre) for camera in rig.cameras])
        )
        if rig.angle_deg < 15 or not 1.5 < distance < 8:
            distance = _MEASURED_AT_M
        scale = distance / _MEASURED_AT_M
        error_mm = scale * np.interp(np.log(rig.baseline / scale), np.log(_BASELINES_M), _ERRORS_MM)
        lines.append(f"Baseline {rig.baseline:.3f} m, angle {rig.angle_deg:.1f}°")
        lines.append(
            f"Expect a 3D error of about {round(error_mm, -1):.0f} mm for a person {distance:.1f} "
            "m away (from simulation)."
        )
    return "\n".join([*lines, "From above:", _from_above(rig)])


def _from_above(rig: Rig) -> str:
    marks = []
    for index, camera in reversed(list(enumerate(rig.cameras))):
        edges = camera.rays(np.array([[0, 0.5], [1, 0.5]]) * camera.size)
        marks += [
            (".", camera.centre + reach * edge) for edge in edges for reach in np.linspace(0, 5, 40)
        ]
        marks.append((str(index), camera.centre))
    marks.sort(key=lambda mark: mark[0] != ".")
    rotation = z_up_from(usual_up(rig.cameras))
    ahead = rotation @ sum(camera.world_to_camera[2, :3] for camera in rig.cameras)
    turn = np.exp(1j * (np.pi / 2 - np.arctan2(ahead[1], ahead[0])))
    spots = np.array([complex(*(rotation @ point)[:2]) * turn for _, point in marks])
    # A character is about twice as tall as it is wide.
    across, down = 2 * (spots.real - spots.real.min()), spots.imag.max() - spots.imag
    step = max(across.max() / (_COLUMNS - 1), down.max() / (_ROWS - 1))
    canvas = np.full((_ROWS, _COLUMNS + 1), " ")
    for (mark, _), column, row in zip(
        marks, np.rint(across / step).astype(int), np.rint(down / step).astype(int), strict=True
    ):
        canvas[row, column + canvas[row, column].isdigit()] = mark
    return "\n".join(("  " + "".join(row)).rstrip() for row in canvas).rstrip()
