"""The one event layout, and conversion to it."""

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np

from evpose._util.jit import Record, kernel
from evpose.errors import EventError

#: Microseconds, pixels from the top left, and 1 for ON.
EVENT_DTYPE = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")])

# NumPy copies plain bytes many times faster than records with fields.
OPAQUE_DTYPE = np.dtype((np.void, EVENT_DTYPE.itemsize))
NO_EVENTS = np.zeros(0, EVENT_DTYPE)

MAX_SENSOR_SIDE = 4096
MAX_TIME_US = 2**62
#: Real sensors deliver some events slightly out of order. Any later is a stray.
LATEST_EVENT_US = 1000
#: A stream is refused once its strays outweigh its good events by the allowance. One that is off
#: the sensor weighs more, since a wrong size may cut off only a tenth of the events.
FAULT_ALLOWANCE, OFF_SENSOR_WEIGHT = 1000, 9

Size = tuple[int, int]

FIELD_NAMES = {
    "t": ("t", "t_us", "ts", "time", "times", "timestamp", "timestamps"),
    "x": ("x", "xs"),
    "y": ("y", "ys"),
    "p": ("p", "ps", "pol", "polarity", "polarities", "on"),
}
_FIELD_RANGES = {"t": (-MAX_TIME_US, MAX_TIME_US), "x": (0, 65535), "y": (0, 65535), "p": (-1, 1)}


def as_events(array: np.ndarray) -> np.ndarray:
    """Return `array` in `EVENT_DTYPE`, converting by field name. OFF may be 0 or -1."""
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype.names is None:
        found = (
            f"an array of {array.dtype} with shape {array.shape}"
            if isinstance(array, np.ndarray)
            else type(array).__name__
        )
        raise EventError(
            f"Events must be a one-dimensional structured array with fields t, x, y and p, "
            f"not {found}. Build one with numpy.zeros(count, evpose.EVENT_DTYPE)."
        )
    if array.dtype == EVENT_DTYPE:
        # Other layouts would each be compiled anew, in the middle of a run.
        return array if array.flags.c_contiguous and array.flags.writeable else array.copy()
    return from_columns({field: array[find_field(array.dtype.names, field)] for field in "txyp"})


def from_columns(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    events = np.empty(len(columns["t"]), EVENT_DTYPE)
    for field in "txyp":
        column = _checked(columns[field], field)
        events[field] = column > 0 if field == "p" else column
    return events


def join_events(packets: Sequence[np.ndarray]) -> np.ndarray:
    opaque = [packet.view(OPAQUE_DTYPE) for packet in (NO_EVENTS, *packets)]
    return np.concatenate(opaque).view(EVENT_DTYPE)


def find_field(names: Sequence[str], field: str) -> str:
    """Which of some names stands for t, x, y or p."""
    matches = [name for name in names if name.lower() in FIELD_NAMES[field]]
    if len(matches) != 1:
        raise EventError(
            f"Events need exactly one field for '{field}', but theirs are {', '.join(names)}. "
            "Name them t, x, y and p."
        )
    return matches[0]


def _checked(column: np.ndarray, field: str) -> np.ndarray:
    if column.dtype.kind not in "biuf" or column.ndim != 1:
        raise EventError(f"Event field '{field}' must hold one number for each event.")
    if len(column) == 0:
        return column
    if column.dtype.kind == "f" and not np.array_equal(column, np.rint(column)):
        fix = "Give times in whole microseconds, not seconds." if field == "t" else "Round them."
        raise EventError(f"Event field '{field}' holds values that are not whole. {fix}")
    lowest, highest = _FIELD_RANGES[field]
    if lowest <= column.min().item() and column.max().item() <= highest:
        return column
    wrong = (column < np.float64(lowest)) | (column > np.float64(highest))
    count = int(wrong.sum())
    if field == "p" or count * OFF_SENSOR_WEIGHT > len(column) - count + FAULT_ALLOWANCE:
        raise EventError(
            f"Event field '{field}' holds {column[wrong][0].item()}, outside {lowest} to "
            f"{highest}. Check that the fields are not mixed up."
        )
    # Strays stay strays, where a cast could turn them into anything.
    marked = np.where(wrong, 0, column).astype(np.int64)
    marked[wrong] = highest
    return marked


def check_size(size: Size) -> Size:
    """Return a sensor's (width, height) as plain integers."""
    if len(size) != 2 or not all(
        isinstance(side, Integral | float) and 16 <= side <= MAX_SENSOR_SIDE and side == int(side)
        for side in size
    ):
        raise EventError(
            f"A sensor's size is (width, height), whole numbers from 16 to {MAX_SENSOR_SIDE}, "
            f"not {size}."
        )
    return int(size[0]), int(size[1])


def malformed_error(event: tuple[int, ...], size: Size, origin: str) -> EventError | None:
    """What is wrong with one event, taken by itself."""
    t, x, y, p = event
    if p > 1:
        return EventError(
            f"{origin} has an event with polarity {p}. Use 1 for ON and 0 for OFF, "
            "or -1 for OFF in a signed field."
        )
    if x >= size[0] or y >= size[1]:
        place = "negative or huge x or y" if _FIELD_RANGES["x"][1] in (x, y) else f"x={x}, y={y}"
        return EventError(
            f"{origin} has events outside its {size[0]}×{size[1]} sensor, such as at {place}. "
            "Check the sensor's size (size=, --size), and that x is the column and y the row."
        )
    if abs(t) >= MAX_TIME_US:
        return EventError(f"{origin} has events at t=±2^62 or beyond. Times are microseconds.")
    return None


@kernel
def is_malformed(event: Record, width: int, height: int) -> bool:
    # One test of the sign does for all three ranges.
    return (width - 1 - event.x | height - 1 - event.y | 1 - event.p) < 0
