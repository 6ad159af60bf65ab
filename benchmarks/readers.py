"""Each reader beside the fastest library for its format, and each output."""

import struct
import tempfile
import time
from pathlib import Path

import aedat
import evt3
import expelliarmus
import faery
import h5py
import numpy as np
from rosbags.highlevel import AnyReader

import evpose
from benchmarks.common import in_new_process, median_s, table
from evpose import demo
from testbed import writers

SIZE, COUNT = (346, 260), 2_000_000


def with_expelliarmus(encoding):
    return lambda path: expelliarmus.Wizard(encoding).read(path)


def with_faery(path):
    for _ in faery.events_stream_from_file(path):
        pass


def with_numpy(path):
    """AEDAT 2.0 with plain array operations."""
    offset = len(writers.aedat2_file([]))
    address, t = np.fromfile(path, ">u4", offset=offset).reshape(-1, 2).T
    kept = address & (1 << 31 | 1 << 10) == 0
    address = address[kept]
    return t[kept], address >> 12 & 1023, address >> 22 & 511, address >> 11 & 1


def with_numpy_by_packet(path):
    content = path.read_bytes()
    start = content.index(b"HEADER\r\n") + 8
    while start < len(content):
        kind, _, size, _, _, capacity, count, _ = struct.unpack_from("<2h6i", content, start)
        if kind == 1:
            words = np.frombuffer(content, "<u4", 2 * count, start + 28).reshape(-1, 2)
            address, t = words[words[:, 0] & 1 == 1].T
            _ = t.astype(np.int64), address >> 17, address >> 2 & 32767, address >> 1 & 1
        start += 28 + size * capacity


def with_h5py(path):
    with h5py.File(path) as file:
        return [file[f"events/{field}"][()] for field in "txyp"]


def with_rosbags(path):
    """For EventPacket, this does not decode the events."""
    with AnyReader([path]) as bag:
        for connection, _, raw in bag.messages():
            bag.deserialize(raw, connection.msgtype)


def save_hdf5(path, events):
    with h5py.File(path, "w") as file:
        for field in "txyp":
            file[f"events/{field}"] = events[field]


def from_bytes(write):
    return lambda path, events: path.write_bytes(write(events, SIZE))


FORMATS = {
    "EVT2": (
        "a.raw",
        from_bytes(writers.evt2),
        {"expelliarmus": with_expelliarmus("evt2"), "faery": with_faery},
    ),
    "EVT2.1": ("b.raw", from_bytes(writers.evt21), {}),
    "EVT3": (
        "c.raw",
        from_bytes(writers.evt3),
        {"evt3": lambda path: evt3.decode_file(str(path)), "faery": with_faery},
    ),
    "DAT": (
        "a.dat",
        from_bytes(writers.dat),
        {"expelliarmus": with_expelliarmus("dat"), "faery": with_faery},
    ),
    "AEDAT 2.0": ("a.aedat", from_bytes(writers.aedat2), {"NumPy": with_numpy}),
    "AEDAT 3.1": ("b.aedat", from_bytes(writers.aedat3), {"NumPy": with_numpy_by_packet}),
    "AEDAT 4": (
        "a.aedat4",
        lambda path, events: writers.save_aedat4(path, SIZE, events),
        {"aedat": lambda path: list(aedat.Decoder(path)), "faery": with_faery},
    ),
    "HDF5": ("a.h5", save_hdf5, {"h5py": with_h5py}),
    "Bag, `EventArray`": (
        "array",
        lambda path, events: writers.save_bag(path, SIZE, {"/events": events}, "array"),
        {"rosbags": with_rosbags},
    ),
    "Bag, `EventPacket`": (
        "packet",
        lambda path, events: writers.save_bag(path, SIZE, {"/events": events}),
        {"rosbags, undecoded": with_rosbags},
    ),
    "`.npy`": ("a.npy", np.save, {"NumPy": np.load}),
    "Text": (
        "a.txt",
        lambda path, events: np.savetxt(path, events, "%d"),
        {"NumPy": lambda path: np.loadtxt(path, np.int64)},
    ),
}


def reader_rows(folder):
    events = writers.random_events(np.random.default_rng(0), COUNT, SIZE)
    for name, (file, save, peers) in FORMATS.items():
        path, some = folder / file, events[: COUNT // 10 if file in ("array", "a.txt") else COUNT]
        save(path, some)

        def rate(read, path=path, some=some):
            return len(some) / median_s(lambda: read(path), 5) / 1e6

        assert sum(map(len, evpose.open_source(path, SIZE))) == len(some)
        best, peer = max(((rate(read), peer) for peer, read in peers.items()), default=(0, ""))
        yield (
            name,
            f"{rate(lambda path: sum(map(len, evpose.open_source(path, SIZE)))):.0f}",
            f"{best:.3g} ({peer})" if peer else "none found",
        )


def memory_rows(folder):
    header, _, words = (folder / "c.raw").read_bytes().partition(b"% end\n")
    for megabytes in (20, 2000):
        with (folder / "long.raw").open("wb") as file:
            file.write(header + b"% end\n")
            while file.tell() < megabytes * 1e6:
                file.write(words)
        seconds, memory = in_new_process(
            "import sys, evpose; sum(map(len, evpose.open_source(sys.argv[1])))",
            folder / "long.raw",
        )
        yield f"{megabytes:,}", f"{seconds:.1f}", f"{memory:.0f}"


def output_rows(folder):
    tracker = evpose.Tracker(demo.RIG)
    poses = list(evpose.track(tracker, *demo.RECORDINGS))
    for suffix in ("jsonl", "csv", "trc", "mcap", "mp4", "gif"):
        with evpose.open_sink(folder / f"poses.{suffix}", tracker) as sink:
            began = time.perf_counter()
            for pose in poses:
                sink.write(pose)
        yield f"{1e6 * (time.perf_counter() - began) / len(poses):.0f}"


def main():
    with tempfile.TemporaryDirectory() as name:
        table(
            ["Format", "evpose, M events a second", "The fastest library tried"],
            reader_rows(Path(name)),
        )
        table(
            ["An EVT3 file of, MB", "Seconds, with start-up", "Most memory, MB"],
            memory_rows(Path(name)),
        )
        table(
            ["Output", "JSONL", "CSV", "TRC", "MCAP", "MP4", "GIF"],
            [["µs a pose", *output_rows(Path(name))]],
        )
