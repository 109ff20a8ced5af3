import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from histolens.slides import Window
from histolens.slides.geometry import resampled_mask

windows = st.builds(
    lambda top, left, rows, columns, scale: Window(top, left, top + rows, left + columns, scale),
    *[st.integers(0, 12)] * 2,
    *[st.integers(1, 25)] * 2,
    st.sampled_from([0.5, 1, 2, 4]),
)


@given(windows, windows)
def test_each_cell_takes_the_value_under_its_centre(source, target):
    mask = np.random.default_rng(0).random(source.shape) < 0.5
    marked = {(source.top + row, source.left + column) for row, column in np.argwhere(mask)}

    def under(cell):
        return math.floor((cell + 0.5) * target.downsample / source.downsample)

    expected = [
        [(under(row), under(column)) in marked for column in range(target.left, target.right)]
        for row in range(target.top, target.bottom)
    ]
    assert resampled_mask(mask, source, target).tolist() == expected
