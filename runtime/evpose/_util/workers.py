"""A pool of threads that do their shares of a step while the caller does its own.

An executor's futures would cost a tenth of a pose's time.
"""

import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Thread

import numpy as np

from evpose._util.spinning import spin_until_zero

#: Does the share of that number. Shares have no data in common.
Work = Callable[[int], None]
_Outcomes = SimpleQueue[Exception | None]
#: The work, its share, where to say how it went, and a count of the shares that are not done.
_Order = tuple[Work, int, _Outcomes, np.ndarray]

# The shares end at about the same time. On a desktop core, these take about 150 µs and 10 µs.
_MOST_READS, _FURTHER_READS = 400_000, 30_000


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
        pending = np.array([shares - 1])
        for share in range(1, shares):
            self._orders.put((work, share, outcomes, pending))
        try:
            work(0)
        finally:
            # If a thread has not had a core yet, or was lost in a fork, do not wait for it.
            while not self._orders.empty() and (order := self._take_back()):
                _carry_out(*order)
            spin_until_zero(pending, _MOST_READS, _FURTHER_READS if pending[0] else 0)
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


def _carry_out(work: Work, share: int, outcomes: _Outcomes, pending: np.ndarray) -> None:
    try:
        work(share)
        outcomes.put(None)
    except Exception as error:
        outcomes.put(error)
    pending[0] -= 1


def _serve(orders: SimpleQueue[_Order | None]) -> None:
    while order := orders.get():
        _carry_out(*order)
        del order  # or it would keep the pool alive
