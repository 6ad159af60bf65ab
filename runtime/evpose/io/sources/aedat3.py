"""AEDAT 3.1, from cAER."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from evpose._util.jit import kernel
from evpose.errors import SourceError
from evpose.events import EVENT_DTYPE, Size
from evpose.io.sources.aedat2 import chip_named
from evpose.io.sources.binary import read_header
from evpose.io.sources.evt import STATE, follow_clock, put
from evpose.io.sources.request import DamageError, Packets, Reading, Request

#: Type, source, event size, time's offset, time's overflow, capacity, count and valid count.
PACKET_HEADER = struct.Struct("<2h6i")
POLARITY_PACKET = 1


def _chip_size(name: str) -> Size | None:
    if stated := re.search(r"\b(\d+)x(\d+)\b", name):
        return int(stated[1]), int(stated[2])
    chip = chip_named(name)
    return chip[1] if chip else None


def read(request: Request) -> Reading:
    with request.path.open("rb") as file:
        if file.read(12)[9:] != b"3.1":
            raise SourceError(f"{request.path} is an AEDAT of a version other than 2.0, 3.1 and 4.")
    header, offset = read_header(request.path, b"#", b"#!END-HEADER")
    if re.search(r"^#Format: (?!RAW)", header, re.M):
        raise SourceError(f"{request.path} is compressed. Save it in AEDAT 3.1's RAW format.")
    chips = re.findall(r"^#Source (\d+): *(.*)", header, re.M)
    streams = {number: (int(number), chip) for number, chip in chips} or {"0": (0, "")}
    source, chip = request.choose(streams)
    wanted = source if len(streams) > 1 else None

    def packets() -> Packets:
        length = request.path.stat().st_size
        with request.path.open("rb") as file:
            file.seek(offset)
            for events in _packets_3(file, length, wanted, max(request.chunk_bytes // 8, 1)):
                yield events, file.tell() / length

    return _chip_size(chip), packets


def _packets_3(file: BinaryIO, length: int, wanted: int | None, most: int) -> Iterator[np.ndarray]:
    while head := file.read(PACKET_HEADER.size):
        if len(head) < PACKET_HEADER.size:
            raise DamageError("it ends within a packet's header")
        kind, source, size, _, overflow, capacity, count, _ = PACKET_HEADER.unpack(head)
        polarity = kind == POLARITY_PACKET
        if not (size > 0 and 0 <= count <= capacity and overflow >= 0) or (polarity and size != 8):
            raise DamageError("a packet's header is absurd")
        end = file.tell() + capacity * size
        if polarity and wanted in (None, source):
            count = min(count, (length - file.tell()) // size)
            for start in range(0, count, most):
                records = np.frombuffer(file.read(size * min(most, count - start)), "<i8")
                yield decode_caer(records, overflow << 31)
        if file.seek(end) > length:
            raise DamageError("it ends within a packet")


@kernel
def decode_caer(records: np.ndarray, base_us: int) -> np.ndarray:
    # A record does not keep its array alive, so the array is what is held.
    states, events, count = np.zeros(1, STATE), np.empty(len(records), EVENT_DTYPE), 0
    wrapped, reach, previous = 0, -1, 0
    for record in records:
        if record & 1:
            t = record >> 32 & 0x7FFFFFFF
            if abs(t - previous) > reach:
                wrapped, reach = follow_clock(states[0], previous, t, 31)
            previous = t
            put(
                events,
                count,
                base_us + wrapped + t,
                record >> 17 & 32767,
                record >> 2 & 32767,
                record >> 1 & 1,
            )
            count += 1
    return events[:count]
