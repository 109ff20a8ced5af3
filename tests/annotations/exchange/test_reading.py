import gzip
import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import histolens as hl
from histolens.annotations.exchange import annotation_files, with_outlines
from tests.annotations.exchange.samples import (
    ASAP,
    IMAGESCOPE,
    QUPATH,
    asap,
    box,
    feature,
    imagescope,
    qupath,
)
from tests.data import DATA, data_files, needs_data

SHAPE = (60, 100)
HOLED = np.zeros(SHAPE, bool)
HOLED[:20, :30] = True
HOLED[5:10, 5:10] = False

REAL = {  # regions, points, lines
    "CMU-1_detection.xml": (23, 4, 0),
    "camelyon16_tumor_017.xml": (2, 0, 0),
    "camelyon16_tumor_081.xml": (1, 0, 0),
    "pointset.xml": (0, 5, 0),
    "TCGA-EJ-5519.xml": (3, 0, 0),
    "three_freehand.xml": (3, 0, 0),
    "bare_geometry_26_holes.geojson": (1, 0, 0),
    "new_multipolygon_classified.geojson": (1, 0, 0),
    "new_points_and_polygons.geojson": (2, 3, 0),
    "new_polygon_hole.geojson": (1, 0, 0),
    "old_TCGA-EJ-5519.json": (3, 0, 0),
    "old_multipolygon_hole_classified.json": (2, 0, 0),
    "old_single_feature_line.json": (0, 0, 1),
    "old_single_feature_multipoint.json": (0, 3, 0),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / ("file.xml" if text.startswith("<") else "file.geojson")
        path.write_text(text, encoding)
        return hl.read_annotations(path)

    return read


@pytest.mark.parametrize("path", data_files("annotations/*/*"))
def test_real_files_are_read_and_written_again_as_valid_polygons(path, tmp_path):
    outlines = hl.read_annotations(path)
    assert (len(outlines), outlines.points, outlines.lines) == REAL[path.name]
    assert bool(outlines.notes) == bool(outlines.points or outlines.lines)

    hl.write_annotations(tmp_path / "again.geojson", outlines)
    shapes = shapely.get_parts(shapely.from_geojson((tmp_path / "again.geojson").read_text()))
    assert shapely.is_valid(shapes).all()
    assert shapely.equals(shapes, outlines.polygons.to_shapely()).all()
    again = hl.read_annotations(tmp_path / "again.geojson").colours
    assert again == {name: colour or again[name] for name, colour in outlines.colours.items()}


@pytest.mark.parametrize("path", data_files("annotations/qupath/new_*polygon*"))
def test_real_areas_are_those_that_shapely_reads(path):
    area = shapely.area(hl.read_annotations(path).polygons.to_shapely()).sum()
    assert area == pytest.approx(shapely.from_geojson(path.read_text()).area)


@needs_data
def test_one_slide_agrees_in_two_formats():
    xml = hl.read_annotations(DATA / "annotations/imagescope/TCGA-EJ-5519.xml")
    geojson = hl.read_annotations(DATA / "annotations/qupath/old_TCGA-EJ-5519.json")
    for layer, name in (("CaP", "Tumor"), ("Layer 3", "Negative"), ("Layer 4", "Other")):
        one = xml.to_mask((100_000, 140_000), layer, downsample=32)
        other = geojson.to_mask((100_000, 140_000), name, downsample=32)
        assert one.sum() > 1000
        assert (one != other).sum() <= one.sum() / 10_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_qupath_classes_holes_points_and_lines(read, encoding):
    outlines = read(QUPATH, encoding)
    assert outlines.colours == {"Tumor": (200, 0, 0), "Stroma": None}
    assert outlines.notes == ("Left out, for having no area: 2 points and 1 line.",)
    assert (outlines.to_mask(SHAPE, ["Tumor"]) == HOLED).all()
    assert outlines.to_mask((*SHAPE, 3)).sum() == HOLED.sum() + 200
    with pytest.raises(hl.HistoLensError, match=r"no class Fat\. The classes are: Tumor, Stroma"):
        outlines.to_mask(SHAPE, ["Fat"])


@pytest.mark.parametrize(
    ("classification", "expected"),
    [
        ({"name": "Tumor", "colorRGB": -3670016}, {"Tumor": (200, 0, 0)}),
        ({"names": ["Tumor", "Positive"], "color": [1, 2, 3]}, {"Tumor: Positive": (1, 2, 3)}),
        (["Tumor", "Positive"], {"Tumor: Positive": None}),
        (None, {"Unclassified": None}),
        ('{"name": "Tumor", "color": [200, 0, 0]}', {"Tumor": (200, 0, 0)}),
        ('["Tumor", "Positive"]', {"Tumor: Positive": None}),
        ("[unsure]", {"[unsure]": None}),
    ],
)
def test_each_way_to_give_a_class(read, classification, expected):
    shape = feature("Polygon", [box(0, 0, 2, 2)], classification=classification)
    assert read(json.dumps([shape])).colours == expected


def test_children_are_read_but_not_a_cell_s_nucleus(read):
    cell = feature("Polygon", [[[x, y, 0] for x, y in box(0, 0, 4, 4)]])
    cell["nucleusGeometry"] = {"type": "Polygon", "coordinates": [box(1, 1, 2, 2)]}
    root = {"type": "Feature", "geometry": None, "properties": {"childObjects": [cell]}}
    outlines = read(qupath(root))
    assert (len(outlines), outlines.to_mask(SHAPE).sum()) == (1, 16)


def test_shapes_without_area_are_counted(read):
    rings = ([[1, 1]], [[1, 1], [5, 5]], [[1, 1], [2, 2], [3, 3]])
    outlines = read(qupath(*(feature("Polygon", [ring]) for ring in rings)))
    assert (len(outlines), outlines.points, outlines.lines) == (0, 1, 2)


def test_asap_exclusions_are_cut_out(read):
    outlines = read(ASAP)
    assert (outlines.classes, outlines.roi_classes) == (("_0", "_2"), ("_0",))
    assert (outlines.colours["_0"], outlines.points, outlines.lines) == ((255, 128, 0), 1, 1)
    assert (outlines.to_mask(SHAPE) == HOLED).all()
    assert outlines.to_mask(SHAPE, ["_2"]).sum() == 25
    assert "exclusion: _2" in outlines.notes[1]


def test_asap_vertices_follow_their_order_and_may_have_decimal_commas(read):
    lines = asap(("Polygon", "None", box(0, 0, "3,0", "1,6"))).splitlines()
    lines[3], lines[4] = lines[4], lines[3]
    assert read("\n".join(lines)).to_mask(SHAPE).sum() == 6


def test_imagescope_negatives_ellipses_and_colours(read):
    outlines = read(IMAGESCOPE)
    assert outlines.colours == {"Layer 1": (255, 128, 0), "Layer 2": (255, 128, 0)}
    assert (len(outlines), outlines.points, outlines.lines) == (2, 1, 1)
    assert (outlines.to_mask(SHAPE, "Layer 1") == HOLED).all()
    y, x = np.indices(SHAPE) + 0.5
    assert (
        outlines.to_mask(SHAPE, "Layer 2") == (np.hypot((x - 70) / 20, (y - 25) / 15) < 1)
    ).all()


def test_a_negative_region_cuts_only_its_own_layer(read):
    outlines = read(imagescope([(1, 0, [(0, 0), (9, 9)])], [(0, 1, box(2, 2, 4, 4))]))
    assert outlines.to_mask(SHAPE).sum() == 81
    assert "1 negative region" in outlines.notes[0]


def test_an_imagescope_region_s_text_is_part_of_its_class(read):
    text = imagescope([(0, 0, box(0, 0, 9, 9))]).replace('Text=""', 'Text="Benign"')
    assert read(text.replace('Name=""', 'Name="Ducts"')).classes == ("Ducts: Benign",)


def test_an_open_pen_stroke_is_reported(read):
    arc = [(20 + 9 * np.cos(angle), 9 * np.sin(angle)) for angle in np.linspace(0, np.pi, 30)]
    assert "1 open pen stroke" in read(imagescope([(0, 0, arc)])).notes[0]


@given(st.integers(0, 10_000))
def test_a_tangled_outline_holds_whatever_it_winds_round(read, seed):
    ring = np.random.default_rng(seed).uniform(0, 60, (9, 2))
    y, x = np.indices(SHAPE) + 0.5
    rays = (ring @ [1, 1j])[:, None, None] - (x + 1j * y)
    winding = np.angle(np.roll(rays, -1, axis=0) / rays).sum(axis=0) / (2 * np.pi)

    outlines = read(asap(("Polygon", "None", ring)))

    assert shapely.is_valid(outlines.polygons.to_shapely()).all()
    np.testing.assert_array_equal(outlines.to_mask(SHAPE), np.abs(winding) > 0.5)


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        (qupath(feature("Polygon", [box(1, 2, 5, 6)])), 0),
        (asap(("Polygon", "None", box(501, 32, 505, 36))), 0),
        (qupath(feature("Polygon", [box(501, 32, 505, 36)])), 1),
    ],
    ids=["QuPath crops", "ASAP does not", "nor did this script"],
)
def test_the_scanner_s_bounds_offset_is_allowed_for(read, text, notes):
    placed = read(text).on(SimpleNamespace(name="scan.mrxs", shape=SHAPE, offset=(30, 500)))
    assert placed.polygons.to_shapely()[0].bounds == (1, 2, 5, 6)
    assert len(placed.notes) == notes


