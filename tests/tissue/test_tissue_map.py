import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from histolens import Window, detect_rois, fit_stains, map_tissue, open_image
from histolens.annotations import measure_rois
from histolens.slides.phantom import he_phantom
from histolens.tissue.folds import traced_folds
from tests.benchmarks.large_slides import large_slide
from tests.data import DATA, data_files, needs_data
from tests.stains import restaining as make
from tests.tissue.marking import dice, with_fold


@pytest.fixture(scope="module")
def phantom():
    return he_phantom((512, 640))


@pytest.fixture(scope="module")
def colon():
    return open_image(sorted(DATA.glob("roi/glas/images/*"))[7]).read()


def test_tissue_is_the_section_and_its_area_is_counted(phantom):
    found = map_tissue(open_image(phantom.image, pixel_size_um=0.5))
    assert dice(found.tissue, phantom.tissue) > 0.99
    assert dice(found.glass, ~phantom.tissue) > 0.93
    assert found.area_px == found.tissue.sum()
    assert found.area_mm2 == pytest.approx(phantom.tissue.sum() * 0.0005**2, rel=0.01)
    assert map_tissue(phantom.image).area_mm2 is None


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3))),
    st.integers(1, 20),
)
@pytest.mark.filterwarnings("error")
def test_each_pixel_of_any_picture_is_of_one_kind(cells, zoom):
    rgb = (cells | 64).repeat(zoom, 0).repeat(zoom, 1)
    found = map_tissue(rgb)
    kinds = [found.glass, found.tissue, found.ink, found.folds, found.unscanned]
    assert np.array_equal(np.sum(kinds, axis=0), np.ones(rgb.shape[:2]))
    assert not (found.inside_ink() & ~found.tissue).any()


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("pen", make.PENS)
def test_ink_is_found_and_never_measured(phantom, pen, opaque):
    marked = make.with_pen(phantom.image, make.PENS[pen], np.random.default_rng(1), opaque)
    cover = abs(marked.astype(int) - phantom.image).max(2) > 10
    ink = map_tissue(marked).ink
    assert ink[cover].mean() > 0.97 and ink[~cover].mean() < 0.05
    model, everything = fit_stains(marked), np.ones(cover.shape, bool)
    assert not model.separate(marked)[ink].any()
    expected = model.separate(phantom.image)[~ink].mean(0)
    assert measure_rois(marked, everything).values[0, [3, 5]] == pytest.approx(expected, abs=0.005)


@needs_data
@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("pen", ["navy", "purple", "green", "red"])
def test_ink_on_a_colon_field_is_never_roi(colon, pen, opaque):
    marked = make.with_pen(colon, make.PENS[pen], np.random.default_rng(2), opaque)
    cover = abs(marked.astype(int) - colon).max(2) > 10
    assert detect_rois(marked).mask[cover].mean() < 0.02


@needs_data
def test_an_roi_wholly_under_ink_has_no_stain_figures():
    rgb = open_image(DATA / "fields" / "he_pen_green.png").read()
    roi = np.zeros(rgb.shape[:2], bool)
    roi[150:240, 100:400] = True
    assert np.isnan(measure_rois(rgb, roi).values[0, [3, 5]]).all()


