"""Text with a line for each event."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

import numpy as np

from evpose._util.text import SPREADSHEET_ERROR, is_comment
from evpose.errors import SourceError
from evpose.io.sources.prophesee import stated_size
from evpose.io.sources.request import DamageError, Reading, Request
from evpose.io.sources.tables import (
    MOST_CAMERAS,
    SAMPLED_ROWS,
    Rows,
    name_columns,
    order_columns,
    read_table,
)

_SAMPLED_CHARACTERS = 1 << 18
_LONGEST_PREAMBLE = 100
_BLANK = ',;|"\t\r\n '
_VALUE = re.compile(
    rf"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false|-?inf|nan|{SPREADSHEET_ERROR}", re.I
)
# Nine places or more, of which at most seven are given.
_ROUNDED_TIME = re.compile(r"\d([.,]\d{1,6})?e\+?(0?9|1\d)", re.I)


@dataclass(frozen=True)
class _Layout:
    delimiter: str | None
    width: int

    def cells(self, line: str) -> list[str]:
        return [cell.strip(' "\t\r\n') for cell in line.split(self.delimiter)]

    def parse(self, lines: list[str], fields: dict[str, int]) -> np.ndarray:
        """A record for each line. Raises ValueError unless every line is an event."""
        text = "".join(lines)
        # Among events, a comment or an empty row fails to parse, and so comes here on its own.
        if not text.strip(_BLANK) or (len(lines) == 1 and is_comment(text)):
            return np.zeros(0, _record(fields, "i8"))
        text = text if self.delimiter == "," else text.replace(",", ".")
        if "e" in text or "E" in text:
            text = text.lower().replace("true", "1").replace("false", "0")

        rows = text.splitlines()

        def load(kind: str) -> np.ndarray:
            return np.loadtxt(
                rows,
                _record(fields, kind),
                comments=None,
                delimiter=self.delimiter,
                usecols=list(fields.values()),
                ndmin=1,
                quotechar='"',
            )

        # A whole number of nanoseconds since 1970 needs more digits than float64 has.
        with suppress(ValueError):
            return load("i8")
        records = load("f8")
        if not all(np.isfinite(records[field]).all() for field in "txyp"):
            raise ValueError("a value is missing")
        return records


def _record(fields: dict[str, int], kind: str) -> np.dtype:
    return np.dtype([(field, "U32" if field == "c" else kind) for field in fields])


def read(request: Request) -> Reading:
    try:
        with _open(request) as file:
            lines = file.read(_SAMPLED_CHARACTERS).splitlines(keepends=True)
    except UnicodeError:
        lines = []
    first, layout = _find_layout(request, lines[:_LONGEST_PREAMBLE])
    preamble = [line for line in lines[:first] if line.strip(_BLANK)]
    sample = lines[first : max(len(lines) - 1, first + 1)][:SAMPLED_ROWS]
    # The titles need not be the last line: a rule or a row of units may follow them.
    titled = (name_columns(_titles(layout, line)) for line in reversed(preamble))
    fields, unit = next((found for found in titled if found[0]), ({}, None))
    if request.columns or not fields:
        _check_not_rounded(request, layout, sample, range(layout.width))
        fields = order_columns(request, _sampled_values(layout, sample))
    size = stated_size("".join(preamble))
    if preamble and (sides := re.fullmatch(r"(\d+)[ ,;\t]+(\d+)\W*", preamble[0])):
        size = int(sides[1]), int(sides[2])

    def rows(most: int) -> Rows:
        length, done, number = request.path.stat().st_size, 0, first
        for lot in _lots(request, first, most):
            cut = (
                not lot[-1].endswith("\n")
                and not is_comment(lot[-1])
                and 0 < sum(map(bool, layout.cells(lot[-1]))) < layout.width
            )
            _check_not_rounded(request, layout, lot, [fields["t"]])
            records = _parse(request, layout, lot[:-1] if cut else lot, fields, number)
            done, number = done + sum(map(len, lot)), number + len(lot)
            columns = {field: records[field] for field in fields}
            if "c" in columns:
                columns["c"] = np.char.lower(np.char.strip(columns["c"]))
            yield columns, done / length
            if cut:
                raise DamageError("it ends within a line")

    return read_table(request, size, unit, rows)


def _open(request: Request) -> TextIO:
    return request.path.open(encoding="utf-8-sig")


def _lots(request: Request, skipped: int, most: int) -> Iterator[list[str]]:
    try:
        with _open(request) as file:
            lines = islice(file, skipped, None)
            while lot := list(islice(lines, most)):
                yield lot
    except UnicodeError as error:
        raise DamageError("the rest is not text") from error


def _find_layout(request: Request, lines: list[str]) -> tuple[int, _Layout]:
    for index, line in enumerate(lines):
        for delimiter in (";", "\t", ",", "|", None):
            cells = _Layout(delimiter, 0).cells(line.rstrip(",;\t\n "))
            # A first event with a bad cell must not pass for a title.
            values = sum(bool(_VALUE.fullmatch(cell)) for cell in cells)
            if len(cells) >= 4 and values >= min(len(cells) - 1, 4) and not is_comment(line):
                return index, _Layout(delimiter, len(cells))
    raise SourceError(
        f"{request.path} is not a recording that evpose knows. It reads AEDAT, Prophesee RAW and "
        "DAT, HDF5, ROS bags, .npy, .npz, and text in UTF-8 with t, x, y and p on each line."
    )


def _titles(layout: _Layout, line: str) -> list[str]:
    line = line.lstrip("#% ")
    # Where spaces divide the columns, a unit in brackets is still part of its title.
    titles = layout.cells(
        line if layout.delimiter else re.sub(r"\s+([(\[])", r"\1", line).replace(",", " ")
    )
    return titles if sum(map(bool, titles)) <= layout.width else []


def _sampled_values(layout: _Layout, lines: list[str]) -> np.ndarray:
    """To judge the columns by. A column of a few words, such as left and right, is numbered."""
    rows = [layout.cells(line.lower())[: layout.width] for line in lines if not is_comment(line)]
    rows = [row for row in rows if len(row) == layout.width and any(row)]
    values = np.array([[_value(cell) for cell in row] for row in rows]).reshape(-1, layout.width)
    worded = np.isnan(values).sum(axis=0) > len(values) / 2
    for column in np.flatnonzero(worded):
        words, numbers = np.unique([row[column] for row in rows], return_inverse=True)
        values[:, column] = -2 - numbers if len(words) <= MOST_CAMERAS else np.nan
    # A line with a bad cell is named when its turn comes.
    return values[np.isfinite(values[:, ~worded]).all(axis=1)]


def _value(cell: str) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(cell, cell).replace(",", "."))
    except ValueError:
        return np.nan


def _check_not_rounded(
    request: Request, layout: _Layout, lines: list[str], columns: Sequence[int]
) -> None:
    """Times rise, so if any are too long for a spreadsheet to show, the last are."""
    rows = [row for row in map(layout.cells, lines[-16:]) if len(row) >= layout.width and any(row)]
    for column in columns if len(rows) > 1 else ():
        if all(_ROUNDED_TIME.fullmatch(row[column]) for row in rows):
            raise SourceError(
                f"{request.path} has times that were rounded, such as {rows[-1][column]}. A "
                "spreadsheet does that to long numbers. Use the file as it was recorded."
            )


def _parse(
    request: Request, layout: _Layout, lines: list[str], fields: dict[str, int], before: int
) -> np.ndarray:
    try:
        return layout.parse(lines, fields)
    except ValueError as error:
        if len(lines) == 1:
            raise SourceError(
                f"{request.path}, line {before + 1}: {lines[0].strip()[:80]!r} is not an event. "
                "Correct or remove that line."
            ) from error
    half = len(lines) // 2
    first = _parse(request, layout, lines[:half], fields, before)
    return np.concatenate([first, _parse(request, layout, lines[half:], fields, before + half)])
