"""Settles which side of the body is its left, from the past and from both views together."""

from itertools import product

import numpy as np

from evpose.follow import Follower

S = np.array([1.0, 0.15, 1.0, 0.4, 1.0])


class Sides:
    """Evidence is in seconds times log-odds, since successive poses share their mistakes."""

    def __init__(self, followers: list[Follower]) -> None:
        self._followers = followers
        self._choices = list(product((False, True), repeat=len(followers)))
        self._crossed = 0.0

    def settle(self, crossed: float, step_s: float) -> tuple[bool, ...]:
        """Swap the sides in the views where that is due, and say which those are."""
        if crossed:
            self._crossed += (S[2] * crossed - self._crossed / S[3]) * step_s
        else:
            self._crossed = 0.0
        evidence = [
            follower.swapped if follower.following else -1e9 for follower in self._followers
        ]
        best, best_score = self._choices[0], S[1]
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
