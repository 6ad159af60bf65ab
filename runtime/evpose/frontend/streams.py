"""Several cameras' events, without strays, on one clock that goes on through wraps and resets."""

import logging
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from evpose.errors import EventError
from evpose.events import LATEST_EVENT_US, MAX_TIME_US, NO_EVENTS, Size
from evpose.frontend.event_queue import EventQueue
from evpose.frontend.sifting import CLOCK_STEP_US, UNHEARD, unwrapped
from evpose.frontend.strays import Reset, StrayCount, StrayFilter

# The longest that a camera waits, after a reset, to see whether the others were reset too.
_LONGEST_SLACK_US = 2_000_000
_RESETS_KEPT = 1024

_log = logging.getLogger("evpose")


class Stream:
    """One camera's filter, and the queue that it fills."""

    def __init__(self, size: Size, name: str) -> None:
        self.filter, self.queue = StrayFilter(size, name), EventQueue()
        self.resets: deque[Reset] = deque(maxlen=_RESETS_KEPT)
        #: The newest `until_us` that is not yet in force, and whether the events have ended.
        self.until_us: int | None = None
        self.ended = False

    @property
    def complete_us(self) -> int:
        """Nothing more joins the queue before this time."""
        return MAX_TIME_US if self.ended and not self.filter.held else self.filter.complete_us

    def sift(self, events: np.ndarray, vouched_us: int = UNHEARD) -> None:
        room = self.queue.room(self.filter.held + len(events))
        self.queue.extend(self.filter(events, room, vouched_us, self.ended))


class Streams:
    def __init__(self, sizes: Sequence[Size], names: Sequence[str], strays: StrayCount) -> None:
        self.cameras = [Stream(size, name) for size, name in zip(sizes, names, strict=True)]
        self._strays = strays
        self._any_reset = False

    def add(
        self,
        camera: int,
        events: np.ndarray,
        until_us: int | None = None,
        check: Callable[[int], None] | None = None,
    ) -> None:
        """Take a packet. If it is refused, here or by `check(camera)`, nothing changes."""
        stream = self.cameras[camera]
        saved, count, earlier_until_us = stream.filter.save(), len(stream.queue), stream.until_us
        try:
            if len(events) or stream.ended:
                stream.sift(events)
            if until_us is not None:
                stream.until_us = until_us
                self._keep_promise(stream)
            if check:
                check(camera)
        except EventError:
            stream.filter.restore(saved)
            stream.queue.extend(count - len(stream.queue))
            stream.until_us = earlier_until_us
            raise
        self._any_reset = self._any_reset or stream.filter.reset is not None
        while self._any_reset and self._resume_one(check):
            pass
        if stream.filter.uncounted:
            self._strays.collect(stream.filter)

    def end(self, camera: int) -> None:
        """A camera has no more events, so those that it holds back get their verdict."""
        self.cameras[camera].ended = True
        self.add(camera, NO_EVENTS)

    def _keep_promise(self, stream: Stream) -> None:
        until_us, source = stream.until_us, stream.filter
        if until_us is None or source.reset:
            return
        if source.offset_us or until_us < source.complete_us - CLOCK_STEP_US:
            until_us = self._on_common_clock(stream, until_us)
            if until_us is None:
                return
        if source.held:
            stream.sift(NO_EVENTS, until_us)
        source.promise(until_us)
        stream.until_us = None

    def _on_common_clock(self, stream: Stream, until_us: int) -> int | None:
        """`until_us` may be on the poses' clock or the sensor's. None if it is past on both."""
        source = stream.filter
        recent_us = source.complete_us - CLOCK_STEP_US
        own_us = unwrapped(until_us + source.offset_us, source.complete_us, source.offset_us)
        if possible := [t_us for t_us in (until_us, own_us) if t_us >= recent_us]:
            return min(possible)
        # A silent camera cannot show that it was reset along with another.
        for other in () if source.held else self.cameras:
            t_us = until_us + other.filter.offset_us
            if other.resets and recent_us <= t_us <= other.filter.complete_us + CLOCK_STEP_US:
                source.resume(other.filter.offset_us)
                return t_us
        return None

    def _resume_one(self, check: Callable[[int], None] | None) -> bool:
        """Let a camera go on after its reset, if enough is known of the others by now."""
        waiting = [(i, s, s.filter.reset) for i, s in enumerate(self.cameras) if s.filter.reset]
        self._any_reset = bool(waiting)
        for _, stream, reset in waiting:
            if not (stream.resets or self._strays.quiet):
                _log.warning("%s's clock was reset. Time carries on.", stream.filter.name)
            if not stream.resets or stream.resets[-1] is not reset:
                stream.resets.append(reset)
        for camera, stream, reset in waiting:
            if (offset_us := self._shared_offset(stream, reset)) is None:
                continue
            stream.filter.resume(offset_us)
            stream.sift(NO_EVENTS)
            for each in (stream, *self.cameras):
                self._keep_promise(each)
                if each.filter.uncounted:
                    self._strays.collect(each.filter)
            if check:
                check(camera)
            return True
        return False

    def _shared_offset(self, stream: Stream, reset: Reset) -> int | None:
        """Cameras that are reset together keep one clock: that of the one with least silence."""
        slack_us = min(max(reset.slack_us, LATEST_EVENT_US), _LONGEST_SLACK_US)
        offsets = [reset.offset_us]
        for other in self.cameras:
            near = (one for one in other.resets if abs(one.at_us - reset.at_us) <= slack_us)
            silently_reset = other.until_us is not None and not other.filter.held
            if other is stream:
                continue
            if found := next(near, None):
                offsets.append(found.offset_us)
            elif other.complete_us <= reset.at_us + slack_us and not silently_reset:
                return None
        return max(offset for offset in offsets if offset <= reset.offset_us + slack_us)
