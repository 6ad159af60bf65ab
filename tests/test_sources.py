"""Binary recordings: other people's, and those that tests/writers.py writes from the layouts."""

import json
import warnings
from contextlib import suppress
from functools import partial

import h5py
import hdf5plugin
import numpy as np
import pytest

import evpose
from evpose import CutOffWarning, EvposeError
from evpose.events import join_events
from evpose.live.recorder import Recorder
from testbed import writers
from testbed.support import assert_same_poses, read_all

SIZE = (346, 260)
# Each writer, and the time at which its clock wraps.
WRITERS = {
    "evt2.raw": (writers.evt2, 2**34),
    "evt21.raw": (writers.evt21, 2**34),
    "evt21-legacy.raw": (partial(writers.evt21, legacy=True), 2**34),
    "evt3.raw": (writers.evt3, 2**24),
    "events.dat": (writers.dat, 2**32),
    "2.aedat": (writers.aedat2, 2**32),
    "3.aedat": (writers.aedat3, 2**31),
}


def some_events(seed=0, count=5000, start_us=0):
    return writers.random_events(np.random.default_rng(seed), count, SIZE, start_us)


def written(folder, name, events):
    path = folder / name
    if name in WRITERS:
        path.write_bytes(WRITERS[name][0](events, SIZE))
    elif name.endswith(".aedat4"):
        writers.save_aedat4(path, SIZE, events)
    elif name.endswith(".npz"):
        np.savez_compressed(path, events=events, width=SIZE[0], height=SIZE[1])
    elif name.endswith(".npy"):
        np.save(path, events)
    else:
        writers.save_bag(path, SIZE, {"/events": events}, path.stem)
    return path


@pytest.mark.parametrize("chunk_bytes", [1001, 1 << 17, 1 << 24])
def test_others_recordings_give_their_known_values(data, chunk_bytes):
    sizes = {"aedat2_dvs128.aedat": (128, 128)}
    for name, case in json.loads((data / "recordings/expected.json").read_text()).items():
        if name.endswith(".es"):
            continue
        size = None if case["width"] else sizes.get(name, SIZE)
        source = evpose.open_source(data / "recordings" / name, size, chunk_bytes=chunk_bytes)
        events = np.concatenate(list(source))
        assert source.size == (size or (case["width"], case["height"])), name
        found = [
            len(events),
            events["p"].sum(),
            *events["t"][[0, -1]],
            events["x"].sum(),
            events["y"].sum(),
        ]
        assert found == [
            case[key]
            for key in ("events", "on_events", "first_t_us", "last_t_us", "sum_x", "sum_y")
        ], name


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(4))
def test_round_trips_across_a_wrap_of_the_clock(tmp_path, name, seed):
    events = some_events(seed, start_us=WRITERS[name][1] - 2000)
    assert events["t"][0] < WRITERS[name][1] < events["t"][-1]
    assert np.array_equal(
        read_all(written(tmp_path, name, events), chunk_bytes=[1, 62, 4099, 1 << 20][seed]), events
    )


@pytest.mark.parametrize(
    "name", ["array.bag", "array", "mono.bag", "mono", "evt3.bag", "evt3", "a.aedat4", "a.npz"]
)
def test_round_trips_through_containers(tmp_path, name):
    events = some_events(start_us=2**24 - 2000 if "evt3" in name else 1_700_000_000_000_000)
    path = written(tmp_path, name, events)
    assert np.array_equal(read_all(path), events) and evpose.open_source(path).size == SIZE


def test_the_recorders_files_read_back(tmp_path):
    events = some_events(start_us=2**31 * 800_000 - 2000)
    recorder = Recorder(tmp_path / "a.aedat", (1280, 720))
    for packet in np.array_split(events, 3):
        recorder.write(packet)
    assert np.array_equal(read_all(tmp_path / "a.aedat", (1280, 720)), events)
    recorder.close()


def test_dsecs_layout(tmp_path):
    events = some_events()
    with h5py.File(tmp_path / "events.h5", "w") as file:
        for field in "txyp":
            file.create_dataset(
                f"events/{field}", data=events[field].astype("u4"), **hdf5plugin.Blosc()
            )
        file["t_offset"], file["ms_to_idx"] = 50_000_000_000, [0, 1]
    events["t"] += 50_000_000_000
    assert np.array_equal(read_all(tmp_path / "events.h5", SIZE), events)


