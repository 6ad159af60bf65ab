"""Puts a body of random build, clothes and hair on a motion."""

import numpy as np

from evpose_sdk.sim import motion as body
from evpose_sdk.sim.motion import unit
from evpose_sdk.sim.shapes import Capsules, Part, assemble, random_level, random_surface

Random = np.random.Generator


class _Wardrobe:
    def __init__(self, rng: Random, faint: bool) -> None:
        def level(faint_chance: float) -> float:
            # Some clothes barely differ from the wall.
            barely = faint and rng.random() < faint_chance
            return rng.normal(0, 0.13) if barely else random_level(rng)

        self.skin = random_surface(rng, level(0.1), 0.15)
        self.top = random_surface(rng, level(0.1), 0.6)
        same = rng.random() < 0.25
        self.trousers = random_surface(
            rng, float(self.top["level"][0]) if same else level(0.3), 0.5
        )
        self.shoes = random_surface(rng, level(0.2), 0.4)
        self.hair = random_surface(rng, level(0.1), 0.3)
        self.looseness = 0.0 if rng.random() < 0.5 else rng.uniform(0, 0.025)
        self.top["ripple"] = self.trousers["ripple"] = 5 * self.looseness
        # How far each garment reaches: 1 is the elbow or knee, and 2 the wrist or ankle.
        self.sleeve = rng.choice([0, rng.uniform(0.3, 0.8), 1, 2, 2])
        self.trouser_leg = rng.choice([rng.uniform(0.4, 1.2), 2, 2])

    def ending(self, garment: np.ndarray, hem: float) -> np.ndarray:
        if hem <= 0:
            return self.skin
        cut = garment.copy()
        cut["hem"] = hem if hem < 1 else 2
        cut["level"][1] = self.skin["level"][0]
        return cut


def dress(motion: np.ndarray, rng: Random, faint: bool = True) -> Capsules:
    """With `faint`, some parts of the body may be almost invisible."""
    wardrobe = _Wardrobe(rng, faint)
    girth = rng.uniform(0.78, 1.3)
    mannequin = rng.random() < 0.3
    if not mannequin:
        motion = _beneath_the_markers(motion, rng.uniform(0.015, 0.035))
    parts = [
        *_trunk(motion, wardrobe, girth, mannequin, rng),
        *_limbs(motion, wardrobe, girth, rng),
        *_head(motion, wardrobe, mannequin, rng),
    ]
    return assemble(parts, body.heading(motion))


def long_garment(motion: np.ndarray, rng: Random) -> Capsules:
    """A dress, a coat or a long shirt, which hangs in folds that the thighs push about."""
    cloth = random_surface(rng, random_level(rng), 0.4)
    cloth["shading"] *= rng.uniform(0, 0.5)
    pelvis, spine, neck = (motion[:, joint] for joint in (body.PELVIS, body.SPINE, body.NECK))
    up = unit(neck - pelvis)
    forward = unit(np.cross(motion[:, body.HIPS[0]] - motion[:, body.HIPS[1]], up))
    left = np.cross(up, forward)
    girth, flare, length = rng.uniform(0.1, 0.135), rng.uniform(0.04, 0.12), rng.uniform(0.3, 1.1)
    neckline = neck + (spine - neck) * rng.uniform(0.4, 0.9)
    parts: list[Part] = []
    for side, hip, knee in zip((left, -left), body.HIPS, body.KNEES, strict=True):
        waist = spine + 0.035 * side
        parts.append((neckline + 0.05 * side, pelvis + 0.04 * side, 0.9 * girth, girth, cloth))
        # Cloth hangs down as much as it follows the thigh.
        thigh = 0.7 * (motion[:, knee] - motion[:, hip]) + [0, 0, -0.3 * 0.42]
        for angle in np.linspace(-1.9, 1.9, 5):
            outwards = np.cos(angle) * side + np.sin(angle) * forward
            hem = motion[:, hip] + length * thigh + flare * outwards
            parts.append((waist + 0.02 * outwards, hem, 0.85 * girth, 0.055, cloth))
    return assemble(parts, body.heading(motion))


def _beneath_the_markers(motion: np.ndarray, depth: float) -> np.ndarray:
    """Real markers sit on the outer side of a limb, so the flesh lies inside of them."""
    left = unit(motion[:, body.SHOULDERS[0]] - motion[:, body.SHOULDERS[1]])
    inwards = np.zeros(len(body.BODY_JOINTS))
    for pair in (body.SHOULDERS, body.ELBOWS, body.HIPS):
        inwards[pair] = -depth, depth
    for pair in (body.WRISTS, body.FINGERS, body.KNEES):
        inwards[pair] = -0.4 * depth, 0.4 * depth
    return motion + inwards[:, None] * left[:, None]


