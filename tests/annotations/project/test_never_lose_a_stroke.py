"""Hand edits survive any sequence of actions, and a process that is killed at any moment."""

import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from histolens.annotations import Project, State, load_labels
from histolens.annotations.labels.versions import list_versions
from histolens.annotations.project.autosave import Autosaver
from histolens.annotations.project.document import Document
from histolens.annotations.project.recovery import recovery_folder
from histolens.slides import Window
from tests.annotations.labels.test_annotation import blobs, fill, found
from tests.annotations.project.test_project import write_field

SHAPE = (24, 530)
"""Wider than a tile."""
HAND = [State.ROI, State.NOT_ROI, State.ERASED]


def new_project(folder, shape=SHAPE):
    project = Project.create(folder)
    project.add([write_field(folder / f"{seed}.png", seed, shape) for seed in range(2)])
    return project


class Workspace(RuleBasedStateMachine):
    """The real thing, beside a plain array for each image and a stack of copies for undo."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.project = new_project(Path(self.folder.name))
        self.saver = Autosaver(lambda *_: None)
        self.expected = [(np.zeros(SHAPE, np.uint8), False)] * 2
        self.switch_image(0)

    def teardown(self):
        self.saver.flush()
        self.folder.cleanup()

    def step(self, changed, states, finished):
        if changed:
            self.done.append(self.expected[self.row])
            self.undone = []
        self.expected[self.row] = states, finished
        self.saver.request(self.document)

    @rule(top=st.integers(0, 23), left=st.integers(495, 525), state=st.sampled_from(HAND))
    def paint_or_erase(self, top, left, state):
        window = Window(top, left, top + 9, left + 20)
        states, finished = self.expected[self.row]
        states = states.copy()
        states[window.slices] = state
        self.step(fill(self.document.annotation, window, state), states, finished)

    @rule(seed=st.integers(0, 9))
    def detect(self, seed):
        mask = blobs(SHAPE, seed, 5)
        states, finished = self.expected[self.row]
        if not finished:
            states = np.where(np.isin(states, HAND), states, mask * State.PROPOSED)
        changed = self.document.annotation.propose(found(Window.whole(SHAPE), mask))
        self.step(changed, states, finished)

    @rule()
    def save_as_ground_truth(self):
        states = self.expected[self.row][0]
        states = np.where(states == State.PROPOSED, State.ACCEPTED, states)
        self.step(self.document.annotation.finish(Window.whole(SHAPE)), states, True)

    @rule(backwards=st.booleans())
    def undo_or_redo(self, backwards):
        source, target = (self.done, self.undone) if backwards else (self.undone, self.done)
        if source:
            target.append(self.expected[self.row])
            self.expected[self.row] = source.pop()
        self.document.annotation.undo() if backwards else self.document.annotation.redo()
        self.saver.request(self.document)

    @rule(row=st.integers(0, 1))
    def switch_image(self, row):
        self.row, self.done, self.undone = row, [], []
        self.document = Document(self.project.open_image(self.project.entries[row]), self.project)
        self.saver.request(self.document)
        self.saver.flush()

    @rule()
    def reopen(self):
        self.saver.flush()
        self.project = Project.open(self.project.folder)
        statuses = [entry.status == "finished" for entry in self.project.entries]
        assert statuses == [finished for _, finished in self.expected]
        self.switch_image(self.row)

    @invariant()
    def shows_what_was_done(self):
        states, finished = self.expected[self.row]
        assert np.array_equal(self.document.annotation.states(), states)
        assert self.document.annotation.is_finished == finished
        assert not self.saver.failed


TestWorkspace = Workspace.TestCase
# Each use of a file is far slower on Windows.
TestWorkspace.settings = settings(max_examples=5 if os.name == "nt" else 25, stateful_step_count=30)

CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
KILLS = 100 if CAN_FORK else 10
"""Without a fork, each child takes seconds to load its libraries."""
KILL_SHAPE = (200, 600)


def painted_count(annotation):
    """Stroke n paints pixel n, so whole labels are a run of painted pixels from the first."""
    painted = (annotation.states() == State.ROI).ravel()
    assert painted[: painted.sum()].all()
    return int(painted.sum())


def paint_until_killed(folder, reports):
    project = Project.open(folder)
    counts, rows = {}, {}

    def report(document, _):
        assert not document.problem
        if document.saved_snapshot is not None:
            saved = document.annotation.copy()
            saved.snapshot = document.saved_snapshot
            reports.send((rows[document], painted_count(saved)))

    saver = Autosaver(report)
    for row, entry in enumerate(project.entries):
        document = Document(project.open_image(entry), project)
        document.sync()
        counts[document], rows[document] = painted_count(document.annotation), row
    while True:
        document = random.choice(list(counts))
        labels, (row, column) = document.annotation, divmod(counts[document], KILL_SHAPE[1])
        fill(labels, Window(row, column, row + 1, column + 1), State.ROI)
        counts[document] += 1
        if random.random() < 0.2:
            labels.reopen() if labels.is_finished else labels.finish(labels.window)
        saver.request(document)
        time.sleep(0.001)


def test_a_killed_process_leaves_every_edit_that_it_reported_as_saved(tmp_path):
    new_project(tmp_path, KILL_SHAPE)
    context = multiprocessing.get_context("forkserver" if CAN_FORK else "spawn")
    context.set_forkserver_preload([__name__, "filelock"])
    moments, reported = random.Random(0), [0, 0]
    for _ in range(KILLS):
        reports, sender = context.Pipe(duplex=False)
        child = context.Process(target=paint_until_killed, args=(tmp_path, sender))
        child.start()
        sender.close()
        assert reports.poll(120)
        time.sleep(moments.uniform(0, 0.06))
        assert child.is_alive()
        child.kill()
        child.join()
        try:
            while True:
                row, count = reports.recv()
                reported[row] = max(reported[row], count)
        except (EOFError, BrokenPipeError):
            reports.close()

        project = Project.open(tmp_path)
        for entry, count in zip(project.entries, reported, strict=True):
            labels = project.annotation(entry)
            assert (0 if labels is None else painted_count(labels)) >= count
            for version in list_versions(project.versions_folder(entry.id))[:2]:
                painted_count(load_labels(version.path))
    assert sum(reported) >= KILLS


PAINT_AND_EXIT = """
import numpy as np
from histolens.annotations import State
from histolens.annotations.project.autosave import Autosaver
from histolens.annotations.project.document import Document
from histolens.slides import Window, open_image

document = Document(open_image(np.full((900, 900, 3), 200, np.uint8)))
document.annotation.mark(Window(0, 0, 1, 7), np.ones((1, 7)), State.ROI)
Autosaver(lambda *_: None).request(document)
"""


def test_a_program_that_ends_right_after_a_stroke_saves_it_and_its_pixels_first():
    subprocess.run([sys.executable, "-c", PAINT_AND_EXIT], check=True)
    truth = Project.open(recovery_folder()).examples()[0].load()
    assert truth.roi.sum() == 7 and (truth.slide.read() == 200).all()
