"""The labels layer and its tools, driven with the mouse in a real window."""

import errno
import os
import threading
import time
from functools import partial

import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QMessageBox

from histolens.annotations import Annotation, Project, State
from histolens.annotations.labels.proposal import ProposedPart
from histolens.plugin.controls.menu_button import MenuButton
from histolens.plugin.detection.detect.label_tools import LabelTools
from histolens.plugin.labels import saving
from histolens.plugin.labels.editor import LabelsEditor
from histolens.slides import Window, open_image
from histolens.slides.phantom import he_phantom
from tests.plugin.driving import LEFT, NONE, send_mouse

pytestmark = pytest.mark.window

SHAPE = (300, 400)
CONTROL = Qt.KeyboardModifier.ControlModifier


def field(seed=0):
    return he_phantom(SHAPE, seed=seed).image


def proposal(where=np.s_[:]):
    mask = np.zeros(SHAPE, bool)
    mask[where] = True
    return ProposedPart(labels=mask, window=Window.whole(SHAPE))


@pytest.fixture
def editor(session):
    return LabelsEditor.of(session)


@pytest.fixture
def tools(user, session, editor):
    user.open(field())
    tools = LabelTools(session)
    user.viewer.window.add_dock_widget(tools, name="Labels")
    user.settle()
    session.go_to(session.slide.window(), fill=0.9)
    return tools


def states(editor, *pixels):
    return [editor.annotation.provenance(*pixel)[0] for pixel in pixels]


def saved_states(project):
    return project.annotation(Project.open(project.folder).entries[0]).states()


def press(user, *pixel):
    send_mouse(user.canvas, QEvent.Type.MouseButtonPress, user.on_canvas(*pixel), LEFT, LEFT)


def move(user, *pixel):
    time.sleep(0.02)
    send_mouse(user.canvas, QEvent.Type.MouseMove, user.on_canvas(*pixel), NONE, LEFT)


def release(user, *pixel):
    send_mouse(user.canvas, QEvent.Type.MouseButtonRelease, user.on_canvas(*pixel), LEFT, NONE)
    user.settle()


def polygon(user, *corners):
    for corner in corners:
        user.stroke(corner)
    user.stroke(corners[0])
    point = user.on_canvas(*corners[0])
    send_mouse(user.canvas, QEvent.Type.MouseButtonDblClick, point, LEFT, LEFT)
    release(user, *corners[0])


def test_every_tool_makes_hand_edits_that_detection_leaves(user, tools, editor):
    editor.propose(proposal(np.s_[:, :200]))
    for tool, row in ("ROI", 30), ("Not ROI", 70), ("Eraser", 110):
        user.click(tools, tool)
        assert {"ROI": tools.classes.buttons[1], **tools.tools}[tool].isChecked()
        user.stroke((row, 100), (row, 200), (row, 300))
    user.click(tools, "ROI")
    user.click(tools, "Polygon")
    polygon(user, (160, 100), (160, 300), (260, 300), (260, 100))
    meant = {30: State.ROI, 70: State.NOT_ROI, 110: State.ERASED, 200: State.ROI}

    for where, rest in (np.s_[:], State.PROPOSED), (np.s_[:0], State.UNMARKED):
        editor.propose(proposal(where))
        for row, state in meant.items():
            assert states(editor, (row, 150), (row, 250), (row, 20)) == [state, state, rest]
    assert editor.layer.data[[30, 70, 110, 200], 150].tolist() == [1, 2, 0, 1]


def test_naparis_own_tools_and_undo_keys_work_and_are_saved(user, session, tools, editor, tmp_path):
    user.choose_in_dialog(tmp_path)
    user.click(tools, "Save as ground truth")
    user.click(tools, "Reopen")
    editor.propose(proposal(np.s_[50:150, 50:150]))
    user.click(tools, "ROI")
    editor.layer.mode = "fill"
    user.stroke((100, 100))
    filled = editor.annotation.states()
    assert np.array_equal(filled == State.ROI, proposal(np.s_[50:150, 50:150]).labels)
    editor.layer.mode = "erase"
    user.stroke((100, 60), (100, 140))
    assert saved_states(session.project.value)[100, 100] == State.ERASED

    for expected in State.ROI, State.PROPOSED, State.UNMARKED:
        QTest.keyClick(user.canvas, Qt.Key.Key_Z, CONTROL)
        user.settle()
        assert saved_states(session.project.value)[100, 100] == expected
        assert editor.layer.data[100, 100] == expected
    for _ in range(2):
        QTest.keyClick(user.canvas, Qt.Key.Key_Z, CONTROL | Qt.KeyboardModifier.ShiftModifier)
    user.settle()
    assert np.array_equal(saved_states(session.project.value), filled)


