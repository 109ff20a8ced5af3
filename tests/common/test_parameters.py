from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from histolens.common.errors import HistoLensError
from histolens.common.parameter import Parameter

LINEAR = Parameter("size", "Region size", "How large.", low=1, high=100)
LOGARITHMIC = replace(LINEAR, logarithmic=True)


def test_the_middle_of_a_slider():
    assert (LINEAR.value_at(0.5), LOGARITHMIC.value_at(0.5)) == pytest.approx((50.5, 10))


@given(st.sampled_from([LINEAR, LOGARITHMIC]), st.floats(0, 1))
def test_every_position_is_a_valid_value_that_leads_back_to_it(parameter, position):
    value = parameter.check(parameter.value_at(position))
    assert parameter.position_of(value) == pytest.approx(position)


@pytest.mark.parametrize("value", [0, 100.5, float("nan"), float("inf")])
def test_a_value_out_of_range_is_refused_with_the_range(value):
    with pytest.raises(HistoLensError, match=r"Region size .* between 1 and 100"):
        LINEAR.check(value)


def test_a_slider_stops_at_its_ends():
    assert (LOGARITHMIC.position_of(0), LOGARITHMIC.position_of(1e9)) == (0, 1)
