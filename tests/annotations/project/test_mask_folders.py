import numpy as np
import pytest
from PIL import Image, ImageFilter

from histolens import HistoLensError
from histolens.annotations.project.mask_folders import decode_mask, pair_masks
from tests.data import DATA, needs_data

SHAPE = (32, 48)
ROI = np.zeros(SHAPE, bool)
ROI[8:24, 16:] = True
IGNORED = np.zeros(SHAPE, bool)
IGNORED[:4] = True
NOTHING = np.zeros(SHAPE, bool)
INSTANCES = np.cumsum(ROI).reshape(SHAPE) * ROI


def grey(values):
    return Image.fromarray(np.asarray(values).astype(np.uint8))


def palette():
    picture = grey(ROI * 3).convert("P")
    picture.putpalette([255, 255, 255] + [0, 0, 0] * 3)
    return picture


CODINGS = {
    "1-bit.png": (Image.fromarray(ROI), NOTHING),
    "0-1.png": (grey(ROI), NOTHING),
    "0-255.tif": (grey(ROI * 255), NOTHING),
    "0-128.png": (grey(ROI * 128), NOTHING),
    "palette.png": (palette(), NOTHING),
    "instances.png": (Image.fromarray(INSTANCES.astype(np.uint16)), NOTHING),
    "255 instances.png": (grey((INSTANCES % 255 + 1) * ROI), NOTHING),
    "grey levels.png": (grey(ROI * np.resize([85, 170, 255], 48)), NOTHING),
    "red on black.png": (grey(ROI[..., None] * [200, 0, 0]), NOTHING),
    "red on white.png": (grey(255 - ROI[..., None] * [0, 255, 255]), NOTHING),
    "lossy.jpg": (grey(ROI[..., None] * [250, 250, 0]), NOTHING),
    "ignore 128.png": (grey(ROI * 255 + IGNORED * 128), IGNORED),
    "ignore 255.png": (grey(ROI * 2 + IGNORED * 255), IGNORED),
    "ignore -1.tif": (Image.fromarray(ROI.astype(np.int32) - IGNORED), IGNORED),
}


def save(folder, files):
    for name, picture in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (picture or grey(ROI)).save(folder / name)


def decoded(folder, masks, **options):
    save(folder, {f"images/{name.rpartition('.')[0]}.png": None for name in masks})
    save(folder, {f"masks/{name}": picture for name, picture in masks.items()})
    return [decode_mask(p.mask, SHAPE, p.ignore) for p in pair_masks(folder, **options).pairs]


@pytest.mark.parametrize("name", CODINGS)
def test_each_coding_gives_the_same_mask(tmp_path, name):
    picture, ignored = CODINGS[name]
    np.testing.assert_array_equal(decoded(tmp_path, {name: picture}), [(ROI, ignored)])


def test_smoothed_edges_are_cut_at_half(tmp_path):
    smoothed = grey(ROI * 255).filter(ImageFilter.GaussianBlur(0.7))
    ((roi, ignored),) = decoded(tmp_path, {"a.png": smoothed})
    assert (roi != ROI).sum() <= 2
    assert not ignored.any()


@pytest.mark.parametrize(("roi", "ignore"), [(255, 128), (1, 255)])
def test_a_mask_with_nothing_but_the_folder_s_ignore_value_has_no_roi(tmp_path, roi, ignore):
    masks = {"a.png": grey(ROI * roi + IGNORED * ignore), "b.png": grey(IGNORED * ignore)}
    np.testing.assert_array_equal(decoded(tmp_path, masks)[1], (NOTHING, IGNORED))


def test_a_folder_may_mix_codings(tmp_path):
    masks = {"a.png": grey(ROI), "b.png": grey(ROI * 255)}
    np.testing.assert_array_equal(decoded(tmp_path, masks), [(ROI, NOTHING)] * 2)


def test_an_ignore_value_can_be_given(tmp_path):
    found = decoded(tmp_path, {"a.png": grey(ROI + IGNORED * 2)}, ignore=2)
    np.testing.assert_array_equal(found, [(ROI, IGNORED)])


def test_a_mask_of_the_wrong_size_is_refused_by_name(tmp_path):
    with pytest.raises(HistoLensError, match=r"turned\.png has 32 × 48 pixels, but .* 48 × 32"):
        decoded(tmp_path, {"turned.png": grey(ROI.T)})


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Images/A.JPG", "Labels/a.png"),
        ("images/a.1.ome.tif", "masks/a.1_mask.png"),
        ("images/case 1/a.png", "masks/case 1/a.png"),
        ("train/images/a.jpg", "train/ground_truth/a.jpg.png"),
        ("a.bmp", "a_anno.bmp"),
        ("a.png", "masks/a.png"),
        ("images/a_label.png", "masks/a_label.png"),
    ],
)
def test_layouts(tmp_path, image, mask):
    save(tmp_path, {image: None})
    with pytest.raises(HistoLensError, match="mask"):
        pair_masks(tmp_path)
    save(tmp_path, {mask: None})
    found = pair_masks(tmp_path)
    assert [(pair.name, pair.mask) for pair in found.pairs] == [(image, tmp_path / mask)]
    assert found.notes == []


def test_whatever_has_no_clear_partner_is_named(tmp_path):
    images, masks = (
        ["a.png", "b.png", "c.png", "d.png", "d.jpg"],
        ["a.png", "c.png", "c.tif", "d.tif"],
    )
    save(tmp_path, dict.fromkeys([f"images/{x}" for x in images] + [f"masks/{x}" for x in masks]))
    found = pair_masks(tmp_path)
    assert [pair.name for pair in found.pairs] == ["images/a.png"]
    assert found.notes == [
        "No mask for b.png, d.jpg, d.png: left out.",
        "More than one mask for c.png: left out.",
        "No one image for the mask d.tif: left out.",
    ]


def test_an_index_gives_groups_or_a_note(tmp_path):
    save(tmp_path, {"images/a.png": None, "masks/a.png": None})
    (tmp_path / "Index.csv").write_text("stem,grade\na,benign\n")
    assert pair_masks(tmp_path).notes[0].startswith("No groups were read")
    (tmp_path / "Index.csv").write_text("stem;Patient;Mag\na;P1;20x\n")
    (pair,) = pair_masks(tmp_path).pairs
    assert (pair.group, pair.magnification) == ("P1", 20)


def test_a_folder_without_masks_says_how_to_lay_them_out(tmp_path):
    with pytest.raises(HistoLensError, match="“images” and “masks”"):
        pair_masks(tmp_path)


@needs_data
@pytest.mark.parametrize(
    ("name", "count", "groups", "ignore"), [("glas", 57, 10, None), ("wsss4luad", 67, 0, 128)]
)
def test_real_folders(name, count, groups, ignore):
    pairs = pair_masks(DATA / "roi" / name).pairs
    assert len(pairs) == count
    assert len({pair.group for pair in pairs} - {None}) == groups
    assert {pair.ignore for pair in pairs} == {ignore}
    with Image.open(pairs[0].mask) as picture:
        values = np.asarray(picture)
    roi, ignored = decode_mask(pairs[0].mask, values.shape, ignore)
    np.testing.assert_array_equal((roi, ignored), (values == 255, values == 128))
