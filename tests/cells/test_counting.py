import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely
from skimage.measure import regionprops

import histolens as hl
from histolens.cells import counting
from histolens.slides.phantom import he_phantom
from histolens.stains.sets import H_DAB
from tests.cells.immunostain import immunostain
from tests.cells.matching import f1, outline_matches, point_matches
from tests.cells.nuclei_sets import annotated_fields
from tests.data import DATA, data_files, needs_data
from tests.stains import restaining


def test_each_drawn_nucleus_is_found_outlined_and_called():
    drawn = immunostain()
    cells = hl.detect_cells(drawn.slide)
    assert cells.stains.name == "H-DAB" and cells.notes == ()
    assert outline_matches(cells.labels, drawn.labels) == (len(drawn.centres),) * 3
    own = drawn.nearest(cells.centres)
    assert np.abs(cells.centres - drawn.centres[own]).mean() < 0.4
    assert np.array_equal(cells.positive, drawn.positive[own])
    at = tuple(np.rint(cells.centres).astype(int).T)
    assert np.array_equal(cells.labels[at], np.arange(len(cells)) + 1)
    assert cells.score().per_mm2 == pytest.approx(len(cells) / (256 * 288 * 0.0005**2), rel=0.03)


@pytest.mark.parametrize("share", [0, 0.03, 0.5, 0.97, 1])
@pytest.mark.parametrize(
    "looks",
    [
        {},
        {"dab": 3.0},
        {"dab": 0.22, "hematoxylin": 0.2},
        {"hematoxylin": 1.1, "counterstain": (0.62, 0.66, 0.42)},
        {"background": 0.15},
        {"white": (205, 200, 170)},
    ],
    ids=[
        "usual",
        "black",
        "faint",
        "dark grey counterstain",
        "brown background",
        "dim yellow lamp",
    ],
)
def test_the_automatic_threshold_gives_the_true_share(share, looks):
    drawn = immunostain(share, **looks)
    cells = hl.detect_cells(drawn.slide, "H-DAB", nuclei=drawn.labels)
    assert np.array_equal(cells.positive, drawn.positive[drawn.nearest(cells.centres)])


def test_the_chromogen_is_measured_in_optical_density():
    drawn = immunostain()
    cells = hl.detect_cells(drawn.slide, nuclei=drawn.labels)
    assert cells.amounts[cells.positive, 1].mean() == pytest.approx(0.7, abs=0.05)
    assert np.abs(cells.amounts[~cells.positive, 1]).max() < 0.03
    assert not cells.with_threshold(1.2).positive.any()
    assert np.array_equal(cells.grades[cells.amounts[:, 1] > 0.6], [3] * (cells.grades == 3).sum())


def test_a_negative_immunostain_reads_zero_and_h_and_e_is_not_scored():
    assert hl.detect_cells(immunostain(0).slide).score().percent_positive == 0
    cells = hl.detect_cells(he_phantom((192, 256)).image, pixel_size_um=0.5)
    assert len(cells) > 50 and not cells.positive.any()
    assert cells.score().percent_positive is None


def test_tiles_give_the_cells_of_the_whole_image(monkeypatch):
    slide = hl.open_image(he_phantom((400, 400)).image, pixel_size_um=0.45)
    whole = hl.detect_cells(slide)
    monkeypatch.setattr(counting, "TILE", 128)
    tiled = hl.detect_cells(slide)
    assert point_matches(tiled.centres, whole.centres, 0.5) == (len(whole),) * 3


@pytest.mark.parametrize("zoom", [0.6, 1, 2, 3.5])
def test_an_unknown_pixel_size_is_estimated_and_said_to_be(zoom):
    drawn = immunostain()
    cells = hl.detect_cells(cv2.resize(drawn.rgb, None, fx=zoom, fy=zoom))
    assert cells.pixel_size_um == pytest.approx(0.5 / zoom, rel=0.12)
    assert len(cells) == pytest.approx(len(drawn.centres), abs=2)
    assert "estimated from the nuclei" in cells.notes[0] and cells.score().per_mm2 is None


