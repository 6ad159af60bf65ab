"""HDF5: Metavision's files, a group with t, x, y and p as in DSEC, or a table of events."""

from typing import Any

import numpy as np

from evpose.errors import SourceError, needing_extra
from evpose.events import Size, as_events
from evpose.io.sources import ecf
from evpose.io.sources.prophesee import stated_size
from evpose.io.sources.request import DamageError, Packets, Reading, Request
from evpose.io.sources.tables import SAMPLED_ROWS, Rows, name_columns, order_columns, read_table

_LEAST_ROWS = 1 << 16
_METAVISION_EVENTS = "CD/events"


def read(request: Request) -> Reading:
    with needing_extra("formats", "Reading HDF5"):
        import h5py
        import hdf5plugin  # noqa: F401 - importing it registers DSEC's compression

    with h5py.File(request.path) as file:
        names = ["/"]
        file.visit(names.append)
        chosen, request = request.within({n: n for n in names if _holds_events(file[n])})
        node = file[chosen]
        size, labels = _stated_size(node), _labels(node)
        if _is_ecf(node):
            return size, lambda: _ecf_packets(h5py.File(request.path), chosen)
        fields, unit = name_columns(labels)
        if not fields:
            fields = order_columns(request, _table_rows(node, 0, SAMPLED_ROWS).astype(np.float64))
        elif "c" in fields and isinstance(node, h5py.Group):
            cameras, times = (node[labels[fields[field]]] for field in "ct")
            if getattr(cameras, "shape", None) != times.shape:
                del fields["c"]
        offset = node.parent.get("t_offset")
        offset_us = 0 if offset is None else int(np.ravel(offset[()])[0])
        if offset is not None or chosen.endswith(_METAVISION_EVENTS):
            unit = unit or "us"

    def rows(most: int) -> Rows:
        # Small reads would decompress each of the file's chunks many times.
        most = max(most, _LEAST_ROWS)
        with h5py.File(request.path, rdcc_nbytes=1 << 24) as file:
            node = file[chosen]
            columns = (
                [node[labels[i]] for i in fields.values()] if isinstance(node, h5py.Group) else []
            )
            total = len(columns[0]) if columns else node.shape[_is_transposed(node)]
            if any(len(column) != total for column in columns):
                raise SourceError(f"{request.path}: t, x, y and p have different lengths.")
            for start in range(0, total, most):
                try:
                    if columns:
                        lots = [column[start : start + most] for column in columns]
                    else:
                        lot = _table_rows(node, start, most)
                        lots = [lot[labels[i]] if labels else lot[:, i] for i in fields.values()]
                except OSError as error:
                    raise DamageError(str(error)) from error
                yield dict(zip(fields, lots, strict=True)), min((start + most) / total, 1)

    return read_table(request, size, unit, rows, offset_us)


def _is_ecf(node: Any) -> bool:
    if not hasattr(node, "dtype"):
        return False
    pipeline = node.id.get_create_plist()
    return ecf.FILTER in [pipeline.get_filter(i)[0] for i in range(pipeline.get_nfilters())]


def _ecf_packets(file: Any, name: str) -> Packets:
    with file:
        node = file[name]
        total, most = len(node), node.chunks[0]
        for start in range(0, total, most):
            wanted = min(most, total - start)
            try:
                left_plain, chunk = node.id.read_direct_chunk((start,))
                # The filter is optional, so a program that lacks it stores chunks as they are.
                plain = left_plain and np.frombuffer(chunk, node.dtype)
            except (OSError, RuntimeError, ValueError) as error:
                raise DamageError(str(error)) from error
            events = as_events(plain[:wanted]) if left_plain else ecf.decode_chunk(chunk)[:wanted]
            yield events, (start + wanted) / total
            if len(events) < wanted:
                raise DamageError(f"it should hold {total} events")


def _labels(node: Any) -> list[str]:
    return list(node.dtype.names or ()) if hasattr(node, "dtype") else list(node)


def _is_transposed(node: Any) -> bool:
    """Whether each event is a column, as MATLAB saves a table."""
    return node.ndim == 2 and node.shape[0] == 4 != node.shape[1]


def _table_rows(node: Any, start: int, most: int) -> np.ndarray:
    return node[:, start : start + most].T if _is_transposed(node) else node[start : start + most]


def _holds_events(node: Any) -> bool:
    table = getattr(node, "ndim", 0) == 2 and 4 in node.shape and "event" in node.name.lower()
    return table or bool(name_columns(_labels(node))[0])


def _stated_size(node: Any) -> Size | None:
    for holder in (node, node.parent, node.file):
        entries = {**(holder if hasattr(holder, "keys") else {}), **holder.attrs}
        if "width" in entries and "height" in entries:
            return int(np.ravel(entries["width"])[0]), int(np.ravel(entries["height"])[0])
        if "sensor_resolution" in entries:
            height, width = np.ravel(entries["sensor_resolution"])[:2]
            return int(width), int(height)
    # Metavision keeps the lines of a RAW file's header as attributes.
    return stated_size(
        "".join(
            f"% {key} {value.decode('latin-1') if isinstance(value, bytes) else value}\n"
            for key, value in node.file.attrs.items()
        )
    )
