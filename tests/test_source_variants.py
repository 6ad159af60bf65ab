"""Other chips, other containers, and what is said about a file that leaves something open."""

import warnings
from contextlib import suppress

import h5py
import numpy as np
import pytest

import evpose
from evpose import CutOffWarning, EvposeError
from testbed import writers
from testbed.hints import hints_for, read_by_hints
from testbed.support import read_all

SIZE = (346, 260)
# jAER's class, the sensor, and the address of an event whose x and y count from the top left.
CHIPS = {
    "DVS128": ((128, 128), lambda x, y, p: (127 - y) << 8 | (127 - x) << 1 | 1 - p),
    "DAVIS240C": ((240, 180), lambda x, y, p: (179 - y) << 22 | (239 - x) << 12 | p << 11),
    "Davis346red": ((346, 260), lambda x, y, p: (259 - y) << 22 | (345 - x) << 12 | p << 11),
    "Davis640": ((640, 480), lambda x, y, p: (479 - y) << 22 | (639 - x) << 12 | p << 11),
    "DVXplorerMicro": ((640, 480), lambda x, y, p: y << 22 | x << 12 | p << 11),
    "DVS640": ((640, 480), lambda x, y, p: (479 - y) << 11 | (639 - x) << 1 | p),
    "DVS1280x720SD": ((1280, 720), lambda x, y, p: (719 - y) << 12 | (1279 - x) << 1 | p),
    "PropheseeIMX636HD": ((1280, 720), lambda x, y, p: p << 22 | y << 11 | x),
}


def some_events(size=SIZE, count=3000, start_us=1_000_003, seed=0):
    return writers.random_events(np.random.default_rng(seed), count, size, start_us)


def columns_of(events):
    return [events[field].astype(np.int64) for field in "txyp"]


def saved_aedat2(folder, chip, line):
    size, address = CHIPS[chip]
    t, *pixel = columns_of(events := some_events(size))
    records = np.stack([address(*pixel), t], 1).astype(">u4")
    (path := folder / "a.aedat").write_bytes(
        f"#!AER-DAT2.0\r\n{line}\r\n".encode() + records.tobytes()
    )
    return path, events


@pytest.mark.parametrize("chip", CHIPS)
def test_a_named_chip_settles_the_layout_whatever_size_is_likely(tmp_path, chip):
    path, events = saved_aedat2(tmp_path, chip, f"# AEChip: some.package.{chip}")
    assert evpose.open_source(path, likely_size=SIZE).size == CHIPS[chip][0]
    assert np.array_equal(read_all(path), events)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("likely", [None, (128, 128), (346, 260), (640, 480), (1280, 720)])
def test_an_unnamed_chip_is_read_right_or_refused_with_the_right_choice(tmp_path, chip, likely):
    path, events = saved_aedat2(tmp_path, chip, "# Timestamps tick: 1 us")
    if likely == CHIPS[chip][0] and chip not in ("Davis640", "DVXplorerMicro"):
        assert np.array_equal(read_all(path, likely_size=likely), events)
    else:
        choices = hints_for(path, likely_size=likely)
        assert len(choices) <= 3 and any(np.array_equal(read_all(c), events) for c in choices)


@pytest.mark.parametrize("name", ["EDVS128", "DVS128StereoPair", "CochleaAMS1c"])
def test_an_unknown_chip_is_refused_even_with_a_size(tmp_path, name):
    path, events = saved_aedat2(tmp_path, "DVS128", f"# AEChip: some.package.{name}")
    assert np.array_equal(read_all(hints_for(f"{path}#size=128x128")[0]), events)


def test_a_size_that_the_addresses_contradict_is_refused(tmp_path):
    path, events = saved_aedat2(tmp_path, "DVS128", "# No chip")
    assert np.array_equal(read_all(hints_for(f"{path}#size=346x260")[0]), events)


@pytest.mark.parametrize("write", [writers.aedat2, writers.dat])
@pytest.mark.parametrize("start", [0.001, 0.7, 0.9999])
@pytest.mark.parametrize("stray", [lambda t: 0, lambda t: t ^ 1 << 31, lambda t: 2**32 - 1])
def test_a_stray_time_is_no_wrap_of_the_clock(tmp_path, write, start, stray):
    events = some_events(start_us=int(start * 2**32))
    events["t"][1000] = stray(events["t"][1000])
    (path := tmp_path / "a.dat").write_bytes(write(events, SIZE))
    for chunk_bytes in (8, 1 << 16):
        found = read_all(path, chunk_bytes=chunk_bytes)
        assert np.array_equal(np.delete(found, 1000), np.delete(events, 1000))


