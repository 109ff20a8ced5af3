import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import color, data
from skimage.filters import rank

from histolens.rois.attention import itti
from histolens.rois.attention.entropy import ENTROPY_HALO, intensity_of, local_entropy
from histolens.rois.attention.regions import felzenszwalb_regions
from histolens.rois.evaluation.saliency_baselines import (
    achanta_baseline,
    achanta_saliency,
    itti_baseline,
)
from histolens.slides.geometry import Window

TISSUE = data.immunohistochemistry()


def peak_of(values):
    return np.array(np.unravel_index(values.argmax(), values.shape))


def bars(odd_colour=(200, 60, 60), odd_is_upright=False):
    """A grid of red bars on grey, in which the one at row 88, column 152 may differ."""
    image = np.full((256, 256, 3), 170, np.uint8)
    for row in range(24, 256, 32):
        for column in range(24, 256, 32):
            odd = (row, column) == (88, 152)
            up, along = (6, 1) if odd and odd_is_upright else (1, 6)
            colour = odd_colour if odd else (200, 60, 60)
            image[row - up : row + up, column - along : column + along] = colour
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("intensity", bars(odd_colour=(0, 0, 0))),
        ("colour", bars(odd_colour=(60, 60, 200))),
        ("orientation", bars(odd_is_upright=True)),
    ],
)
def test_the_odd_one_out_draws_attention(name, image):
    maps = itti.itti_maps(image)
    assert np.abs(peak_of(maps[name]) - (88, 152)).max() <= 6
    assert np.abs(peak_of(maps["itti"]) - (88, 152)).max() <= 6


def test_intensity_features_equal_a_literal_implementation():
    pyramid = [TISSUE.mean(axis=2) / 255]
    for _ in range(6):
        padded = np.pad(pyramid[-1], 1, "symmetric")
        patches = np.lib.stride_tricks.sliding_window_view(padded, (4, 4))[::2, ::2]
        pyramid.append((patches * np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64).sum(axis=(2, 3)))
    expected = []
    for centre, surround in [(0, 3), (0, 4), (1, 4), (1, 5), (2, 5), (2, 6)]:
        zoom = 2 ** (surround - centre)
        around = ndimage.zoom(pyramid[surround], zoom, order=1, mode="nearest", grid_mode=True)
        block = 2 ** (2 - centre)
        expected.append(abs(pyramid[centre] - around).reshape(128, block, 128, block).mean((1, 3)))
    np.testing.assert_allclose(itti.feature_maps(TISSUE)[0], expected, atol=1e-5)


@pytest.mark.parametrize("angle", itti.ANGLES)
def test_each_gabor_filter_prefers_its_own_stripes(angle):
    rows, columns = np.mgrid[:32, :32]
    up, right = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    stripes = np.cos((rows * right + columns * up) * np.pi / 2).astype(np.float32)
    assert max(itti.ANGLES, key=lambda each: itti.gabor_energy(stripes, each).mean()) == angle


@pytest.mark.parametrize(
    ("peaks", "factor"), [([4], 1 / 4), ([4, 1, 3], (1 - 2 / 4) ** 2 / 4), ([4, 4], 0), ([0], 0)]
)
def test_peak_promotion_worked_out_on_paper(peaks, factor):
    pieces = [np.pad(np.float32([[peak]]), 2) for peak in peaks]
    assert itti.peak_promotion(pieces) == itti.peak_promotion([np.hstack(pieces)]) == factor


def test_padded_tiles_equal_the_whole_image():
    image = np.tile(TISSUE, (2, 2, 1))[:901, 30:]
    whole, bounds = itti.itti_maps(image), Window.whole(image.shape)
    entropy, normalizers = local_entropy(intensity_of(image)), itti.fit_itti([image])
    for tile in bounds.tiles(5 * itti.ITTI_ALIGNMENT):
        padded = tile.padded(itti.ITTI_HALO).clipped(bounds)
        for name, values in itti.itti_maps(image[padded.slices], normalizers).items():
            assert abs(values[tile.slices_in(padded)] - whole[name][tile.slices]).max() < 1e-5
        padded = tile.padded(ENTROPY_HALO).clipped(bounds)
        values = local_entropy(intensity_of(image[padded.slices]))
        np.testing.assert_array_equal(values[tile.slices_in(padded)], entropy[tile.slices])


def test_the_maps_are_the_same_to_the_last_digit_wherever_they_lie_in_memory():
    clutter, results = [], set()
    for size in range(1, 3000, 100):
        clutter.append(np.empty(size, np.uint8))
        results.add(itti.itti_maps(TISSUE[:96, :112])["itti"].tobytes())
    assert len(results) == 1


def test_entropy_equals_scikit_images():
    grey = intensity_of(TISSUE[:100, :130])
    assert abs(grey - TISSUE[:100, :130].mean(axis=2)).max() <= 0.5
    expected = rank.entropy(np.pad(grey // 8, 4, "symmetric"), np.ones((9, 9)))[4:-4, 4:-4]
    np.testing.assert_allclose(local_entropy(grey) * 5, expected, atol=1e-5)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (230, 140, 190)])
def test_a_flat_image_draws_no_attention(colour):
    image = np.full((50, 70, 3), colour, np.uint8)
    assert not any(values.any() for values in itti.itti_maps(image).values())
    assert not local_entropy(intensity_of(image)).any()
    assert not itti_baseline(image).any()
    assert not achanta_baseline(image).any()


@given(st.integers(1, 70), st.integers(1, 70))
def test_any_size_gives_maps_from_0_to_1(rows, columns):
    image = TISSUE[:rows, :columns]
    for values in (*itti.itti_maps(image).values(), local_entropy(intensity_of(image))):
        assert (values.shape, values.dtype) == ((rows, columns), np.float32)
        assert 0 <= values.min() <= values.max() <= 1 + 1e-6


def test_regions_follow_edges_and_average_a_map():
    image = np.full((20, 30), 200, np.uint8)
    image[5:10, 8:20] = 50
    regions = felzenszwalb_regions(image, 10, 0, 5)
    assert sorted(regions.areas) == [60, 540]
    np.testing.assert_array_equal(regions.paint(regions.means(image)), image)


def test_achantas_saliency_equals_a_literal_implementation():
    lab = color.rgb2lab(TISSUE[:90, :120])
    kernel = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])[..., None] / 256
    blurred = ndimage.convolve(lab, kernel, mode="mirror")
    expected = np.linalg.norm(blurred - lab.mean(axis=(0, 1)), axis=2)
    np.testing.assert_allclose(achanta_saliency(TISSUE[:90, :120]), expected, atol=0.4)


def test_the_baselines_find_a_lone_object():
    disc = np.hypot(*(np.mgrid[:128, :128] - 64)) < 15
    image = np.where(disc[..., None], (90, 40, 140), (235, 180, 210)).astype(np.uint8)
    np.testing.assert_array_equal(achanta_baseline(image), disc)
    marked = itti_baseline(image)
    assert marked[disc].all() and marked.mean() < 0.4
