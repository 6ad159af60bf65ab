"""Made-up motion, for people who have no motion capture and for what motion capture lacks."""

from collections.abc import Callable

import numpy as np

from evpose_sdk.sim.kinematics import Angles, animate
from evpose_sdk.sim.motion import RATE_HZ, with_other_build

Random = np.random.Generator
Activity = Callable[[Angles, np.ndarray, Random], None]


def _wander(t: np.ndarray, draw: Callable[[], np.ndarray], step_s: float) -> np.ndarray:
    """Ease from one drawn value to the next, every `step_s`."""
    keys = np.array([draw() for _ in range(int(t[-1] / step_s) + 2)])
    index, share = np.divmod(t / step_s, 1)
    start, end = keys[index.astype(int)], keys[index.astype(int) + 1]
    return start + (end - start) * (share**2 * (3 - 2 * share))[:, None]


def _pulse(phase: np.ndarray, duty: float = 1.0) -> np.ndarray:
    """Rise from 0 to 1 and return in the first `duty` of each cycle, then rest."""
    return np.sin(np.pi * np.minimum(phase % 1 / duty, 1))[:, None] ** 2


def _phase(t: np.ndarray, rng: Random, shortest_s: float, longest_s: float) -> np.ndarray:
    return t / rng.uniform(shortest_s, longest_s) + rng.random()


def _sides(rng: Random) -> list[tuple[int, float]]:
    """Which limbs take part, and how far apart in the cycle: one, both at once, or in turn."""
    choices = [[(0, 0.0)], [(1, 0.0)], [(0, 0.0), (1, 0.0)], [(0, 0.0), (1, 0.5)]]
    return choices[rng.integers(4)]


def _any_arm(rng: Random) -> np.ndarray:
    direction = rng.choice([rng.uniform(-0.7, 2.2), rng.normal(0.1, 0.2), rng.normal(1.5, 0.2)])
    lift = rng.uniform(0.1, 2.9 if 0 < direction < 1.7 else 1.6)
    elbow = rng.uniform(0, 0.4) if rng.random() < 0.5 else rng.uniform(0.4, 2.4)
    twist = rng.uniform(-1.1, 1.0) + (direction < 0.6) * min(lift, 1.2) * rng.random()
    return np.array([lift * np.sin(direction), lift * np.cos(direction), twist, elbow])


def standing(t: np.ndarray, rng: Random, sway: float) -> Angles:
    """A relaxed stance. `sway` is how restless it is, in radians."""

    def rest(means: list[float], spreads: list[float], restless: float) -> np.ndarray:
        drift = _wander(
            t, lambda: rng.normal(0, sway * restless, len(means)), rng.uniform(0.4, 1.5)
        )
        return rng.normal(means, spreads) + drift

    stance = [0.03, rng.uniform(-0.03, 0.1), 0.15, 0.08]
    return Angles(
        arms=np.stack([rest([0, 0.16, -0.2, 0.25], [0.08, 0.06, 0.3, 0.15], 1.5) for _ in "LR"]),
        legs=np.stack([rest(stance, [0.04, 0.02, 0.15, 0.04], 0.3) for _ in "LR"]),
        trunk=rest([0, 0.02, 0], [0.02, 0.05, 0.05], 1),
        head=rest([0, 0.05, 0], [0.05, 0.12, 0.2], 2),
        turn=np.zeros(len(t)),
        jump=np.zeros(len(t)),
        leap=np.zeros((len(t), 2)),
    )


def raise_arms(angles: Angles, t: np.ndarray, rng: Random) -> None:
    phase, duty, target = _phase(t, rng, 0.8, 3.0), rng.uniform(0.6, 1), _any_arm(rng)
    if rng.random() < 0.3:
        angles.arms[:] = _any_arm(rng) * [0.4, 0.4, 1, 1]
    for side, delay in _sides(rng):
        lifted = _pulse(phase + delay, duty)
        angles.arms[side] += (target - angles.arms[side, 0]) * lifted
        angles.trunk += lifted * rng.normal(0, 0.03, 3)


def circle_arms(angles: Angles, t: np.ndarray, rng: Random) -> None:
    """Waving, stirring, clapping: a small orbit round some posture."""
    phase, centre = _phase(t, rng, 0.4, 1.8), _any_arm(rng)
    reach, offsets = rng.uniform(0, 0.6, 4), rng.random(4)
    for side, delay in _sides(rng):
        angles.arms[side] = centre + reach * np.sin(2 * np.pi * (phase[:, None] + delay + offsets))


def gesture(angles: Angles, t: np.ndarray, rng: Random) -> None:
    for side, _ in _sides(rng):
        angles.arms[side] = _wander(t, lambda: _any_arm(rng), rng.uniform(0.35, 1.5))


def lift_legs(angles: Angles, t: np.ndarray, rng: Random) -> None:
    """Kicks, knee lifts and side raises."""
    phase = _phase(t, rng, 1.0, 3.0)
    lift, direction = rng.uniform(0.4, 1.5), rng.choice([0, 1.5, rng.uniform(-1.2, 1.8)])
    lift *= 1 if direction > 0.7 else 0.65
    target = np.array([lift * np.sin(direction), lift * np.cos(direction), 0, 0])
    target[3] = rng.choice([0.1, rng.uniform(0.3, 1.8)])
    for side, _ in _sides(rng):
        lifted = _pulse(phase + side / 2, 0.5)
        angles.legs[side] += target * lifted
        angles.trunk += (
            lifted * [(1 - 2 * side) * target[1], -target[0], 0] * rng.uniform(0.05, 0.3)
        )
        angles.arms[..., 1] += lifted[:, 0] * rng.uniform(0, 0.3)


