"""NumPy's `.npy` and `.npz`, read a piece at a time and never through pickle."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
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


def read_npy(request: Request) -> Reading:
    request.expect_one_stream()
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
        request.expect_one_stream()

        def rows(most: int) -> Rows:
            passes = [_lots(partial(member, names[index]), most) for index in fields.values()]
            with _unpacking():
                for lots in zip(*passes, strict=True):
                    yield dict(zip(fields, (lot for lot, _ in lots), strict=True)), lots[0][1]

        return read_table(request, size, unit, rows)
    others = [name for name in names if name not in ("width", "height")]
    chosen = ["events"] if "events" in names and request.stream is None else others
    return _read_array(
        request, partial(member, request.choose({name: name for name in chosen})), size
    )


def _read_array(request: Request, opener: Opener, size: Size | None) -> Reading:
    with opener() as file:
        shape, dtype = _header(file)
    if dtype == EVENT_DTYPE and len(shape) == 1 and request.unit is None:

        def packets() -> Packets:
            return _lots(opener, max(request.chunk_bytes // dtype.itemsize, 1))

        return request.sensor(size), packets
    fields, unit = name_columns(dtype.names or ())
    if fields and len(shape) == 1:
        names = {field: (dtype.names or ())[index] for field, index in fields.items()}
        # Whole times under a name are microseconds in every library that writes such arrays.
        if dtype[names["t"]].kind in "iu":
            unit = unit or "us"
        keys: dict[str, object] = dict(names)
    elif dtype.kind in "iuf" and len(shape) == 2 and 4 <= shape[1] <= 16 and shape[0]:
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


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    with _unpacking():
        first = npy.read_magic(file) == (1, 0)
        shape, by_column, dtype = (
            npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        )(file)
    if dtype.hasobject or not 0 < dtype.itemsize <= 1024:
        raise DamageError("It holds Python objects, which are not safe to load. Save plain arrays.")
    if by_column and len(shape) > 1:
        raise DamageError("It is stored column by column. Save numpy.ascontiguousarray of it.")
    return shape, dtype


def _lots(opener: Opener, most: int) -> Iterator[tuple[np.ndarray, float]]:
    with opener() as file:
        shape, dtype = _header(file)
        total, row = (shape or (1,))[0], np.dtype((dtype, shape[1:]))
        for start in range(0, total, most):
            wanted = min(most, total - start)
            content = bytearray(file.read(wanted * row.itemsize))
            count = len(content) // row.itemsize
            yield np.frombuffer(content, row, count), (start + count) / total
            if count < wanted:
                raise DamageError(f"it should hold {total} events")


def _only_value(opener: Opener) -> Any:
    values = next(_lots(opener, 2), (np.zeros(0),))[0]
    if values.size != 1:
        raise DamageError("Its width and its height must be one number each.")
    return values.item()
