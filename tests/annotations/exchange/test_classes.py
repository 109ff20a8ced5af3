"""Names and colours of classes, through every format and back."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from skimage.measure import label

import histolens as hl
from histolens.annotations import ClassList, State, exchange
from histolens.annotations.exchange import mask_files
from histolens.annotations.labels.proposal import ProposedPart
from tests.annotations.exchange.samples import box, feature, qupath

NAMES = ('Tumör <b> & "more"', "Stroma", "=Necrosis")
SUFFIXES = [".geojson", ".xml", ".png", ".tif"]
LABELS = arrays(
    np.uint8,
    array_shapes(min_dims=2, max_dims=2, max_side=10),
    elements=st.integers(0, 3),
    fill=st.nothing(),
)


def read_back(path, shape, names=NAMES):
    outlines, labels = hl.read_annotations(path), np.zeros(shape, np.uint8)
    for name in outlines.classes:
        labels += outlines.to_mask(shape, name) * np.uint8(names.index(name) + 1)
    return labels


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(labels=LABELS)
def test_any_labels_come_back_under_their_names(tmp_path, suffix, labels):
    hl.write_annotations(tmp_path / f"a{suffix}", labels, classes=NAMES)
    assert np.array_equal(read_back(tmp_path / f"a{suffix}", labels.shape), labels)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rings_within_rings_keep_their_colours_after_a_merge(tmp_path, suffix):
    rings = np.abs(np.indices((21, 21)) - 10).max(axis=0) % 4
    classes = ClassList.of({"Tumor": "#c80000", "Stroma": "#000000", "Fat": "#0102ff"})
    labels = hl.Annotation.from_mask(rings, names=classes.names, classes=classes)
    labels.use_classes(classes.merged(3, 1).renamed(1, "Carcinoma"))
    hl.write_annotations(path := tmp_path / f"a{suffix}", labels)
    expected = np.where(rings == 3, 1, rings)
    assert np.array_equal(read_back(path, rings.shape, ("Carcinoma", "Stroma")), expected)
    outlines = hl.read_annotations(path)
    assert outlines.colours == {"Carcinoma": (200, 0, 0), "Stroma": (0, 0, 0)}
    assert len(outlines) == len(labels) == label(expected, connectivity=2).max()


def test_other_programs_see_plain_values_and_imagescopes_colour_order(tmp_path):
    values, classes = np.array([[0, 1, 2]]), ClassList.of({"A": "#ff0000", "B": "#0000ff"})
    labels = hl.Annotation.from_mask(values, names=["A", "B"], classes=classes)
    for suffix in SUFFIXES:
        hl.write_annotations(tmp_path / f"a{suffix}", labels)
    assert np.array_equal(Image.open(tmp_path / "a.png"), values)
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), values)
    layers = ElementTree.parse(tmp_path / "a.xml").getroot()
    assert [(e.get("Name"), e.get("LineColor")) for e in layers] == [
        ("A", "255"),
        ("B", "16711680"),
    ]
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert features[1]["properties"]["classification"] == {"name": "B", "color": [0, 0, 255]}


def test_a_detection_in_part_of_an_image_keeps_its_classes(tmp_path):
    class Found(ProposedPart):
        image_shape, mask = (4, 4), None

    found = Found(hl.Window(1, 2, 2, 4), np.array([[3, 2]], np.uint8), NAMES)
    for suffix in SUFFIXES:
        hl.write_annotations(path := tmp_path / f"a{suffix}", found)
        assert read_back(path, (4, 4)).ravel().tolist() == [0] * 6 + [3, 2] + [0] * 8


@pytest.mark.parametrize("classic_pixels", [10**11, 1])
def test_the_pyramid_of_a_slide_has_the_classes(tmp_path, monkeypatch, classic_pixels):
    monkeypatch.setattr(mask_files, "MAX_FIELD_PIXELS", 1)
    monkeypatch.setattr(mask_files, "_MAX_CLASSIC_PIXELS", classic_pixels)
    labels = np.zeros((1100, 2100), np.uint8)
    labels[:600, :1100], labels[500:700, 1000:] = 2, 1
    hl.write_annotations(tmp_path / "a.tif", labels, classes=["Tumor", "Stroma"])
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert np.array_equal(tiff.pages.first.asarray(), labels)
        assert "Stroma" in tiff.pages.first.description


def test_outlines_become_a_mask_of_the_classes_that_are_named(tmp_path):
    hl.write_annotations(tmp_path / "a.geojson", np.array([[1, 2, 3, 0]]), classes=NAMES)
    outlines = hl.read_annotations(tmp_path / "a.geojson")
    hl.write_annotations(tmp_path / "all.png", outlines)
    hl.write_annotations(tmp_path / "two.png", outlines, classes=[NAMES[2], NAMES[0]])
    assert np.array_equal(Image.open(tmp_path / "all.png"), [[255, 255, 255, 0]])
    assert np.array_equal(Image.open(tmp_path / "two.png"), [[2, 0, 1, 0]])
    assert read_back(tmp_path / "two.png", (1, 4)).tolist() == [[1, 0, 3, 0]]


@pytest.mark.parametrize("value", [-1, 3])
def test_a_value_without_a_name_is_refused(tmp_path, value):
    with pytest.raises(hl.HistoLensError, match="may hold 0 to 2"):
        hl.write_annotations(tmp_path / "a.png", np.array([[0, value]]), classes=["A", "B"])


def test_an_import_matches_classes_by_name_and_a_small_one_shows_inside_a_large_one(tmp_path):
    (tmp_path / "a.geojson").write_text(
        qupath(
            feature(
                "Polygon", [box(2, 0, 3, 1)], classification={"name": "Fat", "color": [1, 2, 3]}
            ),
            feature("Polygon", [box(0, 0, 4, 1)], classification="TUMOR"),
            feature("Polygon", [box(5, 0, 6, 1)], classification="Not ROI"),
        )
    )
    labels = hl.Annotation((1, 6), classes=ClassList().added("Tumor").renamed(2, "Carcinoma"))
    outlines, before = hl.read_annotations(tmp_path / "a.geojson"), labels.copy()
    labels.take_edits(before, exchange.with_outlines(before, outlines, outlines.classes, "a"))
    assert labels.class_map().tolist() == [[2, 2, 3, 2, 0, 0]]
    assert (labels.classes[2].name, labels.classes[2].colour) == ("Fat", "#010203")
    assert labels.states()[0, 5] == State.NOT_ROI
