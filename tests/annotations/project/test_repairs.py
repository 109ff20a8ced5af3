"""Damage and conflicted copies are noticed, named by image, and put right on request."""

import json
import shutil

import numpy as np
import pytest

from histolens.annotations import Annotation, Project, State, load_examples, measure_project
from histolens.annotations.labels.label_files import encode
from histolens.annotations.project.document import MERGED
from histolens.annotations.project.entries import EntryWork, Index, WorkList
from histolens.annotations.project.side_files import SETTINGS, SideFile
from histolens.annotations.rulers import Ruler, Rulers
from histolens.annotations.study.project_export import export_project
from histolens.cells.stored_edits import CellEdits, CellSettings
from histolens.cli import main
from histolens.common.errors import HistoLensError
from histolens.rois import Detector
from histolens.slides import Window, write_image
from histolens.slides.phantom import he_phantom
from tests.annotations.labels.test_annotation import decode, fill
from tests.annotations.project.test_project import opened, rows_on_disk, stroke, write_field
from tests.annotations.project.test_recovery import listing, rows

CONFLICTED = [
    "{} (Reader A's conflicted copy 2027-01-03).json",  # Dropbox
    "{}-DESKTOP-7QK2.json",  # OneDrive
    "{} (conflicted copy 2027-01-03 101500).json",  # Nextcloud
    "{}_conflict-20270103-101500.json",
    "{}.sync-conflict-20270103-101500-ABCDEFG.json",  # Syncthing
    "{} 2.json",  # iCloud
    "{} (1).json",  # Google Drive
    "Copy of {}.json",
]
DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:200]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}
SIDE_VALUES = [
    CellEdits(threshold=0.25),
    CellSettings(threshold=0.25),
    Rulers(lines=(Ruler(start=(1, 2), end=(30, 40)),)),
]


@pytest.fixture
def study(tmp_path):
    return listing(tmp_path / "study", write_field(tmp_path / "biopsy.png", 0), finished_row=1)


def labels_file(folder):
    project = Project.open(folder)
    return project.labels_path(project.entries[0].id)


def colleagues_file(study, row):
    theirs = shutil.copytree(study, study.with_name("theirs"))
    stroke(opened(theirs), row)
    return labels_file(theirs).read_bytes()


def test_no_change_of_one_character_loads_as_other_labels():
    content = encode(Annotation.from_mask(np.eye(9, dtype=bool)), {"writer": 3})
    for at, old in enumerate(content):
        for new in {bytes([old ^ 1]), b"0", b"1", b"A", b" ", b"", content[at : at + 1] * 2}:
            try:
                labels = decode(content[:at] + new + content[at + 1 :], "labels.json")
            except HistoLensError:
                continue
            assert encode(labels, {"writer": 3}) == content


