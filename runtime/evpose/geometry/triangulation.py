"""Points from the rays of any number of cameras."""

from itertools import combinations

import numpy as np

# A ray's pull halves when it misses by about so much, or by so many times the median miss.
_USUAL_MISS_RADIANS, _MEDIANS = 0.01, 3
_REWEIGHTINGS = 5


def nearest_points(first: np.ndarray, second: np.ndarray, baseline: np.ndarray) -> list[np.ndarray]:
    """Where rays from the origin and rays from `baseline` come nearest: the points on each."""
    normal = np.cross(first, second)
    with np.errstate(divide="ignore", invalid="ignore"):
        normal /= (normal**2).sum(axis=-1, keepdims=True)
        return [
            start + ray * (np.cross(baseline, other) * normal).sum(axis=-1, keepdims=True)
            for start, ray, other in ((0, first, second), (baseline, second, first))
        ]


def triangulate(centres: np.ndarray, rays: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From centres (views, 3), unit rays (views, n, 3) and weights (views, n) to points (n, 3).

    Two rays give their weighted midpoint. Of more, the pair that the rest agree with best starts
    a Geman-McClure fit to them all. A ray that is NaN or has no weight does not count.
    """
    seen = np.isfinite(rays).all(axis=-1) & (weights > 0)
    weights, rays = np.where(seen, weights, 0), np.where(seen[..., None], rays, 0)
    points, least_cost = np.full(rays.shape[1:], np.nan), np.full(rays.shape[1], np.inf)
    for one, other in combinations(range(len(rays)), 2):
        near, far = nearest_points(rays[one], rays[other], centres[other] - centres[one])
        with np.errstate(invalid="ignore"):
            share = weights[other] / (weights[one] + weights[other])
        midpoints = centres[one] + near + (far - near) * share[:, None]
        if len(rays) == 2:
            return midpoints
        misses = _misses(centres, rays, midpoints) / _USUAL_MISS_RADIANS
        cost = (weights * np.log1p(misses**2) ** 0.5).sum(axis=0)
        better = cost < least_cost
        points[better], least_cost[better] = midpoints[better], cost[better]
    many = (seen.sum(axis=0) > 2) & np.isfinite(least_cost)
    for _ in range(_REWEIGHTINGS if many.any() else 0):
        points[many] = _refined(centres, rays[:, many], weights[:, many], points[many])
    return points


def _misses(centres: np.ndarray, rays: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The angle between each ray and its camera's way to the point."""
    ways = points - centres[:, None]
    return np.arctan2(np.linalg.norm(np.cross(rays, ways), axis=-1), (rays * ways).sum(axis=-1))


def _refined(
    centres: np.ndarray, rays: np.ndarray, weights: np.ndarray, points: np.ndarray
) -> np.ndarray:
    misses = _misses(centres, rays, points)
    median = np.nanquantile(np.where(weights > 0, misses, np.nan), 0.5, axis=0, method="higher")
    scale = np.maximum(_USUAL_MISS_RADIANS, _MEDIANS * median)
    ways = centres[:, None] - points
    # Errors are angles, so a ray tells less the farther it has come.
    pulls = weights / (1 + (misses / scale) ** 2) ** 2 / ((ways**2).sum(axis=-1) + 1e-12)
    across = pulls[..., None, None] * (np.eye(3) - rays[..., :, None] * rays[..., None, :])
    damping = 1e-12 * pulls.sum(axis=0)[:, None, None] * np.eye(3)
    step = np.linalg.solve(across.sum(axis=0) + damping, (across @ ways[..., None]).sum(axis=0))
    return points + step[..., 0]
