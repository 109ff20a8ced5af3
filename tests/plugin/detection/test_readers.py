"""A second reader, from blind drawing to a settled consensus, in a real window."""

import numpy as np
import pytest
from qtpy.QtWidgets import QInputDialog, QMessageBox
from sklearn.metrics import f1_score

import histolens as hl
from histolens.annotations import State
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.detection.readers.difference_layer import DIFFERENCES
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.preferences import recall
from tests.annotations.readers.readings import LABELS_A, LABELS_B, on_disk, two_readers
from tests.annotations.study.studies import TUMOR, paint, study, tissue_of
from tests.plugin.detection.test_study import cells, click_row, open_tab

pytestmark = pytest.mark.window


def open_project(user, folder, reader=None):
    user.monkeypatch.setattr(QInputDialog, "getItem", lambda *_, **__: (reader, True))
    widget = user.dock(DetectionWidget)
    widget.detecting.proposals.learns = False
    open_tab(user, widget, "Project")
    user.choose_in_dialog(folder)
    user.click(widget.project, "Open project…")
    return widget


def activate(user, box, text):
    box.setCurrentText(text)
    box.activated.emit(box.currentIndex())
    user.settle()


def test_a_second_reader_draws_blind_in_labels_of_their_own(user, session, tmp_path, monkeypatch):
    reader_a = study(tmp_path, {})
    paint(reader_a, 0, LABELS_A, finish=True)
    widget, editor = open_project(user, reader_a.folder), LabelsEditor.of(session)
    assert not (widget.reader_bar.isVisible() or widget.tabs.isTabVisible(widget.tabs.count() - 1))
    names = iter(["Reader A", "Reader B"])
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: (next(names), True))
    user.click(widget.project, "Add a reader…")
    activate(user, widget.reader_bar.choice, "Reader B (blind)")
    reader_b = session.project.value
    assert not editor.layer.data.any() and recall("project") == str(reader_b.labels_folder)

    open_tab(user, widget, "Detect")
    user.click(widget.detecting.tools, "Tumor brush")
    user.stroke((150, 100))
    assert on_disk(reader_b).provenance(150, 100)[1].annotator == "Reader B"
    assert (on_disk(reader_a).class_map() == LABELS_A).all()
    open_tab(user, widget, "Results")
    assert widget.results.results.images[0]["status"] == "strokes only"
    open_tab(user, widget, "Readers")
    assert widget.readers.comparison is None and session.layers.get(DIFFERENCES) is None

    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.No)
    activate(user, widget.reader_bar.choice, "Reader A")
    assert (
        session.project.value is reader_b
        and widget.reader_bar.choice.currentText() == "Reader B (blind)"
    )
    user.choose_in_menu(widget.readers.menu, "Reader B: see the others")
    user.qtbot.waitUntil(lambda: session.layers.get(DIFFERENCES) is not None, timeout=60_000)
    shown = session.layers.get(DIFFERENCES).data[..., 3] > 0
    assert np.array_equal(shown, on_disk(reader_b).class_map() == TUMOR)


def test_an_imported_reader_is_compared_worst_image_first(user, session, tmp_path):
    reader_a, reader_b = two_readers(tmp_path)
    (folder := tmp_path / "from Reader B").mkdir()
    hl.write_annotations(folder / "1.geojson", LABELS_A == TUMOR, classes=["Stroma"])
    widget = open_project(user, reader_a.folder, "Reader A")
    open_tab(user, widget, "Readers")
    panel = widget.readers
    first, second = (labels[tissue_of(reader_a, 0)] for labels in (LABELS_A, LABELS_B))
    differing, dice = 100 * np.mean(first != second), f1_score(first == TUMOR, second == TUMOR)
    assert cells(panel.table)[0][:4] == ["0.png", *[f"{differing:.1f}"] * 2, f"{dice:.2f}"]
    user.choose_in_dialog(folder)
    user.choose_in_menu(panel.menu, "Reader B: import")
    user.qtbot.waitUntil(lambda: len(cells(panel.table)) == 2, timeout=60_000)
    click_row(user, panel.table, 0)
    assert session.slide.name == "1.png" and on_disk(reader_b, 1).is_finished
    user.qtbot.waitUntil(lambda: session.layers.get(DIFFERENCES) is not None, timeout=60_000)
    assert np.array_equal(session.layers.get(DIFFERENCES).data[..., 3] > 0, LABELS_A > 0)
    user.choose_in_dialog(tmp_path / "agreement.csv")
    user.click(panel, "Export…")
    assert "1.png" in (tmp_path / "agreement.csv").read_text("utf-8")
    activate(user, panel.second, "Detector")
    assert "Train a detector" in panel.status.text()


def test_disputes_are_settled_by_a_click_or_with_the_brush(user, session, tmp_path):
    reader_a, _ = two_readers(tmp_path)
    widget, editor = open_project(user, reader_a.folder, "Reader A"), LabelsEditor.of(session)
    open_tab(user, widget, "Readers")
    user.click(widget.readers, "Settle disputes")
    tools = widget.readers.disputes
    assert tools.summary.text().startswith("2 disputes")
    user.click(tools, "Next dispute")
    user.click(tools, "Stroma, as Reader A says")
    assert tools.in_hand.verdicts == {"Reader A": "Not ROI", "Reader B": "Tumor"}

    open_tab(user, widget, "Detect")
    user.click(widget.detecting.tools, "Not ROI brush")
    editor.layer.mode = "fill"
    user.stroke((90, 60))
    truth = reader_a.examples()[0].load()
    assert truth.known.all() and np.array_equal(truth.labels, LABELS_A)
    editor.undo()
    assert editor.annotation.provenance(90, 60)[0] == State.DISPUTED

    open_tab(user, widget, "Readers")
    session.go_to(session.slide.window())
    user.click(tools, "Click a dispute")
    user.stroke((90, 60))
    assert tools.in_hand.cells.area == 20 * 90
    user.choose_in_menu(tools.in_view, "As Reader B says")
    assert np.array_equal(
        reader_a.examples()[0].load().labels, np.where(LABELS_A, LABELS_A, LABELS_B)
    )
    assert tools.summary.text() == "Nothing is disputed here."
