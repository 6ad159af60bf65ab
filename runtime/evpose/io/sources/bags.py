"""ROS 1 and ROS 2 bags, with no ROS installed."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from evpose.errors import SourceError, needing_extra
from evpose.io.sources.messages import MessageDecoder, carries_events
from evpose.io.sources.request import DamageError, Packets, Reading, Request
from evpose.io.sources.truncated import MCAP, ROS1, SQLITE, salvage

SIGNATURES = (ROS1, MCAP, SQLITE)


def read(request: Request) -> Reading:
    files = _storage_files(request.path)
    types = {topic: kind for file in files for topic, kind in _topics(file).items()}
    topic = request.choose({topic: topic for topic, kind in types.items() if carries_events(kind)})

    def messages() -> Iterator[tuple[Any, Any, float]]:
        decode = MessageDecoder(types[topic], _is_ros1(files[0]))
        for number, file in enumerate(files):
            for raw, share in _messages(file, topic):
                yield *decode(raw), (number + share) / len(files)

    def packets() -> Packets:
        return ((events, progress) for _, events, progress in messages())

    with closing(messages()) as first:  # type: ignore[type-var]
        size = next(first, ((0, 0),))[0]
    return size if any(size) else None, packets


def _storage_files(path: Path) -> list[Path]:
    """A folder's metadata is often incomplete, so its files are read directly if they can be."""
    if not path.is_dir():
        return [path]
    files = [file for file in path.iterdir() if file.suffix in (".db3", ".mcap")]
    metadata = path / "metadata.yaml"
    if metadata.exists() and b"zstd" in metadata.read_bytes():
        return [path]
    if not files:
        raise SourceError(f"{path} is a folder, but no ROS 2 bag. Name a recording within it.")
    return sorted(files, key=lambda file: (len(file.name), file.name))


def _is_ros1(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(len(ROS1)) == ROS1


def _indexed(path: Path) -> Any:
    """An open reader, or None for a bag that has lost its index."""
    with needing_extra("formats", "Reading ROS bags"):
        from rosbags import rosbag1, rosbag2

    with suppress(Exception):  # its errors share no narrower base
        reader = rosbag1.Reader(path) if _is_ros1(path) else rosbag2.Reader(path)
        reader.open()
        return reader
    return None


def _topics(path: Path) -> dict[str, str]:
    if reader := _indexed(path):
        with closing(reader):
            return {connection.topic: connection.msgtype for connection in reader.connections}
    types = {}
    with suppress(DamageError):
        for topic, kind, _ in salvage(path):
            types[topic] = kind
    return types


def _messages(path: Path, topic: str) -> Iterator[tuple[bytes, float]]:
    if not (reader := _indexed(path)):
        yield from ((raw, 0.0) for name, _, raw in salvage(path) if name == topic)
        return
    with closing(reader):
        connections = [connection for connection in reader.connections if connection.topic == topic]
        total = max(sum(connection.msgcount for connection in connections), 1)
        try:
            for number, (_, _, raw) in enumerate(
                reader.messages(connections) if connections else ()
            ):
                yield raw, min((number + 1) / total, 1)
        except Exception as error:
            raise DamageError(str(error)) from error
