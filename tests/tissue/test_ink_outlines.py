import cv2
import numpy as np
import pytest

from histolens import map_tissue
from histolens.slides.phantom import WHITE, he_phantom
from histolens.tissue.ink_outlines import enclosed
from tests.data import DATA, needs_data
from tests.stains.restaining import PENS
from tests.tissue.marking import dice, with_outline


@pytest.fixture(scope="module")
def overview():
    section = cv2.resize(he_phantom((1536, 2048)).image, (728, 536), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(section, *[20] * 4, cv2.BORDER_CONSTANT, value=WHITE)


def ellipse(centre, axes, thickness=-1, shape=(576, 768)):
    return cv2.ellipse(np.zeros(shape, np.uint8), centre, axes, 20, 0, 360, 1, thickness) > 0


@pytest.mark.parametrize("style", ["whole", "gaps", "dotted"])
@pytest.mark.parametrize("pen", ["blue", "dark green", "black"])
def test_the_tissue_inside_an_outline_is_found(overview, pen, style):
    inside = ellipse((380, 290), (190, 130))
    found = map_tissue(with_outline(overview, inside, PENS[pen], style))
    assert dice(found.inside_ink(), inside & map_tissue(overview).tissue) > 0.93


def test_without_a_loop_nothing_is_enclosed(overview):
    assert not map_tissue(overview).inside_ink().any()
    line = cv2.line(np.zeros((200, 300), np.uint8), (0, 60), (299, 120), 1, 5) > 0
    assert np.array_equal(enclosed(line), line)


def test_the_space_between_loops_and_a_loop_at_the_edge():
    loops = [((200, 290), (150, 200)), ((560, 330), (150, 200)), ((380, 20), (70, 60))]
    ink = np.any([ellipse(*loop, 7) for loop in loops], axis=0)
    assert dice(enclosed(ink), np.any([ellipse(*loop) for loop in loops], axis=0) | ink) > 0.99


@needs_data
def test_real_outlines():
    scores = [
        dice(
            map_tissue(path).inside_ink(),
            cv2.imread(DATA / "pen" / "masks" / f"{path.stem}.png", 0) > 0,
        )
        for path in sorted(DATA.glob("pen/images/*"))
    ]
    assert np.mean(scores) >= 0.9
