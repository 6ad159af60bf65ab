"""Events as columns of plain numbers, whose order and unit of time have to be worked out."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np

from evpose.errors import EventError, SourceError
from evpose.events import FIELD_NAMES, MAX_TIME_US, Size, from_columns
from evpose.io.sources.request import MICROSECONDS, Packets, Reading, Request

#: Some rows, as columns by their field, with the share of the table that has been read.
Rows = Iterator[tuple[Mapping[str, np.ndarray], float]]

#: The rows that the order and the unit are judged by.
SAMPLED_ROWS = 4096

_UNIT_WORDS = {
    "s": "s|secs?|seconds",
    "ms": "ms|milliseconds",
    "us": "us|µs|microseconds",
    "ns": "ns|nanoseconds",
}
_PLAUSIBLE_RATES_HZ = (300, 2e8)
_EPOCH_S = (1e9, 4e9)


def name_columns(names: Sequence[str]) -> tuple[dict[str, int], str | None]:
    """Which column is which field, and the unit if the time's name states one, as `t [ms]` does."""
    fields: dict[str, int] = {}
    unit = None
    for index, name in enumerate(names):
        first, *rest = re.findall(r"[^\W_]+", name.lower()) or [""]
        for field in (field for field, known in FIELD_NAMES.items() if first in known):
            if rest[-1:] == ["offset"]:
                continue
            if field in fields:
                return {}, None
            fields[field] = index
            if field == "t" and rest:
                unit = next((u for u, w in _UNIT_WORDS.items() if re.fullmatch(w, rest[-1])), None)
    return (fields, unit) if len(fields) == 4 else ({}, None)


def order_columns(request: Request, sample: np.ndarray) -> dict[str, int]:
    """Without names: time is the column that rises, polarity has two values, and x precedes y."""
    if request.columns:
        if len(request.columns) > sample.shape[1]:
            raise SourceError(f"{request.path} has only {sample.shape[1]} columns.")
        return {field: request.columns.index(field) for field in "txyp"}
    steps = np.diff(sample, axis=0)
    rising = np.flatnonzero(((steps < 0).sum(axis=0) < 0.02 * len(steps)) & (steps > 0).any(axis=0))
    binary = np.flatnonzero(np.isin(sample, (-1, 0, 1)).all(axis=0))
    if (
        sample.shape[1] == 4
        and len(binary) == 1
        and len(times := np.setdiff1d(rising, binary)) == 1
    ):
        x, y = np.setdiff1d(range(4), [*times, *binary])
        return {"t": int(times[0]), "x": int(x), "y": int(y), "p": int(binary[0])}
    raise request.lacking("which of its columns is which", "columns='txyp'", "columns=txyp")


def read_table(
    request: Request,
    size: Size | None,
    unit: str | None,
    rows: Callable[[int], Rows],
    offset_us: int = 0,
) -> Reading:
    """`rows` starts a pass, in lots of so many. `size` and `unit` are what the file states."""
    size = request.sensor(size)
    with closing(rows(SAMPLED_ROWS)) as lots:  # type: ignore[type-var]
        sample = next(lots, None)
    unit = request.unit or unit or (_judge_unit(request, sample[0]["t"]) if sample else "us")

    def packets() -> Packets:
        for columns, progress in rows(max(request.chunk_bytes // 8, 1)):
            events = from_columns({**columns, "t": _in_microseconds(columns["t"], unit)})
            if offset_us:
                events["t"] += offset_us
            yield events, progress

    return size, packets


def _judge_unit(request: Request, times: np.ndarray) -> str:
    """Whole numbers are microseconds and finer ones seconds, where nothing speaks against it."""
    if times.dtype.kind not in "iuf" or not np.isfinite(times).all():
        raise EventError("Its times must be numbers.")
    values = times.astype(np.float64)
    whole = bool((values % 1 == 0).all())
    for unit in ("s", "us", "ns"):
        if _EPOCH_S[0] < values[0] * MICROSECONDS[unit] / 1e6 < _EPOCH_S[1] and whole != (
            unit == "s"
        ):
            return unit
    span_s = np.ptp(values) * (1e-6 if whole else 1)
    plausible = _PLAUSIBLE_RATES_HZ[0] * span_s <= len(values) <= _PLAUSIBLE_RATES_HZ[1] * span_s
    # Sensors count microseconds. Such steps mean nanoseconds, or milliseconds with three decimals.
    steps = values / 1000 if whole else values * 1000
    coarse = np.allclose(steps, np.rint(steps), rtol=0, atol=1e-4)
    many = len(values) >= 1000
    if (many and not plausible) or (coarse and (not whole or len(np.unique(values)) > 100)):
        raise request.lacking("its unit of time", "unit='s', 'ms', 'us' or 'ns'", "unit=us")
    return "us" if whole else "s"


def _in_microseconds(times: np.ndarray, unit: str) -> np.ndarray:
    if times.dtype.kind in "iu" and unit in ("us", "ns"):
        return times if unit == "us" else times // 1000
    scaled = np.rint(times.astype(np.float64) * MICROSECONDS[unit])
    if not (np.abs(scaled) < MAX_TIME_US).all():
        raise EventError(f"Some of its times are missing, or too large to be in {unit}.")
    return scaled.astype(np.int64)
