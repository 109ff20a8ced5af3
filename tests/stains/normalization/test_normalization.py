import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histolens import HistoLensError, fit_stains, normalize, open_image
from histolens.stains import (
    StainSettings,
    colour_histograms,
    fit_reference,
    load_reference,
    plan_normalization,
)
from histolens.stains.sets import H_DAB
from tests.data import DATA, data_files, needs_data
from tests.stains import restaining as make


def difference(first, second):
    return abs(first.astype(int) - second)


@pytest.mark.parametrize("path", data_files("fields/he_[bdfopstv]*") + data_files("fields/ihc*png"))
def test_a_real_field_normalized_to_itself_is_unchanged(path):
    assert difference(normalize(path, path), open_image(path).read()).max() <= 1


@pytest.mark.parametrize("depth", [(0.5, 0.5), (1, 1), (1.5, 0.7), (0.7, 1.6)])
@pytest.mark.parametrize("seed", range(3))
def test_another_staining_of_the_same_tissue_is_undone(phantom, depth, seed):
    vectors = make.random_vectors(np.random.default_rng(seed))
    other = make.stained(phantom.concentrations * depth, vectors, make.LAMPS[seed + 1])
    assert difference(other, phantom.image).mean() > 4
    assert difference(normalize(other, phantom.image), phantom.image).mean() < 2


@pytest.mark.parametrize("name", make.blank_images())
def test_an_image_without_tissue_is_left_alone(reference, name):
    rgb = make.blank_images()[name]
    np.testing.assert_array_equal(normalize(rgb, reference), rgb)


def test_glass_beside_faded_tissue_stays_smooth_glass(phantom, reference):
    faded = make.stained(0.35 * phantom.concentrations, phantom.vectors, (238, 232, 215), noise=1.5)
    glass = normalize(faded, reference)[phantom.concentrations.sum(2) == 0]
    assert glass.mean(0) == pytest.approx(reference.white, abs=2)
    assert glass.std(0).max() < 3


@pytest.mark.parametrize("present", [0, 1])
def test_a_missing_stain_is_not_added(phantom, reference, present):
    rgb = make.stained(
        phantom.concentrations * np.eye(2)[present], phantom.vectors, phantom.white, 1
    )
    plan = plan_normalization(fit_stains(rgb), reference)
    amounts = reference.separate(plan.operation.function(rgb, 1))
    assert np.percentile(amounts[..., 1 - present], 99.9) < 0.06
    assert plan.gains[1 - present] == 1 and "none is added" in plan.warnings[0]


@needs_data
def test_colloid_gains_no_nuclei():
    reference = fit_reference(DATA / "fields" / "he_vahadane_he.png")
    result = normalize(DATA / "fields" / "he_eosin_only_few_nuclei.png", reference)
    assert (reference.separate(result)[..., 0] > 0.3).mean() < 0.001


@pytest.mark.parametrize("transparent", [False, True])
@pytest.mark.parametrize("depth", [0.5, 2])
def test_margins_stay_margins_and_change_nothing(phantom, reference, transparent, depth):
    rgb = make.stained(depth * phantom.concentrations, phantom.vectors, (235, 230, 220), noise=1)
    result = normalize(make.with_margin(rgb, transparent), reference)
    assert difference(result[61:-23, 37:-150], normalize(rgb, reference)).max() == 0
    assert (result[:61] == 255 * transparent).all()


@pytest.mark.parametrize("pen", make.PENS)
def test_pen_keeps_its_colour(phantom, reference, pen):
    rgb = make.stained(0.5 * phantom.concentrations, phantom.vectors, phantom.white)
    rgb[100:140] = make.PENS[pen]
    assert difference(normalize(rgb, reference)[100:140], make.PENS[pen]).max() <= 12


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("pen", ["blue", "red", "purple"])
def test_pen_over_tissue_keeps_its_colour_and_the_tissue_does_not(phantom, reference, pen, opaque):
    rgb = make.stained(0.5 * phantom.concentrations, phantom.vectors, phantom.white, noise=1)
    marked = make.with_pen(rgb, make.PENS[pen], np.random.default_rng(0), opaque)
    cover, result = difference(marked, rgb).max(2), normalize(marked, reference)
    assert np.median(difference(result, marked).max(2)[cover > 0]) == 0
    assert difference(result, normalize(rgb, reference))[cover == 0].mean() < 1.5


def test_a_fold_is_normalized_with_the_tissue(phantom, reference):
    folded = phantom.concentrations.copy()
    folded[200:250] += 3 * folded.mean((0, 1))
    rgb = make.stained(folded, phantom.vectors, phantom.white, 1)
    assert difference(normalize(rgb, reference), rgb)[205:245].mean() > 5


@pytest.mark.parametrize("pen", [None, "blue"])
@pytest.mark.parametrize("smoothing", [{}, {"beta": 1, "alpha": 300}])
def test_a_full_model_gives_the_same_pixels(phantom, reference, pen, smoothing):
    rng = np.random.default_rng(0)
    rgb = make.with_pen(phantom.image, make.PENS[pen], rng) if pen else phantom.image
    operation = plan_normalization(fit_stains(rgb, **smoothing), reference).operation
    slide = open_image(rgb)
    np.testing.assert_array_equal(slide.apply(operation, slide.window()), normalize(rgb, reference))


