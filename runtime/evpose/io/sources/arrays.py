"""NumPy's `.npy` and `.npz`, read a piece at a time and never through pickle."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from evpose._util.files import ARCHIVE_ERRORS
from evpose.errors import SourceError
from evpose.events import EVENT_DTYPE, Size
from evpose.io.sources.request import DamageError, Packets, Reading, Request
from evpose.io.sources.tables import SAMPLED_ROWS, Rows, name_columns, order_columns, read_table

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_MOST_COLUMNS = 16


def read_npy(request: Request) -> Reading:
    return _read_array(request, lambda: request.path.open("rb"), None)


def read_npz(request: Request) -> Reading:
    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with (
            _unpacking(),
            zipfile.ZipFile(request.path) as archive,
            archive.open(f"{name}.npy") as file,
        ):
            yield file

    with _unpacking(), zipfile.ZipFile(request.path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    size = None
    if {"width", "height"} <= set(names):
        width, height = (_only_value(partial(member, side)) for side in ("width", "height"))
        size = width, height
    fields, unit = name_columns(names)
    if fields and "events" not in names:
        if "c" in fields:
            cameras, times = (_shape(partial(member, names[fields[field]])) for field in "ct")
            if cameras != times:
                del fields["c"]

        def rows(most: int) -> Rows:
            passes = [_lots(partial(member, names[index]), most) for index in fields.values()]
            with _unpacking():
                for lots in zip(*passes, strict=True):
                    yield dict(zip(fields, (lot for lot, _ in lots), strict=True)), lots[0][1]

        return read_table(request, size, unit, rows, like_esim=set(names) == set("txyp"))
    others = [name for name in names if name not in ("width", "height")]
    chosen = ["events"] if "events" in names and request.stream not in others else others
    name, request = request.within({name: name for name in chosen})
    return _read_array(request, partial(member, name), size)


def _read_array(request: Request, opener: Opener, size: Size | None) -> Reading:
    with opener() as file:
        shape, dtype, _ = _header(file)
    if dtype == EVENT_DTYPE and len(shape) == 1 and request.unit is None:
        request.expect_one_stream()

        def packets() -> Packets:
            return _lots(opener, max(request.chunk_bytes // dtype.itemsize, 1))

        return size, packets
    fields, unit = name_columns(dtype.names or ())
    if fields and len(shape) == 1:
        names = {field: (dtype.names or ())[index] for field, index in fields.items()}
        # Whole times under a name are microseconds in every library that writes such arrays.
        if dtype[names["t"]].kind in "iu":
            unit = unit or "us"
        keys: dict[str, object] = dict(names)
    elif dtype.kind in "iuf" and len(shape) == 2 and 4 <= shape[1] <= _MOST_COLUMNS and shape[0]:
        sample = next(_lots(opener, SAMPLED_ROWS))[0].astype(np.float64)
        keys = {field: np.s_[:, index] for field, index in order_columns(request, sample).items()}
    else:
        raise SourceError(
            f"{request.name} holds an array of {dtype} with shape {shape}. Events need the fields "
            "t, x, y and p, or a row each."
        )

    def rows(most: int) -> Rows:
        for lot, progress in _lots(opener, most):
            yield {field: lot[key] for field, key in keys.items()}, progress  # type: ignore[call-overload]

    return read_table(request, size, unit, rows)


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except ARCHIVE_ERRORS as error:
        raise DamageError(str(error)) from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype, bool]:
    """The shape with the events first, the type, and whether it is stored field by field."""
    with _unpacking():
        first = npy.read_magic(file) == (1, 0)
        shape, by_column, dtype = (
            npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        )(file)
    if dtype.hasobject or not 0 < dtype.itemsize <= 1024:
        raise DamageError("It holds Python objects, which are not safe to load. Save plain arrays.")
    if len(shape) == 2 and shape[0] <= _MOST_COLUMNS < shape[1]:
        shape, by_column = shape[::-1], not by_column
    return shape, dtype, by_column and len(shape) == 2 and shape[1] <= _MOST_COLUMNS


def _shape(opener: Opener) -> tuple[int, ...]:
    with opener() as file:
        return _header(file)[0]


def _lots(opener: Opener, most: int) -> Iterator[tuple[np.ndarray, float]]:
    with ExitStack() as stack:
        files = [stack.enter_context(opener())]
        shape, dtype, by_column = _header(files[0])
        total, row = (shape or (1,))[0], dtype if by_column else np.dtype((dtype, shape[1:]))
        # A file for each column, since a compressed one can only go back by starting again.
        for column in range(1, shape[1] if by_column else 1):
            files.append(stack.enter_context(opener()))
            files[-1].seek(files[0].tell() + column * total * dtype.itemsize)
        for start in range(0, total, most):
            wanted = min(most, total - start)
            contents = [bytearray(file.read(wanted * row.itemsize)) for file in files]
            count = min(map(len, contents)) // row.itemsize
            parts = [np.frombuffer(content, row, count) for content in contents]
            yield np.column_stack(parts) if by_column else parts[0], (start + count) / total
            if count < wanted:
                raise DamageError(f"it should hold {total} events")


def _only_value(opener: Opener) -> Any:
    values = next(_lots(opener, 2), (np.zeros(0),))[0]
    if values.size != 1:
        raise DamageError("Its width and its height must be one number each.")
    return values.item()
