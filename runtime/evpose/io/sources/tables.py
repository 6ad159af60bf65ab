"""Events as columns of plain numbers, whose order and unit of time have to be worked out."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress

import numpy as np

from evpose.errors import EventError, SourceError
from evpose.events import FIELD_NAMES, MAX_TIME_US, Size, from_columns
from evpose.io.sources.request import MICROSECONDS, DamageError, Packets, Reading, Request

#: Some rows, as columns by their field, with the share of the table that has been read.
#: The field `c`, where there is one, says which camera each event is from.
Rows = Iterator[tuple[Mapping[str, np.ndarray], float]]

#: The rows that the order and the unit are judged by.
SAMPLED_ROWS = 4096
#: A column of no more values than this may be a list of cameras.
MOST_CAMERAS = 8

_CAMERA_TITLE = re.compile(
    r"(c|cams?|cameras?|channels?|sensor|device|stream|source|view|side|eye|is_?(left|right))"
    r"[ _]?(id|index|idx|name|number|no)?"
)
_UNIT_WORDS = {
    "s": "s|secs?|seconds",
    "ms": "ms|milliseconds",
    "us": "us|µs|μs|microseconds",
    "ns": "ns|nanoseconds",
}
# Events a second: from a sensor in the dark, a usual scene, and the fastest read-out.
_LEAST_HZ, _USUAL_HZ, _MOST_HZ = 300, 2e5, 2e8
# No pixel keeps up more. Milliseconds taken for microseconds would seem to.
_MOST_HZ_A_PIXEL = 300
# A simulator's nanoseconds, taken for microseconds, give up to so many events a second.
_SIMULATED_HZ = 5000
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
    if len(fields) < 4:
        return {}, None
    cameras = [i for i, name in enumerate(names) if _CAMERA_TITLE.fullmatch(name.lower().strip())]
    return fields | ({"c": cameras[0]} if cameras else {}), unit


def order_columns(request: Request, sample: np.ndarray) -> dict[str, int]:
    """The columns of a table without names. `sample` is its first rows."""
    width = sample.shape[1]
    if columns := request.columns:
        if len(columns) > width:
            raise SourceError(f"{request.path} has only {width} columns.")
        for index in range(len(columns), 0 if "c" in columns else width):
            if _may_be_cameras(sample[:, index]) and np.ptp(sample[:, index]):
                likely = columns.ljust(index, "_") + "c"
                raise request.lacking(
                    f"whether column {index + 1} is the camera, or is to be skipped (_)",
                    *_column_options(likely.ljust(width, "_"), sample),
                )
    elif not (columns := _guess_columns(sample)):
        raise SourceError(
            f"{request.path} does not say which of its {width} columns is which. Give columns=, "
            "with a letter for each: t, x, y, p, c for the camera, and _ for any other."
        )
    elif width > 4:
        raise request.lacking("which of its columns is which", *_column_options(columns, sample))
    return {field: index for index, field in enumerate(columns) if field != "_"}


def _guess_columns(sample: np.ndarray) -> str | None:
    """Time rises, polarity has two values, x precedes y, and polarity precedes the camera."""
    steps = np.diff(sample, axis=0)
    binary = np.isin(sample, (-1, 0, 1)).all(axis=0)
    few = np.array([_may_be_cameras(column) for column in sample.T]) & (len(binary) > 4)
    rising = ((steps < 0).sum(axis=0) < 0.02 * len(steps)) & (steps > 0).any(axis=0)
    row_numbers = (steps == 1).all(axis=0) & (len(binary) > 4)
    times = np.flatnonzero(rising & ~binary & ~few & ~row_numbers)
    places = np.flatnonzero(~binary & ~few & ~row_numbers & np.isfinite(sample).all(axis=0))
    places = np.setdiff1d(places, times)
    if len(times) != 1 or len(places) < 2 or not binary.any():
        return None
    # Polarity changes often and stands next to the other fields. A camera's column need do neither.
    polarity = min(
        np.flatnonzero(binary).tolist(),
        key=lambda index: (
            np.count_nonzero(steps[:, index]) < 0.005 * len(steps),
            index < times[0],
        ),
    )
    letters = np.full(len(binary), "_")
    few[polarity] = False
    letters[np.flatnonzero(few)[:1]] = "c"
    letters[[times[0], *places[:2], polarity]] = list("txyp")
    return "".join(letters)


def _may_be_cameras(column: np.ndarray) -> bool:
    values = np.unique(column)
    return len(values) <= MOST_CAMERAS and bool((np.rint(values) == values).all())


def _column_options(columns: str, sample: np.ndarray) -> list[str]:
    """One for each camera, where the sample shows several by their numbers."""
    cameras = np.unique(sample[:, columns.index("c")]).tolist() if "c" in columns else []
    if len(cameras) > 1 and min(cameras) >= 0:
        return [f"{camera:.0f},columns={columns}" for camera in cameras]
    return [f"columns={columns}"]


def read_table(
    request: Request,
    size: Size | None,
    unit: str | None,
    rows: Callable[[int], Rows],
    offset_us: int = 0,
    like_esim: bool = False,
) -> Reading:
    """`rows` starts a pass, in lots of so many. `size` and `unit` are what the file states.

    `like_esim` says that the file is laid out as that simulator's, which counts nanoseconds.
    """
    with closing(rows(SAMPLED_ROWS)) as lots:  # type: ignore[type-var]
        sample = next(lots, ({}, 0))[0]
    if "c" in sample:
        camera = request.choose(_cameras(request, rows))
    else:
        request.expect_one_stream()
    unit = request.unit or unit
    if not unit:
        sensor = size or request.size or request.likely_size
        unit = _judge_unit(request, sample, sensor, like_esim) if len(sample.get("t", ())) else "us"

    def packets() -> Packets:
        for columns, progress in rows(max(request.chunk_bytes // 8, 1)):
            if "c" in columns:
                kept = columns["c"] == camera
                columns = {field: columns[field][kept] for field in "txyp"}
            events = from_columns({**columns, "t": _in_microseconds(columns["t"], unit)})
            if offset_us:
                events["t"] += offset_us
            yield events, progress

    return size, packets


def _cameras(request: Request, rows: Callable[[int], Rows]) -> dict[str, object]:
    """The camera column's values, by name. One camera's events may all come after another's."""
    cameras: dict[str, object] = {}
    with suppress(DamageError), closing(rows(16 * SAMPLED_ROWS)) as lots:  # type: ignore[type-var]
        for columns, _ in lots:
            for value in np.unique(columns["c"]).tolist():
                name = value.decode() if isinstance(value, bytes) else str(value)
                cameras[name.removesuffix(".0")] = value
            if request.stream in cameras or len(cameras) > MOST_CAMERAS:
                break
    return cameras


