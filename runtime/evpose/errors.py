"""What evpose raises. Every message names the cause and the fix."""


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
