"""Working through a project in a real window."""

import gc
import threading
import weakref

import numpy as np
import pytest
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QLocale, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDoubleSpinBox, QInputDialog, QPushButton

from histolens import read_annotations, rois
from histolens.annotations import Project, State
from histolens.plugin.cells.cell_counter import CellCounter
from histolens.plugin.controls.basic import accept_comma, column
from histolens.plugin.controls.image_chooser import ImageChooser
from histolens.plugin.detection.detect.label_tools import LabelTools
from histolens.plugin.detection.export.exchange_panel import ExchangePanel
from histolens.plugin.detection.project.project_panel import ProjectPanel
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.session import Session
from histolens.slides import Window, open_image, write_image
from histolens.slides.phantom import he_phantom
from tests.annotations.project.test_project import write_field
from tests.plugin.driving import drag


@pytest.fixture
def fields(tmp_path):
    (tmp_path / "fields").mkdir()
    for seed in range(3):
        write_image(tmp_path / "fields" / f"{seed}.png", he_phantom((200, 260), seed=seed).image)
    return tmp_path / "fields"


@pytest.fixture
def panel(user, session, fields, tmp_path):
    panel = ProjectPanel(session)
    panel.tools = LabelTools(session)
    user.viewer.window.add_dock_widget(column(panel.tools, panel), name="Project")
    user.settle()
    user.choose_in_dialog(tmp_path / "study")
    user.click(panel, "New project…")
    user.choose_in_dialog(fields)
    user.click(panel, "Add folder…")
    return panel


def rows(panel):
    model = panel.list.model()
    return [model.data(model.index(row)) for row in range(model.rowCount())]


def click_row(user, panel, row):
    drag(panel.list.viewport(), [panel.list.visualRect(panel.list.model().index(row)).center()])
    user.settle()


@pytest.mark.window
def test_a_day_of_annotating_is_resumed_in_a_new_window(user, qtbot, session, panel):
    LabelsEditor.of(session).set_annotator("Ada")
    assert session.slide.name == "0.png"
    user.click(panel.tools, "ROI")
    user.stroke((50, 50), (50, 150))
    user.click(panel.tools, "Save as ground truth")
    panel.group.setFocus()
    QTest.keyClicks(panel.group, "<b>7")
    QTest.keyClick(panel.group, Qt.Key.Key_Return)
    QTest.keyClick(user.canvas, Qt.Key.Key_N)
    user.settle()
    assert session.slide.name == "1.png" and not LabelsEditor.of(session).layer.data.any()
    user.stroke((120, 50), (120, 150))
    assert rows(panel) == [
        "0.png\n● finished · <b>7 · Ada",
        "1.png\n◐ in progress · Ada",
        "2.png\n○ new",
    ]
    assert panel.summary.text() == "study: 1 finished, 1 in progress, 1 new"
    user.click(panel, "Previous")
    assert LabelsEditor.of(session).layer.data[[50, 120], 100].tolist() == [1, 0]
    click_row(user, panel, 1)
    session.go_to(Window(100, 80, 140, 120))
    view = session.visible_window()
    qtbot.waitUntil(lambda: session.project.value.position().view[0] == view.top, timeout=20_000)

    viewer = ViewerModel()
    later = Session.of(viewer)
    Navigator.of(later)
    user.settle()
    assert later.slide.name == "1.png" and LabelsEditor.of(later).layer.data[120, 100] == 1
    assert np.allclose(viewer.scene.camera.center, user.viewer.scene.camera.center, atol=2)


@pytest.mark.window
@pytest.mark.parametrize("meanwhile", ["wait", "cancel", "close"])
def test_what_is_typed_during_a_long_job_is_saved(user, session, panel, tmp_path, meanwhile):
    gate = threading.Event()

    def slow_add(project, paths, progress):
        while not gate.wait(0.005):
            progress(0, "Adding…")

    user.monkeypatch.setattr(Project, "add", slow_add)
    user.click(panel, "Add folder…", wait=False)
    try:
        for box, text in (panel.group, "patient 7"), (panel.magnification, "40"):
            box.selectAll()
            QTest.keyClicks(box, text)
            QTest.keyClick(box, Qt.Key.Key_Return)
        if meanwhile == "cancel":
            user.click(panel.status.cancel_button)
        elif meanwhile == "close":
            panel.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    finally:
        gate.set()
    user.settle()
    entry = Project.open(tmp_path / "study").entries[0]
    assert (entry.group, entry.magnification) == ("patient 7", 40)


@pytest.mark.window
def test_a_moved_image_is_flagged_and_found_again(user, session, panel, fields, tmp_path):
    (fields / "2.png").rename(tmp_path / "elsewhere.png")
    click_row(user, panel, 2)
    assert "2.png is missing" in panel.status.text() and session.slide.name == "0.png"
    user.choose_in_dialog(tmp_path)
    user.click(panel, "Find moved images…")
    assert panel.status.text() == "Found 1 image."
    click_row(user, panel, 2)
    assert session.slide.path.name == "elsewhere.png"

    scores = [rois.mean_uncertainty(rois.Detector.builtin(), fields / f"{i}.png") for i in (0, 1)]
    user.click(panel, "Most uncertain next")
    assert session.slide.name == f"{np.argmax(scores)}.png"


