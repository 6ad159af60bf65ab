"""A second thread, which does one view's share while the caller does the other's.

An executor's futures would cost a tenth of a pose's time.
"""

import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Thread

Job = Callable[[], None]
#: Does two jobs that share no data, and returns when both are done.
Together = Callable[[Job, Job], None]
_Outcome = SimpleQueue[Exception | None]


def in_turn(first: Job, second: Job) -> None:
    first()
    second()


class Helper:
    """Its thread sleeps between jobs, and ends when the Helper is freed."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Job, _Outcome] | None] = SimpleQueue()
        Thread(target=_serve, args=(self._jobs,), name="evpose-helper", daemon=True).start()
        weakref.finalize(self, self._jobs.put, None)

    def __call__(self, first: Job, second: Job) -> None:
        outcome: _Outcome = SimpleQueue()
        self._jobs.put((second, outcome))
        try:
            first()
        finally:
            # If the thread has not had a core yet, or was lost in a fork, do not wait for it.
            if not self._jobs.empty() and self._take_back():
                second()
            elif error := outcome.get():
                raise error from None

    def _take_back(self) -> bool:
        try:
            return bool(self._jobs.get_nowait())
        except Empty:
            return False


def _serve(jobs: "SimpleQueue[tuple[Job, _Outcome] | None]") -> None:
    while order := jobs.get():
        job, outcome = order
        try:
            job()
            outcome.put(None)
        except Exception as error:
            outcome.put(error)
        del order, job, outcome  # or they would keep the Helper alive
