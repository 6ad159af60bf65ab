"""AEDAT 2.0, from jAER, and AEDAT 3.1, from cAER."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from evpose._util.jit import int64, kernel
from evpose.errors import SourceError
from evpose.events import EVENT_DTYPE, Size
from evpose.io.sources.binary import read_header, read_words
from evpose.io.sources.evt import new_state, put, set_time_high
from evpose.io.sources.request import DamageError, Packets, Reading, Request

#: Type, source, event size, time's offset, time's overflow, capacity, count and valid count.
PACKET_HEADER = struct.Struct("<2h6i")
POLARITY_PACKET = 1

_CHIPS = {
    "(dvs|tmpdiff)128": (128, 128),
    "davis240|sbret(10|20|21)": (240, 180),
    "davis346": (346, 260),
    "davis640|dvxplorer(?!_?lite)": (640, 480),
    "dvxplorer_?lite": (320, 240),
}
_SAMPLED_RECORDS = 200_000
_CHANNELS = 4
_EVERY_CHANNEL = -1


def read(request: Request) -> Reading:
    with request.path.open("rb") as file:
        version = file.read(12)[9:]
    if version == b"2.0":
        return _read_2(request)
    if version == b"3.1":
        return _read_3(request)
    raise SourceError(f"{request.path} is an AEDAT of a version other than 2.0, 3.1 and 4.")


def _chip_size(name: str) -> Size | None:
    if stated := re.search(r"\b(\d+)x(\d+)\b", name):
        return int(stated[1]), int(stated[2])
    return next((size for chip, size in _CHIPS.items() if re.search(chip, name, re.I)), None)


def header_2(path: Path) -> tuple[str, int]:
    return read_header(path, b"#", b"#End Of ASCII Header")


def _read_2(request: Request) -> Reading:
    header, offset = header_2(request.path)
    chip = re.search(r"^# AEChip:(.*)", header, re.M)
    size = request.sensor(_chip_size(chip[1]) if chip else None)
    small = size == (128, 128)
    records = np.fromfile(request.path, ">u4", 2 * _SAMPLED_RECORDS, offset=offset)[::2]
    # Several cameras on one clock, as in DHP19, put their number in the lowest bits.
    counts = np.bincount(records[records & (1 << 31 | 1 << 10) == 0] & 15, minlength=16)
    shared = not small and counts[1:_CHANNELS].sum() > counts[_CHANNELS:].sum()
    streams = {str(c): c for c in range(_CHANNELS)} if shared else {"0": _EVERY_CHANNEL}
    channel = request.choose(streams)

    def packets() -> Packets:
        decode = partial(_decode_2, states=new_state(), size=size, small=small, channel=channel)
        return read_words(request, offset, np.dtype("<u8"), decode)

    return size, packets


@kernel
def _from_big_endian(word: int) -> int:
    return (word & 255) << 24 | (word & 0xFF00) << 8 | word >> 8 & 0xFF00 | word >> 24 & 255


@kernel
def _decode_2(
    records: np.ndarray, states: np.ndarray, size: Size, small: bool, channel: int
) -> np.ndarray:
    state, events, count = states[0], np.empty(len(records), EVENT_DTYPE), 0
    for index in range(len(records)):
        record = int64(records[index])
        address = _from_big_endian(record)
        if address & (1 << 15 if small else 1 << 31 | 1 << 10):
            continue
        t = set_time_high(state, _from_big_endian(record >> 32), 32)
        if small:
            x, y, p = address >> 1 & 127, address >> 8 & 127, ~address & 1
        else:
            x, y, p = address >> 12 & 1023, address >> 22 & 511, address >> 11 & 1
        put(events, count, t, size[0] - 1 - x, size[1] - 1 - y, p)
        # Merged streams carry stray addresses. Otherwise one off the sensor means a wrong size.
        count += channel == _EVERY_CHANNEL or (
            address & 15 == channel and x < size[0] and y < size[1]
        )
    return events[:count]


def _read_3(request: Request) -> Reading:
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

    return request.sensor(_chip_size(chip)), packets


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
    events, count, previous = np.empty(len(records), EVENT_DTYPE), 0, 0
    for record in records:
        if record & 1:
            t = record >> 32 & 0x7FFFFFFF
            base_us, previous = base_us + ((previous - t > 1 << 30) << 31), t
            put(
                events,
                count,
                base_us + t,
                record >> 17 & 32767,
                record >> 2 & 32767,
                record >> 1 & 1,
            )
            count += 1
    return events[:count]
