import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histolens.common.errors import Cancelled
from histolens.rois.attention.search import pattern_search


@given(st.lists(st.floats(-8, 8), min_size=1, max_size=5))
def test_finds_the_tip_of_a_cone_to_within_the_last_mesh(tip):
    found = pattern_search(lambda x: np.abs(x - tip).sum(), np.zeros(len(tip)), 1, refinements=8)
    assert found.point == pytest.approx(tip, abs=2**-8)


def test_finds_the_minimum_of_booths_function():
    def booth(x):
        return (x[0] + 2 * x[1] - 7) ** 2 + (2 * x[0] + x[1] - 5) ** 2

    found = pattern_search(booth, [-4.3, 7.7], [1, 2], refinements=12)
    assert found.point == pytest.approx([1, 3], abs=0.01)
    assert found.energy == pytest.approx(booth(found.point))


def test_polls_as_worked_out_on_paper():
    visited = []

    def energy(x):
        visited.append(x[0])
        return abs(x[0] - 1.6)

    assert pattern_search(energy, [0], 1, refinements=1).point == [1.5]
    assert visited == [0, 1, 2, 3, 2.5, 1.5]


def test_stays_within_bounds_and_reaches_them():
    def energy(x):
        assert 0 <= x[0] <= 2.3 and -1 <= x[1] <= 1
        return x[1] - x[0]

    assert list(pattern_search(energy, [9, 0.1], 0.7, [0, -1], [2.3, 1]).point) == [2.3, -1]


def test_reports_the_lowest_energy_so_far_and_stops_at_the_limit():
    reported = []
    found = pattern_search(np.sum, [0, 0], 1, max_evaluations=20, on_energy=reported.append)
    assert len(reported) == 20
    assert reported == sorted(reported, reverse=True)
    assert reported[-1] == found.energy < 0


def test_can_be_cancelled():
    def cancel(energy):
        raise Cancelled

    with pytest.raises(Cancelled):
        pattern_search(np.sum, [0], 1, on_energy=cancel)