def march(angles: Angles, t: np.ndarray, rng: Random) -> None:
    """Walking on the spot."""
    phase, lift, swing = _phase(t, rng, 0.7, 1.6), rng.uniform(0.3, 1.1), rng.uniform(0.05, 0.6)
    angles.arms[..., 3] += rng.uniform(0, 1.2) * rng.random()
    for side in (0, 1):
        angles.legs[side] += _pulse(phase + side / 2, 0.5) * [lift, 0, 0, 1.8 * lift]
        angles.arms[side, :, 0] -= swing * np.sin(2 * np.pi * (phase + side / 2))
    angles.legs[..., 1] += np.outer([1, -1], 0.035 * np.sin(2 * np.pi * phase))


def walk(angles: Angles, t: np.ndarray, rng: Random, curve: float | None = None) -> None:
    phase, stride = 2 * np.pi * _phase(t, rng, 1.0, 1.4), rng.uniform(0.25, 0.42)
    for side in (0, 1):
        cycle = phase + side * np.pi
        swinging = np.maximum(np.cos(cycle + 0.3), 0)
        angles.legs[side, :, 0] += stride * np.sin(cycle) + 0.4 * swinging**2
        angles.legs[side, :, 3] += 1.1 * swinging**1.5
        angles.arms[side, :, 0] -= stride * np.sin(cycle)
    angles.trunk[:, 2] += 0.08 * np.sin(phase)
    angles.turn += t * (rng.normal(0, 0.6) if curve is None else curve)


def squat_or_jump(angles: Angles, t: np.ndarray, rng: Random) -> None:
    jumps = rng.random() < 0.65
    phase = _phase(t, rng, 0.55, 1.6) if jumps else _phase(t, rng, 1.5, 3.5)
    crouch = _pulse(phase, 0.6 if jumps else 1) * rng.uniform(0.25, 0.8 if jumps else 1.5)
    angles.legs += crouch * [1, 0.1, 0, 1.7]
    angles.trunk += crouch * [0, rng.uniform(0.2, 0.7), 0]
    if jumps:
        flight = np.maximum(phase % 1 - 0.55, 0) / 0.45
        angles.jump += rng.uniform(0.05, 0.3) * 4 * flight * (1 - flight)
        angles.arms += _pulse(phase + 0.7) * _any_arm(rng) * rng.choice([0.15, 0.5, 1])
        if rng.random() < 0.5:
            across = np.abs((phase // 1 + flight) % 2 - 1) - 0.5
            reach = np.roll([rng.uniform(0.2, 0.7), rng.normal(0, 0.05)], rng.integers(2))
            angles.leap += across[:, None] * reach
            angles.legs[..., 1] += np.outer([1, -1], 0.5 * across * reach[1])
        if rng.random() < 0.25:
            angles.legs[rng.integers(2), :, 3] += 1.2
        if rng.random() < 0.3:
            angles.legs[..., 1] += 0.25 * _pulse(phase / 2)[:, 0]


def bend(angles: Angles, t: np.ndarray, rng: Random) -> None:
    bent = _wander(t, lambda: rng.normal([0, 0.25, 0], [0.2, 0.35, 0.4]), rng.uniform(0.7, 1.8))
    bent[:, 1] = np.maximum(bent[:, 1], -0.2)
    angles.trunk += bent
    angles.arms[..., 0] += 0.8 * bent[:, 1]
    angles.turn += 0.5 * bent[:, 2]


_ARM_ACTIVITIES: list[Activity] = [raise_arms, circle_arms, gesture]
_BODY_ACTIVITIES: list[Activity] = [lift_legs, lift_legs, march, walk, *[squat_or_jump] * 2, bend]


def perform(seconds: float, rng: Random, activities: list[Activity], sway: float) -> np.ndarray:
    t = np.arange(round(seconds * RATE_HZ) + 1) / RATE_HZ
    angles = standing(t, rng, sway)
    for activity in activities:
        activity(angles, t, rng)
    return animate(angles)


def walk_about(seconds: float, rng: Random, width: float = 1.0) -> np.ndarray:
    """Someone who walks loops of changing size, about `width` metres across, round one spot."""

    def loops(angles: Angles, t: np.ndarray, rng: Random) -> None:
        walk(angles, t, rng, curve=0)
        t = t / width
        # Turning faster at some times than at others draws a rosette.
        angles.turn += rng.choice([-1, 1]) * (
            rng.uniform(1.1, 1.4) * t + 0.5 * np.sin(rng.uniform(1.7, 2.1) * t)
        )

    return with_other_build(perform(seconds, rng, [loops], sway=0.01), rng)


def random_motion(seconds: float, rng: Random) -> np.ndarray:
    """Someone who moves their arms, their body or both, and may be quite still otherwise."""
    arms = _ARM_ACTIVITIES[rng.integers(len(_ARM_ACTIVITIES))]
    rest = _BODY_ACTIVITIES[rng.integers(len(_BODY_ACTIVITIES))]
    activities = [[arms], [rest], [arms, rest]][rng.choice(3, p=[0.4, 0.35, 0.25])]
    return perform(seconds, rng, activities, sway=float(np.exp(rng.uniform(-6.5, -3.3))))
