"""A pool of threads that do their shares of a step while the caller does its own.

An executor's futures would cost a tenth of a pose's time.
"""

import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Thread

#: Does the share of that number. Shares have no data in common.
Work = Callable[[int], None]
_Outcomes = SimpleQueue[Exception | None]
_Order = tuple[Work, int, _Outcomes]


class WorkerPool:
    """`threads` counts the caller's. The others start when needed, and sleep between steps."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._orders: SimpleQueue[_Order | None] = SimpleQueue()
        self._workers: list[Thread] = []
        weakref.finalize(self, _dismiss, self._orders, self._workers)

    def run(self, work: Work, shares: int) -> None:
        """Return when all shares are done. There must be no more of them than threads."""
        if shares == 1:
            return work(0)
        while len(self._workers) < shares - 1:
            worker = Thread(target=_serve, args=(self._orders,), name="evpose-worker", daemon=True)
            self._workers.append(worker)
            worker.start()
        outcomes: _Outcomes = SimpleQueue()
        for share in range(1, shares):
            self._orders.put((work, share, outcomes))
        try:
            work(0)
        finally:
            # If a thread has not had a core yet, or was lost in a fork, do not wait for it.
            while not self._orders.empty() and (order := self._take_back()):
                _carry_out(*order)
            for error in [outcomes.get() for _ in range(1, shares)]:
                if error:
                    raise error from None

    def close(self) -> None:
        """End the threads. They start again if there is more work."""
        workers = list(self._workers)
        _dismiss(self._orders, self._workers)
        for worker in workers:
            worker.join()

    def _take_back(self) -> _Order | None:
        try:
            return self._orders.get_nowait()
        except Empty:
            return None


def _dismiss(orders: SimpleQueue[_Order | None], workers: list[Thread]) -> None:
    while workers:
        workers.pop()
        orders.put(None)


def _carry_out(work: Work, share: int, outcomes: _Outcomes) -> None:
    try:
        work(share)
        outcomes.put(None)
    except Exception as error:
        outcomes.put(error)


def _serve(orders: SimpleQueue[_Order | None]) -> None:
    while order := orders.get():
        _carry_out(*order)
        del order  # or it would keep the pool alive