@pytest.mark.window
def test_work_on_a_layer_is_recovered_from_the_list(user, viewer, session, panel):
    pixels = he_phantom((200, 260), seed=9).image
    viewer.add_image(pixels, name="R&D sample")
    user.settle()
    user.click(panel.tools, "Not ROI")
    user.stroke((50, 50), (50, 150))
    viewer.layers.clear()
    user.settle()
    menu = next(b for b in panel.findChildren(QPushButton) if b.text() == "Recover work").menu()
    menu.aboutToShow.emit()
    assert [line.text() for line in menu.actions()] == ["R&&D sample"]
    menu.actions()[0].trigger()
    user.settle()
    assert LabelsEditor.of(session).layer.data[50, 100] == State.NOT_ROI
    user.click(panel.tools, "Save as ground truth")
    (example,) = session.project.value.examples()
    assert example.name == "R&D sample"
    assert np.array_equal(example.load().slide.read(), pixels)


def test_stepping_through_images_keeps_no_layer_or_image_behind(user, viewer, session, tmp_path):
    project = Project.create(tmp_path / "study")
    project.add([write_field(tmp_path / f"{seed:03}.png", seed) for seed in range(30)])
    session.project.value = project
    navigator, editor = Navigator.of(session), LabelsEditor.of(session)
    alive, counts = weakref.WeakSet(), set()
    for _ in project.entries:
        navigator.step(1)
        user.settle()
        editor.show().paint((9, 9), 1)
        alive.update((editor.document, session.slide))
        counts.add(len(viewer.layers))
    user.settle()
    gc.collect()
    assert counts == {2} and len(alive) <= 4
    assert [entry.status for entry in project.entries] == ["in progress"] * 30


def type_in_dialog(user, *texts):
    answers = iter(texts)
    user.monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: (next(answers), True))


@pytest.mark.window
def test_typed_pixel_sizes_are_kept_for_one_image_or_many(user, session, panel):
    chooser = user.dock(lambda _: ImageChooser(session))
    type_in_dialog(user, "620", "nan", "", "0,62 µm")
    user.click(chooser.pixel_size_button)
    user.click(panel, "Next")
    assert session.slide.pixel_size_um is None
    user.click(panel, "Previous")
    assert session.slide.pixel_size_um == 0.62

    panel.list.selectAll()
    type_in_dialog(user, "0.25")
    user.click(panel, "Pixel size…")
    assert session.slide.pixel_size_um == 0.25
    saved = Project.open(session.project.value.folder)
    assert [entry.pixel_size_um for entry in saved.entries] == [0.25] * 3


@pytest.mark.parametrize("language", ["en_GB", "de_DE"])
@pytest.mark.parametrize("text", ["0,62", "0.62"])
def test_a_decimal_comma_or_point_is_read_in_any_language(qtbot, language, text):
    form = column(box := accept_comma(QDoubleSpinBox(decimals=4, suffix=" µm")))
    qtbot.addWidget(form)
    form.setLocale(QLocale(language))
    box.selectAll()
    QTest.keyClicks(box, text)
    QTest.keyClick(box, Qt.Key.Key_Return)
    assert box.value() == 0.62


@pytest.mark.window
def test_one_click_exports_every_labelled_image(user, session, panel, tmp_path):
    drawn = {}
    for stem, row in ("0", 50), ("1", 120):
        user.click(panel.tools, "ROI")
        user.stroke((row, 50), (row, 150))
        drawn[stem] = LabelsEditor.of(session).annotation.roi()
        user.click(panel, "Next")
    exchange = user.dock(lambda _: ExchangePanel(session))
    user.choose_in_dialog(tmp_path)
    user.click(exchange, "Export project…")
    files = {path.stem: path for path in (tmp_path / "study ROIs").iterdir()}
    assert files.keys() == drawn.keys() and "ground truth: 0.png, 1.png" in exchange.status.text()
    for stem, mask in drawn.items():
        assert mask.any() and (read_annotations(files[stem]).to_mask(mask.shape) == mask).all()


@pytest.mark.window
def test_a_corrected_pixel_size_outlasts_opening_the_file_directly(user, session, panel, tmp_path):
    path = tmp_path / "wrong scale.tif"
    write_image(path, open_image(he_phantom((200, 260), seed=7).image, pixel_size_um=2))
    project = session.project.value
    project.add([path])
    user.open(path)
    assert session.slide.pixel_size_um == pytest.approx(2)
    session.set_pixel_size(0.5)
    user.click(panel.tools, "ROI")
    user.stroke((50, 50), (50, 150))
    user.open(path)
    assert session.slide.pixel_size_um == project.entries[-1].pixel_size_um == 0.5
    assert LabelsEditor.of(session).layer.data[50, 100] == State.ROI


@pytest.mark.window
def test_work_on_an_image_that_was_taken_off_the_list_is_found_again(user, session, panel, fields):
    editor, counter = LabelsEditor.of(session), CellCounter.of(session)
    user.click(panel, "Remove from list")
    editor.mark(Window(0, 0, 9, 9), np.ones((9, 9), bool), State.ROI)
    editor.flush()
    assert counter.work.project is None
    user.open(fields / "0.png")
    editor.flush()
    assert editor.entry is None and editor.annotation.provenance(4, 4)[0] == State.ROI
