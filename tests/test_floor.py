import numpy as np
import pytest

from evpose.config import TrackerConfig
from evpose.geometry.floor import FLOOR_DTYPE, learn_floor, on_floor
from evpose.scene import SHAPE

CAMERA, UP, CONFIG = (4.0, 0.0, 2.0), (0.0, 0.0, 1.0), TrackerConfig().record["floor"]


def standing(z=0.0):
    xyz = np.linspace([0, 0, 1.7 + z], [0, 0, z], 13)
    xyz[11, 2] = z + 0.1
    return xyz


def corrected(history, guess, outside=False):
    """The distance of someone 4 m away, whose size suggests `guess`."""
    floor, shape = np.zeros(1, FLOOR_DTYPE)[0], np.zeros(1, SHAPE)[0]
    for xyz in history:
        learn_floor(floor, UP, xyz, np.full(13, 0.03), 0.01, CONFIG)
    shape["points"], shape["outside"] = (standing() - CAMERA) / 4, outside
    return on_floor(floor, UP, shape, CAMERA, guess, CONFIG)


@pytest.mark.parametrize("guess", [3.9, 4.0, 4.1])
def test_a_known_floor_mends_a_distance(guess):
    assert corrected([standing()] * 100, guess) == pytest.approx(4, abs=0.015)


def test_a_floor_that_cannot_be_relied_on_changes_little():
    assert corrected([], 4.1) == corrected([standing()] * 100, 4.1, outside=True) == 4.1
    z_is_not_up = [standing()[:, [0, 2, 1]]] * 100
    assert corrected(z_is_not_up, 4.1) == 4.1
    stairs = [standing(z) for z in np.linspace(0, 1, 100)]
    assert corrected(stairs, 4.1) == pytest.approx(4.1, abs=0.05)
