import numpy as np
import pytest

from histolens import Cancelled, HistoLensError, Window, fit_stains, open_image
from histolens.stains import fit_reference, plan_normalization
from histolens.stains.stain_parameters import METHODS
from tests.benchmarks.large_slides import large_slide
from tests.data import data_files
from tests.stains.restaining import degrees, is_sound


@pytest.fixture(scope="module")
def slide(phantom, tmp_path_factory):
    path = tmp_path_factory.mktemp("stains") / "slide.tif"
    with open_image(large_slide(path, (20_000, 30_000), [phantom.image])) as opened:
        yield opened


def test_a_slide_has_the_model_of_its_tissue_on_every_run(slide, phantom):
    model = fit_stains(slide)
    assert model == fit_stains(slide.path)
    assert degrees(model.vectors, fit_stains(phantom.image).vectors).max() < 3
    assert not model.warnings
    assert fit_reference(slide).vectors.tolist() == model.vectors.tolist()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("side", [600, 9000])
def test_an_area_of_a_slide_can_be_fitted(slide, method, side):
    corners = np.array([(0, 0), (0, side), (side, side // 2)]) + np.array([9000, 12_000])
    assert is_sound(fit_stains(slide, method=method, area=corners).vectors)


def test_normalized_levels_agree(slide, reference):
    operation = plan_normalization(fit_stains(slide), reference).operation
    window = Window(9216, 14_336, 10_240, 15_360)
    shifts = [
        slide.apply(operation, level).mean((0, 1)) - slide.read(level).mean((0, 1))
        for level in map(window.at, (1, 4, 16))
    ]
    assert abs(np.diff(shifts, axis=0)).max() < 1


def test_a_fit_can_be_cancelled(slide):
    def progress(fraction, message):
        if fraction > 0.3:
            raise Cancelled

    with pytest.raises(Cancelled):
        fit_stains(slide, progress=progress)


def test_a_slide_is_not_separated_into_one_array(slide, reference):
    with pytest.raises(HistoLensError, match="whole slide"):
        reference.separate(slide)


@pytest.mark.parametrize("path", data_files("slides/*.svs"))
def test_real_slides_give_sound_vectors(path):
    model = fit_stains(path)
    assert is_sound(model.vectors) and not model.warnings
