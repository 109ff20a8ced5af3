"""napari's File menu: opening annotation files, and saving labels layers."""

import json

import numpy as np
import pytest
from PIL import Image

import histolens as hl
from histolens.annotations import State
from tests.annotations.exchange.samples import SAMPLES, box, feature, qupath

pytestmark = pytest.mark.window

PLUGIN = "napari-histolens"
SHAPE = (60, 100)
WHITE = np.full((*SHAPE, 3), 255, np.uint8)
MICRONS = {"units": ("µm", "µm")}
LABELS = np.array([[0, 1, 1], [0, 0, 7]], np.uint8)
# LABELS in cells of 4 pixels, from row 8 and column 20.
EXPECTED = np.zeros(SHAPE, np.uint8)
EXPECTED[8:16, 20:32] = np.kron(LABELS, np.ones((4, 4)))
PLACEMENTS = {
    "pixels": ({}, {"scale": (4, 4), "translate": (9.5, 21.5)}),
    "microns": (
        {"scale": (0.25, 0.25), "translate": (100, 200), **MICRONS},
        {"scale": (1, 1), "translate": (102.375, 205.375), **MICRONS},
    ),
    "other units": (
        {"scale": (0.25, 0.25), **MICRONS},
        {"scale": (1000, 1000), "translate": (2375, 5375), "units": ("nm", "nm")},
    ),
    "affine": ({}, {"affine": [[4, 0, 9.5], [0, 4, 21.5], [0, 0, 1]]}),
    "turned": ({"rotate": 90}, {"rotate": 90, "scale": (4, 4), "translate": (-21.5, 9.5)}),
}


def save(layer, path):
    assert layer.save(str(path), plugin=PLUGIN) == [str(path)]
    return path


def open_file(viewer, path, text):
    path.write_text(text)
    return viewer.open(path, plugin=PLUGIN)


def big_slide():
    levels = [np.broadcast_to(np.uint8(240), (20_000 // d, 30_000 // d, 3)) for d in (1, 4, 16)]
    return hl.open_image(levels, pixel_size_um=0.25)


def test_any_labels_layer_is_saved_in_the_pixels_of_its_image(viewer, tmp_path):
    for name, (image, labels) in PLACEMENTS.items():
        viewer.add_image(WHITE, **image)
        layer = viewer.add_labels(LABELS, **labels)
        outlines = hl.read_annotations(save(layer, tmp_path / "labels.geojson"))
        assert outlines.classes == ("Label 1", "Label 7"), name
        assert outlines.colours["Label 7"] == tuple(np.round(layer.get_color(7)[:3] * 255))
        assert outlines.polygons.to_shapely()[1].bounds == (28, 12, 32, 16), name
        with Image.open(save(layer, tmp_path / "labels.png")) as picture:
            np.testing.assert_array_equal(picture, EXPECTED, name)
        viewer.layers.clear()


def test_a_layer_without_an_image_keeps_its_scale_and_offset(viewer, tmp_path):
    from histolens.plugin.annotation_io import write_labels

    layer = viewer.add_labels(LABELS > 0, **PLACEMENTS["pixels"][1])
    for suffix in (".geojson", ".png"):
        outlines = hl.read_annotations(save(layer, tmp_path / f"labels{suffix}"))
        assert (outlines.classes, outlines.shape) == (("ROI",), (16, 32))
        assert (outlines.to_mask(SHAPE) == (EXPECTED > 0)).all()
    with pytest.raises(hl.HistoLensError, match="stack"):
        write_labels(str(tmp_path / "stack.geojson"), np.zeros((2, 3, 4), int), {})


def test_each_format_opens_over_the_image(viewer, tmp_path):
    image = viewer.add_image(WHITE, **PLACEMENTS["microns"][0])
    for name, text in SAMPLES.items():
        (layer,) = open_file(viewer, tmp_path / name, text)
        first_class = layer.data == 1
        assert layer.data.shape == SHAPE
        assert (first_class.sum(), first_class[:20, :30].sum()) == (575, 575)
        assert layer.data_to_world((3, 4)) == pytest.approx(image.data_to_world((3, 4)))
    assert layer.get_color(1) == pytest.approx([1, 128 / 255, 0, 1])


def test_an_opened_file_saves_with_its_classes_and_detail(viewer, user, tmp_path):
    user.open(big_slide())
    ring = box(10_001.5, 7003, 12_000, 9000)
    text = qupath(feature("Polygon", [ring], classification={"name": "Fat", "color": [1, 2, 3]}))
    (layer,) = open_file(viewer, tmp_path / "in.geojson", text)
    assert max(layer.data.shape) <= 4096
    inside, outside = (user.session.source.data_to_world((row, 11_000)) for row in (7010, 6990))
    assert (layer.get_value(inside, world=True), layer.get_value(outside, world=True)) == (1, 0)

    saved = hl.read_annotations(save(layer, tmp_path / "out.geojson"))
    assert saved.polygons.to_shapely()[0].bounds == pytest.approx((10_001.5, 7003, 12_000, 9000))
    layer.data[0, 0] = 1
    edited = hl.read_annotations(save(layer, tmp_path / "out.geojson"))
    assert (len(edited), edited.colours) == (2, {"Fat": (1, 2, 3)})


def test_a_file_of_points_is_reported_and_other_files_are_left_alone(viewer, tmp_path, monkeypatch):
    from histolens.plugin import annotation_io

    messages = []
    monkeypatch.setattr(annotation_io, "show_warning", messages.append)
    assert open_file(viewer, tmp_path / "a.json", qupath(feature("Point", [1, 2]))) == []
    assert messages == ["a.json has 0 regions. Left out, for having no area: 1 point."]
    (tmp_path / "b.json").write_text(json.dumps({"format": "HistoLens detector"}))
    assert annotation_io.get_reader(str(tmp_path / "b.json")) is None


def test_our_own_layer_saves_its_rois_only(viewer, user, tmp_path):
    from histolens.plugin.labels.editor import LabelsEditor

    user.open(WHITE)
    editor, whole = LabelsEditor.of(user.session), hl.Window.whole(SHAPE)
    editor.show()
    editor.mark(whole, EXPECTED == 1, State.ROI)
    editor.mark(whole, EXPECTED == 7, State.NOT_ROI)
    user.settle()
    duplicate = type(editor.layer).create(
        editor.layer.data.copy(), editor.layer.as_layer_data_tuple()[1], "labels"
    )
    for layer in (editor.layer, duplicate):
        for suffix in (".geojson", ".png"):
            outlines = hl.read_annotations(save(layer, tmp_path / f"rois{suffix}"))
            assert outlines.classes == ("ROI",)
            assert (outlines.to_mask(SHAPE) == (EXPECTED == 1)).all()


def test_our_own_layer_saves_all_of_a_slide_whatever_it_shows(viewer, user, tmp_path):
    from histolens.plugin.labels.editor import LabelsEditor

    user.open(big_slide())
    editor = LabelsEditor.of(user.session)
    editor.show()
    for corner in (64, 19_200):
        window = hl.Window(corner, corner, corner + 128, corner + 128)
        editor.mark(window, np.ones(window.shape, bool), State.ROI)
    user.session.go_to(hl.Window(0, 0, 500, 500))
    user.settle()
    outlines = hl.read_annotations(save(editor.layer, tmp_path / "rois.geojson"))
    lowest, _ = outlines.polygons.bounds()
    assert lowest == pytest.approx(
        np.array([[64, 64], [19_200, 19_200]]), abs=editor.annotation.downsample
    )
