"""Writes events in other tools' formats, from their byte layouts and without evpose's readers."""

import struct
from itertools import cycle, groupby

import numpy as np

from evpose import EVENT_DTYPE


def random_events(rng, count, size, start_us=0, mean_gap_us=5):
    """Some come in runs along a row, as a sensor gives them and as vector words store them."""
    lengths = rng.choice([1, 1, 1, 3, 9, 20], count)
    run = np.repeat(np.arange(count), lengths)[:count]
    events = np.zeros(count, EVENT_DTYPE)
    events["t"] = start_us + np.cumsum(rng.integers(1, 2 * mean_gap_us + 1, count))[run]
    events["x"] = (
        rng.integers(0, size[0] - 20, count)[run] + np.arange(count) - np.searchsorted(run, run)
    )
    events["y"], events["p"] = rng.integers(0, size[1], count)[run], rng.integers(0, 2, count)[run]
    return events


def _columns(events):
    return (events[field].astype(np.int64) for field in "txyp")


def _raw_header(encoding, size, extra=""):
    return f"% format {encoding};height={size[1]};width={size[0]}\n{extra}% end\n".encode()


def _runs(events, longest):
    """Each run's t, first x, y, p and mask of columns."""
    run = None
    for t, x, y, p in events.tolist():
        if (
            run
            and [t, y, p] == [run[0], run[2], run[3]]
            and run[4].bit_length() <= x - run[1] < longest
        ):
            run[4] |= 1 << x - run[1]
            continue
        if run:
            yield run
        run = [t, x, y, p, 1]
    if run:
        yield run


def evt2(events, size):
    t, x, y, p = _columns(events)
    words = np.stack([8 << 28 | t >> 6 & 0xFFFFFFF, p << 28 | (t & 63) << 22 | x << 11 | y], axis=1)
    wanted = np.stack([np.diff(t >> 6, prepend=-1) != 0, t == t], axis=1)
    return _raw_header("EVT2", size) + words[wanted].astype("<u4").tobytes()


def evt21(events, size, legacy=False):
    halves = []
    for t, x, y, p, mask in _runs(events, 32):
        halves += [
            (0, 8 << 28 | t >> 6 & 0xFFFFFFF),
            (mask, p << 28 | (t & 63) << 22 | x << 11 | y),
        ]
    header = _raw_header("EVT21", size, "% endianness legacy\n" * legacy)
    return header + np.array(halves, "<u4")[:, :: -1 if legacy else 1].tobytes()


def evt3_words(events):
    words, high, low, row = [], None, None, None
    for t, x, y, p, mask in _runs(events, 20):
        # A sensor marks every step of the clock's upper part, with or without events.
        for step in range(t >> 12 if high is None else high + 1, (t >> 12) + 1):
            words.append(8 << 12 | step & 4095)
            low = None
        words += [6 << 12 | t & 4095] * (low != t) + [y] * (row != y)
        high, low, row = t >> 12, t, y
        if mask == 1:
            words.append(2 << 12 | p << 11 | x)
        else:
            words += [3 << 12 | p << 11 | x, 4 << 12 | mask & 4095, 5 << 12 | mask >> 12]
    return np.array(words, "<u2").tobytes()


def evt3(events, size):
    return _raw_header("EVT3", size) + evt3_words(events)


def dat(events, size):
    t, x, y, p = _columns(events)
    header = f"% Version 2\n% Height {size[1]}\n% Width {size[0]}\n".encode()
    return (
        header
        + b"\x0c\x08"
        + np.stack([t % 2**32, p << 28 | y << 14 | x], 1).astype("<u4").tobytes()
    )


def aedat2_records(events, size, channel=0):
    t, x, y, p = _columns(events)
    return np.stack(
        [(size[1] - 1 - y) << 22 | (size[0] - 1 - x) << 12 | p << 11 | channel, t % 2**32], 1
    )


def aedat2_file(records):
    header = "#!AER-DAT2.0\r\n# AEChip: chips.davis.Davis346B\r\n#End Of ASCII Header\r\n"
    return header.encode() + np.asarray(records).astype(">u4").tobytes()


def aedat2(events, size):
    return aedat2_file(aedat2_records(events, size))


