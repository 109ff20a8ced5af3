"""From a folder of fields and a table of patients to the table by patient, in a real window."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import histolens as hl
from histolens.annotations import State
from histolens.annotations.project.entries import Status
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels.editor import LabelsEditor
from tests.annotations.study.studies import TUMOR, phantom, study, trained
from tests.plugin.driving import drag

pytestmark = pytest.mark.window


def open_tab(user, widget, title):
    tabs = widget.tabs
    index = [tabs.tabText(index) for index in range(tabs.count())].index(title)
    drag(tabs, [tabs.tabRect(index).center()])
    user.settle()


def press(user, key):
    QTest.keyClick(user.canvas, key)
    user.settle()


def cells(table):
    model = table.model()
    return [
        [model.data(model.index(row, column)) for column in range(model.columnCount())]
        for row in range(model.rowCount())
    ]


def click_row(user, table, row):
    drag(table.viewport(), [table.visualRect(table.model().index(row, 0)).center()])
    user.settle()


@pytest.fixture
def widget(user, tmp_path):
    project = study(tmp_path, {"group": "B"}, {"group": "A"}, {"group": "B"})
    project.set_detector(trained())
    widget = user.dock(DetectionWidget)
    open_tab(user, widget, "Project")
    user.choose_in_dialog(project.folder)
    user.click(widget.project, "Open project…")
    return widget


def test_proposals_wait_in_the_order_of_the_list(user, session, widget):
    editor, project, filters = (
        LabelsEditor.of(session),
        session.project.value,
        widget.project.filters,
    )
    user.click(widget.project, "Detect on all unfinished images")
    assert widget.project.status.text() == "Stored proposals for 3 images."
    assert editor.layer is not None
    assert np.array_equal(editor.annotation.class_map(), trained().detect(phantom(0).image).labels)
    assert widget.detecting.tools.status.text() == ""

    filters.order.setCurrentText("By uncertainty")
    ranked = sorted(project.entries, key=lambda entry: -entry.uncertainty)
    assert list(widget.project.list.model().entries) == ranked
    filters.order.setCurrentText("By status")
    filters.status.setCurrentText("Unfinished")
    filters.patient.setCurrentText("B")
    # The second press comes before the next image is shown, and must not accept it.
    QTest.keyClick(user.canvas, Qt.Key.Key_G)
    press(user, Qt.Key.Key_G)
    assert [entry.status for entry in project.entries] == [Status.FINISHED, Status.NEW, Status.NEW]
    assert session.slide.name == "2.png"
    assert (editor.annotation.states() == State.PROPOSED).any()
    assert [entry.name for entry in widget.project.list.model().entries] == ["2.png"]


def test_the_table_opens_images_and_follows_edits(user, session, widget, qtbot):
    editor, panel = LabelsEditor.of(session), widget.results
    open_tab(user, widget, "Results")
    assert [row[0] for row in cells(panel.table)] == ["A", "B"]
    panel.rows.setCurrentText("By image")
    panel.figure.setCurrentText("Area in pixels")
    click_row(user, panel.table, 2)
    assert session.slide.name == "2.png"
    tissue = hl.map_tissue(phantom(2).image).tissue
    assert cells(panel.table)[2][1] == f"{(editor.annotation.class_map()[tissue] == TUMOR).sum():,}"

    editor.mark(editor.annotation.window, np.ones(tissue.shape, bool), State.NOT_ROI)
    expected = ["2.png", "0", "0", f"{tissue.sum():,}", "corrected"]
    qtbot.waitUntil(lambda: cells(panel.table)[2] == expected, timeout=60_000)
    user.click(widget, "Tissue map")
    assert "Tissue map" in user.viewer.layers


def test_a_proposal_for_one_view_does_not_stand_for_the_image(user, session, widget):
    project, proposals = session.project.value, widget.detecting.proposals
    for window, status in ((hl.Window(0, 0, 150, 200), "not detected"), (None, "proposed")):
        proposals.detect(window)
        user.settle()
        assert LabelsEditor.of(session).annotation.roi().any()
        assert hl.measure_project(project, detect=False).images[0]["status"] == status