def _judge_unit(
    request: Request, sample: Mapping[str, np.ndarray], size: Size | None, like_esim: bool
) -> str:
    """Whole numbers are microseconds and finer ones seconds, where nothing speaks against it."""
    if sample["t"].dtype.kind not in "iuf" or not np.isfinite(sample["t"]).all():
        raise EventError("Its times must be numbers.")
    # Without its extremes, so that a stray time does not count.
    times = np.sort(sample["t"])[len(sample["t"]) // 100 :][: -(len(sample["t"]) // 100) or None]
    values = times.astype(np.float64)
    whole = bool((values % 1 == 0).all())
    for unit in ("us", "ns") if whole else ("s",):
        if _EPOCH_S[0] < values[0] * MICROSECONDS[unit] / 1e6 < _EPOCH_S[1]:
            return unit
    usual = "us" if whole else "s"
    span = float(times[-1] - times[0])
    rates_hz = {u: len(values) * 1e6 / (max(span, 1e-9) * us) for u, us in MICROSECONDS.items()}
    most_hz = min(_MOST_HZ, _MOST_HZ_A_PIXEL * size[0] * size[1]) if size else _MOST_HZ
    plausible = [unit for unit, rate in rates_hz.items() if _LEAST_HZ <= rate <= most_hz]
    # Sensors count microseconds. Such steps mean nanoseconds, or milliseconds with three decimals.
    steps = (values - values[0]) / 1000 if whole else values * 1000
    coarse = np.allclose(steps, np.rint(steps), rtol=0, atol=1e-4)
    coarse = coarse and (not whole or len(np.unique(values)) > 100)
    many = len(sample["t"]) >= 1000
    if like_esim and whole and many and "ns" in plausible and (coarse or sample["p"].min() < 0):
        if "us" not in plausible:
            return "ns"
        coarse = coarse or rates_hz["us"] < _SIMULATED_HZ
    if not coarse and (usual in plausible or not many):
        return usual
    likeliest = sorted(rates_hz, key=lambda unit: abs(np.log(rates_hz[unit] / _USUAL_HZ)))
    units = [unit for unit in likeliest if unit in plausible] or likeliest[:1]
    meanings = " or ".join(f"{rates_hz[unit]:,.0f} in {unit}" for unit in units)
    raise request.lacking(
        "its unit of time" + (f" (its events a second would be {meanings})" if span else ""),
        *(f"unit={unit}" for unit in (units if span else MICROSECONDS)),
    )


def _in_microseconds(times: np.ndarray, unit: str) -> np.ndarray:
    if times.dtype.kind in "iu" and unit in ("us", "ns"):
        return times if unit == "us" else times // 1000
    scaled = np.rint(times.astype(np.float64) * MICROSECONDS[unit])
    if not (np.abs(scaled) < MAX_TIME_US).all():
        raise EventError(f"Some of its times are missing, or too large to be in {unit}.")
    return scaled.astype(np.int64)