def _trunk(
    motion: np.ndarray, wardrobe: _Wardrobe, girth: float, mannequin: bool, rng: Random
) -> list[Part]:
    pelvis, spine, neck = (motion[:, joint] for joint in (body.PELVIS, body.SPINE, body.NECK))
    hips, shoulders = motion[:, body.HIPS].swapaxes(0, 1), motion[:, body.SHOULDERS].swapaxes(0, 1)
    depth = (0.125 if mannequin else 0.105) * girth + wardrobe.looseness
    seat, waist, chest = depth * rng.uniform([0.9, 0.85, 0.8], [1.1, 1.1, 1.15])
    collar = neck + (spine - neck) * rng.uniform(0 if mannequin else 0.2, 0.45)
    parts: list[Part] = [
        (pelvis, spine, seat, waist, wardrobe.top),
        (spine, collar, waist, chest, wardrobe.top),
    ]
    breadth, taper, yoke = rng.uniform(0.35, 0.6), rng.uniform(0.3, 0.7), rng.uniform(0.05, 0.07)
    for hip, shoulder in zip(hips, shoulders, strict=True):
        parts.append((neck, shoulder, yoke * girth, 0.052 * girth, wardrobe.top))
        parts.append((pelvis, hip, 0.09 * girth, 0.085 * girth, wardrobe.trousers))
        if not mannequin:
            flank = pelvis + (hip - hips.mean(axis=0)) * taper
            armpit = collar + (shoulder - neck) * breadth
            parts.append((flank, armpit, 0.85 * seat, 0.75 * chest, wardrobe.top))
    if not mannequin and rng.random() < 0.12:
        skirt = pelvis + (motion[:, body.KNEES].mean(axis=1) - pelvis) * rng.uniform(0.3, 0.9)
        parts.append((pelvis, skirt, 0.14 * girth, rng.uniform(0.16, 0.22), wardrobe.trousers))
    return parts


def _limbs(motion: np.ndarray, wardrobe: _Wardrobe, girth: float, rng: Random) -> list[Part]:
    arm = np.array([0.05, 0.04, 0.029, 0.035]) * girth * rng.uniform(0.88, 1.2, 4)
    leg = np.array([0.083, 0.056, 0.039, 0.036]) * girth * rng.uniform(0.88, 1.2, 4)
    arm[:2] += 0.7 * wardrobe.looseness
    leg[:3] += wardrobe.looseness
    sleeves = [wardrobe.ending(wardrobe.top, float(wardrobe.sleeve - n)) for n in (0, 1)]
    trousers = [wardrobe.ending(wardrobe.trousers, float(wardrobe.trouser_leg - n)) for n in (0, 1)]
    chains = (
        ((body.SHOULDERS, body.ELBOWS, body.WRISTS, body.FINGERS), arm, [*sleeves, wardrobe.skin]),
        ((body.HIPS, body.KNEES, body.ANKLES, body.TOES), leg, [*trousers, wardrobe.shoes]),
    )
    heel, toe = rng.uniform(0, 0.3), rng.uniform(0, 0.4)
    parts: list[Part] = []
    for pairs, radii, surfaces in chains:
        for side in (0, 1):
            for link, surface in enumerate(surfaces):
                first, second = motion[:, pairs[link][side]], motion[:, pairs[link + 1][side]]
                if surface is wardrobe.shoes:
                    first, second = first + heel * (first - second), second + toe * (second - first)
                parts.append((first, second, radii[link], radii[link + 1], surface))
    return parts


def _head(motion: np.ndarray, wardrobe: _Wardrobe, mannequin: bool, rng: Random) -> list[Part]:
    neck, head, top = (motion[:, joint] for joint in (body.NECK, body.HEAD, body.HEAD_TOP))
    up = unit(top - neck)
    radius = rng.uniform(0.075, 0.108)
    parts: list[Part] = [(neck, head, 0.052, 0.047, wardrobe.skin)]
    if mannequin:
        crown = top + (head - top) * rng.uniform(0, 0.3)
        jaw = head + (top - head) * rng.uniform(0, 0.6)
        return [*parts, (jaw, crown, radius * rng.uniform(0.8, 1), radius, wardrobe.skin)]
    left = motion[:, body.SHOULDERS[0]] - motion[:, body.SHOULDERS[1]]
    forward = unit(np.cross(left, up))
    left = np.cross(up, forward)
    crown = neck + up * (rng.uniform(0.25, 0.285) - radius)
    jaw = crown - up * rng.uniform(0.06, 0.1) + 0.025 * forward
    parts.append((jaw, crown + 0.01 * forward, 0.7 * radius, 0.95 * radius, wardrobe.skin))
    if rng.random() < 0.85:
        length = rng.uniform(0.02, 0.06) if rng.random() < 0.7 else rng.uniform(0.08, 0.25)
        nape = crown - up * length - forward * (0.025 + 0.2 * length)
        thickness = radius * rng.uniform(0.5, 1.1)
        parts.append((crown + 0.012 * (up - forward), nape, radius, thickness, wardrobe.hair))
    if rng.random() < 0.7:
        eyes = crown + 0.9 * radius * forward - 0.02 * up
        parts.append((eyes + 0.035 * left, eyes - 0.035 * left, 0.013, 0.013, wardrobe.hair))
    return parts
