"""Text with a line for each event."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

import numpy as np

from evpose.errors import SourceError
from evpose.io.sources.prophesee import stated_size
from evpose.io.sources.request import DamageError, Reading, Request
from evpose.io.sources.tables import SAMPLED_ROWS, Rows, name_columns, order_columns, read_table

_SAMPLED_CHARACTERS = 1 << 18
_LONGEST_PREAMBLE = 100
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|true|false", re.I)


@dataclass(frozen=True)
class _Layout:
    delimiter: str | None
    width: int

    def cells(self, line: str) -> list[str]:
        return [cell.strip(' "\t\r\n') for cell in line.split(self.delimiter)]

    def parse(self, lines: list[str], columns: list[int]) -> np.ndarray:
        """A whole number of nanoseconds since 1970 needs more digits than float64 has."""
        text = "".join(lines)
        text = text if self.delimiter == "," else text.replace(",", ".")
        if "e" in text or "E" in text:
            text = text.lower().replace("true", "1").replace("false", "0")
        # Among events, a comment or an empty row fails to parse, and so comes here on its own.
        if not text.strip(',;"\t\n ') or (len(lines) == 1 and text.lstrip(' "')[0] in "#%"):
            return np.zeros((0, len(columns)), np.int64)
        dtype = np.float64 if "." in text or "e" in text else np.int64
        return np.loadtxt(
            text.splitlines(), dtype, None, self.delimiter, usecols=columns, ndmin=2, quotechar='"'
        )


def read(request: Request) -> Reading:
    request.expect_one_stream()
    try:
        with _open(request) as file:
            lines = file.read(_SAMPLED_CHARACTERS).splitlines(keepends=True)
    except UnicodeError:
        lines = []
    first, layout = _find_layout(request, lines[:_LONGEST_PREAMBLE])
    preamble = [line for line in lines[:first] if line.strip(',;"\t\n ')]
    fields, unit = name_columns(_titles(layout, preamble[-1])) if preamble else ({}, None)
    if request.columns or not fields:
        sample = lines[first : max(len(lines) - 1, first + 1)][:SAMPLED_ROWS]
        values = _parse(request, layout, sample, list(range(layout.width)), first)
        fields = order_columns(request, values)
    size = stated_size("".join(preamble))
    if preamble and (sides := re.fullmatch(r"(\d+)[ ,;\t]+(\d+)\W*", preamble[0])):
        size = int(sides[1]), int(sides[2])

    def rows(most: int) -> Rows:
        length, done, number = request.path.stat().st_size, 0, first
        for lot in _lots(request, first, most):
            cut = (
                not lot[-1].endswith("\n")
                and 0 < sum(map(bool, layout.cells(lot[-1]))) < layout.width
            )
            values = _parse(
                request, layout, lot[:-1] if cut else lot, list(fields.values()), number
            )
            done, number = done + sum(map(len, lot)), number + len(lot)
            yield dict(zip(fields, values.T, strict=True)), done / length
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
            # A first event with one bad cell must not pass for a title.
            numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            if len(cells) >= 4 and numbers >= len(cells) - 1 and cells[0] not in ("#", "%"):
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


def _parse(
    request: Request, layout: _Layout, lines: list[str], columns: list[int], before: int
) -> np.ndarray:
    try:
        return layout.parse(lines, columns)
    except ValueError as error:
        if len(lines) == 1:
            raise SourceError(
                f"{request.path}, line {before + 1}: {lines[0].strip()[:80]!r} is not an event. "
                "Correct or remove that line."
            ) from error
    half = len(lines) // 2
    first = _parse(request, layout, lines[:half], columns, before)
    return np.concatenate([first, _parse(request, layout, lines[half:], columns, before + half)])
