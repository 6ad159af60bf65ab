"""The rasterisers, against plain statements of what they compute."""

import numpy as np
import pytest
from scipy.ndimage import sobel
from scipy.spatial.distance import cdist

from evpose import EVENT_DTYPE
from evpose.frontend.raster.points import WINDOW_AS_PIXELS, PointRaster
from evpose.frontend.raster.surfaces import SurfaceRaster
from evpose.model.spec import PointSpec, SurfaceSpec
from testbed.support import events_of

EMPTY_LEVEL = SurfaceSpec().empty_level


def clustered_events(rng, count, size, duration_us):
    events = np.zeros(count, EVENT_DTYPE)
    events["t"] = np.sort(rng.integers(0, duration_us, count)) + rng.choice(
        [0, 2**33, 1_700_000_000_000_000]
    )
    for axis, side in zip("xy", size, strict=True):
        events[axis] = rng.normal(rng.choice([0, side / 2, side]), rng.choice([2, 30]), count).clip(
            0, side - 1
        )
    events["p"] = rng.integers(0, 2, count)
    return events


def papers_points(events, spec):
    t = events["t"] - events["t"][0]
    duration, points = t[-1] + 1, []
    for number in range(spec.slices):
        own = t * spec.slices // duration == number
        count, time, polarity = np.zeros((3, *spec.grid[::-1]))
        for image, values in (
            (count, 1),
            (time, t[own] / duration),
            (polarity, 2.0 * events["p"][own] - 1),
        ):
            np.add.at(image, (events["y"][own], events["x"][own]), values)
        edges = np.hypot(sobel(count, 0, mode="constant"), sobel(count, 1, mode="constant"))
        polarity *= 1 + spec.edge_gain * edges / (edges.max() + 1e-6)
        y, x = np.nonzero(count)
        points.append(
            np.column_stack([x, y, time[y, x] / count[y, x], polarity[y, x], count[y, x]])
        )
    return points


def drawn(spec, events, size=(346, 260)):
    raster, out = PointRaster(spec, size), np.full(spec.shape, np.nan, np.float32)
    raster.add(events)
    raster.draw(0, None, out)
    return out


@pytest.mark.parametrize("seed", range(25))
def test_the_point_cloud_follows_the_papers_equations(seed):
    rng = np.random.default_rng(seed)
    spec = PointSpec(edge_gain=rng.choice([0, 0.5]))
    events = clustered_events(
        rng, rng.choice([1, 3, 200, 9000, 40_000]), spec.grid, rng.choice([1, 3, 50_000])
    )
    raster = PointRaster(spec, spec.grid)
    for packet in np.array_split(events, 7):
        raster.add(packet)
        points, bounds = raster.cloud()
    for found, expected in zip(
        np.split(points, bounds[1:-1]), papers_points(events[-7500:], spec), strict=True
    ):
        np.testing.assert_allclose(found[np.lexsort(found[:, :2].T)], expected, atol=1e-9)


def test_each_slice_is_filled_from_its_own_points():
    spec = PointSpec()
    events = clustered_events(np.random.default_rng(1), 7500, spec.grid, 40_000)
    for found, expected in zip(drawn(spec, events), papers_points(events, spec), strict=True):
        assert cdist(found, expected).min(axis=1).max() < 1e-4


def test_no_events_one_timestamp_and_the_corners():
    assert not drawn(PointSpec(), events_of()).any()
    out = drawn(PointSpec(), events_of((9, 0, 0, 0), (9, 345, 259, 1)))
    assert np.unique(out[0, :, [0, 1, 3]].T.round(), axis=0).tolist() == [[0, 0, -1], [345, 259, 1]]
    assert not out[1:].any()