def test_counts_of_parts_add_up_to_the_whole():
    slide = immunostain().slide
    mask = np.zeros(slide.shape, bool)
    mask[:, 140:] = True
    left = hl.detect_cells(slide, within=hl.Window(0, 0, 256, 140))
    right, whole = hl.detect_cells(slide, within=mask[::2, ::2]), hl.detect_cells(slide)
    assert left.centres[:, 1].max() < 140 < right.centres[:, 1].min()
    assert (left.score() + right.score()).per_mm2 == pytest.approx(whole.score().per_mm2)
    assert np.array_equal(left.updated(right).updated(left).centres, whole.centres)


def test_glass_and_ink_hold_no_cells():
    glass = np.random.default_rng(0).normal(240, 1, (200, 200, 3)).astype(np.uint8)
    empty = hl.detect_cells(glass)
    assert (len(empty), empty.hot_spot(), empty.labels.max(), empty.score().count) == (
        0,
        None,
        0,
        0,
    )
    clean = he_phantom((512, 512)).image
    inked = restaining.with_pen(clean, restaining.PENS["green"], np.random.default_rng(0), 0)
    ink, cells = hl.map_tissue(inked).ink, hl.detect_cells(inked, pixel_size_um=0.5)
    assert ink.any() and len(cells) > 100
    assert ink[tuple(np.rint(cells.centres).astype(int).T)].sum() <= 1


