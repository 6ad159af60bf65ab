"""What evpose raises. Every message names the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class EvposeError(Exception):
    """A wrong set-up or a bad input."""


class EventError(EvposeError):
    """Events that cannot be tracked as they are."""


class SourceError(EvposeError):
    """A recording that cannot be read."""


class RigError(EvposeError):
    """A calibration that is unreadable, implausible or does not fit the cameras."""


class ModelError(EvposeError):
    """A bundle, checkpoint or back end that cannot be used."""


class CutOffWarning(UserWarning):
    """A recording ends too early, or is damaged part of the way through."""


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Import optional packages within this, so that a missing one names its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EvposeError(f"{purpose} needs {error.name}: pip install 'evpose[{extra}]'") from error
