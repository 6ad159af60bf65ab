"""What a user asks of a recording, and what a reader answers."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from evpose._util.files import PathLike
from evpose.errors import EventError, SourceError
from evpose.events import Size, check_size

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}

#: Events, each lot with the share of the recording that has been read.
Packets = Iterator[tuple[np.ndarray, float]]
#: The sensor's size, and how to start a pass over the events.
Reading = tuple[Size, Callable[[], Packets]]
Stream = TypeVar("Stream")


class DamageError(Exception):
    """Nothing can be read from here on."""


def parse_size(text: str) -> Size:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[x×X]\s*(\d+)\s*", text)):
        raise EventError(f"Write a sensor's size as WIDTHxHEIGHT, such as 346x260, not '{text}'.")
    return check_size((int(match[1]), int(match[2])))


@dataclass(frozen=True)
class Request:
    name: str
    path: Path
    stream: str | None
    size: Size | None
    unit: str | None
    columns: str | None
    likely_size: Size | None
    chunk_bytes: int

    @classmethod
    def parse(
        cls,
        source: PathLike,
        size: Size | None,
        unit: str | None,
        columns: str | None,
        likely_size: Size | None,
        chunk_bytes: int,
    ) -> "Request":
        name = os.fspath(source)
        path, _, selector = name.rpartition("#")
        if not path or Path(name).exists():
            path, selector = name, ""
        # The stream is the part without a key.
        options = {key: value for key, _, value in (p.rpartition("=") for p in selector.split(","))}
        if unknown := options.keys() - {"", "size", "unit", "columns"}:
            raise SourceError(
                f"{name}: the options are size, unit and columns, not {unknown.pop()}."
            )
        size = parse_size(options["size"]) if "size" in options else size and check_size(size)
        unit, columns = options.get("unit", unit), options.get("columns", columns)
        if unit not in (None, *MICROSECONDS):
            raise SourceError(f"{name}: unit is one of {', '.join(MICROSECONDS)}, not {unit!r}.")
        if columns is not None and sorted(columns.replace("_", "")) != sorted("txyp"):
            raise SourceError(
                f"{name}: columns has t, x, y and p once each, and _ for any other column, "
                f"not {columns!r}."
            )
        stream = options.get("") or None
        return cls(name, Path(path), stream, size, unit, columns, likely_size, max(chunk_bytes, 1))

    def lacking(self, what: str, keyword: str, option: str) -> SourceError:
        """The error for something that only the user can tell."""
        joint = "," if self.name != str(self.path) and "#" in self.name else "#"
        return SourceError(
            f"{self.path} does not say {what}. Give {keyword} to open_source, "
            f"or name the source as '{self.name}{joint}{option}'."
        )

    def sensor(self, stated: Size | None) -> Size:
        if stated is None:
            if size := self.size or self.likely_size:
                return size
            raise self.lacking("its sensor's size", "size=(width, height)", "size=346x260")
        stated = check_size(stated)
        if self.size not in (None, stated):
            raise SourceError(
                f"{self.path} is from a {stated[0]}×{stated[1]} sensor, not from one of "
                f"size {self.size}. Leave the size out."
            )
        return stated

    def choose(self, streams: Mapping[str, Stream]) -> Stream:
        if not streams:
            raise SourceError(f"{self.path} holds no events that evpose can read.")
        if self.stream is None and len(streams) == 1:
            return next(iter(streams.values()))
        for name, stream in streams.items():
            if self.stream is not None and name.strip("/") == self.stream.strip("/"):
                return stream
        listed = " or ".join(f"'{self.path}#{name}'" for name in streams)
        problem = "holds several streams" if self.stream is None else f"has no '{self.stream}'"
        raise SourceError(f"{self.path} {problem}. Choose one as {listed}.")

    def expect_one_stream(self) -> None:
        self.choose({"0": None})
