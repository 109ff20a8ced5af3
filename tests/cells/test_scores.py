import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import binomtest

import histolens as hl
from histolens.cells import CellScore
from histolens.cells.hot_spots import density_map, find_hot_spot
from tests.cells.immunostain import immunostain


@given(st.tuples(*[st.integers(0, 3000)] * 4).filter(sum))
def test_the_interval_is_wilsons(grades):
    score = CellScore(sum(grades), grades)
    expected = binomtest(sum(grades[1:]), sum(grades)).proportion_ci(method="wilson")
    assert score.interval == pytest.approx((100 * expected.low, 100 * expected.high), abs=1e-9)
    assert score.h_score == pytest.approx(100 * np.repeat(range(4), grades).mean())


def test_pooling_weighs_by_cells_and_passes_over_h_and_e():
    pooled = CellScore(100, (50, 50, 0, 0), 1) + CellScore(900, (900, 0, 0, 0), 1)
    assert (pooled.percent_positive, pooled.per_mm2) == (5, 500)
    assert (pooled + CellScore(1000, area_mm2=None)).percent_positive == 5
    assert (pooled + CellScore(1000, area_mm2=None)).per_mm2 is None


def scattered(count, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 20 * count**0.5, (count, 2)).astype(np.float32)
    chance = 0.1 + 0.4 * np.exp(-((np.hypot(*(centres - 400).T) / 250) ** 2))
    return centres, rng.random(count) < chance


@pytest.mark.parametrize("count", [1500, 4000])
def test_the_hot_spot_is_the_best_of_all_circles(count):
    centres, positive = scattered(count)
    distances = cdist(centres, centres)
    found = find_hot_spot(centres, positive, 500)
    assert found.positive == positive[distances.argpartition(500)[:, :500]].sum(1).max()
    inside = cdist([found.centre], centres)[0] <= found.radius + 1e-6
    assert (inside.sum(), positive[inside].sum()) == (500, found.positive)
    near = distances <= 200
    best = (near @ positive.astype(int) / near.sum(1))[near.sum(1) >= 100].max()
    assert find_hot_spot(centres, positive, 500, 200).percent_positive == pytest.approx(100 * best)


def test_a_lone_positive_cell_is_no_hot_spot_and_few_cells_are_all_one():
    centres, positive = scattered(1000)
    centres[0], positive[0] = (5000, 5000), True
    assert find_hot_spot(centres, positive, 500, 200).count >= 100
    assert find_hot_spot(centres[:30], positive[:30], 500).count == 30
    assert find_hot_spot(centres[:1], positive[:1], 500).count == 1


def test_the_density_map_holds_every_cell_and_a_hot_spot_its_area():
    cells = hl.detect_cells(immunostain().slide, nuclei=immunostain().labels)
    density, window = cells.density()
    on_image = np.kron(density, np.ones((10, 10)))[:256]
    assert window.downsample == 10
    assert on_image.sum() * 0.0005**2 == pytest.approx(len(cells), rel=2e-3)
    assert np.pi * (cells.hot_spot(area_mm2=0.01).radius * 0.0005) ** 2 == pytest.approx(0.01)


def test_an_even_density_does_not_fade_where_the_map_overhangs_the_image():
    centres = np.mgrid[0:202:2, 0:202:2].reshape(2, -1).T + 0.5
    density = density_map(centres, hl.Window(0, 0, 21, 21, 10), 80, (202, 202))
    assert density == pytest.approx(np.full((21, 21), 0.25), rel=1e-3)
