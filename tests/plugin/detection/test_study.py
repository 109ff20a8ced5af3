"""From a folder of fields and a table of patients to the table by patient, in a real window."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scipy import ndimage

import histolens as hl
from histolens.annotations import State
from histolens.annotations.project.entries import Status
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels.editor import LabelsEditor
from tests.annotations.study.studies import STROMA, TUMOR, phantom, study, trained, two_classes
from tests.plugin.driving import drag

pytestmark = pytest.mark.window


def open_tab(user, widget, title):
    tabs = widget.tabs
    index = [tabs.tabText(index) for index in range(tabs.count())].index(title)
    drag(tabs, [tabs.tabRect(index).center()])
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
    user.press(Qt.Key.Key_G)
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


def paint_inside(user, mask):
    """A short stroke at each of the three places that lie deepest in `mask`."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    for _ in range(3):
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        user.stroke((row, column - 3), (row, column + 3))
        depth[max(row - 20, 0) : row + 20, max(column - 20, 0) : column + 20] = 0


@pytest.mark.timeout(600)
def test_twelve_fields_become_a_table_by_patient_in_thirty_clicks(user, session, tmp_path):
    fields, table = tmp_path / "fields", tmp_path / "patients.csv"
    fields.mkdir()
    for seed in range(12):
        hl.write_image(fields / f"{seed:02}.png", phantom(seed).image)
    table.write_text("image,patient\n" + "".join(f"{n:02}.png,P{n % 4}\n" for n in range(12)))
    widget, clicks = user.dock(DetectionWidget), []

    def do(count, action, *arguments, **keywords):
        clicks.append(count)
        action(*arguments, **keywords)

    # A dialog takes one more click, and so does opening a menu or a folded section.
    do(1, open_tab, user, widget, "Project")
    for count, text, path in (
        (2, "New project…", tmp_path / "study"),
        (2, "Add folder…", fields),
    ):
        user.choose_in_dialog(path)
        do(count, user.click, widget.project, text)
    user.choose_in_dialog(table)
    do(3, user.choose_in_menu, widget.project.patients, "From a CSV")
    do(1, open_tab, user, widget, "Detect")
    menu = widget.detecting.tools.class_menu
    do(3, user.choose_in_menu, menu, "Rename ROI", typing="Tumor")
    do(3, user.choose_in_menu, menu, "Add a class", typing="Stroma")
    for seed in range(3):
        if seed:
            do(1, user.press, Qt.Key.Key_N)
        tissue = hl.map_tissue(phantom(seed).image).tissue
        for key, class_id in (Qt.Key.Key_1, TUMOR), (Qt.Key.Key_2, STROMA):
            do(1, user.press, key)
            paint_inside(user, (two_classes(seed) == class_id) & tissue)
    do(1, open_tab, user, widget, "Train")
    do(1, user.click, widget.training.start_button)
    do(1, open_tab, user, widget, "Results")
    do(1, user.click, widget.results, "Detect on all unfinished images")
    panel, project = widget.results, hl.Project.open(tmp_path / "study")
    user.qtbot.waitUntil(
        lambda: panel.results and all(found.is_stored for _, found in panel.results.measured),
        timeout=120_000,
    )
    assert sum(clicks) <= 30

    counts, right = np.zeros((4, 3), int), []
    for seed, entry in enumerate(project.entries):
        tissue = hl.map_tissue(phantom(seed).image).tissue
        ids = project.annotation(entry).class_map()[tissue]
        counts[seed % 4] += np.bincount(ids, minlength=3)
        right.append(np.mean(ids == two_classes(seed)[tissue]))
    assert [row[:4] for row in cells(panel.table)] == [
        [f"P{n}", *(f"{100 * area / own.sum():.1f}" for area in own[1:]), f"{own.sum():,}"]
        for n, own in enumerate(counts)
    ]
    assert [row["area_px"] for row in panel.results.patients] == counts[:, 1:].ravel().tolist()
    assert [row["status"] for row in panel.results.images[::2]] == 3 * ["corrected"] + 9 * [
        "proposed"
    ]
    assert np.mean(right) > 0.75
