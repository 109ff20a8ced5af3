"""Each reader's labels stay their own, and the consensus of them is what trains."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import histolens as hl
from histolens.annotations import Annotation, ClassList, State, add_reader, load_labels
from histolens.annotations.labels.consensus import start_from_agreement
from histolens.annotations.project.document import RECOVERED, Document
from histolens.annotations.project.entries import Status
from histolens.annotations.readers.disputes import Disputes, readings_by_name, settle_as
from histolens.annotations.readers.roster import change_reader
from histolens.batch import Recipe, run_batch
from tests.annotations.project.test_recovery import unplugged
from tests.annotations.readers.readings import LABELS_A, LABELS_B, on_disk, two_readers
from tests.annotations.study.studies import STROMA, TUMOR, block, opened, paint, tissue_of
from tests.batch.cohorts import pixels, rows

DISPUTED = LABELS_A != LABELS_B
CORNER = block(STROMA, np.s_[:5], np.s_[:5])


@pytest.fixture
def readers(tmp_path):
    return two_readers(tmp_path)


def truth(project, number=0):
    return hl.Project.open(project.folder).examples()[number].load()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.lists(st.booleans(), min_size=1, max_size=4))
def test_the_consensus_is_that_of_a_count_of_votes(seed, finished):
    random, classes, shape = np.random.default_rng(seed), ClassList().added("B"), (6, 520)
    kinds = [(State.ROI, 1), (State.ROI, 2), (State.NOT_ROI, None), (State.IGNORED, None)]
    readings, votes = [], []
    for is_finished in finished:
        labels, drawn = Annotation(shape, classes=classes), random.integers(0, 6, shape)
        for number, kind in enumerate([*kinds, (State.ERASED, None)]):
            labels.mark(labels.window, drawn == number, *kind)
        labels.finish(labels.window if is_finished else None)
        readings.append(labels)
        votes.append(np.array([1, 2, 0, -1, *[0 if is_finished else -1] * 2])[drawn])
    consensus = Annotation(shape, classes=classes)
    start_from_agreement(consensus, readings)
    cast = [set(cell) - {-1} for cell in np.reshape(votes, (len(votes), -1)).T.tolist()]
    labels, known, _ = consensus.taught(consensus.window)
    assert known.ravel().tolist() == [len(cell) == 1 for cell in cast]
    assert labels[known].tolist() == [min(cell) for cell in cast if len(cell) == 1]
    assert (consensus.states() == State.DISPUTED).ravel().tolist() == [len(c) > 1 for c in cast]
    assert not consensus.own().snapshot.tiles


def test_readers_keep_their_own_labels_and_status(readers):
    reader_a, reader_b = readers
    assert (on_disk(reader_a).class_map() == LABELS_A).all() and (
        on_disk(reader_b).class_map() == LABELS_B
    ).all()
    assert on_disk(reader_b, 1) is None
    reader_b.update({reader_b.entries[1].id: {"group": "P2"}})
    for project, status in (reader_a, Status.FINISHED), (reader_b, Status.NEW):
        entry = hl.Project.open(project.labels_folder).entries[1]
        assert (entry.status, entry.group) == (status, "P2")
    for name in "reader b ", "Consensus", "":
        with pytest.raises(hl.HistoLensError, match="name"):
            add_reader(reader_a, name)


def test_disputed_pixels_train_only_once_they_are_settled(readers, tmp_path):
    reader_a, reader_b = readers
    assert np.array_equal(truth(reader_a).known, ~DISPUTED)
    assert np.array_equal(truth(reader_a).labels, LABELS_A * ~DISPUTED)
    hl.write_tiles(tmp_path / "tiles", reader_a.folder, side=256)
    mask = pixels(min((tmp_path / "tiles" / "masks").iterdir()))[: len(LABELS_A)]
    assert np.array_equal(mask == 255, DISPUTED)
    assert truth(reader_a, 1).known.all() and np.array_equal(truth(reader_a, 1).labels, LABELS_A)

    document = opened(reader_a.consensus(), 0)
    labels, readings = document.annotation, readings_by_name(reader_a, reader_a.entries[0])
    assert not reader_a.consensus().labels_path(document.entry.id).exists()
    disputes = Disputes(labels, readings)
    assert [(each.cells.area, each.verdicts) for each in disputes] == [
        (50 * 50, {"Reader A": "Stroma", "Reader B": "Tumor"}),
        (20 * 90, {"Reader A": "Not ROI", "Reader B": "Tumor"}),
    ]
    assert (disputes.rank_at(90, 40), disputes.rank_at(0, 0)) == (1, None)
    settle_as(labels, readings["Reader A"], "Reader A", labels.window, disputes[0].cells)
    document.sync()
    assert document.is_saved and document.entry.status == Status.IN_PROGRESS
    assert np.count_nonzero(~truth(reader_a).known) == 20 * 90

    settle_as(labels, readings["Reader B"], "Reader B", labels.window)
    document.sync()
    assert document.entry.status == Status.FINISHED
    assert truth(reader_a).known.all() and np.array_equal(
        truth(reader_a).labels, np.where(LABELS_A, LABELS_A, LABELS_B)
    )
    labels.undo()
    document.sync()
    assert np.count_nonzero(~truth(reader_a).known) == 20 * 90
    assert (on_disk(reader_a).class_map() == LABELS_A).all() and (
        on_disk(reader_b).class_map() == LABELS_B
    ).all()


def test_the_consensus_follows_its_readers_beneath_its_corrections(readers):
    reader_a, reader_b = readers
    document = opened(reader_a.consensus(), 0)
    document.annotation.mark(document.annotation.window, CORNER > 0, State.ROI, STROMA)
    document.sync()
    paint(reader_b, 0, block(STROMA, np.s_[120:170], np.s_[150:200]) + CORNER // STROMA)
    assert document.sync() == []
    for labels in document.annotation, on_disk(reader_a.consensus()):
        assert np.array_equal(labels.class_map(), LABELS_A + CORNER)
        assert np.count_nonzero(labels.states() == State.DISPUTED) == 20 * 90

    change_reader(reader_a, reader_b.reader_id, in_consensus=False)
    assert truth(reader_a).known.all() and np.array_equal(truth(reader_a).labels, LABELS_A + CORNER)


def test_merged_classes_agree_and_a_class_that_one_reader_lacked_is_no_dispute(readers):
    reader_a, reader_b = readers
    reader_a.edit_classes(lambda classes: classes.merged(STROMA, TUMOR).added("Necrosis"))
    paint(reader_b, 0, CORNER // STROMA * 3, finish=True)
    assert np.count_nonzero(~truth(reader_a).known) == 20 * 90
    assert truth(reader_a).labels[0, 0] == 2 and truth(reader_a).unknown_classes == ()
    assert truth(reader_a, 1).unknown_classes == (2,)


def test_results_leave_out_what_is_disputed_and_say_so(readers, tmp_path):
    reader_a, reader_b = readers
    tissue, results = tissue_of(reader_a, 0), hl.measure_project(reader_a.folder)
    row = results.images[0]
    assert (row["area_px"], row["tissue_px"], row["disputed_px"]) == tuple(
        np.count_nonzero(tissue & part)
        for part in ((LABELS_A == TUMOR) & ~DISPUTED, ~DISPUTED, DISPUTED)
    )
    assert "disputed" in row["note"] and "disputed" in results.patients[0]["note"]
    assert (row["status"], results.patients[0]["status"]) == ("disputed", "1 finished, 1 disputed")
    assert "disagree" in results.notes[0] and "0.png" in results.notes[0]
    own = hl.measure_project(reader_b, consensus=False).images[0]
    assert own["area_px"] == np.count_nonzero(tissue & (LABELS_B == TUMOR))
    written = rows(run_batch("detect", [reader_a.folder], tmp_path / "out", Recipe()).table)[
        "0.png"
    ]
    assert int(written["class_Tumor_area_px"]) == row["area_px"]
    assert "disagree" in written["message"]

    paint(reader_a.consensus(), 0, LABELS_B * DISPUTED)
    settled = hl.measure_project(reader_a.folder).images[0]
    assert settled["area_px"] == own["area_px"] and "disputed_px" not in settled


@pytest.mark.parametrize("whose", ["Reader A", "Reader B", "Consensus"])
def test_rescue_versions_and_repair_hold_for_everyone(readers, whose):
    views = {each.whose: each for each in (*readers, readers[0].consensus())}
    project, document = views[whose], opened(views[whose], 0)

    def corners():
        return {name: on_disk(view).class_map()[0, 0] for name, view in views.items()}

    with unplugged(project.folder):
        document.annotation.mark(document.annotation.window, CORNER > 0, State.ROI, STROMA)
        document.sync()
    assert document.is_rescued
    for other in set(views) - {whose}:
        opened(views[other], 0)
    (offer,) = hl.Project.open(project.folder).check()
    assert f"({whose})" in offer.text and not any(corners().values())
    again = Document(document.slide, project)
    assert again.sync() == [RECOVERED]
    expected = dict.fromkeys(views, 0) | {whose: STROMA}
    assert corners() == expected

    path = project.labels_path(again.entry.id)
    path.write_text("{")
    with pytest.raises(hl.HistoLensError, match=rf"\({whose}\) are damaged"):
        truth(project)
    (repair,) = hl.Project.open(project.folder).check()
    repair.accept()
    assert corners() == expected

    again.restore(Annotation(LABELS_A.shape, classes=project.classes))
    again.sync()
    assert not any(corners().values())
    again.restore(load_labels(next(v for v in again.versions() if "restoring" in v.kind).path))
    again.sync()
    assert corners() == expected


def test_a_conflicted_copy_of_the_consensus_keeps_both_sets_of_corrections(readers, tmp_path):
    reader_a, _ = readers
    elsewhere = hl.Project.open(shutil.copytree(reader_a.folder, tmp_path / "copy")).consensus()
    inside = block(STROMA, np.s_[30:40], np.s_[40:50])
    paint(elsewhere, 0, inside)
    paint(reader_a.consensus(), 0, CORNER)
    path = reader_a.consensus().labels_path(reader_a.entries[0].id)
    shutil.copy(
        elsewhere.labels_path(reader_a.entries[0].id), path.with_stem(f"{path.stem} (copy)")
    )
    (repair,) = reader_a.check()
    repair.accept()
    assert truth(reader_a).labels[35, 45] == truth(reader_a).labels[0, 0] == STROMA


def test_a_damaged_work_list_hides_no_labels_and_is_rebuilt(readers):
    reader_a, reader_b = readers
    (reader_b.labels_folder / "work.json").write_text("{")
    assert np.array_equal(truth(reader_a).known, ~DISPUTED)
    (repair,) = reader_a.check()
    repair.accept()
    assert hl.Project.open(reader_b.labels_folder).entries[0].status == Status.FINISHED


def test_readers_of_a_slide_may_have_other_grids_and_areas():
    shape, readings = (40_000, 50_000), []
    for downsample, area in (4, hl.Window(0, 0, 800, 800)), (8, hl.Window(0, 400, 800, 1200)):
        readings.append(labels := Annotation(shape, downsample))
        labels.finish(area)
    readings[0].mark(hl.Window(0, 0, 80, 800), np.ones((80, 800), bool), State.ROI)
    consensus = Annotation(shape)
    start_from_agreement(consensus, readings)
    labels, known, _ = consensus.taught(hl.Window(0, 0, 800, 1600))
    assert consensus.downsample == 4
    assert (labels.sum(), known.sum()) == (80 * 400, 800 * 1200 - 80 * 400)
