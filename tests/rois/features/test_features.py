from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from histolens import Window, open_image
from histolens.common.progress import no_progress
from histolens.rois.decision import guided_filter
from histolens.rois.detector_input import DetectorInput
from histolens.rois.features import texture
from histolens.rois.features.standard import Features, standard_features
from histolens.rois.map_grids import regrid
from histolens.rois.network import fit_network
from tests.rois.detectors import phantom


def features_of(image):
    detector_input = DetectorInput.of(open_image(image), 1.0)
    return standard_features(detector_input, detector_input.cells, no_progress)


@given(st.integers(-20, 60), st.integers(-20, 60), st.sampled_from([1, 1.5, 2, 4]))
def test_enlarging_a_map_is_linear_interpolation(top, left, downsample):
    values = np.random.default_rng(0).random((9, 12), np.float32)
    source, target = Window(2, 3, 11, 15, 4), Window(top, left, top + 14, left + 9, downsample)
    centres = (np.mgrid[target.slices] + 0.5) * downsample / 4 - 0.5 - np.reshape([2, 3], (2, 1, 1))
    expected = map_coordinates(values, centres, order=1, mode="nearest")
    np.testing.assert_allclose(regrid(values, source, target), expected, atol=0.02)


@pytest.mark.parametrize("factor", [2, 3, 4, 7, 8])
def test_shrinking_a_map_loses_no_hairline(factor):
    for row in range(factor):
        values = np.zeros((4 * factor,) * 2, np.float32)
        values[factor + row] = 1
        source = Window.whole(values.shape)
        expected = values.reshape(4, factor, 4, factor).mean(axis=(1, 3))
        np.testing.assert_allclose(regrid(values, source, source.at(factor)), expected, atol=1e-6)


def test_curvatures_are_the_eigenvalues_of_the_hessian():
    down, across = np.mgrid[-4:5, -4:5].astype(np.float32)
    low, high = texture.curvatures(3 * across**2 - down**2 + 2 * across * down)
    # Sobel's kernels have a gain of 4.
    assert [low[4, 4], high[4, 4]] == pytest.approx(4 * np.linalg.eigvalsh([[6, 2], [2, -2]]))


def test_features_do_not_depend_on_which_way_up_the_tissue_lies():
    detector_input = DetectorInput.of(open_image(phantom(0).image), 1.0)
    turned = replace(detector_input, slide=open_image(np.rot90(phantom(0).image)))
    first, second = (
        standard_features(each, each.cells, no_progress) for each in (detector_input, turned)
    )
    for ours, theirs in zip(first.levels, second.levels, strict=True):
        np.testing.assert_allclose(np.rot90(ours, axes=(1, 2)), theirs, atol=0.01)


def test_training_and_detection_see_the_same_features():
    features = features_of(phantom(0).image)
    matrix = np.random.default_rng(0).normal(size=(features.count, 3)).astype(np.float32)
    sampled = features.at(np.arange(features.window.size)) @ matrix + 1
    projected = features.projected(matrix, np.ones(3, np.float32))
    np.testing.assert_allclose(projected.reshape(-1, 3), sampled, atol=1e-3)


def test_the_network_learns_what_no_linear_model_can():
    planes = np.random.default_rng(0).normal(5, 3, (2, 60, 60)).astype(np.float32)
    exclusive_or = (planes[0] > 5) ^ (planes[1] > 5)
    targets = exclusive_or.ravel().astype(np.float32)
    network = fit_network(
        planes.reshape(2, -1).T,
        np.eye(2, dtype=bool)[targets.astype(int)],
        np.ones(3600),
        0,
        no_progress,
    )
    logits = network.logits(Features(Window(0, 0, 60, 60), [planes]))
    assert ((logits > 0) == exclusive_or).mean() > 0.95


def test_smoothing_removes_noise_and_keeps_edges():
    grey = np.tile(np.repeat(np.uint8([60, 220]), 30), (40, 1))
    clean = (grey > 100).astype(np.float32)
    noisy = clean + np.random.default_rng(0).normal(0, 0.2, grey.shape).astype(np.float32)
    assert np.abs(guided_filter([noisy], grey, 4)[0] - clean).max() < 0.15
