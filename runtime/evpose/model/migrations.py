"""Brings an old bundle's manifest up to date as it is loaded, so that no stage knows versions.

The values here are those of the releases that wrote the files. They are spelt out, and must not
follow today's defaults.
"""

from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]

#: What each kind of detector was trained with, before its bundle or checkpoint stated it.
UNSTATED_CONVENTIONS: dict[str, dict[str, Any]] = {
    "surfaces": {"empty_level": 16, "vote_reach": 1.5, "vote_spreads": (0.05, 1.2)},
    "points": {"sigma": 8.0},
}

_JOINTS = (
    *("head", "right_shoulder", "left_shoulder", "right_elbow", "left_elbow"),
    *("right_hip", "left_hip", "right_hand", "left_hand"),
    *("right_knee", "left_knee", "right_foot", "left_foot"),
)
_MONO_FEATURES = ("x", "y", "x_velocity", "y_velocity", "log_error", "one")
_STEREO_FEATURES = (
    *_MONO_FEATURES,
    *("edge", "x_to_mirror", "y_to_mirror"),
    *("depth_0", "depth_1", "depth_2", "depth_3", "miss_0", "miss_1", "miss_2", "miss_3"),
    *("other_log_error", "other_mirror_log_error", "other_edge"),
    *("sine", "cosine", "log_size_ratio"),
)
_MONO_OUTPUTS = ("x", "y", "depth", "log_across", "log_along", "log_height")


def _from_version_1(manifest: Manifest) -> None:
    """Every ROI was square."""
    if (detector := manifest["detector"])["kind"] == "surfaces":
        detector["width"] = detector["side"]


def _from_version_2(manifest: Manifest) -> None:
    """A graph that does not say otherwise is in one piece."""
    for graph in manifest["graphs"]:
        graph.setdefault("split", False)


def _from_version_3(manifest: Manifest) -> None:
    """The skeleton, the detector's conventions and the lifter's channels were in the code."""
    manifest["joints"] = _JOINTS
    manifest["detector"] |= UNSTATED_CONVENTIONS[manifest["detector"]["kind"]]
    if manifest["detector"]["kind"] == "points":
        # On a GPU these overflow and give NaN. Without them `auto` takes the CPU.
        manifest["graphs"] = [g for g in manifest["graphs"] if g["precision"] != "fp16"]
    # The first layer's width is the input's. Any version could hold a lifter for one view alone.
    lifter = manifest["lifter"]
    mono = lifter["widths"][0] == len(_JOINTS) * len(_MONO_FEATURES)
    lifter["features"] = _MONO_FEATURES if mono else _STEREO_FEATURES
    lifter["outputs"] = _MONO_OUTPUTS if mono else (*_MONO_OUTPUTS, "swapped")


_STEPS: dict[int, Callable[[Manifest], None]] = {
    1: _from_version_1,
    2: _from_version_2,
    3: _from_version_3,
}
FORMAT_VERSION = len(_STEPS) + 1


def migrate(manifest: Manifest) -> None:
    """Change a manifest of any version up to `FORMAT_VERSION` into one of that version."""
    for version in range(manifest["evpose_bundle"], FORMAT_VERSION):
        _STEPS[version](manifest)
    manifest["evpose_bundle"] = FORMAT_VERSION
