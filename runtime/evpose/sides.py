"""Settles which side of the body is its left, from the past and from both views together."""

from itertools import product

import numpy as np

from evpose.algebra import dot, load
from evpose.follow import Follower
from evpose.fuse import LEFTWARDS, across_view
from evpose.jit import Record, kernel

_EVIDENCE_TO_SWAP = 0.35
_CROSSED_GAIN, _CROSSED_MEMORY_S = 5.0, 0.05
_FACING_LOG_ODDS = 8.0

# Knees and hands lie ahead of a body, and elbows and feet behind. Summed with these weights, the
# joints' places across a view tell how far it faces that way. Fitted to motion capture.
_AHEAD = np.array([6.5, -4.0, -4.0, -5.1, -5.1, -1.8, -1.8, 5.4, 5.4, 3.9, 3.9, -1.65, -1.65])
_NARROW_SINE = 0.4


class Sides:
    """Evidence is in seconds times log-odds, since successive poses share their mistakes."""

    def __init__(self, followers: list[Follower]) -> None:
        self._followers = followers
        self._choices = list(product((False, True), repeat=len(followers)))
        self._crossed = 0.0

    def weigh_facing(self, shapes: np.ndarray, step_s: float) -> None:
        """One view can hardly tell a front from a back, but the other sees the body's side."""
        for follower, doubt in zip(self._followers, _facing_doubts(shapes), strict=True):
            follower.swapped += _FACING_LOG_ODDS * doubt * step_s * follower.moving

    def settle(self, crossed: float, step_s: float) -> tuple[bool, ...]:
        """Swap the sides in the views where that is due, and say which those are."""
        if crossed:
            self._crossed += (_CROSSED_GAIN * crossed - self._crossed / _CROSSED_MEMORY_S) * step_s
        else:
            self._crossed = 0.0
        evidence = [
            follower.swapped if follower.following else -1e9 for follower in self._followers
        ]
        best, best_score = self._choices[0], _EVIDENCE_TO_SWAP
        if max(self._crossed, 0) + sum(max(one, 0) for one in evidence) < best_score:
            return best
        for choice in self._choices[1:]:
            score = sum(one for one, swap in zip(evidence, choice, strict=True) if swap)
            score += self._crossed * (sum(choice) == 1)
            if score > best_score:
                best, best_score = choice, score
        for follower, swap in zip(self._followers, best, strict=True):
            if swap:
                follower.swap_sides()
                self._crossed = -self._crossed
        return best


@kernel
def _facing_doubt(own: Record, other: Record) -> float:
    """Above zero if the body faces away while its left is to the right, or the reverse."""
    right = load(other.axes[0])
    cosine, sine = dot(right, load(own.axes[0])), dot(right, load(own.axes[2]))
    beyond = across_view(other, _AHEAD) - cosine * across_view(own, _AHEAD)
    return sine * beyond / (sine**2 + _NARROW_SINE**2) * across_view(own, LEFTWARDS)


@kernel
def _facing_doubts(shapes: np.ndarray) -> tuple[float, float]:
    return _facing_doubt(shapes[0], shapes[1]), _facing_doubt(shapes[1], shapes[0])
