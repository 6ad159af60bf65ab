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
from evpose.events import Size, as_events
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

    def deliver_raw(self, camera: int, packet: np.ndarray, clock: ClockMap) -> None:
        if len(packet):
            events = as_events(packet)
            events = events.copy() if events is packet else events
            clock.align(camera, events, self.timeline.now_us())
            self.deliver(camera, events, None)


def pace(line: Line, sources: Sequence[Iterable[np.ndarray]]) -> None:
    """Recordings at their own pace, with their own times."""
    waiting: list[tuple[int, np.ndarray]] = []
    started = False
    for camera, events, until_us in slices(sources, _REPLAY_SLICE_US):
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


def forward(line: Line, camera: int, packets: Iterable[np.ndarray], clock: ClockMap) -> None:
    """The caller's own packets, as they come."""
    for packet in packets:
        if line.stopping.is_set():
            return
        line.deliver_raw(camera, packet, clock)
    line.connected[camera] = False


class CameraFeed:
    """One camera, or two on a sync cable. It reconnects for as long as it runs."""

    def __init__(self, line: Line, addresses: dict[int, str]) -> None:
        self._line, self._addresses = line, addresses
        self._name = " and ".join(addresses.values())
        self._child = self._spawn()
        self._sizes: list[Size] = []

    def sizes(self) -> dict[int, Size]:
        """Wait for the first connection."""
        try:
            self._sizes = self._next(_OPENING_S * len(self._addresses))
        except EvposeError as error:
            raise SourceError(
                f"Cannot open {self._name}: {error}. evpose-run --list-cameras shows those that "
                "are found."
            ) from error
        return dict(zip(self._addresses, self._sizes, strict=True))

    def run(self) -> None:
        while True:
            try:
                self._forward()
            except EvposeError as error:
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
            if (message := self._child.receive(_CHECK_S)) is not None:
                return message
        raise EvposeError(f"nothing came for {patience_s:g} s")

    def _forward(self) -> None:
        clock, cameras = ClockMap(), list(self._addresses)
        heard = [time.monotonic()] * len(cameras)
        while time.monotonic() - min(heard) < _STALLED_S:
            index, packet, overflows = self._next(_STALLED_S)
            if overflows and not self._line.overflows[cameras[index]]:
                _log.warning(
                    "%s loses events: they come faster than this computer reads them.",
                    self._addresses[cameras[index]],
                )
            self._line.overflows[cameras[index]] += overflows
            heard[index] = time.monotonic()
            self._line.deliver_raw(cameras[index], packet, clock)
        raise EvposeError("one of them has stalled")

    def _reconnect(self) -> bool:
        while True:
            self._child.close()
            if self._line.stopping.wait(_RETRY_S):
                return False
            self._child = self._spawn()
            try:
                sizes = self._next(_OPENING_S * len(self._addresses))
            except EvposeError:
                continue
            if sizes != self._sizes:
                raise SourceError(
                    f"{self._name} came back with sensors of {sizes}, not {self._sizes}."
                )
            return True

    def _report(self, connected: bool) -> None:
        for camera in self._addresses:
            self._line.connected[camera] = connected