def test_other_spacing_is_no_damage():
    content = encode(Annotation.from_mask(np.eye(9, dtype=bool)))
    spaced = json.dumps(json.loads(content), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert encode(decode(spaced.encode("utf-8-sig"), "labels.json")) == content


@pytest.mark.parametrize("how", DAMAGE)
def test_lost_labels_are_named_everywhere_and_restored_to_the_last_stroke(study, how, capsys):
    stroke(opened(study), 2)
    DAMAGE[how](labels_file(study))
    said = f"labels of biopsy.png are {'missing' if how == 'missing' else 'damaged'}. Their last"
    document, project = opened(study), Project.open(study)
    assert said in document.problem and project.entries[0].status == "finished"
    stroke(document, 3)
    with pytest.raises(HistoLensError, match=said):
        project.examples()
    assert said in export_project(project, study.parent)[-1]
    for command in "train", "evaluate", "repair":
        assert main([command, str(study)]) == 1
        assert said in (printed := "".join(capsys.readouterr())) and "--restore" in printed
    assert main(["repair", str(study), "--restore"]) == 1  # The new stroke still waits.
    assert rows_on_disk(study) == [1, 2]
    document.sync()
    assert rows_on_disk(study) == [1, 2, 3] and document.entry.status == "finished"
    assert main(["repair", str(study)]) == 0


def test_the_last_good_version_skips_damaged_ones_or_starts_again(study):
    stroke(opened(study), 2)
    for path in labels_file(study), *study.glob("versions/*/last.json"):
        DAMAGE["truncated"](path)
    Project.open(study).check()[0].accept()
    assert rows_on_disk(study) == [1]
    shutil.rmtree(study / "versions")
    labels_file(study).unlink()
    (repair,) = Project.open(study).check()
    assert repair.offer == "Start this image again"
    repair.accept()
    assert opened(study).is_saved and Project.open(study).entries[0].status == "new"


def test_an_open_window_writes_a_vanished_file_again_only_if_it_has_all_of_it(study):
    stale, current = opened(study), opened(study)
    stroke(current, 2)
    labels_file(study).unlink()
    stale.sync()
    assert "missing" in stale.problem
    current.sync()
    assert rows_on_disk(study) == [1, 2]


def test_an_image_with_lost_labels_can_be_listed_again(study):
    project = Project.open(study)
    labels_file(study).unlink()
    project.remove([project.entries[0].id])
    project.add([study.parent / "biopsy.png"])
    assert "biopsy.png are missing" in project.check()[0].text


def test_an_open_window_merges_a_colleagues_file_from_the_true_ancestor(study):
    mine = opened(study)
    stroke(mine, 2)
    theirs = colleagues_file(study, 3)
    mine.annotation.undo()
    stroke(mine, 4)
    path = labels_file(study)
    path.rename(path.with_name(CONFLICTED[0].format(path.stem)))
    path.write_bytes(theirs)
    assert mine.sync() == [MERGED]
    assert rows(mine.annotation) == rows_on_disk(study) == [1, 3, 4]
    assert Project.open(study).check() == []


def test_a_file_that_is_rolled_back_takes_no_stroke_with_it(study):
    old, mine = labels_file(study).read_bytes(), opened(study)
    stroke(mine, 2)
    labels_file(study).write_bytes(old)
    assert mine.sync() == [] and rows_on_disk(study) == [1, 2]


@pytest.mark.parametrize("name", [*CONFLICTED, "../labels (1)/{}.json"])
def test_a_conflicted_copy_is_offered_and_merged(study, name):
    theirs, mine = colleagues_file(study, 3), opened(study)
    stroke(mine, 1, State.NOT_ROI), stroke(mine, 2)
    path = labels_file(study)
    copy = path.parent / name.format(path.stem)
    copy.parent.mkdir(exist_ok=True)
    path.rename(copy)
    path.write_bytes(theirs)
    path.with_name(f"._{path.name}").write_bytes(copy.read_bytes())
    notes = []
    load_examples(study, notes.append)
    assert len(notes) == 1 and "biopsy.png has other labels in a conflicted copy" in notes[0]
    assert main(["repair", str(study), "--restore"]) == 1 and rows_on_disk(study) == [1, 3]
    assert main(["repair", str(study), "--merge", "--image", "biopsy.png"]) == 0
    assert rows_on_disk(study) == [2, 3] and not copy.exists()


@pytest.mark.parametrize("name", CONFLICTED)
def test_a_conflicted_list_gives_back_its_images_and_groups(study, name):
    project, theirs = Project.open(study), (study / "project.json").read_bytes()
    project.update({project.entries[0].id: {"group": "P1"}})
    project.add([write_field(study.parent / "new.png", 1)])
    stroke(opened(study, 1), 5)
    (study / "project.json").rename(study / name.format("project"))
    (study / "project.json").write_bytes(theirs)
    (repair,) = project.check()
    assert "1 more image (new.png)" in repair.text
    repair.accept()
    assert [(e.name, e.group) for e in project.examples()] == [
        ("biopsy.png", "P1"),
        ("new.png", None),
    ]
    assert project.check() == []


@pytest.mark.parametrize("how", ["empty", "truncated", "zeroed"])
def test_a_damaged_detector_never_pushes_out_the_previous_one(study, how):
    project, first = Project.open(study), Detector.builtin()
    second = first.with_settings(first.settings.changed(threshold=0.7))
    project.set_detector(first), project.set_detector(second)
    DAMAGE[how](study / "detector.json")
    project.set_detector(second)
    assert project.previous_detector() == first
    DAMAGE[how](study / "detector.json")
    project.check()[0].accept()
    assert project.detector() == first
    DAMAGE[how](study / "detector.previous.json")
    assert project.previous_detector() is None


@pytest.mark.parametrize("out", [False, True])
def test_a_damaged_detector_does_not_block_training(tmp_path, out):
    phantom = he_phantom((192, 256))
    write_image(tmp_path / "field.png", phantom.image)
    study = listing(tmp_path / "study", tmp_path / "field.png")
    document = opened(study)
    document.annotation.mark(document.annotation.window, phantom.roi, State.ROI)
    fill(document.annotation, Window(0, 0, 1, 1), State.NOT_ROI)
    document.save_as_ground_truth()
    document.sync()
    (study / "detector.json").write_bytes(Detector.builtin().to_bytes()[:90])
    assert main(["train", str(study), *["--out", str(study)] * out]) == 0
    assert Project.open(study).detector().is_trained


def saved_beside(study, value):
    project = Project.open(study)
    name = SETTINGS if isinstance(value, CellSettings) else project.entries[0].id
    (file := SideFile(project, type(value), name)).write(value)
    return file


def test_no_changed_digit_in_a_projects_files_loads_as_other_values(study):
    work = WorkList(images={"1" * 32: EntryWork(annotator="B2")})
    for value in (Index.load(study / "project.json"), work, *SIDE_VALUES):
        content = value.to_bytes()
        for at in (at for at, old in enumerate(content) if chr(old).isdigit()):
            with pytest.raises(HistoLensError):
                value.from_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :], "")


