"""What evpose raises. Every message names the cause and the fix."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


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
        raise EvposeError(f"{purpose} needs {error.name}: {install_extra(extra)}") from error


def install_extra(extra: str) -> str:
    """The command that adds an extra. evpose is on no index, so this uses the installed one."""
    return pip_command("install", f"evpose[{extra}]")


def pip_command(verb: str, *packages: str) -> str:
    """A command for this very environment, whether or not it has been activated, or has pip."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", verb, *packages])
    return shlex.join(["uv", "pip", verb, *packages, "--python", sys.executable])
