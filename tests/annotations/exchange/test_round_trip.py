"""Mask to GeoJSON to mask, checked against shapely and scikit-image."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from skimage.measure import label

import histolens as hl
from histolens.annotations import State
from histolens.annotations.exchange import roi_grid
from histolens.slides.phantom import he_phantom

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=12)


def speckle(density, shape=(90, 110)):
    return np.random.default_rng(0).random(shape) < density


def picture(*rows):
    return np.array([[cell == "#" for cell in row] for row in rows])


MASKS = {
    "empty": np.zeros((5, 7), bool),
    "full": np.ones((5, 7), bool),
    "one pixel": np.ones((1, 1), bool),
    "diagonal": np.eye(9, dtype=bool),
    "chessboard": np.indices((9, 10)).sum(0) % 2 == 0,
    "lines": picture("#.###", "#....", "#.#.#"),
    "hole that touches the outside": picture("###", "#.#", "##."),
    "holes that touch": picture("####", "#.##", "##.#", "####"),
    "island in a hole": picture("#####", "#...#", "#.#.#", "#...#", "#####"),
    "island that touches": picture("######", "##...#", "#.#..#", "#....#", "######"),
    **{f"speckle {density}": speckle(density) for density in (0.1, 0.5, 0.6, 0.9)},
}


def written(path, source):
    hl.write_annotations(path, source)
    features = json.loads(path.read_text())["features"]
    return features, [shapely.geometry.shape(feature["geometry"]) for feature in features]


def check_exact(path, mask):
    _, shapes = written(path, mask)
    assert [shapely.is_valid_reason(shape) for shape in shapes if not shape.is_valid] == []
    assert all(part.exterior.is_ccw for part in shapely.get_parts(shapes or [None]))

    pieces = label(mask, connectivity=2)
    assert [shape.area for shape in shapes] == np.bincount(pieces.ravel())[1:].tolist()
    for number, shape in enumerate(shapes, 1):
        rows, columns = np.nonzero(pieces == number)
        assert shapely.contains_xy(shape, columns + 0.5, rows + 0.5).all()

    for content in (path.read_text(), json.dumps(json.loads(path.read_text()), indent=1)):
        path.write_bytes(content.encode())
        outlines = hl.read_annotations(path)
        assert (len(outlines), outlines.shape, outlines.notes) == (len(shapes), mask.shape, ())
        np.testing.assert_array_equal(outlines.to_mask(mask.shape), mask, strict=True)


@pytest.mark.parametrize("name", MASKS)
def test_hard_masks_are_exact_and_valid(tmp_path, name):
    check_exact(tmp_path / "rois.geojson", MASKS[name])


@given(arrays(bool, SHAPES, fill=st.nothing()))
def test_any_mask_is_exact_and_valid(tmp_path, mask):
    check_exact(tmp_path / "rois.geojson", mask)


@pytest.mark.parametrize("density", [0.2, 0.42, 0.7])
def test_rois_that_span_batches_stay_whole(tmp_path, monkeypatch, density):
    mask = speckle(density)
    _, at_once = written(tmp_path / "rois.geojson", mask)
    monkeypatch.setattr(roi_grid, "_BAND_ROWS", 3)
    monkeypatch.setattr(roi_grid, "_BATCH_RUNS", 50)
    _, in_batches = written(tmp_path / "rois.geojson", mask)
    assert sorted(shapely.to_wkb(in_batches)) == sorted(shapely.to_wkb(at_once))
    assert (hl.read_annotations(tmp_path / "rois.geojson").to_mask(mask.shape) == mask).all()


def test_a_file_from_the_first_release_reads_whole_and_is_written_alike(tmp_path):
    released = Path(__file__).parent / "released"
    mask = np.asarray(Image.open(released / "phantom.png")) > 0
    outlines = hl.read_annotations(released / "phantom.geojson")
    assert (outlines.shape, outlines.notes) == ((96, 128), ())
    assert outlines.colours == {"ROI": (0, 200, 120)}
    assert len(outlines) == label(mask, connectivity=2).max() > 1
    np.testing.assert_array_equal(outlines.to_mask(mask.shape), mask)

    features, _ = written(tmp_path / "again.geojson", mask)
    assert features == json.loads((released / "phantom.geojson").read_text())["features"]
    header = json.loads((tmp_path / "again.geojson").read_text())["histolens"]
    assert header == {"format_version": 1, "width": 128, "height": 96}


def test_a_feature_is_as_qupath_writes_it(tmp_path):
    (feature,), _ = written(tmp_path / "rois.GeoJSON", picture("...", ".##"))
    assert feature == {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [[[1, 2], [1, 1], [3, 1], [3, 2], [1, 2]]]},
        "properties": {
            "objectType": "annotation",
            "classification": {"name": "ROI", "color": [0, 200, 120]},
        },
    }


@given(arrays(np.int32, SHAPES, elements=st.sampled_from([0, 2, 3, 70_000]), fill=st.nothing()))
def test_each_label_is_a_class(tmp_path, labels):
    _, shapes = written(tmp_path / "labels.geojson", labels)
    assert all(shape.is_valid for shape in shapes)
    outlines = hl.read_annotations(tmp_path / "labels.geojson")
    assert len(outlines) == label(labels, connectivity=2).max()
    for value in set(labels.ravel()) - {0}:
        assert (outlines.to_mask(labels.shape, f"Label {value}") == (labels == value)).all()


def test_an_edited_file_is_read_as_edited(tmp_path):
    path = tmp_path / "rois.geojson"
    hl.write_annotations(path, picture("#."))
    path.write_text(path.read_text().replace("[1,", "[ 2, "))
    assert hl.read_annotations(path).to_mask((1, 2)).all()


def test_class_names_stay_text(tmp_path):
    name = 'Tumör "coordinates":[[[1]]]},\n"properties":'
    feature = {
        "type": "Feature",
        "geometry": shapely.geometry.mapping(shapely.box(0.25, 1e-7, 2, 2)),
        "properties": {"classification": {"name": name, "color": [1, 2, 3]}},
    }
    path = tmp_path / "rois.geojson"
    path.write_text(json.dumps(feature))
    hl.write_annotations(path, hl.read_annotations(path))
    again = hl.read_annotations(path)
    assert again.colours == {name: (1, 2, 3)}
    assert again.polygons.to_shapely()[0].bounds == (0.25, 1e-7, 2, 2)


@pytest.mark.parametrize("downsample", [4, 7.3])
def test_a_slide_is_exported_whole_in_full_resolution_pixels(tmp_path, downsample):
    annotation = hl.Annotation((100_001, 200_003), downsample)
    bottom, right = annotation.window.shape
    across_tiles = hl.Window(400, 900, 1700, 2200, downsample)
    corner = hl.Window(bottom - 5, right - 5, bottom, right, downsample)
    not_roi = hl.Window(5000, 5000, 5010, 5010, downsample)
    for window, state in ((across_tiles, State.ROI), (corner, State.ROI), (not_roi, State.NOT_ROI)):
        annotation.mark(window, np.ones(window.shape, bool), state)

    features, shapes = written(tmp_path / "slide.geojson", annotation)

    assert len(features[0]["geometry"]["coordinates"][0]) == 5
    assert [shape.bounds for shape in shapes] == [
        pytest.approx(np.multiply([900, 400, 2200, 1700], downsample)),
        pytest.approx([corner.left * downsample, corner.top * downsample, 200_003, 100_001]),
    ]


@pytest.mark.parametrize("suffix", [".geojson", ".png"])
def test_a_detection_in_part_of_an_image_lands_on_that_part(tmp_path, suffix):
    image, part = he_phantom((256, 320)).image, hl.Window(64, 96, 200, 256)
    found = hl.Detector.builtin().detect(image, part)
    hl.write_annotations(tmp_path / f"rois{suffix}", found)
    outlines = hl.read_annotations(tmp_path / f"rois{suffix}")
    assert (outlines.shape, found.mask.any()) == ((256, 320), True)
    mask = outlines.to_mask(image.shape)
    assert (mask[part.slices] == found.mask).all()
    assert mask.sum() == found.mask.sum()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.zeros((4, 4, 3), bool), "rows and columns"),
        (np.zeros((0, 4), bool), "rows and columns"),
        (np.full((4, 4), 0.5), "threshold"),
        (np.full((4, 4), np.nan), "threshold"),
    ],
)
def test_what_is_no_mask_is_refused_and_the_old_file_stays(tmp_path, mask, cause):
    path = tmp_path / "rois.geojson"
    path.write_text("earlier")
    with pytest.raises(hl.HistoLensError, match=cause):
        hl.write_annotations(path, mask)
    assert path.read_text() == "earlier"


def test_a_cancelled_export_leaves_no_file(tmp_path):
    def cancel(fraction, message):
        raise hl.Cancelled

    with pytest.raises(hl.Cancelled):
        hl.write_annotations(tmp_path / "rois.geojson", MASKS["full"], progress=cancel)
    assert list(tmp_path.iterdir()) == []
