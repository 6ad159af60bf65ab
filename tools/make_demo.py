"""Writes the demo's rig and recordings, which are simulated from procedural motion."""

import numpy as np

from evpose import Camera, Rig, demo
from evpose_sdk.sim import procedural
from evpose_sdk.sim.scene import Scene
from evpose_sdk.sim.sensor import Sensor
from evpose_sdk.sim.trials import film

SECONDS, SEED = 4, 3

lens, middle = Camera.guessed((346, 260)), np.array([0, 0, 0.95])
rig = Rig(tuple(lens.aimed(np.array([2.9, side, 1.9]), middle) for side in (-2.0, 2.0)))
rng = np.random.default_rng(SEED)
motion = procedural.perform(SECONDS, rng, [procedural.march, procedural.raise_arms], sway=0.03)
rig.save(demo.RIG)
for path, recording in zip(
    demo.RECORDINGS, film(Scene.of(motion, rng), rig, Sensor(hot_pixels=5), rng), strict=True
):
    recording.save(path)
