"""Decides when a step falls due, so that packets and their order make no difference."""

import math
import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from evpose.errors import EventError
from evpose.events import MAX_TIME_US, Size, as_events, check_events
from evpose.frontend.event_queue import EventQueue

#: How far one camera may run ahead of the other, in time and in events that have to wait.
LONGEST_LEAD_US = 120_000_000
MOST_WAITING_EVENTS = 32_000_000
#: The longest silence that one push may span, since it returns a pose for every instant of it.
LONGEST_GAP_US = 7_200_000_000

# A silent start counts from the next such mark, which packets of usual sizes all agree on.
_SILENT_START_US = 200_000
_UNHEARD = -MAX_TIME_US


class Synchroniser:
    """Holds each camera's events until all cameras are past a step. Step 0 is at t = 0."""

    def __init__(self, sizes: Sequence[Size], rate_hz: Fraction) -> None:
        #: How many stray events were left out.
        self.dropped = 0
        self._sizes = sizes
        self._queues = [EventQueue() for _ in sizes]
        self._period_us = 1_000_000 / rate_hz
        self._origin_us = MAX_TIME_US
        self._step: int | None = None
        self._due_us = _UNHEARD

    def add(self, camera: int, events: np.ndarray, until_us: int | None) -> None:
        """Take a packet as `Tracker.push` does. A refusal changes nothing."""
        if camera not in range(len(self._sizes)):
            raise EventError(
                f"There is no camera {camera}: this Tracker has {len(self._sizes)}, counted from "
                "0. Several cameras need a rig with all of them."
            )
        queue, events = self._queues[camera], as_events(events)
        size = self._sizes[camera]
        complete_us = check_events(events, size, queue.complete_us, f"Camera {camera}")
        if until_us is not None:
            complete_us = max(complete_us, _whole(until_us))
        times = events["t"]
        if complete_us == _UNHEARD:
            return
        origin_us = self._origin_us
        if self._step is None:
            mark_us = -(-complete_us // _SILENT_START_US) * _SILENT_START_US
            origin_us = min(origin_us, times.item(0) + 1 if len(times) else mark_us)
        self._check_limits(camera, times, complete_us, origin_us)
        queue.add(events)
        queue.complete_us, self._origin_us = complete_us, origin_us

    def due(self) -> Iterator[tuple[int, int, int, list[np.ndarray]]]:
        """Each step that is now due: its number, time and age, and the cameras' new events."""
        complete_us = min([queue.complete_us for queue in self._queues])
        if self._step is None:
            if complete_us < self._origin_us:
                return
            self._move_to(math.ceil(self._origin_us / self._period_us))
        while self._step is not None and self._due_us <= complete_us:
            step, t_us = self._step, self._due_us
            self._move_to(step + 1)
            yield step, t_us, complete_us - t_us, [queue.take(t_us) for queue in self._queues]

    def _move_to(self, step: int) -> None:
        self._step = step
        self._due_us = step * self._period_us.numerator // self._period_us.denominator

    def _check_limits(
        self, camera: int, times: np.ndarray, complete_us: int, origin_us: int
    ) -> None:
        reached_us = origin_us if self._step is None else self._due_us
        if len(self._queues) > 1:
            other_us = self._queues[1 - camera].complete_us
            lead_us = complete_us - (reached_us if other_us == _UNHEARD else other_us)
            if other_us != _UNHEARD and self._step is None:
                lead_us = abs(lead_us)
            waiting = len(self._queues[camera]) + len(times)
            if waiting > MOST_WAITING_EVENTS:
                waiting = len(self._queues[camera]) + int((times >= other_us).sum())
            if lead_us > LONGEST_LEAD_US or waiting > MOST_WAITING_EVENTS:
                raise EventError(
                    f"The cameras are {abs(lead_us) * 1e-6:.6g} s apart, with {waiting} events "
                    f"waiting; the limits are {LONGEST_LEAD_US // 10**6} s and "
                    f"{MOST_WAITING_EVENTS} events. Check that their clocks overlap, push them in "
                    "turns, and give until_us for a camera that is silent."
                )
        if complete_us - reached_us > LONGEST_GAP_US:
            raise EventError(
                f"Camera {camera}'s time jumps ahead by {(complete_us - reached_us) * 1e-6:.6g} s; "
                f"the limit is {LONGEST_GAP_US // 10**6} s. Check that times are microseconds, "
                "and reset the Tracker after so long a gap."
            )


def _whole(until_us: Any) -> int:
    try:
        return operator.index(until_us)
    except TypeError:
        if isinstance(until_us, float) and until_us.is_integer():
            return int(until_us)
        raise EventError(f"until_us must be whole microseconds, not {until_us!r}.") from None