def test_a_stray_off_the_sensor_is_handed_on_but_a_wrong_size_is_refused(tmp_path):
    events = some_events()
    events["y"][7] = 260
    np.save(tmp_path / "a.npy", events)
    assert np.array_equal(read_all(tmp_path / "a.npy", SIZE), events)
    with pytest.raises(EvposeError, match="240×180"):
        read_all(tmp_path / "a.npy", (240, 180))


def events_with_long_runs():
    events = some_events((1280, 720), 5003, start_us=2**40)
    events["t"][100:700], events["y"][300:900], events["p"][500:1100] = events["t"][100], 719, 1
    events["t"][2500:] += 0x1234567
    return events


@pytest.mark.parametrize("forms", [(0,), (1,), (2,), (0, None, 2, 1)])
def test_every_form_of_ecf(tmp_path, forms):
    events = events_with_long_runs()
    writers.save_metavision_hdf5(tmp_path / "a.hdf5", events, {"geometry": "1280x720"}, forms, 1024)
    assert np.array_equal(read_all(tmp_path / "a.hdf5"), events)


@pytest.mark.parametrize(
    "attributes",
    [
        {"geometry": np.bytes_(b"1280x720")},
        {"format": "EVT3;height=720;width=1280"},
        {"system_ID": "49", "generation": "4.2"},
    ],
)
def test_the_ways_in_which_metavision_states_a_size(tmp_path, attributes):
    writers.save_metavision_hdf5(tmp_path / "a.hdf5", some_events(), attributes)
    assert evpose.open_source(tmp_path / "a.hdf5").size == (1280, 720)


@pytest.mark.parametrize("form", range(3))
def test_a_damaged_ecf_chunk_ends_the_recording(tmp_path, form):
    events, path = events_with_long_runs(), tmp_path / "a.hdf5"
    writers.save_metavision_hdf5(path, events, {"geometry": "1280x720"}, (form,), 1024)
    chunk, rng = writers.ecf_chunk(events[2048:3072], form), np.random.default_rng(form)

    def damage(content):
        with h5py.File(path, "r+") as file:
            file["CD/events"].id.write_direct_chunk((2048,), content)

    for length in (1, 11, len(chunk) // 2, len(chunk) - 1):
        damage(chunk[:length])
        with pytest.warns(CutOffWarning):
            assert np.array_equal(read_all(path), events[:2048])
    for _ in range(20):
        damage(chunk[:4] + rng.bytes(rng.integers(1, 9000)))
        with suppress(EvposeError), warnings.catch_warnings(action="ignore"):
            assert np.array_equal(read_all(path)[:2048], events[:2048])


@pytest.mark.parametrize("arrange", [np.array, np.transpose, np.asfortranarray, np.column_stack])
def test_a_table_stored_either_way_round(tmp_path, arrange):
    table = arrange(np.array(columns_of(events := some_events())))
    np.save(tmp_path / "a.npy", table)
    np.savez_compressed(tmp_path / "a.npz", table)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["events"] = table
    for name in ("a.npy", "a.npz", "a.h5"):
        assert np.array_equal(read_all(tmp_path / name, SIZE, chunk_bytes=4000), events), name


def test_a_column_of_cameras_in_arrays(tmp_path):
    events = some_events()
    fields = dict(zip("txyp", columns_of(events), strict=True), cam=np.arange(len(events)) % 3)
    np.savez(tmp_path / "a.npz", **fields)
    np.save(tmp_path / "a.npy", np.column_stack(list(fields.values())))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({f"events/{name}": column for name, column in fields.items()})
    for name in ("a.npy", "a.npz", "a.h5"):
        for camera, hint in zip(
            range(3), hints_for(f"{tmp_path / name}#size=346x260"), strict=True
        ):
            assert np.array_equal(read_all(hint), events[camera::3]), hint


@pytest.mark.parametrize("slowness", [1, 10, 100])
def test_esims_nanoseconds_are_never_taken_for_microseconds(tmp_path, slowness):
    events = some_events(count=6000)
    events["t"] *= slowness
    t, x, y, p = columns_of(events)
    nanoseconds = np.sort(1000 * t + np.random.default_rng(0).integers(1000, size=len(t)))
    np.savez(tmp_path / "a.npz", x=x, y=y, t=nanoseconds, p=2 * p - 1)
    read = read_all if slowness > 1 else read_by_hints
    assert np.array_equal(read(f"{tmp_path}/a.npz#size=346x260"), events)
    np.savez(tmp_path / "a.npz", x=x, y=y, t=t, p=2 * p - 1)
    assert np.array_equal(read_all(tmp_path / "a.npz", SIZE), events)


@pytest.mark.parametrize("size", [(128, 128), (240, 180), (346, 260), (640, 480), (1280, 720)])
def test_the_hinted_size_is_the_sensors(tmp_path, size):
    np.save(tmp_path / "a.npy", some_events(size))
    assert evpose.open_source(*hints_for(tmp_path / "a.npy")).size == size
