"""Several classes, painted and changed in a real window."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

import histolens as hl
from histolens.annotations import Project, State
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels.editor import LabelsEditor
from tests.annotations.study.studies import STROMA, TUMOR, block, paint, study
from tests.plugin.labels.test_labels import polygon

pytestmark = pytest.mark.window

A, B, C = (40, 60), (100, 120), (150, 200)


@pytest.fixture
def widget(user, tmp_path):
    project = study(tmp_path, {}, {})
    paint(project, 1, block(TUMOR), finish=True)
    widget = user.dock(DetectionWidget)
    widget.detecting.proposals.learns = False
    user.choose_in_dialog(project.folder)
    user.click(widget.project, "Open project…")
    user.click(widget.detecting.tools, "Tumor brush")
    return widget


def saved(session, *pixels):
    """The name of the class that is on disk at each pixel of the first image."""
    project = Project.open(session.project.value.folder)
    labels = project.annotation(project.entries[0]).labels()
    return [(None, *project.classes.names)[labels[pixel]] for pixel in pixels]


def paint_both(user):
    for key, pixel in (Qt.Key.Key_1, A), (Qt.Key.Key_2, B):
        user.press(key)
        user.stroke(pixel)


def test_keys_choose_the_class_of_brushes_polygons_and_regions(user, session, widget):
    tools, editor = widget.detecting.tools, LabelsEditor.of(session)
    paint_both(user)
    assert tools.classes.buttons[STROMA].isChecked()
    user.press(Qt.Key.Key_0)
    user.stroke(C)
    assert saved(session, A, B, C) == ["Tumor", "Stroma", None]
    assert editor.annotation.provenance(*C)[0] == State.NOT_ROI

    user.click(tools, "Polygon")
    user.press(Qt.Key.Key_2)
    polygon(user, (20, 150), (20, 240), (70, 240), (70, 150))
    assert saved(session, (45, 200)) == ["Stroma"]

    user.click(widget.detecting, "Click a region")
    for expected in "Stroma", None:
        user.stroke(A)
        assert saved(session, A) == [expected]


def test_no_control_of_naparis_paints_anything_but_the_class_in_use(user, session, widget):
    layer = LabelsEditor.of(session).layer
    paint_both(user)
    user.press(Qt.Key.Key_M)
    for value in 2, 3, 4, 7, 200:
        layer.selected_label = value
    assert "not a class" in widget.detecting.tools.status.text()
    layer.new_colormap()
    user.stroke(C)
    assert saved(session, C) == ["Stroma"]
    assert QColor.fromRgbF(*layer.get_color(layer.data[C])).name() == "#e69f00"

    layer.paint(A, 9)
    layer.data = np.full_like(layer.data, 9)
    user.settle()
    assert saved(session, A, B) == ["Tumor", "Stroma"]

    layer.mode = "pick"
    user.stroke(A)
    assert widget.detecting.tools.classes.buttons[TUMOR].isChecked()


def test_each_change_of_the_classes_is_saved_and_can_be_undone(user, session, widget, monkeypatch):
    menu, layer = widget.detecting.tools.class_menu, LabelsEditor.of(session).layer
    paint_both(user)
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#123456"))
    user.choose_in_menu(menu, "Change the colour of Stroma")
    assert QColor.fromRgbF(*layer.get_color(layer.data[B])).name() == "#123456"
    for line, name in ("Rename", "Fat"), ("Merge Stroma into Tumor", "Tumor"), ("Delete", None):
        user.press(Qt.Key.Key_2)
        user.choose_in_menu(menu, line, typing="Fat")
        assert saved(session, A, B) == ["Tumor", name]
        user.choose_in_menu(menu, "Undo")
        assert saved(session, A, B) == ["Tumor", "Stroma"]
    user.choose_in_menu(menu, "Add a class", typing=" tumor")
    assert "already a class" in widget.detecting.tools.status.text()


def test_a_later_class_is_unknown_on_a_finished_image_until_confirmed(user, session, widget):
    tools, project = widget.detecting.tools, session.project.value
    user.choose_in_menu(tools.class_menu, "Add a class", typing="Necrosis")
    user.press(Qt.Key.Key_N)
    assert tools.unknown.isVisible() and "Necrosis" in tools.unknown.text()
    assert project.examples()[0].load().unknown_classes == (3,)
    user.click(tools, "Confirm that none is missing")
    assert not tools.unknown.isVisible()
    assert project.examples()[0].load().unknown_classes == ()


@pytest.mark.parametrize("suffix", [".geojson", ".xml", ".png"])
def test_classes_survive_export_and_import(user, session, widget, tmp_path, suffix):
    editor = LabelsEditor.of(session)
    paint_both(user)
    painted = editor.annotation.class_map()
    user.choose_in_dialog(path := tmp_path / f"out{suffix}")
    user.click(widget.exchange.export_button)
    assert hl.read_annotations(path).classes == ("Tumor", "Stroma")
    for _ in range(2):
        editor.undo()
    user.click(widget.exchange.import_button)
    user.click(widget.exchange.keep_button)
    assert np.array_equal(editor.annotation.class_map(), painted)
