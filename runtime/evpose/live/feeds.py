"""What the live loop reads from. Each feed runs in a thread of its own."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evpose._util.child_process import Child
from evpose.errors import EvposeError, SourceError
from evpose.events import EVENT_DTYPE, NO_EVENTS, Size, as_events
from evpose.frontend.sifting import UNHEARD
from evpose.frontend.strays import StrayCount, StrayFilter
from evpose.live.clocks import ClockMap, Timeline
from evpose.replay import slices

_OPENING_S, _STALLED_S, _RETRY_S, _CHECK_S = 15.0, 2.0, 0.5, 0.05
_REPLAY_SLICE_US = 2000

_log = logging.getLogger("evpose")


@dataclass
class Line:
    """What the feeds share with the loop that they feed."""

    #: Takes a camera's number, its events on the time line, and optionally `until_us`.
    deliver: Callable[[int, np.ndarray, int | None], None]
    connected: list[bool]
    timeline: Timeline = field(default_factory=Timeline)
    stopping: threading.Event = field(default_factory=threading.Event)
    overflows: Counter[int] = field(default_factory=Counter)
    #: Set by the first packet, even if all its events are held back.
    flowing: threading.Event = field(default_factory=threading.Event)
    strays: StrayCount = field(default_factory=StrayCount)


class Inlet:
    """Takes a live camera's packets, drops the strays, and puts the rest on the time line."""

    def __init__(self, line: Line, camera: int, size: Size, clock: ClockMap) -> None:
        self._line, self._camera, self._clock = line, camera, clock
        self._filter = StrayFilter(size, f"Camera {camera}")

    def put(self, packet: np.ndarray) -> None:
        if len(packet):
            self._pass_on(as_events(packet), ended=False)
            self._line.flowing.set()

    def end(self) -> None:
        self._pass_on(NO_EVENTS, ended=True)

    def _pass_on(self, events: np.ndarray, ended: bool) -> None:
        source, now_us = self._filter, self._line.timeline.now_us()
        # The host's clock vouches for a pause, so that the events after one need not wait.
        vouched_us = self._clock.sensor_time(self._camera, now_us)
        while True:
            kept = np.empty(source.held + len(events), EVENT_DTYPE)
            kept = kept[: source(events, kept, vouched_us, ended)]
            if source.uncounted:
                self._line.strays.collect(source)
            if len(kept):
                self._clock.align(self._camera, kept, now_us)
                self._line.deliver(self._camera, kept, None)
            if not source.reset:
                return
            source.restart()
            events, vouched_us = NO_EVENTS, UNHEARD


def pace(line: Line, sources: Sequence[Iterable[np.ndarray]], sizes: Sequence[Size]) -> None:
    """Recordings at their own pace, with their own times."""
    waiting: list[tuple[int, np.ndarray]] = []
    started = False
    for camera, events, until_us in slices(sources, _REPLAY_SLICE_US, sizes, line.strays):
        if until_us is None:
            waiting.append((camera, events))
            continue
        if not started:
            line.timeline.set(until_us)
            started = True
        if line.stopping.wait(max(until_us - line.timeline.now_us(), 0) * 1e-6):
            return
        while waiting:
            line.deliver(*waiting.pop(0), None)
        line.deliver(camera, events, until_us)
        line.flowing.set()


def forward(line: Line, camera: int, packets: Iterable[np.ndarray], inlet: Inlet) -> None:
    """The caller's own packets, as they come."""
    for packet in packets:
        if line.stopping.is_set():
            return
        inlet.put(packet)
    inlet.end()
    line.connected[camera] = False


class _LostError(EvposeError):
    """A camera's connection failed, which is no reason to stop."""


class CameraFeed:
    """One camera, or several on a sync cable. It reconnects for as long as it runs."""

    def __init__(self, line: Line, addresses: dict[int, str]) -> None:
        self._line, self._addresses = line, addresses
        self._name = " and ".join(addresses.values())
        self._child = self._spawn()
        self._sizes: list[Size] = []

    def sizes(self) -> dict[int, Size]:
        """Wait for the first connection."""
        try:
            self._sizes = self._next(_OPENING_S * len(self._addresses))
        except _LostError as error:
            raise SourceError(
                f"Cannot open {self._name}: {error}. evpose-run --list-cameras shows those that "
                "are found."
            ) from error
        return dict(zip(self._addresses, self._sizes, strict=True))

    def run(self) -> None:
        while True:
            try:
                self._forward()
            except _LostError as error:
                if not self._line.stopping.is_set():
                    _log.warning("%s is lost (%s). Reconnecting.", self._name, error)
            self._report(connected=False)
            if not self._reconnect():
                return
            _log.warning("%s is back.", self._name)
            self._report(connected=True)

    def close(self) -> None:
        self._child.close()

    def _spawn(self) -> Child:
        return Child(
            "evpose.live.drivers", list(self._addresses.values()), len(self._addresses) > 1
        )

    def _next(self, patience_s: float) -> Any:
        deadline = time.monotonic() + patience_s
        while not self._line.stopping.is_set() and time.monotonic() < deadline:
            try:
                if (message := self._child.receive(_CHECK_S)) is not None:
                    return message
            except EvposeError as error:
                raise _LostError(str(error)) from error
        raise _LostError(f"nothing came for {patience_s:g} s")

    def _forward(self) -> None:
        clock, cameras = ClockMap(), list(self._addresses)
        inlets = [
            Inlet(self._line, *pair, clock) for pair in zip(cameras, self._sizes, strict=True)
        ]
        heard = [time.monotonic()] * len(inlets)
        while time.monotonic() - min(heard) < _STALLED_S:
            index, packet, overflows = self._next(_STALLED_S)
            if overflows and not self._line.overflows[cameras[index]]:
                _log.warning(
                    "%s loses events: they come faster than this computer reads them.",
                    self._addresses[cameras[index]],
                )
            self._line.overflows[cameras[index]] += overflows
            heard[index] = time.monotonic()
            inlets[index].put(packet)
        raise _LostError("one of them has stalled")

    def _reconnect(self) -> bool:
        while True:
            self._child.close()
            if self._line.stopping.wait(_RETRY_S):
                return False
            self._child = self._spawn()
            try:
                sizes = self._next(_OPENING_S * len(self._addresses))
            except _LostError:
                continue
            if sizes != self._sizes:
                raise SourceError(
                    f"{self._name} came back with sensors of {sizes}, not {self._sizes}."
                )
            return True

    def _report(self, connected: bool) -> None:
        for camera in self._addresses:
            self._line.connected[camera] = connected
