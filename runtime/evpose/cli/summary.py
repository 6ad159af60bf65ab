"""What a run came to: its poses, their rate, and the time of each stage."""

import time
from collections import Counter, defaultdict, deque

import numpy as np

from evpose.pose import Pose
from evpose.tracker import Tracker

_LATENCIES_KEPT = 60_000


class StageClock:
    """A Tracker's `on_stage`, which adds up the seconds that each stage takes."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._last = 0.0

    def __call__(self, stage: str) -> None:
        now = time.perf_counter()
        if stage:
            self.seconds[stage] += now - self._last
        self._last = now


class Summary:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._clock = tracker, StageClock()
        self._states: Counter[str] = Counter()
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._present: set[int | None] = set()
        self.count = self.thinned = self._tracks = self._most_at_once = 0

    def start(self) -> None:
        self._tracker.on_stage = self._clock

    def add(self, pose: Pose) -> None:
        self._states[pose.state] += 1
        self.count += 1
        present = {person.id for person in pose.people}
        self._tracks += len(present - self._present)
        self._present, self._most_at_once = present, max(self._most_at_once, len(present))

    def note_latency(self, seconds: float) -> None:
        self._latencies.append(seconds)

    @property
    def seconds_a_pose(self) -> float:
        return sum(self._clock.seconds.values()) / max(self.count, 1)

    def lines(self) -> list[str]:
        if not self.count:
            return ["0 poses: there were no events, or too few to reach the first pose."]
        tracker = self._tracker
        states = ", ".join(f"{count} {state}" for state, count in self._states.most_common())
        stages = ", ".join(
            f"{k} {1000 * v / self.count:.3f}" for k, v in self._clock.seconds.items()
        )
        lines = [
            f"{self.count} poses at {tracker.rate_hz:g} Hz: {states}",
            f"{1000 * self.seconds_a_pose:.2f} ms a pose ({1 / self.seconds_a_pose:.0f} poses/s), "
            f"back end: {tracker.backend}",
            f"ms by stage: {stages}",
        ]
        if self._tracks > 1:
            lines.insert(1, f"{self._tracks} people tracked, up to {self._most_at_once} at once")
        if tracker.dropped:
            lines.append(f"Stray events dropped: {tracker.dropped}")
        if self._latencies:
            median, worst = 1000 * np.percentile(self._latencies, (50, 99))
            lines.append(
                f"Latency {median:.1f} ms (99% within {worst:.1f} ms); "
                f"{tracker.skipped} poses skipped, {self.thinned} events thinned"
            )
        return lines
