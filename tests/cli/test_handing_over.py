"""The commands `figure`, `reduce` and `tiles`."""

import numpy as np
import pytest
from PIL import Image

import histolens as hl
from histolens.cli import main
from histolens.slides.phantom import he_phantom

SHAPE = (400, 600)
MASK = np.zeros(SHAPE, bool)
MASK[40:340, 40:140] = MASK[10:30, 500:520] = True


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hl.write_image("field.png", hl.open_image(he_phantom(SHAPE).image, pixel_size_um=1))
    hl.write_annotations("field_mask.png", MASK)
    hl.write_annotations("rois.geojson", MASK)
    hl.Project.create("study").import_masks(".")


def run(line):
    return main(line.split())


def test_a_figure_is_the_same_from_a_project_a_mask_or_geojson(tmp_path, capsys):
    pictures = []
    for source in ("study", "field_mask.png", "rois.geojson"):
        assert run(f"figure field.png --rois {source} --roi 2 --width 50.8 --out a.png") == 0
        pictures.append(np.asarray(Image.open("a.png")))
    for rois in (MASK, hl.read_annotations("rois.geojson")):
        hl.write_figure(
            "b.png", "field.png", rois, window=hl.Window(0, 344, 256, 600), width_mm=50.8
        )
        assert all(np.array_equal(each, Image.open("b.png")) for each in pictures)
    assert "at 300 dpi (600 ×" in capsys.readouterr().out
    assert run("figure field.png --rois study --roi 3 --out c.png") == 1
    assert "field.png has 2 ROIs" in capsys.readouterr().err
    options = "--detect --area 10 20 300 200 --panels original saliency --no-legend --dpi 100"
    assert run(f"figure field.png {options} --out c.pdf") == 0
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")


def test_a_reduced_slide_is_named_so_and_its_measurements_say_so(tmp_path, capsys):
    assert run("reduce field.png --rois study --margin 0 --out unreduced.ome.tif") == 0
    assert not (tmp_path / "unreduced.ome.tif").exists()
    small, whole = hl.open_image("unreduced_reduced.ome.tif"), hl.open_image("field.png").read()
    assert np.array_equal(small.read()[MASK], whole[MASK])
    assert (small.read()[:, 150:490] != whole[:, 150:490]).mean() > 0.5
    assert run("reduce field.png --out Reduced.tif") == 0
    assert "proposal" in capsys.readouterr().err
    project = hl.Project.create("second opinion")
    project.add(["Reduced.tif"])
    project.update({project.entries[0].id: {"group": "P1"}})
    hl.annotations.detect_on_all(project)
    results = hl.measure_project(project)
    assert "reduced" in results.images[0]["note"] and "reduced" in results.patients[0]["note"]
    assert any(note.startswith("Reduced slides") for note in results.notes)
    assert run("reduce Reduced.tif --rois study --out b.tif") == 1
    assert "has no labels for Reduced.tif" in capsys.readouterr().err


def test_a_reduced_slide_that_gains_nothing_says_so(capsys):
    Image.open("field.png").save("small.jpg", quality=50)
    for name, is_smaller in (("field.png", False), ("small.jpg", True)):
        assert run(f"reduce {name} --rois rois.geojson --out a.tif") == 0
        assert ("original file is smaller" in capsys.readouterr().out) == is_smaller


def test_tiles(tmp_path, capsys):
    assert run("tiles study --out tiles --pixel-size 2 --side 100") == 0
    said = capsys.readouterr()
    assert "6 tiles from 1 image" in said.out and "No patient is set" in said.err
    masks = [np.asarray(Image.open(path)) for path in (tmp_path / "tiles" / "masks").iterdir()]
    assert np.sum(masks) == MASK.sum() / 4
    assert run("tiles study --out tiles") == 1
