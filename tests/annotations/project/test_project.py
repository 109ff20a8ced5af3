"""Projects, and saving labels to them when things go wrong."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from histolens.annotations import Project, State, load_examples, load_labels
from histolens.annotations.labels import versions
from histolens.annotations.project import importing
from histolens.annotations.project.autosave import Autosaver
from histolens.annotations.project.document import MERGED, Document
from histolens.annotations.project.entries import Status
from histolens.common.errors import HistoLensError
from histolens.rois import Detector
from histolens.slides import Window, open_image
from tests.annotations.labels.test_annotation import blobs, fill, found
from tests.data import DATA, needs_data

SHAPE = (40, 60)


def write_field(path, seed, shape=SHAPE):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(150, 255, (*shape, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture
def project(tmp_path):
    for seed, name in enumerate(["a/é 1.png", "b/é 1.png", "c.png"]):
        write_field(tmp_path / "study" / "fields" / name, seed)
    project = Project.create(tmp_path / "study" / "project")
    project.add([tmp_path / "study" / "fields"])
    return project


def opened(folder, row=0):
    project = Project.open(folder)
    document = Document(project.open_image(project.entries[row]), project)
    document.sync()
    return document


def stroke(document, row, state=State.ROI):
    fill(document.annotation, Window(row, 0, row + 1, 10), state)
    return document.sync()


def rows_on_disk(folder):
    project = Project.open(folder)
    return np.flatnonzero(project.annotation(project.entries[0]).roi().any(axis=1)).tolist()


def test_images_are_listed_by_content(project, tmp_path):
    other = write_field(tmp_path / "other" / "c.png", 9)
    twin = shutil.copy(other, tmp_path / "twin.png")
    (tmp_path / "broken.png").write_bytes(b"nothing")
    notes = project.add([other, twin, tmp_path / "broken.png", tmp_path / "study" / "fields"])
    names = {entry.name for entry in Project.open(project.folder).entries}
    assert names == {"a/é 1.png", "b/é 1.png", "c.png", "c.png (other)"}
    assert notes[0] == "Added 1 image." and len(notes) == 3
    assert "broken.png" in notes[1] and "twin.png is the same image" in notes[2]


def test_a_project_moves_with_or_without_its_images(project, tmp_path):
    stroke(opened(project.folder), 3)
    alone = shutil.copytree(project.folder, tmp_path / "far" / "away" / "copy")
    assert opened(alone).annotation.roi()[3, 0]
    moved = (tmp_path / "study").rename(tmp_path / "moved")
    assert opened(moved / "project").annotation.roi()[3, 0]
    with pytest.raises(HistoLensError, match="is missing"):
        opened(alone)
    (moved / "fields" / "c.png").rename(moved / "fields" / "renamed.png")
    assert importing.relink(Project.open(alone), moved) == ["Found 3 images."]
    assert len(load_examples(alone)) == 1 and opened(alone, 2)


def test_a_changed_image_is_noticed_and_never_trains_unasked(project):
    stroke(opened(project.folder), 3)
    path = write_field(project.path_of(project.entries[0]), 77)
    with pytest.raises(HistoLensError, match="has changed"):
        project.examples()[0].load()
    assert "has changed" in Document(open_image(path), project).sync()[0]
    importing.accept_changed(project, project.entries[:1])
    assert project.examples()[0].load().roi[3, 0]
    write_field(path, 78, (9, 9))
    assert "another size" in importing.accept_changed(project, project.entries[:1])[1]


def test_status_and_annotator_follow_the_labels_and_survive_removal(project):
    document = opened(project.folder)
    document.annotation.annotator = "Ada"
    document.annotation.propose(found(document.annotation.window))
    document.sync()
    assert document.entry.status == Status.NEW and not project.examples()
    stroke(document, 1)
    assert (document.entry.status, document.entry.annotator) == (Status.IN_PROGRESS, "Ada")
    document.annotation.finish(document.annotation.window)
    document.sync()
    project.remove([document.entry.id])
    assert not project.examples()
    project.add([document.slide.path])
    assert project.entries[-1].status == Status.FINISHED


def test_two_windows_keep_each_others_strokes_through_undo(project):
    first, second = opened(project.folder), opened(project.folder)
    assert stroke(first, 1) == []
    assert stroke(second, 2) == [MERGED]
    assert stroke(first, 3) == [MERGED]
    assert rows_on_disk(project.folder) == [1, 2, 3]
    second.annotation.undo()
    second.sync()
    assert rows_on_disk(project.folder) == [1, 3]

    stroke(first, 5)
    assert stroke(second, 5, State.NOT_ROI) == [MERGED]
    overruled = next(v for v in second.versions() if v.kind == versions.OTHER_WINDOW)
    assert load_labels(overruled.path).roi()[5, 0] and rows_on_disk(project.folder) == [1, 3]


def test_a_proposal_in_one_window_never_beats_a_decision_in_another(project):
    first, second = opened(project.folder), opened(project.folder)
    stroke(first, 1, State.ERASED)
    first.annotation.finish(first.annotation.window)
    first.sync()
    second.annotation.propose(found(second.annotation.window))
    second.sync()
    assert rows_on_disk(project.folder) == [] and second.annotation.is_finished


def test_two_windows_both_change_the_list(project, tmp_path):
    other = Project.open(project.folder)
    project.update({project.entries[0].id: {"group": "p1"}})
    other.add([write_field(tmp_path / "d.png", 5)])
    entries = Project.open(project.folder).entries
    assert len(entries) == 4 and entries[0].group == "p1"


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_an_unwritable_project_keeps_the_last_file_and_a_spare_copy(project, monkeypatch, code):
    document = opened(project.folder)
    stroke(document, 1)
    replace = os.replace

    def refuse(source, target):
        if project.folder in type(project.folder)(target).parents:
            raise OSError(code, os.strerror(code))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        stroke(document, 2)
    assert os.strerror(code) in document.problem and document.is_rescued and not document.is_saved
    assert rows_on_disk(project.folder) == [1] and not list(project.folder.rglob("*.partial"))
    assert opened(project.folder).is_saved
    assert rows_on_disk(project.folder) == [1, 2]


def test_work_that_fits_nowhere_is_there_on_returning_to_the_image(project, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    saver, first = Autosaver(lambda *_: None), opened(project.folder)
    again = Document(first.slide, project)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        fill(first.annotation, Window(4, 0, 5, 9), State.ROI)
        saver.request(first, again)
        saver.flush()
    assert saver.failed == [again] and not again.is_rescued
    saver.request(again)
    saver.flush()
    assert saver.failed == [] and rows_on_disk(project.folder) == [4]


def test_a_vanished_project_folder_is_not_made_again(project):
    document = opened(project.folder)
    shutil.rmtree(project.folder)
    stroke(document, 1)
    assert document.problem and document.is_rescued and not project.folder.exists()


@pytest.mark.parametrize("name", ["project.json", "labels/*.json"])
def test_a_newer_file_is_refused_and_left_alone(project, name):
    document = opened(project.folder)
    stroke(document, 1)
    (path,) = project.folder.glob(name)
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    stroke(document, 2)
    assert "newer HistoLens" in document.problem and path.read_text() == newer
    with pytest.raises(HistoLensError, match="newer HistoLens"):
        load_examples(project.folder)


def test_a_version_replaces_a_damaged_file(project):
    stroke(opened(project.folder), 1)
    stroke(opened(project.folder), 2)
    project.labels_path(project.entries[0].id).write_bytes(b"{")
    document = opened(project.folder)
    assert "damaged" in document.problem
    document.restore(load_labels(document.versions()[0].path))
    document.sync()
    assert document.is_saved and rows_on_disk(project.folder) == [1]


def test_autosaves_never_push_out_a_ground_truth_version(project, monkeypatch):
    monkeypatch.setattr(versions, "KEPT_OF_EACH_KIND", 3)
    document = opened(project.folder)
    document.annotation.finish(document.annotation.window)
    document.sync()
    for row in range(7):
        stroke(opened(project.folder), row)
    kept = [(v.kind, int(load_labels(v.path).roi()[:, 0].sum())) for v in document.versions()]
    assert kept == [("autosave", 6), ("autosave", 5), ("autosave", 4), ("ground truth", 0)]


def test_work_outside_a_project_follows_its_image_into_one(project, tmp_path, user_folder):
    path = write_field(tmp_path / "loose.jpg", 8)
    stroke(Document(open_image(path)), 6)
    document = Document(open_image(path.rename(tmp_path / "renamed.jpg")), project)
    assert "recovered" in document.sync()[0] and document.entry is None
    document.join_project()
    document.sync()
    document.slide.path.unlink()
    assert project.examples()[0].load().roi[6, 0]
    assert not list(user_folder.glob("recovered/labels/*"))


def test_a_mere_proposal_stores_no_pixels(user_folder):
    document = Document(open_image(np.full((*SHAPE, 3), 200, np.uint8)))
    document.annotation.propose(found(document.annotation.window))
    document.sync()
    assert document.is_saved and not list(user_folder.iterdir())


def test_the_areas_of_a_slide_count_each_known_cell_once(project, monkeypatch):
    slide = open_image(np.broadcast_to(np.uint8(200), (20_000, 9000, 3)))
    slide.path = write_field(project.folder / "scan.png", 4)
    monkeypatch.setattr(Project, "open_image", lambda *_: slide)
    document = Document(slide, project, downsample=4)
    labels = document.annotation
    labels.review(Window(0, 0, 6000, 3000))
    labels.review(Window(4000, 2000, 8000, 5000))
    labels.finish()
    fill(labels, Window(7000, 4000, 12_000, 4200), State.ROI)
    document.join_project()
    document.sync()
    examples = project.examples()
    counts = np.zeros(labels.window.shape, int)
    for truth in (example.load() for example in examples):
        counts[truth.window.slices] += truth.known
        assert np.array_equal(truth.roi, labels.roi(truth.window))
    assert np.array_equal(counts, labels.truth(slide).known)
    assert len({example.group for example in examples} - {None}) == 1 < len(examples)


def test_masks_and_groups_are_imported(project, tmp_path):
    folder, mask = tmp_path / "set", blobs(SHAPE, 1, 7)
    (folder / "masks").mkdir(parents=True)
    for seed, (name, pixels) in enumerate({"good": mask, "wrong": mask[:9]}.items()):
        write_field(folder / "images" / f"{name}.png", 20 + seed)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "masks" / f"{name}.png")
    assert any("wrong.png" in note for note in project.import_masks(folder))
    assert any("were kept" in note for note in project.import_masks(folder))
    (tmp_path / "groups.csv").write_text("Image;Patient;Magnification\n\nGOOD;p7;20\nc.png;p8;40\n")
    importing.apply_groups(project, tmp_path / "groups.csv")
    (example,) = project.examples()
    assert np.array_equal(example.load().roi, mask) and example.load().known.all()
    assert (example.group, example.magnification) == ("p7", 20)
    assert sorted(entry.group for entry in project.entries if entry.group) == ["p7", "p8"]


@needs_data
def test_an_imported_folder_gives_its_own_masks(tmp_path):
    folder = DATA / "roi" / "wsss4luad"
    project = Project.create(tmp_path)
    project.import_masks(folder)
    assert len(project.entries) == len(load_examples(folder)) == 67
    for example in project.examples()[::8]:
        truth = example.load()
        mask = np.asarray(Image.open(folder / "masks" / f"{truth.slide.path.stem}.png"))
        assert np.array_equal(truth.roi, mask == 255) and np.array_equal(truth.known, mask != 128)


def test_the_previous_detector_is_kept(project):
    assert project.detector() is None
    first = Detector.builtin()
    second = first.with_settings(first.settings.changed(threshold=0.7))
    for detector in first, second, second:
        project.set_detector(detector)
    assert (project.detector(), project.previous_detector()) == (second, first)


def test_a_field_whose_file_changed_while_open_is_stored_as_it_was_shown(project, tmp_path):
    document = Document(open_image(write_field(tmp_path / "loose.png", 8)), project)
    shown = document.slide.read().copy()
    stroke(document, 2)
    write_field(tmp_path / "loose.png", 9)
    document.join_project()
    document.sync()
    assert document.is_saved and np.array_equal(project.examples()[0].load().slide.read(), shown)


def test_a_damaged_recovery_folder_does_not_stop_a_project_from_saving(project, user_folder):
    (user_folder / "recovered").mkdir()
    (user_folder / "recovered" / "project.json").write_text("{")
    stroke(opened(project.folder), 2)
    assert rows_on_disk(project.folder) == [2]
