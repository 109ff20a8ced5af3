import csv

import numpy as np
import pytest
from qtpy.QtCore import QCoreApplication, QEvent
from qtpy.QtTest import QTest

import histolens as hl
from histolens.annotations import saved_cells, study_threshold
from histolens.annotations.counts.cell_exchange import NEGATIVE, POSITIVE
from histolens.cells.cell_edits import flip
from histolens.plugin.cells.cell_layer import CELLS
from histolens.plugin.cells.cells_widget import CellsWidget
from histolens.plugin.cells.hot_spot_panel import DENSITY
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.detection.results.results_panel import ResultsPanel
from tests.cells.immunostain import immunostain

DRAWN = immunostain()
COUNT, POSITIVES = len(DRAWN.centres), DRAWN.positive.sum()


def shown(widget, name="All tissue"):
    score = widget.figures.scores[name]
    return score.count, score.positive


def painted(session, colour):
    return np.all(session.layers.get(CELLS).data == (*colour, 255), axis=2).sum()


@pytest.fixture
def project(tmp_path):
    for seed in range(2):
        hl.write_image(tmp_path / "images" / f"{seed}.tif", immunostain(seed=seed).slide)
    project = hl.Project.create(tmp_path / "study")
    project.add([tmp_path / "images"])
    return project


@pytest.fixture(autouse=True)
def images_folder(tmp_path):
    (tmp_path / "images").mkdir()


@pytest.mark.window
def test_count_correct_and_go_to_the_hot_spot(user, session, tmp_path):
    widget = user.dock(CellsWidget)
    user.open(DRAWN.slide)
    user.click(widget, "Count cells")
    assert shown(widget) == (COUNT, POSITIVES) and "30.0%" in widget.figures.table.text()
    assert painted(session, POSITIVE) / painted(session, NEGATIVE) == pytest.approx(3 / 7, abs=0.05)

    user.drag_slider(widget.positivity.slider, 0.95)
    assert shown(widget) == (COUNT, 0) and painted(session, POSITIVE) == 0
    user.click(widget, "Automatic")
    first, second = DRAWN.centres[~DRAWN.positive][:2]
    for tool, point, expected in (
        ("Remove", first, (COUNT - 1, POSITIVES)),
        ("Flip", second, (COUNT - 1, POSITIVES + 1)),
        ("Add", (200, 300), (COUNT, POSITIVES + 1)),
    ):
        user.click(widget, tool)
        user.stroke(point)
        assert shown(widget) == expected
    user.click(widget, "Undo")
    user.click(widget, "Count cells")
    assert shown(widget) == (COUNT - 1, POSITIVES + 1)

    user.click(widget.hot_spot.shows_map)
    user.click(widget, "Go to hot spot")
    assert f"of {COUNT - 1} cells" in widget.hot_spot.reading.text()
    assert session.layers.get(DENSITY).visible
    user.choose_in_dialog(tmp_path / "cells.csv")
    user.click(widget, "Export table…")
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), sum(row["by_hand"] == "1" for row in rows)) == (COUNT - 1, 1)

    user.open(immunostain(seed=1).slide)
    assert widget.counter.cells is None and widget.figures.scores == {}
    user.open(DRAWN.slide)
    assert shown(widget) == (COUNT - 1, POSITIVES + 1)


def test_the_figures_follow_the_labels(user, session):
    widget = user.dock(CellsWidget)
    user.open(DRAWN.slide)
    widget.region.setCurrentText("ROI")
    user.click(widget, "Count cells")
    assert "nothing is marked" in widget.status.text()
    editor, left = widget.counter.editor, DRAWN.centres[:, 1] < 140
    editor.mark(hl.Window(0, 0, 256, 140), np.ones((256, 140), bool), hl.annotations.State.ROI)
    user.click(widget, "Count cells")
    assert shown(widget, "ROI") == shown(widget, "All counted")
    assert shown(widget, "ROI") == (left.sum(), DRAWN.positive[left].sum())
    assert "49% of the tissue" in widget.figures.notes.text()


def test_a_class_may_be_called_all_tissue(user, session, project):
    project.edit_classes(lambda classes: classes.renamed(1, "All tissue"))
    session.project.value = project
    widget = user.dock(CellsWidget)
    user.open(project.open_image(project.entries[0]))
    left = np.ones((256, 140), bool)
    widget.counter.editor.mark(hl.Window(0, 0, 256, 140), left, hl.annotations.State.ROI)
    user.click(widget, "Count cells")
    assert widget.region.currentText() == "All tissue (total)"
    assert shown(widget, "All tissue (total)") == (COUNT, POSITIVES)
    assert shown(widget)[0] == (DRAWN.centres[:, 1] < 140).sum()