def test_the_first_points_are_a_farthest_point_sample():
    events = clustered_events(np.random.default_rng(2), 7500, (346, 260), 40_000)
    places = drawn(PointSpec(farthest=512), events).reshape(-1, 5)[:, :3] * [1, 1, WINDOW_AS_PIXELS]
    nearest = np.minimum.accumulate(cdist(places[:511], places))
    np.testing.assert_allclose(nearest.diagonal(1), nearest.max(axis=1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_surfaces_are_counts_that_fade(seed):
    rng, spec, zoom = np.random.default_rng(seed), SurfaceSpec(), 1 + seed % 2
    events = clustered_events(rng, 20_000, (346, 260), 3_000_000)
    now, (left, top) = int(events["t"][-1]) + 2000, rng.integers(0, 4, 2)
    fades, counts = np.array(spec.fade_ms), np.zeros((260, 346, 4))
    np.add.at(
        counts, (events["y"], events["x"]), np.exp((events["t"] - now)[:, None] / 1000 / fades)
    )
    side = 128 * zoom
    crop = (
        counts[top : top + side, left : left + side]
        .reshape(128, zoom, 128, zoom, 4)
        .mean(axis=(1, 3))
    )
    root = np.sqrt(crop * np.sqrt(100 / fades))
    raster, out = SurfaceRaster(spec, (346, 260)), np.empty(spec.shape, np.uint8)
    raster.add(events)
    raster.draw(now, np.array([left, top, side, side], float), out)
    np.testing.assert_allclose(out, EMPTY_LEVEL + (255 - EMPTY_LEVEL) * root / (1 + root), atol=1.5)


@pytest.mark.parametrize("seed", range(12))
def test_a_crop_of_any_size_and_place_averages_the_area_that_each_pixel_covers(seed):
    rng, spec = np.random.default_rng(seed), SurfaceSpec(fade_ms=(100.0,) * 4)
    size = [(16, 17), (346, 260), (41, 300)][seed % 3]
    events = np.zeros(20_000, EVENT_DTYPE)
    events["x"], events["y"] = rng.integers(0, size, (len(events), 2)).T
    side = min(size) * np.exp(rng.uniform(-1.5, 2.5))
    corner = rng.uniform(0, size) - side / 2
    raster, out = SurfaceRaster(spec, size), np.empty(spec.shape, np.uint8)
    raster.add(events)
    raster.draw(0, np.array([*corner, side, side]), out)

    span, shares, inside = max(side / 128, 1), [], []
    for start, length in zip(corner, size, strict=True):
        middles = start + (np.arange(128) + 0.5) * side / 128
        covered = (np.arange(length + 1) - middles[:, None]).clip(-span / 2, span / 2)
        shares.append(np.diff(covered) / span)
        inside.append((middles >= 0) & (middles < length))
    counts = np.histogram2d(events["x"], events["y"], size, [(0, length) for length in size])[0]
    root = np.sqrt(shares[0] @ counts @ shares[1].T)
    expected = (EMPTY_LEVEL + (255 - EMPTY_LEVEL) * root / (1 + root)) * np.outer(*inside)
    np.testing.assert_allclose(out[..., 2].T, expected, atol=0.6)


def test_what_lies_off_the_sensor_is_darker_than_an_empty_pixel():
    raster, out = SurfaceRaster(SurfaceSpec(), (346, 260)), np.empty((128, 128, 4), np.uint8)
    raster.add(events_of((0, 0, 0, 1)))
    raster.draw(1, np.array([282.0, -64, 128, 128]), out)
    assert (out[64:, :64] == EMPTY_LEVEL).all()
    assert not out[:64].any() and not out[:, 64:].any()


@pytest.mark.parametrize("side", [60.0, 173.4, 400.0])
def test_a_narrow_or_mirrored_crop_shows_what_the_square_does(take, side):
    raster, events = SurfaceRaster(SurfaceSpec(), (346, 260)), take[0].events
    raster.add(events)
    left, top, t_us = 170.3 - side / 2, 120.6 - side / 2, int(events["t"][-1])
    square, (narrow, mirrored) = np.zeros((128, 128, 4), "u1"), np.zeros((2, 128, 96, 4), "u1")
    raster.draw(t_us, np.array([left, top, side, side]), square)
    shown = raster.draw(t_us, np.array([left, top, side, side]), narrow)
    raster.draw(t_us, np.array([left + side, top, -side, side]), mirrored)
    np.testing.assert_allclose(shown, [left + side / 8, top, 0.75 * side, side])
    assert narrow.max() > 100
    for found in (narrow, mirrored[:, ::-1]):
        assert np.abs(found.astype(int) - square[:, 16:112]).max() <= 1


@pytest.mark.parametrize("degrees", [35, 90, 180, -100])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turned_crop_shows_each_event_where_the_geometry_puts_it(degrees, mirrored):
    raster, out = SurfaceRaster(SurfaceSpec(), (346, 260)), np.zeros((128, 96, 4), "u1")
    raster.add(events_of(*[(0, x, y, 1) for x in (189, 190, 191) for y in (99, 100, 101)]))
    box = np.array([234.0, 66, -128, 128] if mirrored else [106.0, 66, 128, 128])
    raster.draw(1, box, out, np.radians(degrees))
    offset = complex(190.5 - 170, 100.5 - 130) * np.exp(-1j * np.radians(degrees))
    found = np.argwhere(out[..., 0] > EMPTY_LEVEL).mean(axis=0) + 0.5
    expected = 64 + offset.imag, 48 + offset.real * (-1 if mirrored else 1)
    np.testing.assert_allclose(found, expected, atol=0.5)
