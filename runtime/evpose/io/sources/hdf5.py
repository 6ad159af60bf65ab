"""HDF5: a group with t, x, y and p, as in DSEC, or one data set with a row for each event."""

from typing import Any

import numpy as np

from evpose.errors import SourceError, needing_extra
from evpose.events import Size
from evpose.io.sources.request import DamageError, Reading, Request
from evpose.io.sources.tables import SAMPLED_ROWS, Rows, name_columns, order_columns, read_table

_PROPHESEE_FILTER = "36559"
_LEAST_ROWS = 1 << 16


def read(request: Request) -> Reading:
    with needing_extra("formats", "Reading HDF5"):
        import h5py
        import hdf5plugin  # noqa: F401 - importing it registers DSEC's compression

    with h5py.File(request.path) as file:
        names = ["/"]
        file.visit(names.append)
        chosen = request.choose({name: name for name in names if _holds_events(file[name])})
        node = file[chosen]
        if _PROPHESEE_FILTER in getattr(node, "_filters", ()):
            raise SourceError(
                f"{request.path} is compressed with Prophesee's ECF filter. Convert it with "
                "metavision_file_to_dat, or use the RAW file that it was made from."
            )
        labels = _labels(node)
        fields, unit = name_columns(labels)
        if not fields:
            fields = order_columns(request, node[:SAMPLED_ROWS].astype(np.float64))
        size = _stated_size(node)
        offset = node.parent.get("t_offset")
        offset_us = 0 if offset is None else int(np.ravel(offset[()])[0])
        unit = unit or (None if offset is None else "us")

    def rows(most: int) -> Rows:
        # Small reads would decompress each of the file's chunks many times.
        most = max(most, _LEAST_ROWS)
        with h5py.File(request.path, rdcc_nbytes=1 << 24) as file:
            node = file[chosen]
            columns = (
                [node[labels[i]] for i in fields.values()] if isinstance(node, h5py.Group) else []
            )
            total = len(columns[0] if columns else node)
            if any(len(column) != total for column in columns):
                raise SourceError(f"{request.path}: t, x, y and p have different lengths.")
            for start in range(0, total, most):
                try:
                    if columns:
                        lots = [column[start : start + most] for column in columns]
                    else:
                        lot = node[start : start + most]
                        lots = [lot[labels[i]] if labels else lot[:, i] for i in fields.values()]
                except OSError as error:
                    raise DamageError(str(error)) from error
                yield dict(zip(fields, lots, strict=True)), min((start + most) / total, 1)

    return read_table(request, size, unit, rows, offset_us)


def _labels(node: Any) -> list[str]:
    return list(node.dtype.names or ()) if hasattr(node, "dtype") else list(node)


def _holds_events(node: Any) -> bool:
    table = getattr(node, "ndim", 0) == 2 and node.shape[1] == 4 and "event" in node.name.lower()
    return table or bool(name_columns(_labels(node))[0])


def _stated_size(node: Any) -> Size | None:
    for holder in (node, node.parent, node.file):
        entries = {**(holder if hasattr(holder, "keys") else {}), **holder.attrs}
        if "width" in entries and "height" in entries:
            return int(np.ravel(entries["width"])[0]), int(np.ravel(entries["height"])[0])
        if "sensor_resolution" in entries:
            height, width = np.ravel(entries["sensor_resolution"])[:2]
            return int(width), int(height)
    return None