@pytest.mark.parametrize("kind", [np.uint16, np.int64, np.uint64])
def test_given_labels_keep_each_nucleus_even_where_they_touch(kind, monkeypatch):
    monkeypatch.setattr(counting, "_LABELS_TILE", 100)
    labels = np.kron(np.arange(1, 501).reshape(20, 25), np.ones((12, 12), int))
    labels = np.pad(labels, ((0, 16), (0, 20)))
    given = (labels * (np.iinfo(kind).max // 2**10)).astype(kind) if kind != np.uint64 else labels
    cells = hl.detect_cells(immunostain().slide, nuclei=given.astype(kind))
    assert np.allclose(cells.centres, [each.centroid for each in regionprops(labels)])
    assert np.all(cells.nuclei.areas == 144)
    assert outline_matches(cells.labels, labels) == (500, 500, 500)


def test_given_polygons_are_measured_where_they_lie():
    drawn = immunostain()
    polygons = shapely.buffer(shapely.points(drawn.centres[:, ::-1] + 0.5), 6)
    cells = hl.detect_cells(drawn.slide, nuclei=list(polygons))
    own = drawn.nearest(cells.centres)
    assert np.allclose(cells.centres, drawn.centres[own], atol=1e-3)
    assert np.array_equal(cells.positive, drawn.positive[own])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nuclei": np.ones((256, 320), int)}, "too large to be nuclei"),
        ({"nuclei": np.zeros((256, 320), int)}, "None of the given nuclei"),
        ({"nuclei": np.ones((256, 320))}, "whole number"),
        ({"nuclei": np.ones((100, 100), int)}, "does not cover"),
        ({"nuclei": "cells.geojson"}, "array of labels"),
        ({"within": np.ones(5)}, "does not cover"),
        ({"threshold": float("nan")}, "between 0.02 and 2"),
        ({"pixel_size_um": 8}, "too coarse"),
        ({"stains": "Giemsa"}, "choose H&E"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(hl.HistoLensError, match=message):
        hl.detect_cells(immunostain().slide, **options)


def test_it_needs_neither_torch_nor_a_window():
    program = (
        "import sys, numpy, histolens; histolens.detect_cells(numpy.full((9, 7, 3), 90, 'u1'));"
        "assert not {'torch', 'onnx', 'napari'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@needs_data
def test_nuclei_of_a_set_that_did_not_train():
    fields = annotated_fields("monuseg")[::4]
    found = [hl.detect_cells(each.rgb, pixel_size_um=each.pixel_size_um) for each in fields]
    pairs = zip(found, fields, strict=True)
    assert f1([outline_matches(cells.labels, each.labels) for cells, each in pairs]) > 0.65


@needs_data
def test_the_built_in_proposal_keeps_the_index_of_a_real_field():
    slide = hl.open_image(DATA / "fields" / "ihc_hdab_ki67_olympus.ome.tif")
    inside = hl.detect_cells(slide, within=hl.detect_rois(slide))
    assert inside.positive.mean() == pytest.approx(hl.detect_cells(slide).positive.mean(), abs=0.02)


@pytest.mark.parametrize("dab", [0.6, 2.5])
def test_the_built_in_proposal_does_not_prefer_positive_nuclei(dab):
    """The same tissue with a pale counterstain, in which the nuclei of one half are brown."""
    phantom = he_phantom((512, 640))
    nuclear = phantom.concentrations[..., 0]
    is_brown = cv2.GaussianBlur(np.float32(nuclear > 0.3), None, 0.8)
    top = np.arange(512)[:, None] < 256
    masks = []
    for half in (top, ~top):
        blue = 0.35 * nuclear + 0.08 * phantom.concentrations[..., 1]
        amounts = np.dstack([blue, dab * nuclear * is_brown * half])
        rgb = (243 * 10 ** -(amounts @ H_DAB.vectors)).astype(np.uint8)
        masks.append(hl.detect_rois(hl.open_image(rgb, pixel_size_um=0.5)).mask)
    brown, blue = np.where(top, *masks), np.where(~top, *masks)
    assert blue[phantom.roi].mean() > 0.8 and blue[~phantom.roi].mean() < 0.3
    assert brown.mean() == pytest.approx(blue.mean(), abs=0.08)


@needs_data
def test_dust_on_the_glass_gives_no_index():
    cells = hl.detect_cells(DATA / "fields" / "background_only.png")
    assert len(cells) <= 2 and not cells.is_scored and "may be dust" in cells.notes[0]


@pytest.mark.parametrize(("share", "background"), [(0, 0), (1, 0), (0.3, 0.08), (0, 0.4)])
def test_stain_outside_the_nuclei_is_pointed_out(share, background):
    cells = hl.detect_cells(
        immunostain(share, background=background).rgb, "H-DAB", pixel_size_um=0.5
    )
    assert any("outside the nuclei" in note for note in cells.notes) == (background > 0.2)


@pytest.mark.parametrize("path", data_files("fields/ihc*") + data_files("nuclei/bcdata/*/07.jpg"))
def test_only_the_real_cytoplasmic_stain_is_pointed_out(path):
    notes = hl.detect_cells(path).notes
    assert any("outside the nuclei" in note for note in notes) == ("fhl2" in path.name)


def test_only_the_part_of_a_tile_that_is_counted_goes_through_the_network(monkeypatch):
    slide = hl.open_image(he_phantom((500, 500)).image, pixel_size_um=0.5)
    whole, part, seen = hl.detect_cells(slide), hl.Window(211, 305, 290, 377), []
    maps = counting.nucleus_maps
    monkeypatch.setattr(counting, "nucleus_maps", lambda rgb: seen.append(rgb.size) or maps(rgb))
    cropped, expected = hl.detect_cells(slide, within=part), whole.nuclei.within(part)
    assert sum(seen) < 0.3 * 500 * 500 * 3 and len(expected) > 5
    assert point_matches(cropped.centres, whole.centres[expected], 0.5) == (len(expected),) * 3


def test_a_guessed_or_coarse_scale_gives_no_figure_in_silence():
    drawn = immunostain()
    with pytest.raises(hl.HistoLensError, match="needs the image's pixel size"):
        hl.detect_cells(drawn.rgb).hot_spot(area_mm2=0.01)
    coarse = cv2.resize(drawn.rgb, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    assert "small nuclei are missed" in hl.detect_cells(coarse, pixel_size_um=2).notes[0]
