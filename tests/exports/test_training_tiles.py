"""Tiles, put together again, are the ground truth and nothing else."""

import csv

import numpy as np
import pytest
from PIL import Image

import histolens as hl
from histolens.annotations import State, load_examples
from histolens.annotations.labels.replica import Replica
from histolens.annotations.project.store import LabelStore
from histolens.annotations.readers.roster import add_reader
from histolens.exports import training_tiles
from histolens.slides.phantom import he_phantom

SHAPE = (200, 300)
IMAGE = he_phantom(SHAPE).image


def mark(labels, box, state, class_id=None):
    window = hl.Window(*box)
    labels.mark(window, np.ones(window.shape, bool), state, class_id)


def study(tmp_path, edit, size=0.5, grid=1):
    hl.write_image(tmp_path / "Jane Doe.png", hl.open_image(IMAGE, pixel_size_um=size))
    hl.write_image(tmp_path / "untouched.png", IMAGE[::-1])
    project = hl.Project.create(tmp_path / "study")
    project.add([tmp_path / "Jane Doe.png", tmp_path / "untouched.png"])
    project.edit_classes(lambda classes: classes.renamed(1, "Tumor").added("Stroma"))
    entry = project.entries[0]
    project.update({entry.id: {"group": "P7"}})
    labels = hl.Annotation(SHAPE, grid, project.classes)
    edit(labels)
    LabelStore(project, entry, Replica(labels)).push()
    return project


def corrected(labels):
    """Two areas that overlap, a third that is not saved, and strokes outside them."""
    mark(labels, (20, 20, 60, 200), State.ROI, 1)
    mark(labels, (80, 60, 100, 100), State.ROI, 2)
    mark(labels, (100, 40, 120, 60), State.IGNORED)
    labels.finish(hl.Window(8, 12, 128, 152))
    labels.finish(hl.Window(100, 100, 200, 300))
    labels.review(hl.Window(0, 200, 60, 300))


def expected():
    truth = np.zeros(SHAPE, np.uint8)
    truth[20:60, 20:200], truth[80:100, 60:100], truth[100:120, 40:60] = 1, 2, 255
    reviewed = np.zeros(SHAPE, bool)
    reviewed[8:128, 12:152] = reviewed[100:, 100:] = True
    return np.where(reviewed, truth, 255), reviewed


