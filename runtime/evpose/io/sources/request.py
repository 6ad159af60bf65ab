"""What a user asks of a recording, and what a reader answers."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evpose._util.files import PathLike
from evpose.errors import EventError, SourceError
from evpose.events import Size, check_size

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}

#: Events, each lot with the share of the recording that has been read.
Packets = Iterator[tuple[np.ndarray, float]]
#: The sensor's size if the file states it, and how to start a pass over the events.
Reading = tuple[Size | None, Callable[[], Packets]]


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
    #: How an AEDAT 2.0 file packs its addresses.
    layout: str | None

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
        path, options = _split(name)
        if unknown := options.keys() - {"", "size", "unit", "columns", "layout"}:
            raise SourceError(
                f"{name}: the options are size, unit, columns and layout, not {unknown.pop()}."
            )
        size = parse_size(options["size"]) if "size" in options else size and check_size(size)
        unit, columns = options.get("unit", unit), options.get("columns", columns)
        if unit not in (None, *MICROSECONDS):
            raise SourceError(f"{name}: unit is one of {', '.join(MICROSECONDS)}, not {unit!r}.")
        letters = "txyp" if columns is None else columns.replace("_", "").replace("c", "", 1)
        if sorted(letters) != sorted("txyp"):
            raise SourceError(
                f"{name}: columns has t, x, y and p once each, c for the camera if there are "
                f"several, and _ for any other column, not {columns!r}."
            )
        stream, layout = options.get("") or None, options.get("layout")
        return cls(
            name, Path(path), stream, size, unit, columns, likely_size, max(chunk_bytes, 1), layout
        )

    def spelled(self, *selectors: str) -> str:
        """The source's name with each of some options in turn, and with those that it has."""
        path, given = _split(self.name)
        names = []
        for selector in selectors:
            options = given | _options(selector)
            parts = [options.pop("", ""), *(f"{key}={value}" for key, value in options.items())]
            names.append(f"'{path}#{','.join(filter(None, parts))}'")
        return " or ".join(names)

    def lacking(self, what: str, *selectors: str) -> SourceError:
        """The error for something that only the user can tell, with the likeliest answer first."""
        return SourceError(
            f"{self.path} does not say {what}. Name the source as {self.spelled(*selectors)}."
        )

    def sensor(self, stated: Size | None) -> Size | None:
        if stated is None:
            return self.size or self.likely_size
        stated = check_size(stated)
        if self.size not in (None, stated):
            raise SourceError(
                f"{self.path} is from a {stated[0]}×{stated[1]} sensor, not from one of "
                f"size {self.size}. Leave the size out."
            )
        return stated

    def choose[Stream](self, streams: Mapping[str, Stream]) -> Stream:
        if not streams:
            raise SourceError(f"{self.path} holds no events that evpose can read.")
        if self.stream is None and len(streams) == 1:
            return next(iter(streams.values()))
        for name, stream in streams.items():
            if self.stream is not None and name.strip("/") == self.stream.strip("/"):
                return stream
        problem = "holds several streams" if self.stream is None else f"has no '{self.stream}'"
        raise SourceError(f"{self.path} {problem}. Choose one as {self.spelled(*streams)}.")

    def within[Stream](self, streams: Mapping[str, Stream]) -> tuple[Stream, "Request"]:
        """One of a file's tables, and what is asked of it. An only table may hold many cameras."""
        if len(streams) == 1 and (self.stream or "").isdigit():
            return next(iter(streams.values())), self
        return self.choose(streams), replace(self, stream=None)

    def expect_one_stream(self) -> None:
        self.choose({"0": None})


def _split(name: str) -> tuple[str, dict[str, str]]:
    path, _, selector = name.rpartition("#")
    return (path, _options(selector)) if path and not Path(name).exists() else (name, {})


def _options(selector: str) -> dict[str, str]:
    """The stream is the part without a key."""
    return {key: value for key, _, value in (part.rpartition("=") for part in selector.split(","))}
