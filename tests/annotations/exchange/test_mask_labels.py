import numpy as np
import pytest
from PIL import Image

import histolens as hl
from histolens.annotations import load_examples
from tests.data import DATA, needs_data

WHITE, BLACK, RED, NAVY = (255, 255, 255), (0, 0, 0), (255, 0, 0), (0, 0, 110)
Y, X = np.indices((150, 200))
CLASSES = np.where(np.hypot(Y - 70, X - 70) < 45, 1, 2 * (np.hypot(Y - 70, X - 135) < 35))


def picture(colours, classes=CLASSES):
    return Image.fromarray(np.array(colours, np.uint8)[classes])


def roi(path):
    return hl.read_annotations(path).to_mask(CLASSES.shape)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("ground", [WHITE, BLACK])
def test_a_palette_s_background_may_have_any_index(tmp_path, ground, order, suffix):
    indexed = Image.fromarray(np.array(order, np.uint8)[CLASSES])
    indexed.putpalette(np.array([ground, RED, NAVY], np.uint8)[np.argsort(order)].tobytes())
    indexed.save(tmp_path / f"a.{suffix}")
    assert (roi(tmp_path / f"a.{suffix}") == (CLASSES > 0)).all()
    assert len(hl.read_annotations(tmp_path / f"a.{suffix}").classes) == 2


def test_a_transparent_index_is_background(tmp_path):
    indexed = Image.fromarray((2 - CLASSES).astype(np.uint8))
    indexed.putpalette([*BLACK, *RED, *NAVY])
    indexed.save(tmp_path / "a.png", transparency=2)
    assert (roi(tmp_path / "a.png") == (CLASSES > 0)).all()


@pytest.mark.parametrize("name", ["a.png", "60.jpg", "75.jpg", "95.jpg"])
@pytest.mark.parametrize(
    "colours",
    [
        (WHITE, RED, (0, 110, 0)),
        (WHITE, (255, 255, 0), NAVY),
        (WHITE, RED, BLACK),
        (BLACK, (255, 255, 0), NAVY),
        (BLACK, WHITE, (100, 0, 0)),
        (BLACK, WHITE, WHITE),
    ],
    ids=str,
)
def test_colours_on_white_or_black_with_dark_classes(tmp_path, name, colours):
    lossy = name.endswith("jpg")
    picture(colours).save(tmp_path / name, **({"quality": int(name[:2])} if lossy else {}))
    wrong = roi(tmp_path / name) != (CLASSES > 0)
    assert wrong.sum() <= 0.03 * lossy * np.count_nonzero(CLASSES)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_among_masks_on_white_a_plain_white_one_is_empty(tmp_path, suffix):
    for name, colours in {"a": (WHITE, RED, RED), "b": [WHITE] * 3}.items():
        picture([RED] * 3).save(tmp_path / f"{name}.png")
        picture(colours).save(tmp_path / f"{name}_mask.{suffix}")
    drawn, empty = (example.load() for example in load_examples(tmp_path))
    assert drawn.roi.mean() == pytest.approx((CLASSES > 0).mean(), rel=0.03)
    assert empty.known.all() and not empty.roi.any()


@needs_data
@pytest.mark.parametrize("case", ["palette_mask", "jpeg_mask_on_white"])
def test_two_squares_on_white(case):
    (example,) = load_examples(DATA / "cases" / case)
    assert example.load().roi.sum() == pytest.approx(100**2 + 140**2, rel=0.005)
