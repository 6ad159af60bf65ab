"""Events from a driver of your own: push packets of any size, in any layout with named fields."""

from collections import Counter

import numpy as np

import evpose
from evpose import demo

PACKET_US = 5000
DRIVERS_LAYOUT = [("timestamp", "u8"), ("x", "i2"), ("y", "i2"), ("polarity", "?")]

tracker, states = evpose.Tracker(demo.RIG), Counter()
streams = [np.load(path)["events"].astype(DRIVERS_LAYOUT) for path in demo.RECORDINGS]
for now_us in range(PACKET_US, 6_000_000, PACKET_US):
    for camera, stream in enumerate(streams):
        start, end = np.searchsorted(stream["timestamp"], (now_us - PACKET_US, now_us))
        # After 4 s the packets are empty. until_us says that the camera is silent, and not late.
        states.update(
            pose.state for pose in tracker.push(camera, stream[start:end], until_us=now_us)
        )
print(dict(states))
