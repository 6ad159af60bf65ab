"""Work that could hang or hold the GIL runs in a process of its own.

`multiprocessing` would run the user's script again in the child, so a module is started instead.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from evpose.errors import EvposeError

_STANDARD_ERROR = 2
# The child finds evpose where this process did, and does not search the working folder.
_START = """
import runpy, sys
sys.path[0] = sys.argv[1]
runpy.run_module(sys.argv[2], run_name="__main__")
"""


class Child:
    """Runs `module`, which calls `serve`. An `EvposeError` there is raised by `receive` here."""

    def __init__(self, module: str, *arguments: object) -> None:
        self.connection, theirs = Pipe()
        home = str(Path(__file__).parents[2])
        command = [sys.executable, "-c", _START, home, module, str(theirs.fileno())]
        with theirs:
            self._process = subprocess.Popen(
                command,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
            )
        self.connection.send(arguments)

    def receive(self, timeout_s: float) -> Any:
        """The next message, or None if there is none in time."""
        try:
            message = self.connection.recv() if self.connection.poll(timeout_s) else None
        except (EOFError, OSError) as error:
            raise EvposeError("its process has ended") from error
        if isinstance(message, EvposeError):
            raise message
        return message

    def close(self) -> None:
        """Closing the connection asks the child to end. One that hangs is killed."""
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.3)
        self._process.kill()
        self._process.wait()


def serve(work: Callable[..., None]) -> None:
    """In the child: call `work` with the connection and the arguments."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    connection = Connection(int(sys.argv[-1]))
    with suppress(EOFError, ConnectionError):
        try:
            work(connection, *connection.recv())
        except EvposeError as error:
            connection.send(error)
    os._exit(0)  # drivers' threads can outlive their objects