@pytest.mark.window
def test_another_tab_gets_back_its_labels_and_its_clicks(user, session):
    detection, widget = user.dock(DetectionWidget), user.dock(CellsWidget)
    user.open(DRAWN.slide)
    layer = widget.counter.editor.show()
    user.click(widget, "Count cells")
    user.click(widget, "Remove")
    assert layer.visible and session.layers.get("cells").visible
    detection.parent().raise_()
    user.settle()
    assert layer.visible and not session.layers.get("cells").visible and session.picker is None
    user.click(detection, "Brush")
    widget.parent().raise_()
    user.settle()
    QTest.keyClick(user.canvas, "e")
    assert session.picker is widget.tools["Remove"] and layer.mode == "pan_zoom"


def test_the_study_table_follows_the_cells(user, session, project):
    session.project.value = project
    panel, widget = ResultsPanel(session), user.dock(CellsWidget)
    user.qtbot.addWidget(panel)
    panel.show()
    user.open(project.open_image(project.entries[0]))
    user.click(widget, "Count cells")
    widget.counter.edit(flip, *DRAWN.centres[~DRAWN.positive][0])
    user.qtbot.waitUntil(lambda: panel.results.images[0].get("positive_cells") == POSITIVES + 1)
    assert panel.figure.currentText() == "Positive cells"
    assert [row["status"] for row in panel.results.images] == ["counted", "not counted"]


def test_nuclei_of_another_plugin_are_scored(user, viewer):
    widget = user.dock(CellsWidget)
    user.open(DRAWN.slide)
    viewer.add_labels(np.where(DRAWN.labels <= 40, DRAWN.labels, 0), name="StarDist")
    menu = widget.transfer.from_layer.menu()
    menu.aboutToShow.emit()
    (action,) = menu.actions()
    action.trigger()
    user.settle()
    assert shown(widget) == (40, DRAWN.positive[:40].sum())


def test_closing_the_widget_does_not_disturb_an_import(user, viewer):
    widget = CellsWidget(viewer)
    user.open(DRAWN.slide)
    viewer.add_labels(DRAWN.labels, name="StarDist")
    menu = widget.transfer.from_layer.menu()
    menu.aboutToShow.emit()
    menu.actions()[0].trigger()
    widget.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    user.settle()
    assert len(widget.counter.cells) == COUNT


def test_one_threshold_for_a_study_that_is_counted_at_once(user, session, project):
    session.project.value = project
    widget = user.dock(CellsWidget)
    user.open(project.open_image(project.entries[0]))
    user.click(widget, "Count on all images")
    assert shown(widget) == (COUNT, POSITIVES)
    user.click(widget.positivity.fixed.editor.native)
    user.drag_slider(widget.positivity.slider, 0.77)
    threshold, other = widget.counter.cells.threshold, project.open_image(project.entries[1])
    user.open(other)
    assert 0 < shown(widget)[1] < POSITIVES and study_threshold(project) == threshold
    assert saved_cells(project, project.entries[1], other).score().positive == shown(widget)[1]
    user.click(widget.positivity.fixed.editor.native)
    assert shown(widget) == (COUNT, POSITIVES) and study_threshold(project) is None


@pytest.mark.parametrize(
    ("placement", "is_scored"),
    [
        ({"scale": (1, 1)}, True),
        ({"scale": (1, 1), "translate": (0.25, 0.25)}, True),
        ({"scale": (0.5, 0.5)}, False),
        ({"scale": (0.5, 0.5), "translate": (30, 40)}, False),
    ],
)
def test_a_layer_on_part_of_the_image_is_not_stretched(user, viewer, placement, is_scored):
    widget = user.dock(CellsWidget)
    user.open(DRAWN.slide)
    viewer.add_labels(DRAWN.labels[::2, ::2], name="StarDist", **placement)
    user.choose_in_menu(widget.transfer.from_layer, "StarDist")
    if is_scored:
        assert shown(widget) == (COUNT, POSITIVES)
    else:
        assert widget.counter.cells is None and "whole image" in widget.status.text()


def test_the_chosen_class_outlasts_a_new_name(user):
    widget = user.dock(CellsWidget)
    user.open(DRAWN.slide)
    widget.region.setCurrentText("ROI")
    editor = widget.counter.editor
    editor.annotation.use_classes(editor.annotation.classes.renamed(1, "Tumor"))
    editor.changed.emit()
    assert widget.region.currentText() == "Tumor"
