import numpy as np
import pytest

from evpose.detection.keypoints import DETECTION_DTYPE, decode
from evpose.model.spec import PointSpec, SurfaceSpec


def decoded(place, floor):
    curves = [
        np.exp(-0.5 * ((np.arange(bins) + 0.5 - middle) / PointSpec().sigma) ** 2) + floor
        for middle, bins in zip(place, (346, 260), strict=True)
    ]
    detections = np.zeros(1, DETECTION_DTYPE)
    decode(PointSpec(), [np.tile(np.log(c, dtype="f4"), (1, 13, 1)) for c in curves], detections)
    return detections[0]


def test_a_peak_is_found_between_bins_and_trusted_despite_long_tails():
    detection = decoded((100.3, 41.8), floor=0.02)
    assert detection["joints"][0] * [346, 260] == pytest.approx([100.3, 41.8], abs=0.05)
    assert detection["errors"].max() * 346 < 20 and detection["presence"] > 3


def test_flat_curves_mean_that_nobody_is_there():
    assert decoded((173, 130), floor=1e3)["presence"] < 0


def test_a_wider_target_explains_more_of_a_curves_width():
    curve = np.tile(-0.5 * ((np.arange(346, dtype="f4") - 170) / 16) ** 2, (1, 13, 1))
    detections = np.zeros(1, DETECTION_DTYPE)
    decode(PointSpec(sigma=12.0), [curve, curve], detections)
    assert detections["errors"][0] * 346 == pytest.approx((16**2 - 12**2) ** 0.5, rel=1e-3)


def test_a_vote_reaches_and_spreads_as_the_spec_says_and_only_the_rows_asked_for_are_read():
    maps = np.zeros((3, 4, 13, 16, 12), np.float32)
    maps[:, 0, :, 4, 7], maps[:, 1], maps[:, 2] = 20, 1, -3
    spec, detections = (
        SurfaceSpec(vote_reach=4.0, vote_spreads=(0.5, 2.0)),
        np.zeros(3, DETECTION_DTYPE),
    )
    decode(spec, [maps.reshape(3, 52, 16, 12), np.ones((3, 2), np.float32)], detections[:2])
    assert detections["joints"][1, 0] * [12, 16] == pytest.approx([7.5 + 4 / 2, 4.5 - 4 * 3 / 4])
    assert detections["errors"][1, 0] * 12 == pytest.approx(2 * (0.5 + 2 / 2))
    assert detections["presence"].tolist() == [1, 1, 0]
