import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from histolens import HistoLensError, Window
from histolens.annotations.exchange import filling
from histolens.annotations.exchange.polygons import Polygons
from histolens.annotations.labels.runs import Runs


def blobs(seed):
    """Overlapping slanted shapes with holes, some of them off the image."""
    rng = np.random.default_rng(seed)
    lines = shapely.linestrings(rng.uniform(-20, 120, (3, 6, 2)))
    return shapely.buffer(lines, rng.uniform(0.2, 6, 3))


@given(st.integers(0, 10_000), st.sampled_from([0.5, 1, 2.7]))
def test_a_cell_is_filled_if_shapely_finds_its_centre_inside(monkeypatch, seed, downsample):
    monkeypatch.setattr(filling, "_BAND_CROSSINGS", 100)
    shapes, window = blobs(seed), Window(3, 7, 90, 100).at(downsample)
    y, x = (np.mgrid[window.slices] + 0.5) * downsample

    filled = filling.fill(Polygons.from_shapely(shapes), window).mask(window)

    np.testing.assert_array_equal(filled, shapely.contains_xy(shapely.union_all(shapes), x, y))


def test_neighbours_share_no_pixel_and_leave_none_out():
    window = Window(0, 0, 6, 6)
    halves = shapely.polygons([[(0, 0), (6, 6), (0, 6)], [(0, 0), (6, 0), (6, 6)]])
    one, other = (filling.fill(Polygons.from_shapely([h]), window).mask(window) for h in halves)
    assert (one ^ other).all()


def test_a_shape_taller_than_a_band_is_whole():
    runs = filling.fill(Polygons.from_shapely([shapely.box(2, 1, 5, 9000)]), Window(0, 0, 10**4, 9))
    assert runs.rows.tolist() == list(range(1, 9000))
    assert (runs.stops - runs.starts == 3).all()


def test_absurdly_intricate_outlines_are_refused():
    tall = shapely.box(np.arange(3000), 0, np.arange(3000) + 0.5, 100_000)
    with pytest.raises(HistoLensError, match="too intricate"):
        filling.fill(Polygons.from_shapely(tall), Window(0, 0, 100_000, 3000))


@given(arrays(bool, (11, 13), fill=st.nothing()), st.integers(1, 6))
def test_runs_join_across_tiles_and_know_which_tiles_they_are_in(mask, side):
    whole = Window.whole(mask.shape)
    tiles = list(whole.tiles(side))
    runs = Runs.union(Runs.of_mask(mask[tile.slices], tile.top, tile.left) for tile in tiles)

    assert runs.starts.tolist() == Runs.of_mask(mask).starts.tolist()
    assert list(runs.tiles(whole, side)) == [tile for tile in tiles if mask[tile.slices].any()]
    assert all((runs.mask(tile) == mask[tile.slices]).all() for tile in tiles)