@pytest.mark.parametrize("how", ["changed", "empty", "truncated", "zeroed"])
def test_a_damaged_list_is_refused_and_restored_to_its_last_save(study, how, capsys):
    project, path = Project.open(study), study / "project.json"
    project.update({project.entries[0].id: {"pixel_size_um": 0.25}})
    DAMAGE.get(how, lambda _: path.write_text(path.read_text().replace("0.25", "0.75")))(path)
    damaged = path.read_bytes()
    with pytest.raises(HistoLensError, match=r"damaged.*repair --restore"):
        measure_project(study)
    assert main(["repair", str(study)]) == 1 and "list of images" in capsys.readouterr().out
    assert main(["repair", str(study), "--restore"]) == 0
    assert Project.open(study).entries == project.entries
    assert damaged in [kept.read_bytes() for kept in project.list_versions.iterdir()]


def test_a_list_of_version_2_has_no_checksum(study):
    entries, old = Project.open(study).entries, json.loads((study / "project.json").read_text())
    del old["checksum"]
    (study / "project.json").write_text(json.dumps(old | {"format_version": 2}))
    assert Project.open(study).entries == entries


@pytest.mark.parametrize("value", SIDE_VALUES, ids=lambda value: value.FORMAT)
@pytest.mark.parametrize("has_copy", [True, False])
def test_damaged_cell_edits_settings_and_rulers_are_listed_and_kept(study, value, has_copy):
    file = saved_beside(study, value)
    for path in [file.path] if has_copy else [file.path, file.copy]:
        DAMAGE["truncated" if len(path.read_bytes()) > 200 else "zeroed"](path)
    damaged = file.path.read_bytes()
    (repair,) = Project.open(study).check()
    assert value.FORMAT in repair.text and ("no good copy" in repair.text) != has_copy
    repair.accept()
    assert Project.open(study).check() == [] and file.read() == (value if has_copy else file.kind())
    assert damaged in [kept.read_bytes() for kept in file.versions_folder.iterdir()]


@pytest.mark.parametrize(
    "value", ["labels", "list", *SIDE_VALUES], ids=lambda value: str(value)[:6]
)
def test_a_damaged_conflicted_copy_is_listed_and_named_in_the_results(study, value):
    known = {"labels": labels_file(study), "list": study / "project.json"}
    path = known.get(value) or saved_beside(study, value).path
    (study / "my project notes.json").write_text('{"not": "ours"}')
    (copy := path.with_name(f"{path.stem} (1).json")).write_bytes(cut := path.read_bytes()[:60])
    (repair,) = Project.open(study).check()
    assert copy.name in repair.text and repair.text in measure_project(study).notes
    repair.accept()
    assert Project.open(study).check() == [] and not copy.exists()
    assert cut in [kept.read_bytes() for kept in (study / "versions").rglob("*.json")]


def test_results_say_that_a_conflicted_copy_is_left_out(study):
    path = labels_file(study)
    path.with_name(f"{path.stem} (1).json").write_bytes(colleagues_file(study, 2))
    assert "left out until" in measure_project(study).notes[0]
