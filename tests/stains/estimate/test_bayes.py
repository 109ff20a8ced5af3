import numpy as np
import pytest

from histolens import fit_stains, open_image
from histolens.stains.estimate import bayes
from histolens.stains.estimate.spectrum import Spectrum, image_spectrum, patch_spectrum
from tests.data import data_files
from tests.stains.algorithm_one import algorithm_one
from tests.stains.restaining import degrees


@pytest.mark.parametrize(
    "given", [{}, {"beta": 100, "alpha": (3, 300), "gamma": (0.1, 100)}, {"beta": 1}]
)
@pytest.mark.parametrize("shape", [(97, 130), (5, 7)])
def test_published_equals_the_literal_algorithm(phantom, given, shape):
    rgb = phantom.image[200 : 200 + shape[0], 300 : 300 + shape[1]]
    vectors, _ = algorithm_one(rgb, **given)
    assert degrees(fit_stains(rgb, method="published", **given).vectors, vectors).max() < 0.1


@pytest.mark.parametrize("path", data_files("fields/he_*"))
def test_published_equals_the_literal_algorithm_on_real_fields(path):
    rgb = open_image(path).read()[100:228, 90:250]
    vectors, _ = algorithm_one(rgb)
    assert degrees(fit_stains(rgb, method="published").vectors, vectors).max() < 0.5


def test_published_concentrations_are_near_the_literal_ones(phantom):
    rgb = phantom.image[200:330, 300:420]
    _, expected = algorithm_one(rgb)
    found = fit_stains(rgb, method="published").separate(rgb)
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)


def test_the_joint_solve_reaches_the_fixed_point_of_the_published_updates(phantom, monkeypatch):
    spectrum = image_spectrum(-np.log10(phantom.image[200:300, 300:400] / 255))
    prior = np.array([(0.6, 0.8, 0), (0, 0.8, 0.6)])
    given = bayes.Hyperparameters(10, np.array([8, 18]), np.full(2, 2e4), prior)
    monkeypatch.setattr(bayes, "PUBLISHED_TOLERANCE", 1e-16)
    slow = bayes.infer_as_published(spectrum, given)
    assert degrees(slow, prior).min() > 0.5
    assert degrees(bayes.infer_to_convergence(spectrum, given), slow).max() < 0.1


def test_a_table_of_patches_holds_the_sums_of_their_pixels():
    patches = np.random.default_rng(0).random((9, 4, 4, 3), np.float32)
    table = patch_spectrum(patches)
    pooled = Spectrum.pooled([image_spectrum(patch) for patch in patches])
    pixels = patches.reshape(-1, 3)
    np.testing.assert_allclose(table.moments.sum(0), pixels.T @ pixels, rtol=1e-4)
    rough = [np.tensordot(each.roughness, each.moments, 1) for each in (table, pooled)]
    np.testing.assert_allclose(*rough, rtol=1e-3, atol=1e-3)


def test_beta_is_the_precision_of_the_noise():
    rng = np.random.default_rng(0)
    vectors = np.array([(0.6, 0.8, 0), (0, 0.8, 0.6)])
    density = rng.random((100, 100, 2)) @ vectors + rng.normal(0, 0.02, (100, 100, 3))
    beta, _ = bayes.estimate_precisions(image_spectrum(density), vectors)
    assert beta == pytest.approx(1 / 0.02**2, rel=0.05)