def test_outlines_of_another_image_are_noticed(tmp_path):
    hl.write_annotations(tmp_path / "rois.geojson", np.pad([[True]], 50))
    small = hl.open_image(np.zeros((20, 30, 3), np.uint8))
    size, outside = hl.read_annotations(tmp_path / "rois.geojson").on(small).notes
    assert "101 × 101" in size
    assert "1 of 1 region" in outside
    hl.write_annotations(tmp_path / "rois.geojson", np.ones((100, 100), bool))
    assert "1 of 1 region" in hl.read_annotations(tmp_path / "rois.geojson").on(small).notes[1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson", "", "empty"),
        ("a.geojson", QUPATH[:-9], "cut short"),
        ("a.geojson", "[" * 100_000, "nested"),
        ("a.geojson", QUPATH.replace("Tumor", "Tumör"), "UTF-8"),
        ("a.geojson", QUPATH.replace("40", '"x"'), "object 2 is damaged"),
        ("a.geojson", QUPATH.replace("40", "NaN"), "not a possible pixel position"),
        ("a.json", '{"format": "HistoLens detector"}', "not GeoJSON"),
        ("a.json", '{"features": [], "histolens": {"format_version": 2}}', "newer HistoLens"),
        ("a.xml", ASAP[:-9], "cut short"),
        ("a.xml", ASAP.replace('X="30"', 'X="3o"'), "“A0”, X should be a number but is “3o”"),
        ("a.xml", "<OME/>", "not annotations from ASAP or ImageScope"),
        ("a.xml", '<Annotations><Region><V X="1"/></Region></Annotations>', "not annotations"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
        ("a.qpdata", "?", "Export objects as GeoJSON"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, "latin-1")
    with pytest.raises(hl.HistoLensError, match=f"{name}.*{cause}"):
        hl.read_annotations(tmp_path / name)


def square(left, top, side, **properties):
    return feature("Polygon", [box(left, top, left + side, top + side)], **properties)


def test_a_name_stands_in_for_a_missing_class(read):
    named = square(0, 0, 2, name="Tumor", color=[1, 2, 3])
    both = square(4, 0, 2, name="Left duct", classification="Stroma")
    assert read(qupath(named, both)).colours == {"Tumor": (1, 2, 3), "Stroma": None}


def test_starred_classes_are_ignored_and_a_frame_wipes_nothing_out(read):
    outlines = read(
        qupath(
            square(0, 0, 50, classification="Region*"),
            square(0, 0, 20, classification="Tumor"),
            square(5, 5, 5, classification="Fold*"),
        )
    )
    assert (outlines.roi_classes, outlines.to_mask(SHAPE).sum()) == (("Tumor",), 375)
    labels = with_outlines(hl.Annotation(SHAPE, 1), outlines, ["Tumor"], "file")
    states = labels.snapshot.states(labels.window)
    assert (states == hl.annotations.State.IGNORED).sum() == 2500 - 375


@pytest.mark.parametrize("key", ["objectType", "object_type", "id"])
def test_cells_and_cores_are_kept_apart_from_annotations(read, tmp_path, key):
    def typed(shape, new, old):
        (shape if key == "id" else shape["properties"])[key] = old if key == "id" else new
        return shape

    cell = typed(square(30, 30, 2, classification="Tumor"), "cell", "PathCellObject")
    core = typed(square(0, 0, 50, name="A-1"), "tmaCore", "TMACoreObject")
    outlines = read(qupath(core, square(0, 0, 10, classification="Tumor"), cell))
    assert outlines.classes == ("Unclassified (TMA cores)", "Tumor", "Tumor (cells)")
    assert outlines.to_mask(SHAPE).sum() == 100
    hl.write_annotations(tmp_path / "again.geojson", outlines)
    assert hl.read_annotations(tmp_path / "again.geojson").classes == outlines.classes
    assert read(qupath(core, cell)).roi_classes == ("Tumor",)


def test_compressed_exports(tmp_path, monkeypatch):
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(QUPATH.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.geojson", QUPATH)
        archive.writestr("__MACOSX/._a.geojson", "?")
    for path in sorted(tmp_path.glob("a.*")):
        assert (hl.read_annotations(path).to_mask(SHAPE, "Tumor") == HOLED).all()
        cut = path.with_name(f"cut{path.suffix}")
        cut.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(hl.HistoLensError, match="cut short"):
            hl.read_annotations(cut)
        with monkeypatch.context() as patch, pytest.raises(hl.HistoLensError, match="unpacks to"):
            patch.setattr(annotation_files, "MAX_GEOJSON_BYTES", len(QUPATH) - 1)
            hl.read_annotations(path)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.geojson", QUPATH)
    with pytest.raises(hl.HistoLensError, match=r"choose one of a\.geojson"):
        hl.read_annotations(tmp_path / "a.zip")


def test_every_written_class_has_the_colour_that_qupath_requires(tmp_path):
    hl.write_annotations(tmp_path / "a.geojson", np.array([[1, 0, 2]]))
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    one, other = (each["properties"]["classification"]["color"] for each in features)
    assert one != other and len(one) == len(other) == 3


@given(st.integers(0, 10_000), st.integers(2, 7), st.sampled_from([20, 400, 9000]))
def test_a_ring_drawn_in_strokes_of_any_order_and_direction_is_joined(read, seed, count, radius):
    rng, regions = np.random.default_rng(seed), []
    for negative, size in enumerate((radius, radius / 2)):
        angles = np.linspace(0, 2 * np.pi, 420, endpoint=False)
        circle = radius + size * np.column_stack([np.cos(angles), np.sin(angles)])
        regions += [(0, negative, arc[:: rng.choice([1, -1])]) for arc in np.split(circle, count)]
    outlines = read(imagescope([regions[index] for index in rng.permutation(2 * count)]))
    (ring,) = outlines.polygons.to_shapely()
    assert ring.area == pytest.approx(0.75 * np.pi * radius**2, rel=0.001)


def test_closed_outlines_that_touch_are_not_joined(read):
    rings = [[*box(50, 0, x, 50), [50, 0]] for x in (0, 100)]
    assert len(read(imagescope([(0, 0, ring) for ring in rings]))) == 2