def rows_of(folder):
    with (folder / "index.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assembled(folder, downsample=1):
    """The mask and the picture of the one image, from tiles that label no pixel twice."""
    rows, columns = (round(side / downsample) for side in SHAPE)
    mask = np.full((rows + 64, columns + 64), 255, np.uint8)
    picture = np.full((*mask.shape, 3), 255, np.uint8)
    for row in rows_of(folder):
        rgb, tile = (np.asarray(Image.open(folder / k / row["file"])) for k in ("images", "masks"))
        assert rgb.shape == (64, 64, 3) and tile.shape == (64, 64)
        top, left = (round(float(row[axis]) / downsample) for axis in "yx")
        place, known = np.s_[top : top + 64, left : left + 64], tile != 255
        assert (mask[place][known] == 255).all() and known.sum() == int(row["known_px"]) > 0
        mask[place][known], picture[place] = tile[known], rgb
    assert (mask[rows:] == 255).all() and (mask[:, columns:] == 255).all()
    return mask[:rows, :columns], picture[:rows, :columns]


@pytest.mark.parametrize("grid", [1, 4])
def test_only_what_is_known_is_labelled_and_only_reviewed_pixels_leave(tmp_path, grid):
    saved = hl.write_tiles(tmp_path / "out", study(tmp_path, corrected, grid=grid), side=64)
    (mask, picture), (truth, reviewed) = assembled(tmp_path / "out"), expected()
    assert np.array_equal(mask, truth)
    assert np.array_equal(picture[reviewed], IMAGE[reviewed]) and (picture[~reviewed] == 255).all()
    assert (saved.count, saved.images) == (len(rows_of(tmp_path / "out")), 1)
    assert saved.notes == ("Left out, since nothing is saved as ground truth: untouched.png.",)


@pytest.mark.parametrize("size", [1.0, 2.0, 0.25])
def test_tiles_have_the_chosen_pixel_size(tmp_path, size):
    hl.write_tiles(tmp_path / "out", study(tmp_path, corrected), pixel_size_um=size, side=64)
    mask, picture = assembled(tmp_path / "out", size / 0.5)
    truth = Image.fromarray(expected()[0]).resize(mask.shape[::-1], Image.Resampling.NEAREST)
    assert np.array_equal(mask, truth)
    usual = Image.Resampling.BOX if size > 0.5 else Image.Resampling.BILINEAR
    shrunk = np.asarray(Image.fromarray(IMAGE).resize(mask.shape[::-1], usual), int)
    assert np.abs(picture - shrunk)[mask != 255].mean() < 1
    first = rows_of(tmp_path / "out")[0]
    assert float(first["pixel_size_um"]) == size
    assert hl.open_image(tmp_path / "out" / "images" / first["file"]).pixel_size_um == size


def test_background_is_not_known_where_a_class_came_later(tmp_path):
    def edit(labels):
        mark(labels, (20, 20, 60, 60), State.ROI, 1)
        labels.finish(hl.Window(0, 0, 100, 100))
        labels.use_classes(labels.classes.added("Necrosis"))
        labels.finish(hl.Window(0, 100, 100, 200))

    saved = hl.write_tiles(tmp_path / "out", study(tmp_path, edit), side=64)
    truth = np.full(SHAPE, 255)
    truth[20:60, 20:60], truth[:100, 100:200] = 1, 0
    assert np.array_equal(assembled(tmp_path / "out")[0], truth)
    assert "before a class was added" in " ".join(saved.notes)


def test_what_readers_dispute_is_not_known(tmp_path):
    def first(labels):
        mark(labels, (20, 20, 60, 100), State.ROI, 1)
        labels.finish(labels.window)

    project = study(tmp_path, first)
    theirs, labels = add_reader(project, "Reader B"), hl.Annotation(SHAPE, classes=project.classes)
    mark(labels, (20, 20, 60, 60), State.ROI, 1)
    labels.finish(labels.window)
    LabelStore(theirs, theirs.entries[0], Replica(labels)).push()
    hl.write_tiles(tmp_path / "out", project, side=64)
    truth = np.zeros(SHAPE)
    truth[20:60, 20:60], truth[20:60, 60:100] = 1, 255
    assert np.array_equal(assembled(tmp_path / "out")[0], truth)


def test_patients_are_listed_and_file_names_only_on_request(tmp_path):
    project = study(tmp_path, corrected)
    hl.write_tiles(tmp_path / "out", project.folder, side=64)
    for path in (tmp_path / "out").rglob("*.*"):
        content = path.name.encode() + path.read_bytes()
        assert not any(word.encode() in content for word in ("Jane", str(tmp_path), "untouched"))
    examples = load_examples(tmp_path / "out")
    assert {(each.group, each.classes) for each in examples} == {("P7", ("Tumor", "Stroma"))}
    assert sum(each.load().known.sum() for each in examples) == (expected()[0] != 255).sum()
    hl.write_tiles(tmp_path / "named", project, file_names=True)
    assert {row["source_file"] for row in rows_of(tmp_path / "named")} == {"Jane Doe.png"}


def test_a_refused_or_cancelled_export_leaves_nothing(tmp_path, monkeypatch):
    project, out = study(tmp_path, corrected, size=None), tmp_path / "exports" / "out"

    def cancel(fraction, _):
        if fraction > 0.5:
            raise hl.Cancelled

    with pytest.raises(hl.Cancelled):
        hl.write_tiles(out, project, side=32, progress=cancel)
    with pytest.raises(hl.HistoLensError, match="not an empty folder"):
        hl.write_tiles(project.folder, project)
    monkeypatch.setattr(training_tiles, "MAX_TILES", 3)
    for cause, options in {
        "pixel size is unknown: Jane Doe": {"pixel_size_um": 1},
        "14 tiles, over the limit": {"side": 64},
        "whole number": {"side": 64.5},
        "Tile side": {"side": 0},
    }.items():
        with pytest.raises(hl.HistoLensError, match=cause):
            hl.write_tiles(out, project, **options)
    assert not list(out.parent.iterdir())
    (tmp_path / "Jane Doe.png").unlink()
    with pytest.raises(hl.HistoLensError, match="is missing"):
        hl.write_tiles(out, project)
