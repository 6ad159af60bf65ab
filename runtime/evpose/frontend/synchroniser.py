"""Decides when a step falls due, so that packets and their order make no difference."""

import math
import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from evpose.errors import EventError
from evpose.events import MAX_TIME_US, Size, as_events
from evpose.frontend.sifting import UNHEARD
from evpose.frontend.strays import StrayCount
from evpose.frontend.streams import Streams

#: How far a camera may run ahead of the slowest in time, and how many events may wait in all.
LONGEST_LEAD_US = 120_000_000
MOST_WAITING_EVENTS = 32_000_000
#: The longest silence that one push may span, since it returns a pose for every instant of it.
LONGEST_GAP_US = 7_200_000_000

# A silent start counts from the next such mark, which packets of usual sizes all agree on.
_SILENT_START_US = 200_000


class Synchroniser:
    """Holds each camera's events until all cameras are past a step. Step 0 is at t = 0."""

    def __init__(self, sizes: Sequence[Size], rate_hz: Fraction) -> None:
        self._strays = StrayCount()
        names = [f"Camera {camera}" for camera in range(len(sizes))]
        self._streams = Streams(sizes, names, self._strays)
        self._filters = [stream.filter for stream in self._streams.cameras]
        self._queues = [stream.queue for stream in self._streams.cameras]
        self._period_us = 1_000_000 / rate_hz
        self._origin_us = MAX_TIME_US
        self._step: int | None = None
        self._due_us = UNHEARD

    @property
    def dropped(self) -> int:
        """How many stray events were left out."""
        return self._strays.total

    @dropped.setter
    def dropped(self, count: int) -> None:
        self._strays.total = count

    def add(self, camera: int, events: np.ndarray, until_us: int | None) -> None:
        """Take a packet as `Tracker.push` does. A refusal changes nothing."""
        if camera not in range(len(self._queues)):
            raise EventError(
                f"There is no camera {camera}: this Tracker has {len(self._queues)}, counted from "
                "0. Several cameras need a rig with all of them."
            )
        until_us = None if until_us is None else _whole(until_us)
        self._streams.add(camera, as_events(events), until_us, self._admit)

    def due(self) -> Iterator[tuple[int, int, int, list[np.ndarray]]]:
        """Each step that is now due: its number, time and age, and the cameras' new events."""
        complete_us = min([source.complete_us for source in self._filters])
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

    def _admit(self, camera: int) -> None:
        """Check the limits with a camera's new events, which may also be the first of all."""
        queue, complete_us = self._queues[camera], self._filters[camera].complete_us
        if complete_us == UNHEARD:
            return
        reached_us = self._due_us
        if self._step is None:
            mark_us = -(-complete_us // _SILENT_START_US) * _SILENT_START_US
            reached_us = min(self._origin_us, queue.first_us + 1 if len(queue) else mark_us)
        many = (len(queue) + self._filters[camera].held) * len(self._queues) > MOST_WAITING_EVENTS
        if many or self._step is None or complete_us - reached_us > LONGEST_LEAD_US // 2:
            self._check_lead(camera, complete_us, reached_us)
            if complete_us - reached_us > LONGEST_GAP_US:
                raise EventError(
                    f"Camera {camera}'s time jumps ahead by {(complete_us - reached_us) / 1e6:.6g} "
                    f"s; the limit is {LONGEST_GAP_US // 10**6} s. Check that times are "
                    "microseconds, and reset the Tracker after so long a gap."
                )
        if self._step is None:
            self._origin_us = reached_us

    def _check_lead(self, camera: int, complete_us: int, reached_us: int) -> None:
        others = [one.complete_us for index, one in enumerate(self._filters) if index != camera]
        if not others:
            return
        leads = [complete_us - (reached_us if t_us == UNHEARD else t_us) for t_us in others]
        lead_us = max(map(abs, leads) if self._step is None else leads)
        slowest_us = min(complete_us, *others)
        waiting = sum(queue.count_from(slowest_us) for queue in self._queues)
        waiting += sum(source.held for source in self._filters)
        if lead_us > LONGEST_LEAD_US or waiting > MOST_WAITING_EVENTS:
            raise EventError(
                f"The cameras are {abs(lead_us) * 1e-6:.6g} s apart, with {waiting} events "
                f"waiting; the limits are {LONGEST_LEAD_US // 10**6} s and "
                f"{MOST_WAITING_EVENTS} events. Check that their clocks overlap, push them in "
                "turns, and give until_us for a camera that is silent."
            )


def _whole(until_us: Any) -> int:
    try:
        whole = operator.index(until_us)
    except TypeError:
        if not (isinstance(until_us, float) and until_us.is_integer()):
            raise EventError(f"until_us must be whole microseconds, not {until_us!r}.") from None
        whole = int(until_us)
    return min(max(whole, UNHEARD), MAX_TIME_US - 1)
