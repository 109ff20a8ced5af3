import numpy as np
import pytest

from histolens import HistoLensError, Window, open_image
from histolens.rois import Detector, mean_uncertainty, tiling
from histolens.rois.attention import bottom_up
from histolens.slides import slide as slide_module
from tests.rois.detectors import dice, phantom, trained, trained_on_classes


def blended():
    weights = {"intensity": 0.3, "entropy": 0.3, "learned": 1}
    return trained().with_settings(trained().settings.changed(weights=weights, smoothing=20))


DETECTORS = {
    "built-in": Detector.builtin,
    "published": lambda: Detector.builtin("published"),
    "trained": blended,
    "classes": trained_on_classes,
}
every_detector = pytest.mark.parametrize("make", DETECTORS.values(), ids=DETECTORS)


@pytest.fixture(scope="module")
def image():
    """Tissue at the left of a long strip of glass."""
    pixels = np.full((541, 3203, 3), 244, np.uint8)
    pixels[:, :1700] = phantom(6, (541, 1700)).image
    return pixels


@pytest.fixture
def as_slide(monkeypatch):
    def shrink_the_limits():
        monkeypatch.setattr(tiling, "TILE", 160)
        monkeypatch.setattr(tiling, "MAX_WHOLE_CELLS", 0)
        monkeypatch.setattr(tiling, "MAX_OVERVIEW_CELLS", 20_000)

    return shrink_the_limits


@every_detector
def test_tiles_agree_with_the_whole(make, image, as_slide):
    whole = make().detect(image)
    as_slide()
    parts = []
    tiled = make().detect(image, on_partial=lambda window, mask: parts.append((window, mask)))
    assert (tiled.labels == whole.labels).mean() >= 0.999
    assert 0.05 < (whole.labels == 1).mean() < 0.5
    assembled = np.zeros_like(tiled.labels)
    for window, mask in parts:
        assembled[window.slices] = mask
    assert np.array_equal(assembled, tiled.labels)
    assert 1 < len(parts) < 5, "tiles of bare glass are skipped"


def test_maps_made_in_tiles_equal_the_whole(image, monkeypatch):
    whole = trained().analyze(image)
    monkeypatch.setattr(tiling, "TILE", 200)
    tiled = trained().analyze(image)
    assert tiled.exact
    for name, values in whole.maps.items():
        np.testing.assert_allclose(tiled.maps[name], values, atol=0.01, err_msg=name)


@every_detector
def test_a_window_agrees_with_the_whole(make, image):
    window = Window(101, 703, 460, 1111)
    part = make().detect(image, window)
    assert (part.window, part.image_shape) == (window, image.shape[:2])
    assert (part.labels == make().detect(image).labels[window.slices]).mean() >= 0.999


def test_a_window_outside_the_image_is_refused(image):
    with pytest.raises(HistoLensError, match="outside"):
        Detector.builtin().detect(image, Window(900, 0, 1000, 100))


def test_a_slide_gets_a_stated_coarser_grid_and_an_overview(image, as_slide, monkeypatch):
    whole = trained().detect(image).mask
    as_slide()
    monkeypatch.setattr(slide_module, "MAX_FIELD_PIXELS", 0)
    monkeypatch.setattr(bottom_up, "MAX_WHOLE_CELLS", 0)
    monkeypatch.setattr(tiling, "MAX_FIELD_PIXELS", 50_000)
    fractions = []
    found = trained().detect(image, progress=lambda fraction, _: fractions.append(fraction))
    assert found.window == open_image(image).window(8)
    assert found.mask.shape == found.window.shape
    assert dice(found.mask[:, :400], whole[4::8, 4::8]) > 0.95
    assert fractions == sorted(fractions) and fractions[-1] <= 1

    assert not found.analysis.exact
    assert found.saliency.shape == found.small.window.shape == open_image(image).window(16).shape
    preview = found.analysis.decide(trained().settings)
    assert dice(preview.mask[:, :200], whole[8::16, 8::16]) > 0.9
    assert whole[found.ranked()[0].slices].mean() > 0.2
    assert 0 < mean_uncertainty(trained(), image) < 0.3
