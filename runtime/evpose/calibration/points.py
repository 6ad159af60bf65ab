"""A rig from tables of points whose places are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evpose._util.files import PathLike
from evpose.calibration.resection import resect
from evpose.calibration.tables import Key, read_points
from evpose.errors import RigError
from evpose.events import Size
from evpose.geometry.rig import Rig, metres_in


@dataclass(frozen=True)
class PointFit:
    rig: Rig
    #: The mean distance of triangulated points from their places.
    error_mm: float
    #: Whether that is for points which the fit did not see.
    held_out: bool


def calibrate_from_points(
    pixels_file: PathLike,
    places_file: PathLike,
    *,
    cameras: Sequence[str] | None = None,
    unit: str | None = None,
    size: Size | None = None,
    y_up: bool = False,
    uses: Callable[[int], bool] = lambda position: True,
) -> PointFit:
    """`uses` picks the positions to fit to. The others then measure the error."""
    images, world = read_points(pixels_file, "uv").points, read_points(places_file, "xyz")
    if not (unit := unit or world.unit):
        raise RigError(f"{places_file} does not state its unit. Give --unit m, cm or mm.")
    places = {key: place * metres_in(unit) for key, place in world.points[""].items()}
    names = list(cameras or images)
    if len(names) != 2 or not images.keys() >= set(names):
        raise RigError(
            f"{pixels_file} has the cameras {', '.join(images)}. Choose two with --cameras A,B."
        )
    if y_up and size is None:
        raise RigError("--y-up needs the sensor's --size as well.")

    def pixels_of(name: str, keys: list[Key]) -> np.ndarray:
        pixels = np.array([images[name][key] for key in keys]).reshape(-1, 2)
        return pixels * [1, -1] + [0, size[1]] if y_up and size else pixels

    def places_of(keys: list[Key]) -> np.ndarray:
        return np.array([places[key] for key in keys]).reshape(-1, 3)

    known = {name: sorted(images[name].keys() & places.keys()) for name in names}
    fitted = {name: [key for key in keys if uses(key[1])] for name, keys in known.items()}
    rig = Rig(
        tuple(
            resect(name, pixels_of(name, keys), places_of(keys), size)
            for name, keys in fitted.items()
        )
    )
    shared = sorted(set(known[names[0]]) & set(known[names[1]]))
    unseen = [key for key in shared if not uses(key[1])]
    if not (tested := unseen or shared):
        return PointFit(rig, np.nan, False)
    misses = rig.triangulate(np.stack([pixels_of(name, tested) for name in names])) - places_of(
        tested
    )
    return PointFit(rig, 1000 * float(np.linalg.norm(misses, axis=1).mean()), bool(unseen))
