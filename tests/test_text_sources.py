import numpy as np
import pytest

from evpose import CutOffWarning, EvposeError
from testbed import writers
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
