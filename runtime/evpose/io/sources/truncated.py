"""The messages of a bag whose recording was cut short, which leaves it without an index."""

import bz2
import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from evpose.errors import needing_extra
from evpose.io.sources.request import DamageError

ROS1, MCAP, SQLITE = b"#ROSBAG V2.0\n", b"\x89MCAP", b"SQLite format 3"

#: Topic, type and serialised message.
Messages = Iterator[tuple[str, str, bytes]]

_LARGEST_RECORD = 1 << 28


def salvage(path: Path) -> Messages:
    """It always ends with a `DamageError`."""
    with needing_extra("formats", "Reading ROS bags"):
        from mcap.reader import NonSeekingReader

    try:
        with path.open("rb") as file:
            start = file.read(len(ROS1))
            if start == ROS1:
                yield from _ros1(file, {})
            elif start.startswith(MCAP):
                file.seek(0)
                reader = NonSeekingReader(file, record_size_limit=_LARGEST_RECORD)
                for schema, channel, message in reader.iter_messages(log_time_order=False):
                    yield channel.topic, schema.name if schema else "", message.data
            else:
                yield from _sqlite(path)
    except Exception as error:  # damage shows in too many ways to list
        raise DamageError(str(error) or "it ends within a message") from error
    raise DamageError("it has no index")


def _sqlite(path: Path) -> Messages:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        # Otherwise SQLite refuses a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        yield from database.execute(
            "SELECT name, type, data FROM messages CROSS JOIN topics "
            "ON topics.id = topic_id ORDER BY messages.id"
        )


def _block(file: BinaryIO, whole: bool = True) -> bytes:
    length = int.from_bytes(file.read(4), "little")
    content = file.read(min(length, _LARGEST_RECORD))
    if whole and len(content) < length:
        raise EOFError
    return content


def _fields(block: bytes) -> dict[bytes, bytes]:
    file = io.BytesIO(block)
    return dict(field.partition(b"=")[::2] for field in iter(lambda: _block(file), b""))


def _ros1(file: BinaryIO, connections: dict[bytes, tuple[str, str]]) -> Messages:
    import lz4.frame

    while header := _fields(_block(file)):
        content = _block(file, whole=b"compression" not in header)
        if b"compression" in header:
            unpackers = {b"bz2": bz2.BZ2Decompressor, b"lz4": lz4.frame.LZ4FrameDecompressor}
            if unpacker := unpackers.get(header[b"compression"]):
                content = unpacker().decompress(content, _LARGEST_RECORD)
            yield from _ros1(io.BytesIO(content), connections)
        elif b"topic" in header:
            connections[header[b"conn"]] = (
                header[b"topic"].decode(),
                _fields(content)[b"type"].decode(),
            )
        elif header[b"op"] == b"\x02":
            yield *connections[header[b"conn"]], content
