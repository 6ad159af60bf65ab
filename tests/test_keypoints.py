import numpy as np
import pytest

from evpose.detection.keypoints import DETECTION_DTYPE, decode
from evpose.model.spec import PointSpec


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