@given(st.floats(0, 1), st.integers(0, 2**16))
def test_each_pixel_depends_only_on_itself(phantom, reference, strength, seed):
    rng = np.random.default_rng(seed)
    model = fit_stains(make.with_pen(phantom.image[:128, 200:328], make.PENS["green"], rng))
    operation = plan_normalization(model, reference, strength).operation
    rgb = rng.integers(0, 256, (3, 5, 3), np.uint8)
    alone = [[operation.function(pixel[None, None], 4)[0, 0] for pixel in row] for row in rgb]
    assert operation.halo == 0
    assert difference(operation.function(rgb, 1), alone).max() <= 1


def test_strength_moves_from_the_image_to_the_reference(phantom, reference):
    none, half, full = (normalize(phantom.image, reference, strength) for strength in (0, 0.5, 1))
    np.testing.assert_array_equal(none, phantom.image)
    assert difference(half, none).mean() == pytest.approx(
        difference(full, none).mean() / 2, rel=0.2
    )
    with pytest.raises(HistoLensError, match="between 0 and 1"):
        normalize(phantom.image, reference, 2)


def test_the_result_follows_the_separation(phantom, reference):
    results = [
        plan_normalization(fit_stains(phantom.image, gamma=gamma), reference).operation.function(
            phantom.image, 1
        )
        for gamma in (None, 100)
    ]
    assert difference(*results).max() > 3


def test_a_pooled_reference_lies_between_its_images(phantom):
    images = [make.stained(depth * phantom.concentrations, phantom.vectors) for depth in (0.6, 1.4)]
    pale, deep, pooled = (normalize(phantom.image, each).mean() for each in (*images, images))
    assert deep + 3 < pooled < pale - 3
    assert fit_reference(images).preview.name.endswith("and 1 more")


def test_unusable_references_are_refused_with_the_reason(phantom):
    eosin = make.stained(phantom.concentrations * (0, 1), phantom.vectors, noise=1)
    dab = make.stained(phantom.concentrations, H_DAB.vectors, noise=1)
    glass = make.blank_images()["glass"]
    for unusable, reason in [(glass, "glass"), (eosin, "no hematoxylin"), (dab, "H-DAB")]:
        with pytest.raises(HistoLensError, match=reason):
            fit_reference(unusable, StainSettings(stains="H&E"))
        with pytest.raises(HistoLensError, match=reason):
            normalize(phantom.image, unusable)
    with pytest.raises(HistoLensError, match="same stains"):
        plan_normalization(fit_stains(phantom.image), fit_stains(dab, "H-DAB"))
    with pytest.raises(HistoLensError, match="at least one"):
        fit_reference([])


def test_a_profile_stands_for_its_image(phantom, reference, tmp_path):
    reference.save(tmp_path / "Réf 1.JSON")
    assert load_reference(tmp_path / "Réf 1.JSON") == reference
    expected = normalize(phantom.image, reference)
    np.testing.assert_array_equal(normalize(phantom.image, tmp_path / "Réf 1.JSON"), expected)


def test_histograms_are_those_of_the_pixels(phantom, reference):
    operation = plan_normalization(fit_stains(phantom.image), reference).operation
    green = operation.function(phantom.image, 1)[..., 1]
    expected = np.histogram(green, 64, (0, 256))[0] / green.size
    np.testing.assert_allclose(colour_histograms(phantom.image, operation)[1], expected, atol=0.01)


def test_threads_and_forked_workers_agree(phantom, reference):
    images = [
        phantom.image,
        *(phantom.image[top : top + 224, 200:424] for top in range(0, 280, 40)),
    ]
    jobs = [(image, reference) for image in images]
    expected = [normalize(*job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(normalize, *zip(*jobs, strict=True)))
    with multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn").Pool(
        2
    ) as pool:
        forked = pool.starmap_async(normalize, jobs).get(60)
    for results in (threaded, forked):
        assert all(map(np.array_equal, results, expected))


@needs_data
def test_low_power_jpeg_tiles_of_nine_protocols_come_together():
    montage = open_image(DATA / "scanner-pairs" / "nine-protocols" / "block_A.jpg").read()
    for row in np.split(montage, 5):
        tiles = np.split(row, 9, axis=1)
        assert not any(fit_stains(tile).warnings for tile in tiles)
        before, after = (
            np.std([tile.mean((0, 1)) for tile in each], axis=0).mean()
            for each in (tiles, [normalize(tile, tiles[2]) for tile in tiles])
        )
        assert after < before / 2


def test_glass_is_not_turned_pink(phantom):
    tinged = make.stained(phantom.concentrations, phantom.vectors, (242, 231, 240))
    glass = normalize(phantom.image, tinged)[phantom.concentrations.sum(2) == 0]
    assert np.ptp(glass.mean(0)) < 5
