"""On a file with an ICC profile, copied and pasted stains give QuPath's concentrations."""

import json

import numpy as np
import pytest

import histolens as hl
from histolens.plugin.display.rendering import RecentlyRead
from histolens.slides.phantom import he_phantom
from histolens.stains import fit_with_settings, from_qupath, to_qupath
from tests.slides.files import save, wide_gamut_profile, write_pyramid

STORED = he_phantom((384, 384)).image


def qupath_concentrations(line, stored):
    """QuPath's colour deconvolution, written out."""
    fields = json.loads(line[line.index("{") : line.rindex("}") + 1])
    first, second, white = (
        np.array(fields[key].split(), float) for key in ("Values 1", "Values 2", "Background")
    )
    rows = np.array([first, second, np.cross(first, second)])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    density = np.maximum(-np.log10(np.maximum(stored, 1) / white), 0)
    return (density @ np.linalg.inv(rows))[..., :2]


@pytest.fixture(params=["png", "tif"])
def slide(request, tmp_path):
    if request.param == "png":
        return hl.open_image(save(tmp_path / "a.png", STORED, icc_profile=wide_gamut_profile()))
    return hl.open_image(write_pyramid(tmp_path / "a.tif", STORED, iccprofile=wide_gamut_profile()))


def test_pasted_stains(slide):
    line = to_qupath(hl.fit_stains(STORED))
    model = fit_with_settings(slide, from_qupath(line))
    expected = qupath_concentrations(line, STORED)
    np.testing.assert_allclose(model.separate(slide), expected, atol=1e-4)
    shown = RecentlyRead(slide).apply(model.separation(), slide.window())
    np.testing.assert_allclose(shown, expected, atol=1e-4)
    np.testing.assert_allclose(qupath_concentrations(to_qupath(model), STORED), expected, atol=1e-4)


@pytest.mark.parametrize(("method", "tolerance"), [("macenko", 1e-4), ("bayes", 0.02)])
def test_copied_stains(slide, method, tolerance):
    model = hl.StainModel.from_bytes(hl.fit_stains(slide, method=method).to_bytes(), "profile")
    ours, theirs = model.separate(slide), qupath_concentrations(to_qupath(model), STORED)
    assert np.abs(ours - theirs).mean() < tolerance
    np.testing.assert_allclose(ours.mean(axis=(0, 1)), theirs.mean(axis=(0, 1)), rtol=0.01)


def test_carried_stains_are_those_of_the_stored_pixels(slide):
    carried, direct = hl.fit_stains(slide).as_stored, hl.fit_stains(STORED)
    cosines = (np.array(carried.vectors) * direct.vectors).sum(axis=1)
    assert np.degrees(np.arccos(cosines)).max() < 4
    np.testing.assert_allclose(carried.white, direct.white, atol=1)


def test_other_pixels_are_separated_in_srgb(slide):
    rgb = slide.read()
    assert hl.fit_stains(rgb).as_stored is None
    np.testing.assert_allclose(
        hl.fit_stains(slide).separate(rgb), hl.fit_stains(rgb).separate(rgb), atol=1e-5
    )
