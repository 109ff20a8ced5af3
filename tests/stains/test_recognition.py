import numpy as np
import pytest

from histolens import HistoLensError, detect_cells, fit_stains, normalize, open_image
from histolens.annotations import measure_rois
from histolens.stains import StainSettings, fit_reference, likely_staining, recognise_staining
from histolens.stains.sets import H_DAB, STANDARD_SETS
from tests.cells.immunostain import immunostain
from tests.data import DATA, data_files, needs_data
from tests.stains import restaining as make

OTHERS = {
    "special-stains/tri*": "Trichrome",
    "special-stains/sil*": "Silver",
    "cases/red_*": "H-AEC",
}
KNOWN = OTHERS | {"fields/ihc*": "H-DAB", "ki67-camera/*": "H-DAB", "special-stains/he*": "H&E"}


def cases(patterns):
    return [
        pytest.param(*each.values, staining, id=each.id, marks=each.marks)
        for pattern, staining in patterns.items()
        for each in data_files(pattern)
    ]


@pytest.mark.parametrize(("path", "staining"), cases(KNOWN))
def test_real_stainings_are_recognised(path, staining):
    assert recognise_staining(path) == staining


@needs_data
def test_no_real_h_and_e_is_taken_for_another_staining():
    patterns = ["fields/[bhp]*", "pen/images/*", "nuclei/[mnt]*/images/*", "roi/*/images/*"]
    paths = [path for pattern in patterns for path in DATA.glob(pattern)]
    assert [path.name for path in paths if recognise_staining(path) not in ("H&E", None)] == []


@pytest.mark.parametrize(("path", "staining"), cases(OTHERS))
def test_other_stainings_are_neither_recoloured_nor_a_reference(phantom, path, staining):
    dab = make.stained(phantom.concentrations, H_DAB.vectors, noise=1)
    for ordinary, name in (phantom.image, "H&E"), (dab, "H-DAB"):
        with pytest.raises(HistoLensError, match=staining):
            normalize(path, ordinary)
        with pytest.raises(HistoLensError, match=f"{staining}|same stains"):
            normalize(ordinary, path)
        with pytest.raises(HistoLensError, match=staining):
            fit_reference(path, StainSettings(stains=name))


@pytest.mark.parametrize("name", ["H-AEC", "H-PAS", "Trichrome"])
def test_each_named_set_is_separated(phantom, name):
    rgb = make.stained(phantom.concentrations, STANDARD_SETS[name].vectors, noise=1)
    model = fit_stains(rgb, name.lower())
    assert model.names == STANDARD_SETS[name].names
    assert abs(model.separate(rgb) - phantom.concentrations).mean() < 0.025


def test_measuring_uses_the_recognised_staining(phantom):
    dab = make.stained(phantom.concentrations, H_DAB.vectors, noise=1)
    table = measure_rois(dab, np.ones_like(phantom.roi))
    assert table.stains == ("Hematoxylin", "DAB")
    assert table.values[0, 5] == pytest.approx(phantom.concentrations[..., 1].mean(), abs=0.02)


@pytest.mark.parametrize("stains", ["H&E", "auto"])
def test_an_odd_image_is_left_out_of_a_pool(phantom, stains):
    dab = make.stained(phantom.concentrations, H_DAB.vectors, noise=1)
    pooled = fit_stains([dab, phantom.image, phantom.image], stains)
    assert pooled.other_stain_set is None and "Left out" in pooled.warnings[0]
    assert make.degrees(pooled.vectors, fit_stains(phantom.image).vectors).max() < 0.2


@pytest.mark.parametrize(("dab", "staining"), [(0, None), (0.55, "H-DAB")])
def test_weak_dab_over_hematoxylin_is_recognised(dab, staining):
    rgb = immunostain(dab=dab, hematoxylin=0.8).rgb
    assert recognise_staining(rgb) == staining


@pytest.mark.parametrize(
    "path", data_files("scanner-pairs/mitos/*_aperio.png") + data_files("fields/he_overstained*")
)
@pytest.mark.parametrize("side", [128, 224])
def test_no_tile_of_a_red_or_dark_h_and_e_is_taken_for_trichrome(path, side):
    slide = open_image(path)
    tiles = [slide.read(tile) for tile in slide.window().tiles(side)]
    assert set(map(recognise_staining, tiles)) <= {"H&E", None}


@needs_data
@pytest.mark.parametrize(
    ("pattern", "staining"),
    [
        ("nuclei/tnbc/images/*", "H&E"),
        ("nuclei/shidc/images/*", "H-DAB"),
        ("fields/he_*", "H&E"),
        ("pen/images/*", "H&E"),
    ],
)
def test_pale_fields_are_taken_for_what_they_are(pattern, staining):
    assert {likely_staining(path) for path in DATA.glob(pattern)} == {staining}


def test_every_tool_takes_a_negative_immunostain_for_one(phantom):
    rgb = immunostain(dab=0, hematoxylin=0.8).rgb
    assert fit_stains(rgb, "auto").stain_set == detect_cells(rgb).stains.name == "H-DAB"
    assert measure_rois(rgb, np.ones(rgb.shape[:2], bool)).stains == ("Hematoxylin", "DAB")
    assert normalize(rgb, phantom.image).shape == rgb.shape