def aedat3(events, size):
    parts = [b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DAVIS346\r\n#!END-HEADER\r\n"]
    cuts = np.union1d(
        np.flatnonzero(np.diff(events["t"] >> 31)) + 1, np.arange(4000, len(events), 4000)
    )
    for packet in np.split(events, cuts):
        t, x, y, p = _columns(packet)
        valid = np.stack([x << 17 | y << 2 | p << 1 | 1, t % 2**31], 1).astype("<u4").tobytes()
        count = len(packet)
        parts.append(
            struct.pack("<2h6i", 1, 1, 8, 4, t[0] >> 31, count + 2, count + 1, count)
            + valid
            + bytes(16)
        )
        parts.append(struct.pack("<2h6i", 3, 1, 36, 4, 0, 1, 1, 1) + b"\xff" * 36)  # an IMU sample
    return b"".join(parts)


def dv_store(events):
    import dv_processing as dv

    store = dv.EventStore()
    for event in events.tolist():
        store.push_back(*event)
    return store


def save_aedat4(path, size, *cameras):
    import dv_processing as dv

    configs = [
        dv.io.MonoCameraWriter.EventOnlyConfig(f"camera{n}", size) for n in range(len(cameras))
    ]
    whole = (dv.io.MonoCameraWriter if len(cameras) == 1 else dv.io.StereoCameraWriter)(
        str(path), *configs
    )
    for writer, events in zip(
        [whole] if len(cameras) == 1 else [whole.left, whole.right], cameras, strict=True
    ):
        writer.writeEvents(dv_store(events))


def save_bag(path, size, topics, kind="evt3"):
    """`kind` is an EventPacket's encoding, or `array`. A path that ends in .bag gives ROS 1."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    head = "std_msgs/Header header\nuint32 height\nuint32 width\n"
    for name, text in {
        "dvs_msgs/msg/Event": "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity",
        "dvs_msgs/msg/EventArray": head + "Event[] events",
        "event_camera_msgs/msg/EventPacket": head
        + "uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events",
    }.items():
        store.register(get_types_from_msg(text, name))
    types = store.types
    stamp = types["builtin_interfaces/msg/Time"]
    header = types["std_msgs/msg/Header"](*[0] * ros1, stamp(0, 0), "event")
    name = "dvs_msgs/msg/EventArray" if kind == "array" else "event_camera_msgs/msg/EventPacket"

    def bodies(events):
        if kind == "evt3":
            words = np.frombuffer(evt3_words(events), np.uint8)
            yield from (
                (0, 0, kind, False, part) for part in np.split(words, range(3002, len(words), 3002))
            )
            return
        for packet in np.split(events, range(700, len(events), 700)):
            if kind == "array":
                event = types["dvs_msgs/msg/Event"]
                yield (
                    [
                        event(x, y, stamp(t // 10**6, t % 10**6 * 1000), bool(p))
                        for t, x, y, p in packet.tolist()
                    ],
                )
            else:
                t, x, y, p = _columns(packet)
                yield (
                    0,
                    int(t[0]) * 1000,
                    kind,
                    False,
                    (p << 63 | y << 48 | x << 32 | (t - t[0]) * 1000).view("u1"),
                )

    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8) as writer:
        for topic, events in topics.items():
            connection = writer.add_connection(topic, name, typestore=store)
            for number, body in enumerate(bodies(events)):
                message = types[name](header, size[1], size[0], *body)
                writer.write(
                    connection,
                    number,
                    (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, name),
                )


def ecf_chunk(events, form):
    """`form` is 2 for packed addresses, 1 for runs of rows, and 0 for masks of columns too."""

    def runs(values):
        return [(value, len(list(same))) for value, same in groupby(values)]

    def counted(head, count, most, first, rest):
        packed = struct.pack(first, head | min(count, most))
        return packed + (struct.pack(rest, count) if count >= most else b"")

    def in_fours(values, code):
        bits, parts = 2 * struct.calcsize(code), []
        for a, b, c, d in np.pad(values, (0, -len(values) % 4)).reshape(-1, 4).tolist():
            parts += [a << bits | b % 2**bits, b >> bits << 2 * bits | c % 4**bits]
            parts.append(c >> 2 * bits << 3 * bits | d)
        return struct.pack(f"<{len(parts)}{code}", *parts)

    t, x, y, p = _columns(events)
    chunk, now = struct.pack("<Iq", len(events) << 2 | form, t[0]), t[0]
    for time, count in runs(t.tolist()):
        step, now = int(time - now), time
        if step >= 15:
            chunk, step = chunk + bytes(0xF0 | int(digit, 16) for digit in f"{step:x}"[::-1]), 0
        chunk += counted(step << 4, count, 15, "B", "<H")
    if form == 2:
        return chunk + in_fours(y << 12 | x << 1 | p, "I")
    chunk += b"".join(counted(row << 5, count, 31, "<H", "<H") for row, count in runs(y.tolist()))
    if form == 1:
        return chunk + in_fours(x << 1 | p, "H")
    words, previous = [], None
    for column in x.tolist():
        if words and previous < column <= (words[-1] >> 5) + 5:
            words[-1] |= 32 >> column - (words[-1] >> 5)
        else:
            words.append(column << 5)
        previous = column
    chunk += np.array(words, "<u2").tobytes()
    return chunk + b"".join(counted(on << 7, n, 127, "B", "<H") for on, n in runs(p.tolist()))


def save_metavision_hdf5(path, events, attributes, forms=(0, 1, 2), most=16384):
    """The chunks take turns among ECF's `forms`. None stores one without the filter."""
    import h5py

    dtype = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        file["EXT_TRIGGER/events"] = np.zeros(2, [("p", "<i2"), ("t", "<i8"), ("id", "<i2")])
        file["CD/indexes"] = np.zeros(2, [("id", "<u8"), ("ts", "<i8")])
        options = {"chunks": (most,), "maxshape": (None,), "allow_unknown_filter": True}
        table = file.create_dataset("CD/events", len(events), dtype, compression=36559, **options)
        for start, form in zip(range(0, len(events), most), cycle(forms)):
            part, plain = events[start : start + most], np.zeros(most, dtype)
            plain[: len(part)] = part[["x", "y", "p", "t"]]
            chunk = plain.tobytes() if form is None else ecf_chunk(part, form)
            table.id.write_direct_chunk((start,), chunk, filter_mask=form is None)
