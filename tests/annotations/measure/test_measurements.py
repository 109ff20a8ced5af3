import csv
from types import SimpleNamespace

import numpy as np
import pytest
from skimage.filters import gaussian
from skimage.measure import label, regionprops

import histolens as hl
from histolens.annotations import State, measure_rois
from histolens.annotations.measure import measurements
from histolens.slides.phantom import he_phantom

SHAPE = (200, 260)
MASK = gaussian(np.random.default_rng(1).random(SHAPE), 4) > 0.51
SALIENCY = np.random.default_rng(2).random(SHAPE, np.float32)


@pytest.fixture(scope="module")
def image():
    return he_phantom(SHAPE).image


@pytest.fixture(scope="module")
def model(image):
    return hl.fit_stains(image)


def detection(window):
    small = SimpleNamespace(window=window, saliency=SALIENCY[window.slices])
    return SimpleNamespace(window=window, small=small)


def columns(table):
    return dict(zip(table.columns, table.values.T, strict=True))


@pytest.mark.parametrize("tile", [64, 1024])
def test_each_row_is_what_scikit_image_measures(monkeypatch, image, model, tile):
    monkeypatch.setattr(measurements, "_TILE", tile)
    slide = hl.open_image(image, pixel_size_um=0.5)
    table = measure_rois(slide, MASK, model, detection(slide.window()), threshold=0.3)

    amounts = model.separate(image)
    planes = np.dstack([SALIENCY, *(p for a in amounts.transpose(2, 0, 1) for p in (a, a > 0.3))])
    regions = regionprops(label(MASK, connectivity=2), planes)
    expected = [
        [r.label, r.area / 4, *r.intensity_mean, *np.add(r.centroid[::-1], 0.5)] for r in regions
    ]
    hematoxylin, eosin = model.names
    assert table.columns == (
        "ROI",
        "Area (µm²)",
        "Mean saliency (0–1)",
        f"{hematoxylin} mean (OD)",
        f"{hematoxylin} above 0.3 OD (fraction)",
        f"{eosin} mean (OD)",
        f"{eosin} above 0.3 OD (fraction)",
        "Centre x (pixels)",
        "Centre y (pixels)",
    )
    assert len(table) > 5
    np.testing.assert_allclose(table.values, expected, atol=1e-4)
    assert [table.window(row) for row in range(len(table))] == [hl.Window(*r.bbox) for r in regions]


def test_known_concentrations_come_back(model):
    density = np.array([0.6, 0.1]) @ model.vectors
    flat = np.full((40, 40, 3), np.round(np.array(model.white) * 10**-density), np.uint8)
    ((_, area, saliency, *stains, _, _),) = measure_rois(flat, np.ones((40, 40)), model).values
    assert area == 1600
    assert np.isnan(saliency)
    assert stains == pytest.approx([0.6, 1, 0.1, 0], abs=0.02)


@pytest.mark.parametrize("downsample", [4, 2.7183])
def test_a_coarse_annotation_is_measured_at_full_resolution(monkeypatch, image, model, downsample):
    monkeypatch.setattr(measurements, "_TILE", 64)
    annotation = hl.Annotation(SHAPE, downsample)
    annotation.mark(hl.Window.whole(SHAPE), MASK, State.ROI)
    table = measure_rois(image, annotation, model)
    assert "Area (pixels)" in table.columns
    expected = measure_rois(image, annotation.to_mask(SHAPE), model)
    np.testing.assert_allclose(table.values, expected.values, atol=1e-4)


def test_saliency_is_from_the_detected_area_only(image, model):
    mask = np.zeros(SHAPE, bool)
    mask[10:20, 10:20] = mask[90:110, 90:110] = True
    table = measure_rois(image, mask, model, detection(hl.Window(100, 50, 150, 200)))
    outside, half_inside = columns(table)["Mean saliency (0–1)"]
    assert np.isnan(outside)
    assert half_inside == pytest.approx(SALIENCY[100:110, 90:110].mean())


def test_no_rois_give_an_empty_table(image, model):
    assert measure_rois(image, np.zeros(SHAPE, bool), model).values.shape == (0, 9)


def test_rois_of_another_image_are_refused(image, model):
    with pytest.raises(hl.HistoLensError, match="200 × 260 pixels, but"):
        measure_rois(image, MASK.T, model)


def test_the_csv_has_every_value_and_keeps_the_name_as_text(tmp_path, image, model):
    slide = hl.open_image(image)
    slide.name = "=1+1"
    table = measure_rois(slide, MASK, model)
    table.write_csv(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["Image", *table.columns, "Class"]
    assert rows[0][:2] == ["'=1+1", "1"]
    written = [[float(cell or "nan") for cell in row[1:-1]] for row in rows]
    np.testing.assert_allclose(written, table.values)
