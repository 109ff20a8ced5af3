import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histolens.common.errors import HistoLensError
from histolens.plugin.display.lazy_pyramid import RGB, LazyLevel, LazyPyramid
from histolens.plugin.display.rendering import TILE, UNREADABLE, RecentlyRead, Rendering
from histolens.slides import Slide, Window, open_image
from histolens.slides.phantom import he_phantom
from histolens.slides.slide import UNCHANGED
from histolens.stains import fit_stains

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
INDEX = st.one_of(st.integers(-30, 29), st.slices(30))


@pytest.fixture(scope="module")
def large():
    return open_image(np.tile(he_phantom((400, 450)).image, (4, 4, 1)))


@given(st.one_of(INDEX, st.tuples(INDEX, INDEX), st.tuples(INDEX, st.just(...), st.just(1))))
def test_a_level_indexes_like_an_array(key):
    level = LazyLevel(Window.whole(PIXELS.shape), (3,), lambda window: PIXELS[window.slices])
    np.testing.assert_array_equal(level[key], PIXELS[key], strict=True)


def test_a_level_can_be_duplicated(large):
    levels = LazyPyramid(Rendering(large, UNCHANGED, print)).data(RGB)
    np.testing.assert_array_equal(np.asarray(copy.deepcopy(levels)[0]), large.read())


def test_prepared_tiles_equal_the_whole_picture(large):
    operation = fit_stains(large, alpha=300).display()
    rendering = Rendering(RecentlyRead(large), operation, print)
    view = Window(200, 300, 1100, 1800)
    assert rendering.missing(view)
    rendering.prepare(view)
    whole = operation.function(large.read(), 1)[view.slices][..., 0]
    assert np.abs(rendering.draft(view, 0).astype(int) - whole).max() <= 1
    assert not rendering.missing(view)


def test_a_draft_is_the_right_place_blurred(large):
    draft = Rendering(large, UNCHANGED, print).draft(Window(256, 512, 1024, 1280), RGB)
    exact = large.read(Window(256, 512, 1024, 1280))
    assert np.corrcoef(draft.ravel(), exact.ravel())[0, 1] > 0.8


def test_an_unreadable_tile_is_reported_and_spoils_no_other(large):
    class Scratched(Slide):
        name, shape = "scratched", large.shape

        def read(self, window=None):
            if window.downsample == 1 and window.clipped(Window(10, 10, 20, 20)).size:
                raise HistoLensError("A tile is damaged.")
            return large.read(window)

    problems, view = [], Window(0, 0, TILE, 2 * TILE)
    rendering = Rendering(Scratched(), UNCHANGED, problems.append)
    rendering.prepare(view)
    picture = rendering.draft(view, RGB)
    assert len(problems) == 1
    assert "damaged" in problems[0]
    assert (picture[:, :TILE] == UNREADABLE).all()
    np.testing.assert_array_equal(picture[:, TILE:], large.read(view)[:, TILE:])
