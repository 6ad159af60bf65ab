"""Follows the hints in evpose's refusals of a recording, as a user would."""

import re

import evpose
from evpose.events import join_events

_HINT = re.compile(r"'(\S+#\S+)'")


def hints_for(source, **options):
    """The names that the refusal of a source proposes."""
    try:
        list(evpose.open_source(source, **options))
    except evpose.EvposeError as error:
        return _HINT.findall(str(error))
    raise AssertionError(f"{source} was not refused")


def read_by_hints(source):
    """The events that come of taking the first hint each time."""
    for _ in range(4):
        try:
            return join_events(list(evpose.open_source(source)))
        except evpose.EvposeError as error:
            if not (hint := _HINT.search(str(error))):
                raise
            source = hint[1]
    raise AssertionError(f"the hints go round in a circle at {source}")