def test_a_detection_in_the_middle_of_a_stroke_spares_it(user, tools, editor):
    user.click(tools, "Not ROI")
    press(user, 100, 50)
    move(user, 100, 150)
    editor.propose(proposal())
    move(user, 100, 250)
    release(user, 100, 250)
    along = (100, 60), (100, 150), (100, 240)
    assert states(editor, *along, (200, 200)) == [State.NOT_ROI] * 3 + [State.PROPOSED]
    user.click(tools, "Undo")
    assert (editor.layer.data == State.PROPOSED).all()


def test_a_long_stroke_is_saved_while_it_lasts_and_undone_at_once(user, qtbot, tools, editor):
    user.click(tools, "ROI")
    press(user, 100, 50)
    move(user, 100, 150)
    qtbot.waitUntil(lambda: editor.annotation.has_work and editor.document.is_saved, timeout=20_000)
    move(user, 100, 250)
    release(user, 100, 250)
    assert states(editor, (100, 100), (100, 240)) == [State.ROI] * 2
    user.click(tools, "Undo")
    assert not editor.annotation.states().any()


def test_switching_image_in_the_middle_of_a_stroke_keeps_it_on_its_own_image(user, tools, editor):
    user.click(tools, "ROI")
    press(user, 100, 50)
    move(user, 100, 150)
    user.open(field(1))
    move(user, 100, 250)
    release(user, 100, 250)
    assert not editor.annotation.has_work
    user.open(field(0))
    assert states(editor, (100, 100), (100, 240)) == [State.ROI, State.UNMARKED]
    assert editor.layer.data[100, 100] == 1
    assert "recovered" in tools.status.text()


def test_deleting_renaming_or_replacing_the_layer_loses_nothing(user, viewer, tools, editor):
    user.click(tools, "ROI")
    editor.layer.name = "mine"
    user.stroke((50, 50), (50, 150))
    drawn = editor.annotation.states()
    viewer.layers.remove("mine")
    user.settle()
    user.click(tools, "ROI")
    assert np.array_equal(editor.layer.data, drawn) and drawn.any()

    editor.layer.data = np.ones((7, 7), int)
    assert "does not fit" in tools.status.text()
    assert np.array_equal(editor.layer.data, drawn)

    replacement = np.zeros(SHAPE, np.int64)
    replacement[200:220] = 1000
    editor.layer.data = replacement
    assert states(editor, (210, 5), (50, 100)) == [State.ROI, State.ERASED]
    editor.layer.undo()
    assert np.array_equal(editor.annotation.states(), drawn)

    editor.layer.data[280:] = 2
    editor.layer.refresh()
    editor.layer.paint((150, 300), 1)
    assert states(editor, (290, 5), (150, 300)) == [State.NOT_ROI, State.ROI]


