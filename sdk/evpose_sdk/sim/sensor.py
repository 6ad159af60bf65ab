"""An event sensor with its faults: mismatch, noise, hot pixels, flicker and poor timing."""

from dataclasses import dataclass

import numpy as np

from evpose._util.jit import kernel
from evpose.events import EVENT_DTYPE, Size
from evpose.geometry.camera import Camera
from evpose_sdk.sim.motion import RATE_HZ, at_frames
from evpose_sdk.sim.render import COORDINATE, T_SHIFT, X_SHIFT, Y_SHIFT, fire
from evpose_sdk.sim.shapes import Capsules
from evpose_sdk.sim.snapshots import Snapshots

Random = np.random.Generator


@dataclass(frozen=True)
class Sensor:
    threshold: float = 0.25  #: the change of log brightness that fires an event
    mismatch: float = 0.1  #: how much the threshold differs from pixel to pixel
    patchiness: float = 0.0  #: and from region to region, as under uneven light
    drift: float = 0.5  #: how far pixels start from their reference, in thresholds
    blur_px: float = 1.2
    jitter_us: float = 300.0
    noise_hz: float = 0.1  #: for each pixel
    hot_pixels: int = 20
    hot_hz: float = 500.0
    lamp_share: float = 0.0  #: of the view, flickering at `lamp_hz`
    lamp_hz: float = 100.0
    snapshots: Snapshots | None = None

    def record(
        self, capsules: Capsules | None, camera: Camera, wall: np.ndarray, frames: int, rng: Random
    ) -> np.ndarray:
        """Return the events of `frames` frames of a scene."""
        duration_us = round((frames - 1) * 1e6 / RATE_HZ)
        streams = self._disturbances(camera.size, duration_us, rng)
        if capsules is not None:
            streams.append(self._signal(capsules, camera, wall, rng))
        packed = np.concatenate(streams)
        packed.sort()
        return _unpack(packed[: np.searchsorted(packed, duration_us << T_SHIFT)])

    def _signal(
        self, capsules: Capsules, camera: Camera, wall: np.ndarray, rng: Random
    ) -> np.ndarray:
        spread = self.mismatch * rng.standard_normal(wall.shape, np.float32)
        spread += self.patchiness * smooth_field(camera.size, rng.integers(8, 50), rng)
        thresholds = self.threshold * np.exp(spread)
        offsets = self.drift * thresholds * (2 * rng.random(wall.shape, np.float32) - 1)
        packed = fire(capsules, camera, wall, thresholds, offsets, self.blur_px)
        if self.snapshots:
            return self.snapshots.redraw(packed, wall.shape, rng)
        delays = self.jitter_us * rng.standard_exponential(len(packed), np.float32)
        return packed + (delays.astype(np.int64) << T_SHIFT)

    def _disturbances(self, size: Size, duration_us: int, rng: Random) -> list[np.ndarray]:
        width, height = size
        seconds = duration_us * 1e-6

        def anywhere(count: int) -> np.ndarray:
            return rng.integers(0, height, count) << Y_SHIFT | rng.integers(0, 2 * width, count)

        def any_time(addresses: np.ndarray) -> np.ndarray:
            return rng.integers(0, max(duration_us, 1), len(addresses)) << T_SHIFT | addresses

        streams = [
            any_time(anywhere(rng.poisson(self.noise_hz * width * height * seconds))),
            any_time(np.repeat(anywhere(self.hot_pixels), round(self.hot_hz * seconds))),
        ]
        if self.lamp_share:
            radius = np.sqrt(self.lamp_share * width * height / np.pi)
            y, x = np.mgrid[:height, :width]
            distance = np.hypot(x - rng.uniform(0, width), y - rng.uniform(0, height)) / radius
            lit = distance < 1.3
            # Its rim fires only now and then, which is harder to filter than its middle.
            chance = np.clip((1.3 - distance[lit]) / 0.5, 0, 1)
            half_cycle, pixel = np.nonzero(
                rng.random((int(2 * self.lamp_hz * seconds), len(chance)), np.float32) < chance
            )
            t = (half_cycle + 0.3 * rng.random(len(pixel))) * 0.5e6 / self.lamp_hz
            addresses = (y[lit] << Y_SHIFT | x[lit] << X_SHIFT)[pixel] | half_cycle & 1
            streams.append(t.astype(np.int64) << T_SHIFT | addresses)
        return streams


def smooth_field(size: Size, knots: int | np.integer, rng: Random) -> np.ndarray:
    """A random image of about unit spread, with `knots` features across."""
    width, height = size
    coarse = rng.standard_normal((knots + 1, knots + 1))
    columns = at_frames(coarse, np.linspace(0, knots, width)).T
    return at_frames(columns, np.linspace(0, knots, height)).astype(np.float32, order="C")


@kernel
def _unpack(packed: np.ndarray) -> np.ndarray:
    events = np.empty(len(packed), EVENT_DTYPE)
    for index, word in enumerate(packed):
        event = events[index]
        event.t, event.p = word >> T_SHIFT, word & 1
        event.x, event.y = word >> X_SHIFT & COORDINATE, word >> Y_SHIFT & COORDINATE
    return events