def test_a_fold_is_found_and_not_proposed(phantom):
    rgb, band = with_fold(phantom.image, np.random.default_rng(0))
    band &= phantom.tissue
    assert map_tissue(rgb).folds[band].mean() > 0.9
    assert detect_rois(rgb).mask[band].mean() < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_band_of_double_density_is_traced_at_any_angle_and_a_ring_is_not(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((150, 200)) - np.reshape((75, 100), (2, 1, 1))
    turn, nothing = rng.uniform(0, np.pi), np.zeros(rows.shape, bool)
    across = rows * np.cos(turn) + columns * np.sin(turn)
    ring = abs(np.hypot(rows, columns) - 30) < 6
    single = np.float32(rng.lognormal(0, 0.25, (*rows.shape, 1)) * (0.2, 0.4, 0.2))
    found = traced_folds(single * np.float32(1 + (abs(across) < 6))[..., None], nothing)
    assert found[abs(across) < 5].mean() > 0.9 and not found[abs(across) > 14].any()
    assert not traced_folds(single * np.float32(1 + ring)[..., None], nothing).any()


@pytest.mark.parametrize("path", data_files("scanner-pairs/mitos/case11_*"))
def test_a_real_fold_is_found(path):
    folds = map_tissue(path).folds
    fold, nest = (np.multiply(folds.shape, at).astype(int) for at in ((0.48, 0.12), (0.75, 0.65)))
    assert folds[*fold] and not folds[*nest]


@pytest.mark.parametrize(
    "path",
    data_files("fields/ihc*")
    + data_files("special-stains/*")
    + data_files("roi/glas/images/*")[::4],
)
def test_clean_fields_have_no_artefacts(path):
    found = map_tissue(path)
    assert (found.tissue | found.glass).all() and found.tissue.mean() > 0.3


@pytest.mark.parametrize("tiles", [np.s_[:100], np.s_[128:256, 256:512], np.s_[:200, :300]])
def test_black_fill_is_unscanned_and_holds_no_stain(phantom, tiles):
    rgb = phantom.image.copy()
    rgb[tiles] = 0
    black, found = ~rgb.any(2), map_tissue(rgb)
    assert found.unscanned[black].all() and found.unscanned[~black].mean() < 0.02
    amounts = fit_stains(rgb).separate(rgb)
    assert not amounts[black].any() and amounts.max() < 2.5


@needs_data
def test_black_fill_does_not_raise_the_mean():
    path = DATA / "cases" / "black_fill.ome.tif"
    rgb = open_image(path).read()
    inside = rgb.any(2)
    expected = fit_stains(path).unmix(rgb[inside]).mean(0)
    assert measure_rois(path, np.ones_like(inside)).values[0, [3, 5]] == pytest.approx(
        expected, abs=0.01
    )


@needs_data
def test_glass_holds_no_stain_under_an_eyepiece_and_fat_is_tissue():
    path = DATA / "cases" / "eyepiece_fat.jpg"
    clear = cv2.imread(DATA / "cases" / "eyepiece_fat_glass.png", 0) > 0
    clear &= np.hypot(*(np.indices(clear.shape).T - (300, 400)).T) < 275
    found, amounts = map_tissue(path), fit_stains(path).separate(path)
    assert np.percentile(abs(amounts[clear]).max(1), 99) < 0.04
    assert found.unscanned[open_image(path).read().max(2) < 40].mean() > 0.99
    assert found.tissue[clear].mean() > 0.9


@pytest.mark.parametrize("centre", [(0.5, 0.5), (0.3, 0.7)])
def test_uneven_light_is_evened(phantom, centre):
    pieces = (
        phantom.concentrations
        * (cv2.resize(np.eye(2)[np.indices((6, 8)).sum(0) % 2, 0], (640, 512), interpolation=0))[
            ..., None
        ]
    )
    even = make.stained(pieces, phantom.vectors, phantom.white, 1)
    rows, columns = np.indices(even.shape[:2]) / np.reshape(even.shape[:2], (2, 1, 1))
    light = 1 - 0.45 * ((rows - centre[0]) ** 2 + (columns - centre[1]) ** 2)
    uneven = np.rint(even * light[..., None]).astype(np.uint8)
    assert abs(fit_stains(uneven).separate(uneven) - fit_stains(even).separate(even)).mean() < 0.01


def test_tissue_that_thickens_is_not_taken_for_shade(phantom):
    ramp = np.linspace(0.1, 0.5, 640)[:, None] * (0.3, 1)
    rgb = make.stained(phantom.concentrations + ramp, phantom.vectors, noise=1)
    assert map_tissue(rgb).artefacts.gain is None


@needs_data
def test_real_fat_is_tissue_and_bare_glass_is_not():
    assert map_tissue(DATA / "fields" / "he_fat_mostly_background.png").tissue.mean() > 0.9
    assert map_tissue(DATA / "fields" / "background_only.png").tissue.mean() < 0.002


@given(st.integers(0, 400), st.integers(0, 500), st.sampled_from([1, 2, 4]))
def test_a_tile_is_a_part_of_the_whole(phantom, top, left, downsample):
    marked = make.with_margin(
        make.with_pen(phantom.image, make.PENS["blue"], np.random.default_rng(0))
    )
    slide = open_image(marked)
    operation, tile = (
        fit_stains(slide).separation(),
        Window(top, left, top + 100, left + 100).at(downsample),
    )
    whole = slide.apply(operation, slide.window(downsample))
    np.testing.assert_allclose(slide.apply(operation, tile), whole[tile.slices], atol=1e-5)


def test_a_slide_is_mapped_on_a_stated_grid(phantom, tmp_path):
    slide = open_image(large_slide(tmp_path / "a.tif", (20_000, 30_000), [phantom.image]))
    found = map_tissue(slide)
    assert found.tissue.shape == found.window.shape == slide.window(16).shape
    assert found is map_tissue(slide) and not found.ink.any() and not found.folds.any()


def slide_label(paper):
    rgb = np.full((400, 520, 3), paper, np.uint8)
    for line, text in enumerate(["S24-01833 A2", "H&E level 3", "2026-03-04"]):
        cv2.putText(rgb, text, (20, 60 + 55 * line), 0, 1.5, (25, 25, 30), 3, cv2.LINE_AA)
    rgb[240:360, 30:480][:, np.random.default_rng(0).random(150).repeat(3) < 0.5] = 20
    return rgb


@pytest.mark.parametrize(
    "picture", ["chelsea", "astronaut", "coffee", (240, 238, 232), (240, 225, 130), (235, 180, 200)]
)
def test_a_label_or_a_photograph_has_no_tissue_and_no_roi(picture):
    rgb = getattr(skimage.data, picture)() if isinstance(picture, str) else slide_label(picture)
    found = detect_rois(rgb)
    assert not found.mask.any() and found.warnings
    assert not map_tissue(rgb).tissue.any()


@pytest.mark.parametrize("glass", [(250, 250, 250), (243, 241, 244), (214, 219, 212)])
@pytest.mark.parametrize("tint", [(0.9, 0.6, 0.8), (0.99, 0.93, 0.97), (0.9, 0.9, 0.9)])
def test_tissue_tiles_keep_even_faint_tissue(glass, tint):
    image = np.full((600, 900, 3), glass, np.uint8)
    image[:, 800:] = 255
    image[220:260, 420:460] = np.multiply(glass, tint)
    assert map_tissue(image).tiles(Window.whole(image.shape, 2), 100) == [
        Window(100, 200, 200, 300, 2)
    ]


def test_tissue_tiles_keep_all_of_a_field_without_glass():
    assert (
        len(
            map_tissue(np.full((200, 200, 3), (240, 222, 236), np.uint8)).tiles(
                Window(0, 0, 200, 200), 50
            )
        )
        == 16
    )


@needs_data
def test_pen_is_ink_where_it_thins_out_and_where_it_draws_small_rings():
    assert map_tissue(DATA / "fields" / "he_pen_green.png").ink[:200].mean() > 0.99
    slide = open_image(DATA / "fields" / "he_slide_thumbnail_three_pens.png")
    middle = np.s_[150:420, 100:430]
    red = slide.read()[*middle, 0]
    ink = map_tissue(slide).ink[middle]
    assert ink[red < 120].mean() > 0.97 and ink[red > 170].mean() < 0.3