def test_a_first_save_asks_for_a_folder_and_stores_a_layer_only_image(
    user, tools, editor, tmp_path, user_folder
):
    editor.set_annotator("Dr <b>")
    editor.propose(proposal(np.s_[:100]), "abc123")
    user.click(tools, "ROI")
    user.stroke((200, 50), (200, 150))
    assert "no project yet" in tools.saved.text()
    shown = editor.annotation.roi()
    user.choose_in_dialog(tmp_path)
    user.click(tools, "Save as ground truth")
    assert tools.saved.text() == f"Saved as ground truth in {tmp_path.name}."

    project = Project.open(tmp_path)
    truth = project.examples()[0].load()
    assert np.array_equal(truth.slide.read(), field())
    assert np.array_equal(truth.roi, shown) and truth.known.all()
    state, stamp = project.annotation(project.entries[0]).provenance(5, 5)
    assert (state, stamp.annotator, stamp.source) == (State.ACCEPTED, "Dr <b>", "abc123")
    assert not list(user_folder.rglob("*.png"))

    editor.propose(proposal())
    user.click(tools, "Eraser")
    user.stroke((50, 50), (50, 150))
    corrected = Project.open(tmp_path).examples()[0].load()
    assert corrected.known.all() and not corrected.roi[50, 100] and not corrected.roi[290, 390]

    menu = next(b for b in tools.findChildren(MenuButton) if b.text() == "Earlier versions").menu()
    menu.aboutToShow.emit()
    next(line for line in menu.actions() if "ground truth" in line.text()).trigger()
    user.settle()
    assert np.array_equal(Project.open(tmp_path).examples()[0].load().roi, shown)


def test_a_full_disk_is_reported_and_the_work_saved_once_there_is_room(
    user, qtbot, viewer, session, tools, editor, tmp_path, monkeypatch
):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    user.choose_in_dialog(tmp_path)
    user.click(tools, "Save as ground truth")
    user.click(tools, "ROI")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        patch.setattr(QMessageBox, "warning", lambda *_: QMessageBox.StandardButton.Cancel)
        user.stroke((50, 50), (50, 150))
        assert "No space left" in tools.trouble.text() and "Keep this" in tools.trouble.text()
        assert not saved_states(session.project.value).any()
        assert not user.canvas.window().close()
        user.open(field(1))
        assert "No space left" in tools.trouble.text()
    qtbot.waitUntil(lambda: not tools.trouble.text(), timeout=10 * saving.RETRY_MS)
    assert saved_states(session.project.value)[50, 100] == State.ROI


