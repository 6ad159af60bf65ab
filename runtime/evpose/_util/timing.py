"""How the stages let a caller time them."""

from collections.abc import Callable

#: Called with a stage's name whenever that stage has finished some work.
StageListener = Callable[[str], None]


def untimed(_stage: str) -> None:
    """The listener for work that is not timed."""
