"""The live view. A process of its own draws and serves it, so it cannot delay a pose."""

import threading
import time
from contextlib import suppress

import numpy as np

from evpose._util.child_process import Child
from evpose.errors import EvposeError
from evpose.io.sinks.base import Sink
from evpose.io.sinks.recent import RecentEvents
from evpose.pose import Pose
from evpose.tracker import Tracker

_STARTING_S = 60.0
_FRAME_S = 0.05


class Viewer(Sink):
    def __init__(self, tracker: Tracker, host: str = "127.0.0.1", port: int = 8080) -> None:
        self._tracker, self._up, self._met_someone = tracker, tracker.up, False
        self._child = Child("evpose.viewer.page", tracker.cameras, self._up, host, port)
        try:
            self.url: str = self._child.receive(_STARTING_S)
            if not self.url:
                raise EvposeError(f"The view did not start at {host}:{port}. Check --view-at.")
        except EvposeError:
            self._child.close()
            raise
        #: Set once a browser has opened the page.
        self.watched = threading.Event()
        #: How long the newest pose took, for the page to show.
        self.latency_s = 0.0
        self._recent = [RecentEvents() for _ in tracker.cameras]
        self._pose: Pose | None = None
        self._count = 0
        self._closing = threading.Event()
        self._sender = threading.Thread(target=self._send, name="evpose-view", daemon=True)
        self._sender.start()

    def see(self, camera: int, events: np.ndarray) -> None:
        if self.watched.is_set():
            self._recent[camera].add(events)

    def write(self, pose: Pose) -> None:
        if not self._met_someone and pose.people:
            self._up, self._met_someone = self._tracker.up, True
        self._pose, self._count = pose, self._count + 1

    def _send(self) -> None:
        """The page asks for each frame, so none can pile up."""
        began, counted, rate_hz = time.monotonic(), 0, 0.0
        with suppress(EvposeError, OSError):
            while not self._closing.wait(_FRAME_S):
                if self._child.receive(0) is None:
                    continue
                self.watched.set()
                if (seconds := time.monotonic() - began) > 1:
                    began, counted, rate_hz = (
                        began + seconds,
                        self._count,
                        (self._count - counted) / seconds,
                    )
                pose = self._pose
                events = [recent.before(pose.t_us) for recent in self._recent] if pose else []
                self._child.connection.send((pose, self._up, events, rate_hz, self.latency_s))

    def close(self) -> None:
        self._closing.set()
        self._sender.join(0.5)
        self._child.close()