def glass_slide(side=60_000):
    colour = np.array([230, 180, 220], np.uint8)
    levels = [np.broadcast_to(colour, (side >> i, side * 3 // 4 >> i, 3)) for i in range(7)]
    return open_image(levels, pixel_size_um=0.25)


def test_a_slide_is_painted_on_the_overview_and_in_detail(user, session, tools, editor, tmp_path):
    user.open(glass_slide())
    cell = editor.annotation.downsample
    user.click(tools, "ROI")
    assert editor.layer.scale[0] > 0.25 * cell
    user.stroke((20_000, 10_000), (20_000, 30_000))
    coarse = (20_000, 11_000), (20_000, 29_000), (23_000, 20_000)
    assert states(editor, *coarse) == [State.ROI, State.ROI, State.UNMARKED]

    detail = Window(40_000, 30_000, 41_600, 31_600)
    session.go_to(detail, fill=1.0)
    user.click(tools, "Not ROI")
    editor.layer.brush_size = 3
    user.stroke((40_800, 30_400), (40_800, 31_200))
    assert editor.layer.scale[0] == pytest.approx(0.25 * cell)
    rows = np.flatnonzero((editor.annotation.states(detail) == State.NOT_ROI).any(axis=1)) + 40_000
    assert abs(rows.mean() - 40_800) <= cell and len(rows) == pytest.approx(3 * cell, abs=1)

    window = Window(40_000, 30_000, 40_400, 30_400).at(cell)
    editor.propose(ProposedPart(window=window, labels=np.ones(window.shape, bool)))
    user.click(tools, "Mark view as reviewed")
    user.choose_in_dialog(tmp_path)
    session.slide.path = tmp_path / "scan.svs"  # so that the test does not write 2.7 gigapixels
    user.click(tools, "Save as ground truth")
    assert states(editor, (40_200, 30_200)) == [State.ACCEPTED]
    assert len(session.marks.frames) == 1
    assert len(session.project.value.examples()) > 1

    session.go_to(session.slide.window())
    for _ in range(5):
        user.click(tools, "Undo")
    assert not editor.annotation.snapshot.tiles and not editor.layer.data.any()


def test_zooming_does_not_shift_an_unfinished_polygon(user, qtbot, session, tools, editor):
    user.open(glass_slide())
    session.go_to(Window(10_000, 10_000, 14_000, 14_000), fill=1.0)
    user.click(tools, "Polygon")
    user.stroke((11_000, 11_000))
    session.go_to(Window(9000, 9000, 17_000, 17_000), fill=1.0)
    qtbot.wait(200)
    polygon(user, (11_000, 13_000), (13_000, 13_000), (13_000, 11_000), (11_000, 11_000))
    assert states(editor, (12_400, 12_400), (10_500, 12_000)) == [State.ROI, State.UNMARKED]

    user.stroke((15_000, 15_000))
    QTest.keyClick(user.canvas, Qt.Key.Key_Escape)
    user.settle()
    assert editor.layer.polygon_corners == 0 and editor.layer.mode == "polygon"


def test_edits_of_a_worker_arrive_as_one_step_and_spare_later_strokes(user, tools, editor):
    before = editor.annotation.copy()
    after = before.copy()
    after.mark(after.window, np.ones(SHAPE, bool), State.ROI)
    user.click(tools, "Not ROI")
    user.stroke((50, 50), (50, 150))
    editor.edit_in_background(editor.writes, lambda at, _: at.annotation.take_edits(before, after))
    user.settle()
    assert states(editor, (50, 100), (200, 100)) == [State.NOT_ROI, State.ROI]
    assert editor.layer.data[200, 100] == State.ROI
    assert not editor.annotation.take_edits(Annotation(SHAPE), after)
    user.click(tools, "Undo")
    assert states(editor, (50, 100), (200, 100)) == [State.NOT_ROI, State.UNMARKED]


def test_slow_edits_stay_with_their_image_when_the_user_moves_on(
    user, qtbot, session, tools, editor
):
    gate, first = threading.Event(), session.slide

    def mark(rows, document, _):
        assert gate.wait(30)
        return document.annotation.mark(Window.whole(SHAPE), proposal(rows).labels, State.ROI)

    for row in 10, 20, 30:
        editor.edit_in_background(editor.writes, partial(mark, np.s_[row]))
    session.open(field(1))
    qtbot.waitUntil(lambda: session.slide not in (None, first), timeout=20_000)
    gate.set()
    user.settle()
    assert not editor.annotation.has_work
    user.open(field(0))
    assert np.flatnonzero(editor.annotation.roi()[:, 0]).tolist() == [10, 20, 30]


def test_an_outline_with_the_right_button_fills_and_escape_takes_it_back(user, tools, editor):
    def outline(*pixels):
        right, start = Qt.MouseButton.RightButton, user.on_canvas(*pixels[0])
        send_mouse(user.canvas, QEvent.Type.MouseButtonPress, start, right, right)
        send_mouse(user.canvas, QEvent.Type.MouseButtonRelease, start, right, NONE)
        for pixel in pixels[1:]:
            time.sleep(0.02)
            user.hover(*pixel)

    user.click(tools, "Not ROI")
    outline((50, 50), (50, 300))
    editor.propose(proposal())
    QTest.keyClick(user.canvas, Qt.Key.Key_Escape)
    assert not editor.annotation.has_work and (editor.layer.data == State.PROPOSED).all()
    outline((50, 50), (50, 300), (250, 300), (250, 50), (50, 50))
    assert states(editor, (150, 150), (150, 380)) == [State.NOT_ROI, State.PROPOSED]


def test_a_large_field_is_proposed_and_accepted_in_the_background(user, tools, editor, tmp_path):
    user.open(np.full((2100, 2100, 3), 200, np.uint8))
    everything = np.ones((2100, 2100), bool)
    editor.propose(ProposedPart(window=editor.annotation.window, labels=everything))
    editor.show().paint((9, 9), 2)
    user.settle()
    user.choose_in_dialog(tmp_path)
    editor.save_ground_truth()
    editor.layer.paint((2000, 2000), 2)
    editor.flush()
    roi = Project.open(tmp_path).examples()[0].load().roi
    assert roi[[9, 1000, 2000], [9, 1000, 2000]].tolist() == [False, True, False]
    user.settle()
    assert np.array_equal(editor.layer.data == 1, roi)
