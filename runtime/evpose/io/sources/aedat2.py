"""AEDAT 2.0, from jAER and v2e. Each family of chips packs its addresses in its own way."""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evpose._util.jit import int64, kernel
from evpose.errors import SourceError
from evpose.events import EVENT_DTYPE, Size
from evpose.io.sources.binary import read_header, read_words
from evpose.io.sources.evt import follow_clock, new_state, put
from evpose.io.sources.request import Packets, Reading, Request


class Layout(NamedTuple):
    """Where an address keeps its fields, as the event extractors of jAER's chip classes have it."""

    x_shift: int
    x_mask: int
    y_shift: int
    y_mask: int
    polarity_shift: int
    #: The polarity bit of an OFF event.
    off: int
    #: Whether x and y count from the bottom right.
    turned: bool
    #: The bits that mark a record as something else: a frame, an IMU sample or a sync pulse.
    other_records: int = 0
    #: The bits in which several cameras on one clock, as in DHP19, put their number.
    channel_mask: int = 0


LAYOUTS = {
    "davis": Layout(12, 1023, 22, 511, 11, 0, True, 1 << 31 | 1 << 10, 15),
    "dvxplorer": Layout(12, 1023, 22, 511, 11, 0, False, 1 << 31 | 1 << 10),
    "dvs128": Layout(1, 127, 8, 127, 0, 1, True, 1 << 15),
    "dvs640": Layout(1, 1023, 11, 1023, 0, 0, True),
    "dvs1280": Layout(1, 2047, 12, 1023, 0, 0, True),
    "imx636": Layout(0, 2047, 11, 2047, 22, 0, False),
}

#: A layout's name, and the sensor's size.
Chip = tuple[str, Size]

# By a pattern for their names. The first that matches counts.
_CHIPS: dict[str, Chip] = {
    r"\b(dvs|tmpdiff)128(?![a-z0-9])": ("dvs128", (128, 128)),
    r"davis128": ("davis", (128, 128)),
    r"davis208": ("davis", (208, 192)),
    r"davis240|sbret(10|20|21)": ("davis", (240, 180)),
    r"davis346": ("davis", (346, 260)),
    r"\bdavis640": ("davis", (640, 480)),
    r"dvxplorer_?lite": ("dvxplorer", (320, 240)),
    r"dvxplorer": ("dvxplorer", (640, 480)),
    r"\bdvs640\b": ("dvs640", (640, 480)),
    r"\bdvs1280x720sd\b": ("dvs1280", (1280, 720)),
    r"imx636": ("imx636", (1280, 720)),
}
_SAMPLED_RECORDS = 200_000
_CHANNELS = 4
_EVERY_CHANNEL = -1


def chip_named(name: str) -> Chip | None:
    return next((chip for pattern, chip in _CHIPS.items() if re.search(pattern, name, re.I)), None)


def read_aedat2_header(path: Path) -> tuple[str, int]:
    return read_header(path, b"#", b"#End Of ASCII Header")


def read(request: Request) -> Reading:
    header, offset = read_aedat2_header(request.path)
    addresses = np.fromfile(request.path, ">u4", 2 * _SAMPLED_RECORDS, offset=offset)[::2]
    name, size = _settle_chip(request, header, addresses)
    layout = LAYOUTS[name]
    numbers = addresses[addresses & layout.other_records == 0] & layout.channel_mask
    counts = np.bincount(numbers, minlength=16)
    shared = counts[1:_CHANNELS].sum() > max(int(counts[_CHANNELS:].sum()), 0.01 * len(numbers))
    streams = {str(c): c for c in range(_CHANNELS)} if shared else {"0": _EVERY_CHANNEL}
    channel = request.choose(streams)

    def packets() -> Packets:
        decode = partial(_decoder(layout), states=new_state(), size=size, channel=channel)
        return read_words(request, offset, np.dtype("<u8"), decode)

    return size, packets


