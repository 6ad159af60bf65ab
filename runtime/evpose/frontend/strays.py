"""Drops a sensor's stray events, unwraps its clock, and notices when that is reset."""

import logging
import threading
from typing import NamedTuple

import numpy as np

from evpose.errors import EventError
from evpose.events import Size, join_events, malformed_error
from evpose.frontend.sifting import (
    CLOCK_STEP_US,
    KEEP,
    REFUSE,
    RESET,
    STATE_DTYPE,
    UNHEARD,
    WITNESSES,
    sift,
)

_log = logging.getLogger("evpose")


class Reset(NamedTuple):
    """The old clock got as far as `at_us`, and `offset_us` joins the new one to it."""

    at_us: int
    offset_us: int
    #: The camera may have been silent for so long between the two, which the offset leaves out.
    slack_us: int


class StrayCount:
    """Counts the strays of any number of cameras, in any threads, and reports the first."""

    def __init__(self, quiet: bool = False) -> None:
        self.total = 0
        #: Whether to say nothing, as when the events are only being looked at.
        self.quiet = self._said = quiet
        self._lock = threading.Lock()

    def take(self) -> int:
        """The count since the last call."""
        with self._lock:
            total, self.total = self.total, 0
        return total

    def collect(self, source: "StrayFilter") -> None:
        with self._lock:
            self.total += source.uncounted
            source.uncounted, said, self._said = 0, self._said, True
        if not said:
            _log.warning(
                "%s sent a stray event, %s. It is dropped, and so are any more, without notice.",
                source.name,
                source.last_stray(),
            )


class StrayFilter:
    """One camera's. What passes lies on the sensor, and is in order of time."""

    def __init__(self, size: Size, name: str) -> None:
        self.name = name
        #: Nothing more will pass before this time.
        self.complete_us = UNHEARD
        #: What is added to the sensor's times.
        self.offset_us = 0
        #: Set when the clock was reset. Nothing passes until `resume`.
        self.reset: Reset | None = None
        #: How many events wait for a verdict, and the strays that no `StrayCount` has collected.
        self.held = self.uncounted = 0
        self._waiting: list[np.ndarray] = []
        self._held_since_us = UNHEARD
        self._size, self._state = size, np.zeros(1, STATE_DTYPE)
        self._words = self._state.view(np.int64)  # which copy faster than a record
        self._state["width"], self._state["height"] = size
        self._state["newest"] = self._state["promised"] = UNHEARD

    def __call__(
        self, events: np.ndarray, out: np.ndarray, vouched_us: int = UNHEARD, ended: bool = False
    ) -> int:
        """Copy what passes to `out`, which has room for `held` more than `events`, and count it.

        A jump forwards to no later than `vouched_us` needs no witnesses. With `ended`, none come.
        """
        if self.reset:
            self._waiting.append(events.copy())
            self.held += len(events)
            return 0
        earlier = self.held
        if earlier:
            events = join_events([*self._waiting, events])
        outcome, read, count, complete_us, self.offset_us = sift(
            events, out, self._state, self.complete_us, vouched_us, ended
        )
        self.complete_us, self.held = complete_us, len(events) - read
        self.uncounted += read - count
        if outcome != KEEP or earlier:
            self._waiting = [events[read:].copy()] if self.held else []
            if read >= earlier or count:
                self._held_since_us = complete_us
            if outcome == RESET:
                at_us = self._held_since_us
                self.reset = Reset(at_us, at_us - events["t"].item(read), self._get("slack"))
        if outcome == REFUSE or (ended and self._get("dropped") > self._get("kept")):
            raise self._refusal()
        return count

    def promise(self, until_us: int) -> None:
        """Nothing more comes before this time, which has the offset in it."""
        # What may prove to be a reset gets the time to do so, or its events would come too late.
        undecided = self.held >= WITNESSES and until_us < self._held_since_us + CLOCK_STEP_US
        if until_us > self.complete_us and not (undecided and self._holds_earlier_times()):
            self.complete_us = until_us

    def resume(self, offset_us: int) -> None:
        """Go on with another offset, as after a reset."""
        if self.reset:
            self._move_to(self.reset.at_us)
        self._state["offset"] = self.offset_us = offset_us
        self.reset = None

    def restart(self) -> None:
        """Go on after a reset with the sensor's own times, which therefore fall."""
        assert self.reset
        self.complete_us = first_us = self.reset.at_us - self.reset.offset_us
        self.reset = self.reset._replace(at_us=first_us)
        self.resume(0)

    def save(self) -> tuple[dict[str, object], np.ndarray, int]:
        """What `restore` needs to undo all that follows."""
        return vars(self).copy(), self._words.copy(), len(self._waiting)

    def restore(self, saved: tuple[dict[str, object], np.ndarray, int]) -> None:
        vars(self).update(saved[0])
        self._words[:] = saved[1]
        del self._waiting[saved[2] :]

    def last_stray(self) -> str:
        t, x, y, at = (self._get(f"stray_{field}") for field in ("t", "x", "y", "at"))
        if x >= self._size[0] or y >= self._size[1]:
            return f"at x={x}, y={y}, outside its {self._size[0]}×{self._size[1]} sensor"
        return f"at t={t} µs, " + (
            "far from those after it" if at == UNHEARD else f"when its clock was at {at} µs"
        )

    def _refusal(self) -> EventError:
        t, x, y, p = (self._get(f"stray_{field}") for field in "txyp")
        if error := malformed_error((t, x, y, p), self._size, self.name):
            return error
        return EventError(
            f"{self.name}: time keeps running backwards or jumping, as with the event "
            f"{self.last_stray()}. Give one camera's events, in order of time, and none before "
            "an until_us that was given."
        )

    def _holds_earlier_times(self) -> bool:
        return self._waiting[0]["t"].item(0) + self.offset_us < self.complete_us

    def _move_to(self, t_us: int) -> None:
        self._state["began"] += t_us - self._get("newest")
        self._state["newest"] = t_us

    def _get(self, field: str) -> int:
        return int(self._state[field].item())
