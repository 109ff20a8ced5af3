import shlex

import numpy as np
import pytest
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDesktopServices, QDropEvent
from qtpy.QtWidgets import QApplication, QPushButton

from histolens import Detector, cli
from histolens.batch import Recipe
from histolens.plugin.batch.batch_widget import BatchWidget
from histolens.plugin.normalization.normalization_widget import NormalizationWidget
from tests.batch.cohorts import cohort, outputs, pixels, reference, rows


@pytest.fixture
def images(tmp_path):
    return cohort(tmp_path / "my <b>images", "a.png", "b.jpg", "sub/c.png")


@pytest.fixture
def widget(user, images, tmp_path):
    widget = user.dock(BatchWidget)
    user.choose_in_dialog(images)
    user.click(widget, "Add folder…")
    user.choose_in_dialog(tmp_path / "out")
    user.click(widget, "Output folder…")
    return widget


def button(widget, text):
    return next(each for each in widget.findChildren(QPushButton) if each.text() == text)


def test_run_says_what_it_lacks(user, images):
    widget = user.dock(BatchWidget)
    run = button(widget, "Run")
    assert "Add some images" in run.toolTip()
    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(str(images))])
    actions = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
    held = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier)
    drop = QDropEvent(QPointF(5, 5), actions, dropped, *held)
    widget.inputs.dropEvent(drop)
    assert drop.dropAction() == Qt.DropAction.CopyAction
    assert "reference" in run.toolTip()
    user.click(widget, "Suggest a reference")
    assert user.session.reference.value.preview.name in widget.status.text()
    assert "output folder" in run.toolTip()
    assert not run.isEnabled()
    user.click(widget, "Remove")
    assert widget.inputs.paths == []


@pytest.mark.window
def test_a_run_and_its_copied_command_give_the_layers_pixels(user, widget, images, tmp_path):
    session = user.session
    normalization = user.dock(NormalizationWidget)

    def shown():
        normalization.normalize()
        user.settle()
        return np.asarray(session.layers.get("normalized").data)

    user.open(images / "a.png")
    session.stains.update(gamma=(0.2, None), white=(240, 238, 241))
    session.stains.update(area=((0, 0), (0, 150), (150, 150), (150, 0)))
    session.reference.value, session.strength.value = reference(), 0.8
    user.settle()
    user.click(widget, "Run")
    assert widget.status.text().startswith("3 images")
    np.testing.assert_array_equal(pixels(tmp_path / "out" / "a.png"), shown())

    user.click(widget, "Copy command")
    words = [word.strip('"') for word in shlex.split(QApplication.clipboard().text())]
    assert (
        cli.main([*words[words.index("histolens") + 1 :], "--out", str(tmp_path / "replay")]) == 0
    )
    assert outputs(tmp_path / "replay") == outputs(tmp_path / "out")

    # What was picked on one image does not carry over to the next, here as in the viewer.
    user.open(images / "b.jpg")
    np.testing.assert_array_equal(pixels(tmp_path / "out" / "b.png"), shown())


def test_detection_uses_the_tuned_detector_and_the_typed_pixel_size(user, widget, images, tmp_path):
    detector = Detector.builtin()
    detector = detector.with_settings(detector.settings.changed(threshold=0.3))
    user.session.detector.value = detector
    user.open(images / "a.png")
    user.session.set_pixel_size(0.3)
    user.choose(widget.task, "detect")
    user.click(widget, "Run")
    expected = detector.detect(user.session.slide).mask
    np.testing.assert_array_equal(pixels(tmp_path / "out" / "a_rois.png") > 0, expected)
    table = rows(tmp_path / "out" / "report.csv")
    assert float(table["a.png"]["roi_area_um2"]) == pytest.approx(expected.sum() * 0.09)
    assert table["b.jpg"]["roi_area_um2"] == ""


def test_recipes_load_what_they_saved(user, widget, tmp_path):
    session = user.session
    session.reference.value, session.strength.value = reference(), 0.6
    session.stains.update(beta=7)
    user.choose(widget.options.sharing, "folder")
    user.choose_in_dialog(tmp_path / "study.json")
    user.click(widget, "Save recipe…")
    assert Recipe.load(tmp_path / "study.json").stains.beta == 7

    session.reference.value, session.strength.value = None, 1.0
    session.stains.update(beta=None)
    user.choose(widget.options.sharing, "none")
    user.click(widget, "Load recipe…")
    assert (session.reference.value, session.strength.value) == (reference(), 0.6)
    user.click(widget, "Copy methods")
    assert "β = 7" in QApplication.clipboard().text()
    assert "each folder" in QApplication.clipboard().text()

    reference().save(tmp_path / "study.json")
    user.click(widget, "Load recipe…")
    assert "not a HistoLens recipe" in widget.status.text()


def test_options_follow_the_task_and_reach_the_recipe(user, widget, tmp_path):
    controls = widget.options.controls
    user.choose(widget.task, "detect")
    shown = [name for name, control in controls.items() if not control.isHidden()]
    assert shown == ["from_pen", "pixel_size_um", "memory"]
    user.choose(widget.task, "separate")
    user.choose(controls["densities"], False)
    user.choose(controls["field_format"], "jpeg")
    user.click(widget, "Save everything as OME-TIFF")
    controls["pixel_size_um"].editor.value = 0.2527
    user.choose_in_dialog(tmp_path / "study.json")
    user.click(widget, "Save recipe…")
    saved = Recipe.load(tmp_path / "study.json")
    assert (saved.densities, saved.field_format) == (False, "jpeg")
    assert (saved.ome, saved.pixel_size_um) == (True, 0.2527)
    again = user.dock(BatchWidget)
    assert (again.task.value(), again.options.values()["field_format"]) == ("separate", "jpeg")
    user.click(again, "Load recipe…")
    assert again.options.values() == widget.options.values()


def test_failures_are_named_and_the_report_opens(user, widget, images, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url) or True)
    (images / "empty.png").touch()
    user.choose(widget.task, "separate")
    user.click(widget, "Run")
    assert "1 failed" in widget.status.text()
    assert "empty.png is empty" in widget.status.text()
    user.click(widget, "Open report")
    assert opened == [QUrl.fromLocalFile(str(tmp_path / "out" / "report.html"))]


def test_cancel_and_go_on(user, widget, images, tmp_path, qtbot):
    cohort(images, *(f"{number}.png" for number in range(120)))
    user.choose(widget.task, "separate")
    user.click(widget, "Run", wait=False)
    qtbot.waitUntil(lambda: any((tmp_path / "out").glob("*.png")), timeout=60_000)
    user.click(widget.status.cancel_button, wait=False)
    assert len(list((tmp_path / "out").glob("*_eosin.png"))) < 120
    user.click(widget, "Run")
    assert "finished earlier" in widget.status.text()
    assert len(outputs(tmp_path / "out")) == 3 * 123
