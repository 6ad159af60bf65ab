"""Streams of events, and what real sensors do to them."""

import numpy as np

from evpose import EVENT_DTYPE

HOUR_US = 3_600_000_000


def steady(count, start_us, interval_us=100, size=(64, 64), seed=0):
    """Events at random places, and at random times from `start_us`."""
    rng, events = np.random.default_rng(seed), np.zeros(count, EVENT_DTYPE)
    events["t"] = np.cumsum(rng.integers(0, 2 * interval_us, count))
    events["t"] += start_us - events["t"][0]
    for field, limit in zip("xyp", (*size, 2), strict=True):
        events[field] = rng.integers(0, limit, count)
    return events


def with_strays(events, strays):
    """Each stray is (the index that it comes before, its kind)."""
    indices = [index for index, _ in strays]
    extra = events[np.minimum(indices, len(events) - 1).astype(int)]
    for event, (_, kind) in zip(extra, strays, strict=True):
        t_us = event["t"]
        field, value = {
            "zero": ("t", 0),
            "a second early": ("t", t_us - 1_000_000),
            "a second ahead": ("t", t_us + 1_000_000),
            "an hour ahead": ("t", t_us + HOUR_US),
            "all ones": ("t", 2**63 - 1),
            "off the side": ("x", 5000),
            "off the bottom": ("y", 65535),
        }[kind]
        event[field] = value
    return np.insert(events, indices, extra)


STRAYS = (
    *("zero", "a second early", "a second ahead", "an hour ahead", "all ones"),
    *("off the side", "off the bottom"),
)


def wrapped(events):
    moved = events.copy()
    moved["t"] %= 2**32
    return moved


def reset_at(events, at_us, zero_us=None):
    """From `at_us` on, the clock counts from `zero_us`, which by default is the same instant."""
    moved = events.copy()
    moved["t"][events["t"] >= at_us] -= at_us if zero_us is None else zero_us
    return moved
