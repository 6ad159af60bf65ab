import numpy as np
import pytest

from evpose import CutOffWarning, EvposeError
from testbed import writers
from testbed.hints import hints_for, read_by_hints
from testbed.support import read_all

SIZE = (240, 180)
EVENTS = writers.random_events(np.random.default_rng(0), 1500, SIZE, 1_000_003)
STYLES = {
    "plain": ("", lambda t, x, y, p: f"{t} {x} {y} {p}"),
    "seconds": ("240 180\n", lambda t, x, y, p: f"{t / 1e6:.9f} {x} {y} {p}"),
    "metavision": ("% geometry:240,180\n", lambda t, x, y, p: f"{x},{y},{p},{t}"),
    "signed": ("# t x y p\n", lambda t, x, y, p: f"{t}\t{x}\t{y}\t{2 * p - 1}"),
    "named": ("y,x,polarity,time [ms]\n", lambda t, x, y, p: f"{y},{x},{bool(p)},{t / 1000}"),
    "pandas": (",t,x,y,p\n", lambda t, x, y, p: f"{t + 5},{t},{x},{y},{p}"),
    "spreadsheet": (
        "\ufeffLab, Monday;;;\n;;;\nt (s);x;y;p\n",
        lambda t, x, y, p: f'"{t / 1e6}";{x};{y};{p}'.replace(".", ","),
    ),
    "savetxt": ("", lambda *values: " ".join(f"{value:.18e}" for value in values)),
}


def saved(tmp_path, style, events=EVENTS, newline="\n"):
    head, line = STYLES[style] if isinstance(style, str) else ("", style)
    path = tmp_path / "events.txt"
    path.write_text(
        head + "".join(line(*event) + "\n" for event in events.tolist()), "utf-8", newline=newline
    )
    return path


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_as_people_save_it(tmp_path, style, newline):
    assert np.array_equal(
        read_all(saved(tmp_path, style, newline=newline), SIZE, chunk_bytes=999), EVENTS
    )


def test_nanoseconds_since_1970_lose_no_digit(tmp_path):
    path = saved(
        tmp_path, lambda t, x, y, p: f"{(t + 1_700_000_000_000_000) * 1000 + 999} {x} {y} {p}"
    )
    assert np.array_equal(read_all(path, SIZE)["t"], EVENTS["t"] + 1_700_000_000_000_000)


@pytest.mark.parametrize(("unit", "scale"), [("ms", 1e-3), ("ns", 1000)])
def test_an_unclear_unit_is_asked_for(tmp_path, unit, scale):
    path = saved(tmp_path, lambda t, x, y, p: f"{round(t * scale, 3)} {x} {y} {p}")
    with pytest.raises(EvposeError, match="unit="):
        read_all(path, SIZE)
    assert np.array_equal(read_all(f"{path}#size=240x180,unit={unit}"), EVENTS)


def test_a_bad_line_is_named(tmp_path):
    path = saved(tmp_path, "plain")
    good = path.read_text()
    for text, line in ((good + "1 2 three 4\n", 1501), ("t x y p\nn/a 2 3 1\n" + good, 2)):
        path.write_text(text)
        with pytest.raises(EvposeError, match=f"line {line}:"):
            read_all(path, SIZE)


def test_comments_and_empty_rows_are_skipped(tmp_path):
    path = saved(tmp_path, "metavision")
    lines = path.read_text().splitlines()
    lines[700:700] = ["", "# paused", ",,,", "  ", "% resumed"]
    path.write_text("\n".join([*lines, ",,,", "", ""]))
    assert np.array_equal(read_all(path), EVENTS)


def test_a_cut_line_is_left_out(tmp_path):
    path = saved(tmp_path, "plain")
    path.write_text(path.read_text() + "2000000 1")
    with pytest.warns(CutOffWarning):
        assert np.array_equal(read_all(path, SIZE), EVENTS)


@pytest.mark.parametrize(
    "line",
    [
        lambda t, x, y, p: f"{t / 1000:.3f} {x} {y} {p}",
        lambda t, x, y, p: f"{t * 1000} {x} {y} {p}",
        lambda t, x, y, p: f"{t * 1000}.0,{x},{y},{p}",
        lambda t, x, y, p: f"{x} {y} {p} {t * 1000} {x / 7:.2f}",
        lambda t, x, y, p: f"{t} {x} {y} {p} {'inf' if x % 9 == 0 else x + y}",
        lambda t, x, y, p: f"{t};{x};{y};{p};2",
    ],
)
def test_the_first_hint_is_right_for_the_file(tmp_path, line):
    assert np.array_equal(read_by_hints(saved(tmp_path, line)), EVENTS)


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_the_hint_for_a_clock_that_ticks_in_milliseconds(tmp_path, unit):
    events = EVENTS.copy()
    events["t"] = 5_000_000 + np.arange(len(events)) // (200 if unit == "ms" else 12) * 1000
    scale = {"s": 1e6, "ms": 1e3, "us": 1}[unit]
    path = saved(tmp_path, lambda t, x, y, p: f"{t / scale:.10g} {x} {y} {p}", events)
    assert np.array_equal(read_by_hints(f"{path}#size=240x180"), events)


@pytest.mark.parametrize("titles", ["", "t,x,y,p,camera\n"])
@pytest.mark.parametrize("names", [("0", "1"), ("1", "2", "3"), ("Left", "Right")])
@pytest.mark.parametrize("interleaved", [True, False])
def test_no_hint_mixes_cameras(tmp_path, titles, names, interleaved):
    events = writers.random_events(np.random.default_rng(1), 15_000, SIZE, 1_000_003)
    parts = [events[camera :: len(names)] for camera in range(len(names))]
    rows = [
        (*event, name) for name, part in zip(names, parts, strict=True) for event in part.tolist()
    ]
    rows = sorted(rows, key=lambda row: row[0] * interleaved)
    (path := tmp_path / "a.csv").write_text(titles + "\n".join(",".join(map(str, r)) for r in rows))
    hints = hints_for(f"{path}#size=240x180")
    hints = hints_for(*hints) if len(hints) == 1 else hints
    for hint, part in zip(hints, parts, strict=True):
        assert np.array_equal(read_all(hint), part)


@pytest.mark.parametrize("titles", ["", "t,x,y,p\n"])
@pytest.mark.parametrize("row", [0, 700])
@pytest.mark.parametrize(
    "bad",
    ["#DIV/0!,2,3,1", "#N/A,#N/A,3,1", "#WERT!,#WERT!,#WERT!,#WERT!", "####,2,3,1", "nan,2,3,1"],
)
def test_a_spreadsheets_failed_cell_is_no_comment(tmp_path, titles, row, bad):
    lines = [",".join(map(str, event)) for event in EVENTS.tolist()]
    lines[row] = bad
    (path := tmp_path / "a.csv").write_text(titles + "\n".join(lines))
    with pytest.raises(EvposeError, match=f"line {row + 1 + bool(titles)}:"):
        read_all(path, SIZE)


@pytest.mark.parametrize("titles", ["", "t;x;y;p\n"])
@pytest.mark.parametrize("time", ["1.7E+15", "1,70001E+15", "1.7E+18", "1.23457E+11"])
def test_times_that_a_spreadsheet_has_rounded_are_refused(tmp_path, titles, time):
    path = saved(tmp_path, lambda t, x, y, p: f"{time};{x};{y};{p}")
    path.write_text(titles + path.read_text())
    with pytest.raises(EvposeError, match="rounded"):
        read_all(f"{path}#size=240x180,unit=us")
