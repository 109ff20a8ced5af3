"""Strokes reach the project that they were drawn in, and no other unless the user says so."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from histolens.annotations import Project, State, load_labels
from histolens.annotations.project import recovery
from histolens.annotations.project.autosave import Autosaver
from histolens.annotations.project.document import KEPT_APART, RECOVERED, Document
from histolens.slides import Window, open_image
from tests.annotations.labels.test_annotation import fill
from tests.annotations.project.test_project import opened, rows_on_disk, stroke, write_field


def listing(folder, image, finished_row=None):
    Project.create(folder).add([image])
    if finished_row is not None:
        document = opened(folder)
        stroke(document, finished_row)
        document.save_as_ground_truth()
        document.sync()
    return folder


@contextmanager
def unplugged(folder):
    away = folder.rename(folder.with_name("away"))
    yield
    away.rename(folder)


def rows(annotation):
    return np.flatnonzero(annotation.roi().any(axis=1)).tolist()


@pytest.fixture
def image(tmp_path):
    return write_field(tmp_path / "field.png", 0)


def rescue(folder, row):
    document = opened(folder)
    with unplugged(folder):
        stroke(document, row)
    assert document.is_rescued


def test_a_rescue_waits_for_its_own_project(tmp_path, image):
    a, b = listing(tmp_path / "a", image, 1), listing(tmp_path / "b", image, 9)
    rescue(a, 2)
    assert rows(opened(b).annotation) == [9] and Project.open(b).check() == []
    outside = Document(open_image(image))
    outside.sync()
    assert rows(outside.annotation) == []
    assert "could not be saved in this project" in Project.open(a).check()[0].text
    assert Document(open_image(image), Project.open(a)).sync() == [RECOVERED]
    assert (rows_on_disk(a), rows_on_disk(b), recovery.all_spares()) == ([1, 2], [9], [])


def test_a_rescue_keeps_what_was_undone_or_changed_on_either_side(tmp_path, image):
    a = listing(tmp_path / "a", image)
    mine = opened(a)
    stroke(mine, 1), stroke(mine, 2)
    theirs = opened(a)
    stroke(theirs, 1, State.NOT_ROI), stroke(theirs, 3)
    with unplugged(a):
        mine.annotation.undo()
        stroke(mine, 4)
    assert rows(opened(a).annotation) == rows_on_disk(a) == [3, 4]


def test_a_window_rescues_again_after_another_has_delivered_its_rescue(tmp_path, image):
    a = listing(tmp_path / "a", image, 1)
    document = opened(a)
    for row in 2, 3:
        with unplugged(a):
            stroke(document, row)
        assert document.is_rescued and rows(opened(a).annotation)[-1] == row


def test_a_moved_project_is_offered_its_rescue(tmp_path, image):
    rescue(listing(tmp_path / "a", image, 1), 2)
    moved = (tmp_path / "a").rename(tmp_path / "moved")
    assert rows(opened(moved).annotation) == [1]
    (spare,) = recovery.all_spares()
    outside = Document(spare.open_outside_project())
    outside.sync()
    assert rows(outside.annotation) == [1, 2]
    Project.open(moved).check()[-1].accept()
    assert rows_on_disk(moved) == [1, 2] and Project.open(moved).check() == []


def test_another_project_at_the_same_path_is_asked_first(tmp_path, image):
    a = listing(tmp_path / "a", image, 1)
    other = listing(tmp_path / "other", image, 9)
    rescue(a, 2)
    shutil.rmtree(a)
    other.rename(a)
    assert rows(opened(a).annotation) == [9] and len(Project.open(a).check()) == 1


@pytest.mark.parametrize("how", ["later", "on screen", "before any save", "as ground truth"])
@pytest.mark.parametrize("merge", [False, True])
def test_a_brush_tried_outside_a_project_is_only_offered(tmp_path, image, how, merge):
    b = listing(tmp_path / "b", image, 9)
    document = Document(open_image(image))
    fill(document.annotation, Window(9, 0, 10, 60), State.NOT_ROI)
    fill(document.annotation, Window(2, 0, 3, 60), State.ROI)
    if how != "before any save":
        document.sync()
    if how == "later":
        document = opened(b)
    else:
        document.project = Project.open(b)
        if how == "as ground truth":
            document.save_as_ground_truth()
        assert document.sync() == [KEPT_APART]
    assert rows(document.annotation) == rows_on_disk(b) == [9] and document.is_saved
    (repair,) = Project.open(b).check()
    repair.accept() if merge else repair.set_aside()
    document.sync()
    assert rows(document.annotation) == rows_on_disk(b) == ([2, 9] if merge else [9])
    assert [2] in [rows(load_labels(version.path)) for version in document.versions()]
    assert Project.open(b).check() == [] and len(recovery.all_spares()) == (not merge)


def test_work_that_fitted_nowhere_stays_out_of_a_project_too(tmp_path, image):
    b = listing(tmp_path / "b", image, 9)
    saver, outside = Autosaver(lambda *_: None), Document(open_image(image))
    fill(outside.annotation, Window(2, 0, 3, 60), State.ROI)
    with mock.patch.object(os, "fsync", side_effect=OSError("full")):
        saver.request(outside)
        saver.flush()
    saver.request(Document(open_image(image), Project.open(b)))
    saver.flush()
    assert saver.failed == [outside] and rows_on_disk(b) == [9]


def test_damaged_loose_work_is_restored(image, user_folder):
    stroke(Document(open_image(image)), 2)
    next(user_folder.glob("recovered/labels/*")).write_text("{")
    document = Document(open_image(image))
    stroke(document, 3)
    assert document.is_saved and rows_on_disk(user_folder / "recovered") == [2, 3]


def test_a_released_project_opens_whole_with_its_versions_and_rescued_work(tmp_path, user_folder):
    released = Path(__file__).parent / "released"
    study = shutil.copytree(released / "study", tmp_path / "study")
    shutil.copytree(released / "home", user_folder, dirs_exist_ok=True)
    project = Project.open(study)
    named = {entry.name: row for row, entry in enumerate(project.entries)}
    finished, begun = (opened(study, named[name]) for name in ("finished.png", "begun.png"))
    expected = np.zeros((24, 32), np.uint8)
    expected[1, :10], expected[2, :10], expected[10] = State.ROI, State.NOT_ROI, State.ACCEPTED
    assert np.array_equal(finished.annotation.states(), expected)
    assert (finished.entry.status, finished.entry.group) == ("finished", "P1")
    assert finished.annotation.provenance(10, 0)[1].annotator == "Ada"
    kept = [(version.kind, rows(load_labels(version.path))) for version in finished.versions()]
    assert kept == [("ground truth", [1, 10]), ("autosave", [1])]
    for path in released.glob("study/**/*.json"):
        assert (study / path.relative_to(released / "study")).read_bytes() == path.read_bytes()

    (repair,) = project.check()
    assert repair.entry.name == "begun.png" and rows(begun.annotation) == [3]
    repair.accept()
    begun.sync()
    (spare,) = recovery.all_spares()
    loose = Document(spare.open_outside_project())
    loose.sync()
    assert (rows(begun.annotation), rows(loose.annotation)) == ([3, 4], [7])
    stroke(finished, 5)
    assert rows(project.annotation(finished.entry)) == [1, 5, 10]


class SyncedStudy(RuleBasedStateMachine):
    """Two windows on one synced copy of a study, one on the other, and a finished project.

    Each stroke has a row of its own, so the right result is a set of rows.
    """

    def __init__(self):
        super().__init__()
        self.temporary = tempfile.TemporaryDirectory()
        root = Path(self.temporary.name)
        self.home = mock.patch.dict(os.environ, HISTOLENS_HOME=str(root / "home"))
        self.home.start()
        self.image = write_field(root / "field.png", 0, (64, 12))
        self.other = listing(root / "other", self.image, 63)
        here = listing(root / "here", self.image)
        self.copies = [here, shutil.copytree(here, root / "there")]
        self.windows = [opened(self.copies[number // 2]) for number in range(3)]
        self.name = f"labels/{self.windows[0].entry.id}.json"
        self.synced, self.drawn, self.conflicts = None, [], 0

    @rule(window=st.integers(0, 2), drive_is_out=st.booleans())
    def paint(self, window, drive_is_out):
        document = self.windows[window]
        self.drawn.append(len(self.drawn))
        if drive_is_out:
            with unplugged(document.project.folder):
                stroke(document, self.drawn[-1])
            assert document.is_rescued
        else:
            stroke(document, self.drawn[-1])
            assert document.is_saved

    @rule(window=st.integers(0, 2), reopen=st.booleans())
    def look(self, window, reopen):
        before = set(rows(self.windows[window].annotation))
        if reopen:
            self.windows[window] = opened(self.copies[window // 2])
        else:
            self.windows[window].sync()
            assert set(rows(self.windows[window].annotation)) >= before

    @precondition(lambda self: self.drawn)
    @rule(winner=st.integers(0, 1))
    def sync_service(self, winner):
        paths = [self.copies[number] / self.name for number in (winner, 1 - winner)]
        changed = [p.read_bytes() for p in paths if p.exists() and p.read_bytes() != self.synced]
        if not changed:
            return
        self.synced, self.conflicts = changed[0], self.conflicts + 1
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(changed[0])
            if changed[1:]:
                path.with_stem(f"{path.stem} ({self.conflicts})").write_bytes(changed[1])

    @rule()
    def open_elsewhere(self):
        assert rows(opened(self.other).annotation) == [63]

    @rule()
    def try_a_brush(self):
        stroke(Document(open_image(self.image)), 62)

    def teardown(self):
        try:
            for folder in reversed(self.copies):
                opened(folder)
                # A rescue that shares no save with the project's labels is offered, not merged.
                for repair in Project.open(folder).check():
                    if "drawn outside" not in repair.text:
                        repair.accept()
                self.sync_service(0)
            assert rows(opened(self.copies[0]).annotation) == self.drawn
            assert rows_on_disk(self.other) == [63]
        finally:
            self.home.stop()
            self.temporary.cleanup()


TestSyncedStudy = SyncedStudy.TestCase
# Each use of a file is far slower on Windows.
TestSyncedStudy.settings = settings(
    max_examples=5 if os.name == "nt" else 25, stateful_step_count=25, phases=[Phase.generate]
)
