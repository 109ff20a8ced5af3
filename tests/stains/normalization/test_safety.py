"""What no map may do, whatever the image and the reference."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2lab

from histolens import StainModel, fit_stains, normalize, open_image
from histolens.slides.phantom import he_phantom
from histolens.stains import plan_normalization
from histolens.stains.sets import STANDARD_SETS
from tests.data import DATA, data_files, needs_data
from tests.stains import restaining as make

DEPTHS = st.sampled_from([0.25, 0.5, 1, 2])
STAININGS = st.tuples(DEPTHS, DEPTHS, st.integers(0, 4))
LUMINANCE = np.array([0.299, 0.587, 0.114])


@cache
def model(stains, first, second, seed):
    rng = np.random.default_rng(seed)
    vectors = make.unit(abs(STANDARD_SETS[stains].vectors + rng.normal(0, 0.05, (2, 3))))
    if stains == "H&E":
        vectors = make.random_vectors(rng)
    rgb = make.stained(amounts(stains, seed) * (first, second), vectors, make.LAMPS[seed], 1)
    return fit_stains(rgb, stains).model_copy(update={"other_stain_set": None})


@cache
def amounts(stains, seed):
    phantom = he_phantom((256, 256), seed)
    if stains == "H&E":
        return phantom.concentrations
    nuclei = phantom.concentrations[..., :1]
    return nuclei * np.where(phantom.roi[..., None], (0.15, 1), (0.7, 0))


def mapped(stains, source, reference, pixels):
    """The two models, and the colours of (count, 2) amounts before and after."""
    source, reference = model(stains, *source), model(stains, *reference)
    before = make.stained(pixels, source.prior_vectors, source.white)[None]
    if None in [stain.typical_density for stain in reference.stains]:
        reference = model(stains, 1, 1, 0)
    recolour = plan_normalization(source, reference).operation.function
    glass = recolour(np.array([[source.white]], np.uint8), 1)[0, 0]
    return reference, before[0], recolour(before, 1)[0], glass


def mixtures(shares, depths):
    return np.array([(share * depth, (1 - share) * depth) for share in shares for depth in depths])


@given(st.sampled_from(["H&E", "H-DAB"]), STAININGS, STAININGS)
def test_stained_tissue_never_becomes_as_light_as_glass(stains, source, reference):
    pixels = mixtures(np.linspace(0, 1, 11), np.geomspace(0.08, 2, 12))
    _, _, after, glass = mapped(stains, source, reference, pixels)
    assert (after <= glass).all()
    assert (after @ LUMINANCE < glass @ LUMINANCE - 8).all()


@given(st.sampled_from([("H&E", 0.75), ("H-DAB", 0.65)]), STAININGS, STAININGS)
def test_a_pixel_keeps_the_stain_that_it_mostly_holds(case, source, reference):
    stains, mostly = case
    pixels = mixtures([0, 0.1, 1 - mostly, mostly, 0.9, 1], np.geomspace(0.15, 1.2, 8))
    reference, before, after, glass = mapped(stains, source, reference, pixels)
    found = np.log10(glass / np.maximum(after, 1)) @ np.linalg.pinv(reference.prior_vectors)
    same = found.argmax(1) == pixels.argmax(1)
    # The dark parts of an immunostain keep their own colours, so their own vectors tell.
    own = model(stains, *source)
    found = np.log10(own.white / np.maximum(after, 1)) @ np.linalg.pinv(own.prior_vectors)
    is_dark = (before @ LUMINANCE < 110) & (stains == "H-DAB")
    assert (same | (is_dark & (found.argmax(1) == pixels.argmax(1)))).all()


@pytest.mark.parametrize("reference", data_files("fields/ihc*"))
@pytest.mark.parametrize("path", data_files("ki67-camera/case[23]_1.jpg"))
def test_ki67_nuclei_stay_what_they_are(path, reference):
    rgb, source = open_image(path).read(), fit_stains(path, "H-DAB")
    counterstain, dab = np.moveaxis(source.separate(rgb), 2, 0)
    result = normalize(rgb, reference).astype(float)
    glass = np.median(result[counterstain + dab < 0.02] @ LUMINANCE)
    assert np.percentile(result[(counterstain > 0.12) & (dab < 0.03)] @ LUMINANCE, 99) < glass - 8
    red, _, blue = result[(dab > 0.3) & (rgb @ LUMINANCE < 80)].T
    assert np.mean(red > blue) > 0.95


def hue_of_nuclei(rgb):
    red = rgb[..., 0]
    _, a, b = rgb2lab(rgb[red <= np.percentile(red, 10)].mean(0) / 255)
    return np.degrees(np.arctan2(b, a))


@needs_data
@pytest.mark.parametrize("name", ["overstained_haematoxylin", "faded_warwick_source"])
def test_nuclei_take_the_hue_of_the_references(name):
    reference = open_image(DATA / "fields" / "he_vahadane_he.png").read()
    ours, theirs = map(
        hue_of_nuclei, (normalize(DATA / "fields" / f"he_{name}.png", reference), reference)
    )
    assert abs(ours - theirs) < 8


@needs_data
def test_dark_nuclei_are_not_in_the_eosin_picture():
    rgb = open_image(DATA / "fields" / "he_overstained_haematoxylin.png").read()
    eosin, nuclei = (
        fit_stains(rgb).separate(rgb)[..., 1],
        rgb[..., 0] < np.percentile(rgb[..., 0], 25),
    )
    assert eosin[nuclei].mean() < eosin[~nuclei].mean()


def test_a_version_1_profile_opens_and_normalizes(phantom):
    path = Path(__file__).with_name("released-profile.json")
    stored, profile = json.loads(path.read_bytes()), StainModel.load(path)
    assert stored["format_version"] == 1 and stored["pens"]
    assert profile.vectors.tolist() == [stain["vector"] for stain in stored["stains"]]
    other = make.stained(
        0.6 * phantom.concentrations, make.random_vectors(np.random.default_rng(1)), make.LAMPS[1]
    )
    assert abs(normalize(other, path).astype(int) - phantom.image).mean() < 3
