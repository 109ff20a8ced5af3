import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histolens import Detector, Window, map_tissue, open_image
from histolens.common.progress import no_progress
from histolens.rois import covering
from histolens.rois.attention import itti
from histolens.rois.detector_input import DetectorInput
from histolens.slides import slide as slide_module
from tests.rois.detectors import phantom, trained


@given(st.integers(0, 10**6), st.floats(0, 1), st.integers(0, 6), st.integers(1, 30))
def test_windows_hold_all_that_is_wanted_exactly_once(seed, share, margin, side):
    window = Window(3, 5, 24, 33, 8)
    wanted = np.random.default_rng(seed).random(window.shape) < share**4
    times = np.zeros(window.shape, int)
    for part in covering.covering(wanted, window, margin, side):
        assert max(part.shape) <= side and wanted[part.slices_in(window)].any()
        times[part.slices_in(window)] += 1
    assert times.max() <= 1 and times[wanted].all()


def test_a_slanted_core_is_not_covered_by_its_bounds():
    wanted = np.abs(np.subtract(*np.indices((100, 100)))) < 4
    parts = covering.covering(wanted, Window(0, 0, 100, 100), 2, 100)
    assert sum(part.size for part in parts) < 2.5 * wanted.sum()


@given(st.integers(0, 150), st.integers(0, 200), st.integers(1, 50))
def test_itti_maps_of_a_part_are_those_of_the_whole(top, left, side):
    image, part = phantom(0).image[:201, :251], Window(top, left, top + side, left + side)
    normalizers = itti.fit_itti([image])
    found = itti.itti_maps(image, normalizers, part)
    for name, values in itti.itti_maps(image, normalizers).items():
        np.testing.assert_allclose(found[name], values[part.slices], atol=1e-5)


@pytest.fixture
def sparse():
    """A piece of tissue on a lot of slightly noisy glass."""
    glass = np.median(phantom(0).image[map_tissue(phantom(0).image).glass], axis=0)
    pixels = (glass + np.random.default_rng(0).normal(0, 0.7, (1500, 2100, 1))).astype(np.uint8)
    pixels[500:884, 700:1148] = phantom(0).image
    return pixels


@pytest.mark.parametrize("make", [Detector.builtin, trained])
def test_a_slide_gives_the_same_rois_without_reading_its_glass(make, sparse, monkeypatch):
    detector = make()
    monkeypatch.setattr(slide_module, "MAX_FIELD_PIXELS", 0)
    tiling = detector.tiling(open_image(sparse), None, no_progress)
    read, areas = DetectorInput.read, []
    monkeypatch.setattr(
        DetectorInput, "read", lambda self, part: areas.append(part.at(1).size) or read(self, part)
    )
    found = tiling.detect(detector.settings, no_progress, None).mask
    assert 0 < sum(areas) < 0.3 * sparse[..., 0].size
    monkeypatch.setattr(covering, "touching", lambda _, window: np.ones(window.shape, bool))
    expected = tiling.detect(detector.settings, no_progress, None).mask
    assert np.count_nonzero(found != expected) < 0.005 * expected.sum()
