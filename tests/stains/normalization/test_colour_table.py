from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from histolens import fit_stains
from histolens.slides.phantom import he_phantom
from histolens.stains import plan_normalization
from histolens.stains.normalization.colour_table import MIN_TABLED_PIXELS, ColourTable


def turned(rgb):
    return np.roll(rgb, 1, -1) ^ np.uint8([0, 0, 255])


def tabled(function):
    table = ColourTable(function)
    table(np.zeros((MIN_TABLED_PIXELS // 500, 500, 3), np.uint8))
    return table


@settings(max_examples=20)
@given(st.integers(0, 90), st.integers(0, 90), st.integers(0, 9), st.booleans())
def test_every_pixel_gets_the_colour_that_the_function_gives(rows, columns, seed, is_tabled):
    rgb = np.random.default_rng(seed).choice(np.uint8([0, 1, 128, 255]), (rows, 2 * columns, 3))
    table = tabled(turned) if is_tabled else ColourTable(turned)
    for _ in range(2):
        assert np.array_equal(table(rgb[:, ::2]), turned(rgb[:, ::2]))


@pytest.mark.parametrize("result", [0, 255])
def test_a_colour_is_worked_out_once_even_if_it_comes_out_black(result):
    asked = []
    table = tabled(lambda rgb: asked.append(rgb.size) or np.full_like(rgb, result))
    rgb = he_phantom((64, 64)).image
    table(rgb)
    asked.clear()
    assert (table(rgb) == result).all()
    assert not asked


def test_normalized_pixels_do_not_depend_on_which_tiles_or_threads_came_first():
    rgb, reference = he_phantom((768, 1024)).image, fit_stains(he_phantom((256, 256), 1).image)
    source = fit_stains(rgb)
    whole, shared = (plan_normalization(source, reference).operation.function for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        strips = list(pool.map(shared, np.array_split(rgb, 37, axis=1)[::-1]))
    assert np.array_equal(np.hstack(strips[::-1]), whole(rgb))
