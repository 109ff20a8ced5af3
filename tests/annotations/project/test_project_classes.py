"""A project's classes: their edits, what is unknown, and folders of masks with a table."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import histolens as hl
from histolens.annotations import ClassList, Project, State, export_project, load_labels
from histolens.annotations.labels.proposal import ProposedPart
from histolens.annotations.project.document import Document
from histolens.annotations.project.ground_truth import load_examples
from histolens.annotations.project.store import confirm_everywhere
from tests.annotations.exchange.test_classes import read_back
from tests.annotations.project.test_project import SHAPE, opened, write_field
from tests.data import DATA, needs_data

TABLE = "value,name\n0,tumour\n1,stroma\n2,background\n255,ignore\n"


@pytest.fixture
def project(tmp_path):
    for seed in range(2):
        write_field(tmp_path / "fields" / f"{seed}.png", seed)
    project = Project.create(tmp_path / "study")
    project.add([tmp_path / "fields"])
    project.edit_classes(lambda classes: classes.renamed(1, "Tumor").added("Stroma").added("Fat"))
    return project


def draw(document, *class_ids):
    """Row k gets the k-th class."""
    for row, class_id in enumerate(class_ids):
        window = hl.Window(row, 0, row + 1, 1)
        document.annotation.mark(window, np.ones((1, 1), bool), State.ROI, class_id)
    document.sync()
    return document


def finished(project, row, *class_ids):
    document = draw(opened(project.folder, row), *class_ids)
    document.save_as_ground_truth()
    document.sync()
    return document


def taught(project):
    example = project.examples()[0]
    truth = example.load()
    return example.classes, truth.labels[:3, 0].tolist(), truth.unknown_classes


def test_merging_and_deleting_rewrite_nothing_and_can_be_taken_back(project):
    finished(project, 0, 1, 2, 3)
    saved = project.labels_path(project.entries[0].id).read_bytes()
    project.edit_classes(lambda classes: classes.merged(3, 2))
    assert taught(project) == (("Tumor", "Stroma"), [1, 2, 2], ())
    project.edit_classes(lambda classes: classes.deleted(2))
    assert taught(project) == (("Tumor",), [1, 0, 0], ())
    assert project.annotation(project.entries[0]).states()[:4, 0].tolist() == [1, 2, 2, 0]
    project.edit_classes(lambda classes: classes.brought_back(3).brought_back(2))
    assert taught(project) == (("Tumor", "Stroma", "Fat"), [1, 2, 3], ())
    assert project.labels_path(project.entries[0].id).read_bytes() == saved


def test_a_new_class_never_gets_the_labels_of_a_deleted_one(project):
    finished(project, 0, 1, 2, 3)
    project.edit_classes(lambda classes: classes.deleted(3).added("fat"))
    assert project.classes.ids == (1, 2, 4)
    assert taught(project) == (("Tumor", "Stroma", "fat"), [1, 2, 0], (3,))


def test_a_later_class_is_unknown_until_it_is_settled(project, tmp_path):
    first, _ = finished(project, 0, 1), finished(project, 1, 2)
    project.edit_classes(lambda classes: classes.added("Necrosis").added("Bone").merged(5, 2))
    assert [e.load().unknown_classes for e in project.examples()] == [(2, 4), (2, 4)]
    assert "may lack it: 0.png" in " ".join(export_project(project, tmp_path))
    first.sync()
    first.save_as_ground_truth()
    first.sync()
    assert [e.load().unknown_classes for e in project.examples()] == [(), (2, 4)]
    assert confirm_everywhere(project, 2) == 1
    assert [e.load().unknown_classes for e in project.examples()] == [(), (4,)]
    first.annotation.undo()
    assert [each.name for each in first.annotation.unknown_classes()] == ["Stroma", "Necrosis"]


def test_an_earlier_version_follows_later_renames_and_merges(project):
    document = finished(project, 0, 1, 2, 3)
    version = document.versions()[0].path
    assert load_labels(version).classes.names == ("Tumor", "Stroma", "Fat")
    project.edit_classes(lambda c: c.merged(3, 1).renamed(2, "Other").renamed(1, "Stroma"))
    draw(document, 2, 2, 2).restore(load_labels(version))
    document.sync()
    assert taught(project) == (("Stroma", "Other"), [1, 2, 1], ())


def test_a_detectors_classes_are_matched_by_name_and_new_ones_join_the_project(project):
    project.edit_classes(lambda classes: classes.renamed(2, "Matrix").deleted(3))
    document = opened(project.folder, 0)
    window, labels = hl.Window(0, 0, 1, 5), document.annotation
    names = ("stroma", "Fat", "Bone", "Tumor")
    labels.propose(ProposedPart(window, np.arange(5, dtype=np.uint8)[None], names))
    document.sync()
    assert labels.class_map(window).tolist() == [[0, 2, 0, 4, 1]]
    assert Project.open(project.folder).classes.names == ("Tumor", "Matrix", "Bone")
    labels.propose(ProposedPart(window, np.ones((1, 5), bool)), in_use=2)
    assert labels.class_map(window).tolist() == [[2] * 5] and labels.proposed_class() == 2


def test_two_windows_that_each_bring_a_class_keep_both(project):
    documents = opened(project.folder, 0), opened(project.folder, 0)
    for row, (document, name) in enumerate(zip(documents, ("Bone", "Nerve"), strict=True)):
        labels = document.annotation
        labels.classes = labels.classes.added(name)
        labels.mark(hl.Window(row, 0, row + 1, 1), np.ones((1, 1), bool), State.ROI, 4)
    for document in documents:
        document.sync()
    assert taught(project)[:2] == (("Tumor", "Stroma", "Fat", "Bone", "Nerve"), [4, 5, 0])


def test_loose_work_takes_its_classes_by_name_into_another_project(project, tmp_path):
    write_field(path := tmp_path / "loose.png", 7)
    draw(Document(hl.open_image(path), project), 1, 2, 3)
    alone = Document(hl.open_image(path))
    alone.sync()
    names = [alone.annotation.classes[k - 1].name for k in alone.annotation.labels()[:3, 0]]
    assert names == ["Tumor", "Stroma", "Fat"]
    other = Project.create(tmp_path / "other")
    other.edit_classes(lambda classes: classes.renamed(1, "Fat").added("Tumor"))
    document = Document(hl.open_image(path), other)
    document.join_project()
    document.sync()
    assert taught(other)[:2] == (("Fat", "Tumor", "Stroma"), [2, 3, 1])


def test_a_conflicted_list_gives_back_its_classes(project):
    theirs = Project.open(shutil.copytree(project.folder, project.folder.with_name("theirs")))
    theirs.edit_classes(lambda classes: classes.renamed(3, "Bone"))
    shutil.copy(theirs.folder / "project.json", project.folder / "project (Ada).json")
    (repair,) = project.check()
    assert "more classes (Bone)" in repair.text
    repair.accept()
    assert project.classes.names == ("Tumor", "Stroma", "Fat", "Bone")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda c: c.added(" tumor "), "already a class"),
        (lambda c: c.renamed(2, "\n"), "needs a name"),
        (lambda c: c.added("not roi"), "has no class"),
        (lambda c: c.recoloured(1, "#12345g"), "not a colour"),
        (lambda c: c.merged(2, 3).merged(3, 2), "only be merged"),
        (lambda c: c.deleted(1).deleted(2).deleted(3), "last class"),
        (lambda c: c.with_names(dict.fromkeys(map(str, range(99)))), "at most 50"),
    ],
)
def test_a_bad_edit_says_why_and_changes_nothing(project, edit, cause):
    with pytest.raises(hl.HistoLensError, match=cause):
        project.edit_classes(edit)
    assert Project.open(project.folder).classes.names == ("Tumor", "Stroma", "Fat")


def test_a_released_project_is_the_one_class_and_takes_more(tmp_path):
    project = Project.open(
        shutil.copytree(Path(__file__).parent / "released/study", tmp_path / "s")
    )
    assert project.classes == ClassList()
    project.edit_classes(lambda classes: classes.renamed(1, "Tumor").added("Stroma"))
    truth = next(e for e in project.examples() if e.name == "finished.png").load()
    expected = np.zeros((24, 32), np.uint8)
    expected[1, :10] = expected[10] = 1
    assert np.array_equal(truth.labels, expected) and truth.unknown_classes == (2,)


def mask_folder(folder, table=TABLE, values=(0, 1, 2, 255), encoding="utf-8"):
    write_field(folder / "images" / "a.png", 5)
    (folder / "masks").mkdir()
    mask = np.full(SHAPE, 2, np.uint8)
    mask[: len(values), 0] = values
    Image.fromarray(mask).save(folder / "masks" / "a.png")
    (folder / "classes.csv").write_text(table, encoding)
    return folder


@pytest.mark.parametrize(
    ("table", "encoding"),
    [
        (TABLE, "utf-8"),
        (TABLE.replace(",", "; ").replace("\n", "\r\n") + ";\r\n", "utf-8-sig"),
        ("Our classes\n\nClass name,ID\ntumour,0\nstroma,1.0\nNone,2\nIgnore*,255", "utf-8"),
    ],
)
def test_a_table_names_the_values_of_masks(tmp_path, table, encoding):
    (example,) = load_examples(mask_folder(tmp_path, table, encoding=encoding))
    truth = example.load()
    assert example.classes == ("tumour", "stroma")
    assert truth.labels[:3, 0].tolist() == [1, 2, 0] and np.flatnonzero(~truth.known[:, 0]) == [3]
    counts = hl.read_annotations(tmp_path / "masks" / "a.png").counts()
    assert counts == {"tumour": 1, "stroma": 1, "Ignore*": 1}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("a,b\n0,tumour", "needs a column"),
        (TABLE + "1,fat", "Row 6 .* second name"),
        (TABLE + "x,fat", "whole number"),
        ("value,name,color\n1,fat,red", "#rrggbb"),
        ("value,name\n0,background", "not 0"),
        ("value,name\n1,fat", "holds 2.* 255, which classes.csv does not list"),
    ],
)
def test_a_bad_table_says_why(tmp_path, table, cause):
    with pytest.raises(hl.HistoLensError, match=cause):
        load_examples(mask_folder(tmp_path, table))[0].load()


def test_imported_masks_say_nothing_about_classes_that_their_table_lacks(project, tmp_path):
    project.import_masks(mask_folder(tmp_path / "more"))
    assert taught(project) == (("Tumor", "Stroma", "Fat", "tumour"), [4, 2, 0], (1, 3))


def test_masks_that_name_their_own_classes_need_no_table(tmp_path):
    for seed, names in enumerate([["A", "B"], ["C", "a"]]):
        write_field(tmp_path / f"{seed}.png", seed)
        labels = np.resize([1, 2], SHAPE)
        hl.write_annotations(tmp_path / f"{seed}_mask.png", labels, classes=names)
    first, second = (example.load() for example in load_examples(tmp_path))
    assert (first.labels[0, :2].tolist(), first.unknown_classes) == ([1, 2], (3,))
    assert (second.labels[0, :2].tolist(), second.unknown_classes) == ([3, 1], (2,))


@needs_data
def test_real_masks_in_which_0_is_a_class_go_in_and_out_unchanged(tmp_path):
    lung, project = DATA / "classes" / "lung", Project.create(tmp_path / "study")
    project.import_masks(lung)
    assert project.classes.names == ("tumour epithelium", "tumour-associated stroma", "normal")
    export_project(project, tmp_path)
    for stored, direct in list(zip(project.examples(), load_examples(lung), strict=True))[::16]:
        name = Path(direct.name).stem
        values = np.asarray(Image.open(lung / "masks" / f"{name}.png"))
        expected = np.where(values == 255, 0, values + 1)
        for truth in stored.load(), direct.load():
            assert np.array_equal(truth.labels, expected) and not truth.unknown_classes
            assert np.array_equal(truth.known, values != 255)
        (path,) = (tmp_path / "study ROIs").glob(f"*{name}.geojson")
        assert np.array_equal(read_back(path, values.shape, direct.classes), expected)
