"""The forms of input that a model can ask for. They travel in its checkpoint and bundle."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

#: Corrections to x and y, depth, the logarithms of the errors across and along the line of sight,
#: and votes on the logarithm of the person's height and on left and right being swapped.
LIFTER_OUTPUTS = ("x", "y", "depth", "log_across", "log_along", "log_height", "swapped")


@dataclass(frozen=True)
class SurfaceSpec:
    """An ROI round the person, with a channel of fading event counts per time scale."""

    kind: ClassVar[str] = "surfaces"
    dtype: ClassVar[type] = np.uint8

    side: int = 128
    fade_ms: tuple[float, float, float, float] = (20.0, 80.0, 350.0, 1500.0)
    #: `side` is its height. People are narrower than they are tall, and so it may be too.
    width: int = 128
    #: The level of a pixel without events. Zero is for what lies outside the sensor.
    empty_level: int = 16
    #: Every cell of the detector's map votes for a place within so many cells of its middle.
    vote_reach: float = 1.5
    #: A vote's least spread, and how much wider it can be, in cells.
    vote_spreads: tuple[float, float] = (0.05, 1.2)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.side, self.width, len(self.fade_ms)


@dataclass(frozen=True)
class PointSpec:
    """The newest events of the whole view as points (x, y, t_avg, p_acc, e_cnt), by time slice."""

    kind: ClassVar[str] = "points"
    dtype: ClassVar[type] = np.float32

    events: int = 7500
    slices: int = 4
    points: int = 2048
    edge_gain: float = 0.5
    grid: tuple[int, int] = (346, 260)
    #: So many points are put first, in the order that farthest-point sampling picks them.
    farthest: int = 0
    #: The width of the Gaussian that SimDR was trained to give, in bins.
    sigma: float = 8.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.slices, self.points // self.slices, 5


@dataclass(frozen=True)
class LifterSpec:
    """A causal lifter that takes one pose at a time, with features that it gave earlier.

    Layer i gives `widths[i]` features, and takes them back `delays_ms[i]` later, and twice that.
    """

    kind: ClassVar[str] = "stream"

    widths: tuple[int, ...]
    delays_ms: tuple[float, ...]
    #: What it takes for each joint, in order, by the names in `evpose.lifting.features`.
    features: tuple[str, ...]
    #: What it gives for each joint, in order, out of `LIFTER_OUTPUTS`.
    outputs: tuple[str, ...]


InputSpec = SurfaceSpec | PointSpec


def spec_to_dict(spec: InputSpec | LifterSpec) -> dict[str, Any]:
    return {"kind": spec.kind, **asdict(spec)}


def spec_from_dict(stored: dict[str, Any]) -> InputSpec | LifterSpec:
    forms: dict[str, Any] = {form.kind: form for form in (SurfaceSpec, PointSpec, LifterSpec)}
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    return forms[fields.pop("kind")](**fields)
