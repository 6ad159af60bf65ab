"""Slows a robot as a hand comes near it. An illustration: evpose is not a safety device."""

import numpy as np

import evpose
from evpose import demo

TOOL = np.array([0.9, 0.0, 1.2])
HANDS = [evpose.JOINTS.index("right_hand"), evpose.JOINTS.index("left_hand")]
STOP_M, FULL_SPEED_M = 0.2, 1.0
STALE_S, REACTION_S = 0.1, 0.15


def allowed_speed(live: evpose.Background) -> float:
    """A share of full speed. Not knowing where someone is means stopping."""
    pose = live.latest()
    if pose is None or live.age_s(pose) > STALE_S or not all(live.connected):
        return 0.0
    if pose.state == "absent":
        # Someone who has been still since the start fires no events, so do not go at full speed.
        return 0.5
    # A held person is still there, and may start to move at any moment.
    speed = 1.0 if pose.state == "held" else np.linalg.norm(pose.velocity[HANDS], axis=1)
    error = 0.05 * (1 / pose.confidence[HANDS] - 1)
    clearance = np.linalg.norm(pose.xyz[HANDS] - TOOL, axis=1) - 2 * error - speed * REACTION_S
    return float(np.interp(clearance.min(), [STOP_M, FULL_SPEED_M], [0, 1]))


with evpose.Background(evpose.Tracker(demo.RIG), *demo.RECORDINGS) as live:
    while not live.wait(0.1):
        share = allowed_speed(live)
        print("full speed" if share == 1 else f"slowed to {share:.0%}")