def _settle_chip(request: Request, header: str, addresses: np.ndarray) -> Chip:
    """From the user, from the header, or from a size for which only one layout fits."""
    if request.layout not in (None, *LAYOUTS):
        raise SourceError(f"{request.name}: layout is one of {', '.join(LAYOUTS)}.")
    entry = re.search(r"^# *AEChip:(.*)", header, re.M)
    named = entry[1].strip().rpartition(".")[2] if entry else ""
    if chip := chip_named(named):
        return request.layout or chip[0], chip[1]
    size = request.size or request.likely_size
    if request.layout and size:
        return request.layout, size
    if size == (640, 480) and re.search(r"\bv2e\b", header):
        return "dvs640", size
    chips = [chip for chip in _CHIPS.values() if request.layout in (None, chip[0])]
    if request.layout and len(chips) == 1:
        return chips[0]
    fitting = sorted((chip for chip in chips if _fits(chip, addresses)), key=lambda chip: chip[1])
    # A size that is only likely gives way to a smaller sensor that holds all the events.
    of_size = [c for c in fitting if c[1] == size and (request.size or size == fitting[0][1])]
    if len(of_size) == 1 and not named:
        return of_size[0]
    smallest: dict[str, Size] = {}
    for layout, sides in of_size or fitting:
        smallest.setdefault(layout, sides)
    choices = request.spelled(*(f"layout={name},size={w}x{h}" for name, (w, h) in smallest.items()))
    problem = f"is from the chip {named}, which evpose does not know" if named else "names no chip"
    raise SourceError(
        f"{request.path} {problem}, and chips store their events in different ways. "
        + (f"Its addresses fit {choices}. " if fitting else "Its addresses fit no known chip. ")
        + f"The layouts are {', '.join(LAYOUTS)}."
    )


def _fits(chip: Chip, addresses: np.ndarray) -> bool:
    layout, (width, height) = LAYOUTS[chip[0]], chip[1]
    events = addresses[addresses & layout.other_records == 0].astype(np.int64)
    x, y = events >> layout.x_shift & layout.x_mask, events >> layout.y_shift & layout.y_mask
    polarity = events >> layout.polarity_shift & 1
    rest = events ^ (x << layout.x_shift | y << layout.y_shift | polarity << layout.polarity_shift)
    valid = (rest & ~layout.channel_mask == 0) & (x < width) & (y < height)
    if valid.sum() < 0.98 * len(events):
        return False
    # A smaller chip's addresses are valid too, but stay in a strip or have only one polarity.
    return len(events) < 100 or (y[valid].max() > height / 8 and 0 < polarity[valid].mean() < 1)


@kernel
def _from_big_endian(word: int) -> int:
    return (word & 255) << 24 | (word & 0xFF00) << 8 | word >> 8 & 0xFF00 | word >> 24 & 255


@cache
def _decoder(layout: Layout) -> Callable[..., np.ndarray]:
    """Compiled for each layout, as shifts and masks that are constants are faster."""
    x_shift, x_mask, y_shift, y_mask, polarity_shift, off, turned, others, channel_mask = layout

    @kernel
    def decode(records: np.ndarray, states: np.ndarray, size: Size, channel: int) -> np.ndarray:
        state, events, count = states[0], np.empty(len(records), EVENT_DTYPE), 0
        base, reach, previous = 0, -1, state.high
        for index in range(len(records)):
            record = int64(records[index])
            address, t = _from_big_endian(record), _from_big_endian(record >> 32)
            if address & others:
                continue
            if abs(t - previous) > reach:
                base, reach = follow_clock(state, previous, t, 32)
            previous = t
            x, y = address >> x_shift & x_mask, address >> y_shift & y_mask
            # Merged streams carry stray addresses. Otherwise one off the sensor is passed on.
            kept = channel == _EVERY_CHANNEL or (
                address & channel_mask == channel and x < size[0] and y < size[1]
            )
            if turned:
                x, y = size[0] - 1 - x, size[1] - 1 - y
            put(events, count, base + t, x, y, address >> polarity_shift & 1 ^ off)
            count += kept
        state.high = previous
        return events[:count]

    return decode
