"""Tables of points: `CAMERA, POINT, U, V` for the images, and `POINT, X, Y, Z` for the world.

Where a target was moved about, each position has columns of its own, such as `U_pos0, V_pos0`.
"""

import csv
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from evpose._util.files import PathLike
from evpose._util.text import SPREADSHEET_ERROR, is_comment, read_text
from evpose.errors import RigError

#: A point's name, and the number of the position that it is in.
Key = tuple[str, int]

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_UNIT = re.compile(r"([(\[]?(?:px|pixels?|mm|cm|m)[)\]]?)?")
_TITLE = re.compile(rf"([uvxyz])(?:[ _]?(?:pos(?:ition)?)?[ _]?(\d+))?[ _]*{_UNIT.pattern}")


@dataclass(frozen=True)
class PointTable:
    #: By camera, which is "" for the world's table.
    points: dict[str, dict[Key, np.ndarray]]
    #: The unit of length that the table states, if it does.
    unit: str | None


def read_points(path: PathLike, axes: str) -> PointTable:
    """`axes` is "uv" or "xyz"."""
    text = unicodedata.normalize("NFKC", read_text(path, RigError))
    lines = text.replace("−", "-").splitlines()
    start, delimiter = _find_titles(path, lines)
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    titles = [title.strip().lower() for title in next(rows)]
    positions = _positions(path, titles, axes)
    if axes == "uv" and "camera" not in titles:
        raise RigError(f"{path} needs a column called CAMERA.")
    points: dict[str, dict[Key, np.ndarray]] = {}
    seen, heading = set(), " ".join(lines[: start + 1])
    for number, cells in enumerate(rows, start + 2):
        row = [cell.strip() for cell in cells]
        if (
            not any(row)
            or [cell.lower() for cell in row] == titles
            or is_comment(delimiter.join(row))
        ):
            continue
        if number == start + 2 and all(_UNIT.fullmatch(cell) for cell in row):
            heading += "".join(f" ({cell})" for cell in row)
            continue
        where = f"{path}, line {number}"
        if any(row[len(titles) :]):
            raise RigError(
                f"{where} has more cells than there are titles. Write decimals with a point."
            )
        row += [""] * (len(titles) - len(row))
        camera, name = (
            _name(row[titles.index(title)]) if title in titles else ""
            for title in ("camera", "point")
        )
        camera = camera if axes == "uv" else ""
        if failed := re.search(SPREADSHEET_ERROR, f"{camera} {name}"):
            raise RigError(f"{where} has {failed[0]} in place of a name. Mend that cell.")
        if not name or (axes == "uv" and not camera) or (camera, name) in seen:
            raise RigError(
                f"{where} must name a point, and a camera for pixels, that no other line does."
            )
        seen.add((camera, name))
        for position, columns in positions.items():
            values = np.array([_number(where, row[column], delimiter) for column in columns])
            if np.isfinite(values).all():
                points.setdefault(camera, {})[name, position] = values
    if not points:
        raise RigError(f"{path} holds no points.")
    unit = re.search(r"[(\[_](mm|cm|m)\b", heading.lower())
    return PointTable(points, unit[1] if unit else None)


def _find_titles(path: PathLike, lines: list[str]) -> tuple[int, str]:
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = [cell.strip(' "').lower() for cell in line.split(delimiter)]
            if "point" in cells and len(cells) > 3:
                return index, delimiter
    raise RigError(
        f"{path} needs a row of titles: CAMERA, POINT, U, V for pixels, or POINT, X, Y, Z for "
        "places."
    )


def _positions(path: PathLike, titles: list[str], axes: str) -> dict[int, list[int]]:
    found: dict[int, dict[str, int]] = {}
    for column, title in enumerate(titles):
        if (match := _TITLE.fullmatch(title)) and match[1] in axes:
            position = found.setdefault(int(match[2] or 0), {})
            if position.setdefault(match[1], column) != column:
                raise RigError(f"{path} has two columns called {title}.")
    if not found or any(len(columns) < len(axes) for columns in found.values()):
        raise RigError(f"{path} needs the columns {', '.join(axes.upper())} for each position.")
    return {position: [columns[axis] for axis in axes] for position, columns in found.items()}


def _name(cell: str) -> str:
    """A spreadsheet may write 7 as 7.0 or 007."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", cell)


def _number(where: str, cell: str, delimiter: str) -> float:
    if cell.lower() in _MISSING:
        return np.nan
    try:
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) and delimiter != ";":
            raise ValueError("its comma could mark decimals or thousands")
        return float(cell.replace(",", "."))
    except ValueError as error:
        raise RigError(
            f"{where}: '{cell}' is not a plain number. Write it as 1234.5 is written."
        ) from error
