import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from histolens import HistoLensError
from histolens.slides import read_mask_image
from tests.slides.files import save

LABELS = np.random.default_rng(0).integers(0, 4, (20, 31), np.uint8)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "1"])
def test_values_are_kept(tmp_path, suffix, mode):
    expected = LABELS > 1 if mode == "1" else LABELS
    picture = Image.fromarray(expected).convert(mode)
    if mode == "P":
        picture.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    picture.save(tmp_path / f"a.{suffix}")
    labels = read_mask_image(tmp_path / f"a.{suffix}")
    assert labels.dtype.kind in "ui"
    assert np.array_equal(labels, expected)


def test_wide_values(tmp_path):
    instances = LABELS * np.uint16(1000)
    tifffile.imwrite(tmp_path / "float.tif", instances.astype(np.float32))
    (tmp_path / "rgb.png").write_bytes(imagecodecs.png_encode(np.dstack([instances] * 3)))
    for path in (save(tmp_path / "a.png", instances), tmp_path / "float.tif", tmp_path / "rgb.png"):
        assert np.array_equal(read_mask_image(path), instances)


def test_colours_are_packed_and_transparency_is_background(tmp_path):
    rgba = np.array([[[255, 0, 0, 255], [0, 128, 1, 90], [255, 255, 255, 0]]], np.uint8)
    assert read_mask_image(save(tmp_path / "a.png", rgba)).tolist() == [[0xFF0000, 0x008001, 0]]


def test_what_is_not_a_mask(tmp_path):
    tifffile.imwrite(tmp_path / "fractions.tif", LABELS / 3)
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([LABELS] * 5))
    (tmp_path / "not an image.png").write_text("text")
    for path in tmp_path.iterdir():
        with pytest.raises(HistoLensError, match=f"(holds|is|is a) {path.stem}"):
            read_mask_image(path)


def test_black_strokes_on_a_transparent_layer(tmp_path):
    drawing = np.zeros((*LABELS.shape, 4), np.uint8)
    drawing[LABELS > 1, 3] = 255
    assert np.array_equal(read_mask_image(save(tmp_path / "a.png", drawing)), drawing[..., 3])


def test_an_alpha_channel_of_zeros_hides_no_labels(tmp_path):
    labels = np.array([[0, 1], [2, 0]], np.uint8)
    Image.fromarray(np.dstack([labels] * 3 + [0 * labels])).save(tmp_path / "a.png")
    assert np.array_equal(read_mask_image(tmp_path / "a.png"), labels)
    Image.new("RGBA", (2, 2), (255, 255, 255, 0)).save(tmp_path / "empty.png")
    assert not read_mask_image(tmp_path / "empty.png").any()