def test_arrays_as_people_save_them(tmp_path):
    events = some_events(start_us=1_234_567)
    t, x, y, p = (events[field].astype(np.int64) for field in "txyp")
    np.save(tmp_path / "rows.npy", np.column_stack([x, y, t / 1e6, 2 * p - 1]))
    np.savez(tmp_path / "columns.npz", timestamps=t, x=x, y=y, polarity=p > 0)
    for name in ("rows.npy", "columns.npz"):
        assert np.array_equal(read_all(tmp_path / name, SIZE), events)


def test_a_file_with_several_streams_lists_them(tmp_path):
    first, second = some_events(0), some_events(1)
    writers.save_aedat4(tmp_path / "two.aedat4", SIZE, first, second)
    writers.save_bag(tmp_path / "two.bag", SIZE, {"/left": first, "/right": second})
    records = np.concatenate(
        [
            writers.aedat2_records(events, SIZE, channel)
            for channel, events in ((2, first), (3, second))
        ]
    )
    (tmp_path / "four.aedat").write_bytes(
        writers.aedat2_file(records[records[:, 1].argsort(kind="stable")])
    )
    for name, stream in (("two.aedat4", "1"), ("two.bag", "/right"), ("four.aedat", "3")):
        with pytest.raises(EvposeError, match=f"{name}#{stream}"):
            evpose.open_source(tmp_path / name)
        assert np.array_equal(read_all(f"{tmp_path / name}#{stream}"), second)


@pytest.mark.parametrize("name", [*WRITERS, "a.aedat4", "a.npy", "evt3.bag", "mono"])
def test_a_cut_off_file_gives_what_came_before_with_a_warning(tmp_path, name):
    events = some_events(count=40_000)
    path = written(tmp_path, name, events)
    file = next(path.glob("*.db3")) if path.is_dir() else path
    content = file.read_bytes()
    file.write_bytes(
        content[: len(content) * 3 // 4 // 8 * 8 - (name in WRITERS and len(content) % 2 == 0)]
    )
    with pytest.warns(CutOffWarning, match=name):
        found = read_all(path, SIZE)
    assert 0.4 * len(events) < len(found) < len(events)
    assert np.array_equal(found, events[: len(found)])


@pytest.mark.parametrize("name", [*WRITERS, "a.npz", "a.npy", "array.bag", "evt3.bag"])
def test_corruption_gives_at_most_a_few_strays_or_an_error(tmp_path, name):
    path, rng = written(tmp_path, name, some_events(count=1500)), np.random.default_rng(0)
    clean = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(40):
        content = clean.copy()
        places = rng.integers(rng.choice([200, len(clean)]), size=rng.choice([1, 5, 200]))
        content[places] = rng.integers(256, size=len(places))
        path.write_bytes(content)
        with suppress(EvposeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            source = evpose.open_source(path, likely_size=SIZE)
            events = join_events(list(source))
            strays = (events["x"] >= source.size[0]) | (events["y"] >= source.size[1])
            assert strays.sum() <= 100 + 0.1 * len(events)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not a recording"),
        (b"\x89PNG\r\n" + bytes(range(256)), "not a recording"),
        (b"% format EVT3;height=99999;width=99999\n% end\n", "16 to 4096"),
        (b"% format EVT3\n% end\n", "size=346x260"),
        (b"% format EVT4;height=720;width=1280\n% end\n", "EVT4"),
        (b"#!AER-DAT4.0\r\n" + bytes(50), "cannot be read"),
        (b"\x89HDF" + bytes(50), "Cannot read"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "mine.raw").write_bytes(content)
    with pytest.raises(EvposeError, match=message) as refusal:
        read_all(tmp_path / "mine.raw")
    assert "mine.raw" in str(refusal.value)


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", events=np.array([{}]), width=346, height=260)
    with pytest.raises(EvposeError, match="Python objects"):
        read_all(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.aedat4", "evt3.raw", "evt3"])
def test_every_format_gives_the_same_poses(tmp_path, tracker, take, poses, name):
    paths = []
    for camera, recording in enumerate(take):
        (folder := tmp_path / str(camera)).mkdir()
        paths.append(written(folder, name, recording.events[recording.events["t"] < 1_005_000]))
    assert_same_poses(list(evpose.track(tracker, *paths)), poses[:100])
