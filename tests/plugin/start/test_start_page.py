import threading
import time

import pytest
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QWidget

import histolens as hl
from histolens.desktop import launchers
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.labels import navigator
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.labels.recent_projects import note_project, recent_projects
from histolens.plugin.preferences import remember
from histolens.plugin.start import recent_row
from histolens.plugin.start.splash import Splash
from histolens.plugin.start.start_page import ADD_LAUNCHER, StartPage
from histolens.plugin.start.ways_back import add_start_page
from histolens.slides.phantom import he_phantom
from tests.plugin.driving import LEFT


@pytest.fixture
def study(tmp_path):
    hl.write_image(tmp_path / "a.png", he_phantom((128, 160)).image)
    project = hl.Project.create(tmp_path / "<b>R&D")
    project.add([tmp_path / "a.png"])
    note_project(project.folder)
    return project


@pytest.fixture
def page(session, user, qtbot):
    canvas = QWidget()
    qtbot.addWidget(canvas)
    canvas.resize(1000, 700)
    canvas.show()
    Navigator(session, resumes=False)
    page = StartPage(session, canvas)
    page.present()
    user.settle()
    yield page
    user.settle()


def test_a_recent_project_waits_for_a_click(study, page, session, user):
    assert session.project.value is None
    assert page.rows[0].state.text() == "1 image, 0 finished"
    user.click(page, "<b>R&D")
    assert page.isHidden() and session.slide.name == "a.png"


def test_the_sample_a_new_project_and_an_image_each_end_the_page(page, session, user, tmp_path):
    user.click(page, "Try the sample")
    assert page.isHidden() and session.slide.name == "Synthetic H&E"
    page.present()
    user.choose_in_dialog(tmp_path / "new")
    user.click(page, "Open project…")
    assert page.isVisible() and "not a HistoLens project" in page.status.text()
    user.click(page, "New project…")
    assert page.isHidden() and recent_projects() == [session.project.value.folder]
    page.present()
    (tmp_path / "bad.png").write_text("no picture")
    user.choose_in_dialog(tmp_path / "bad.png")
    user.click(page, "Open image…")
    assert page.isVisible() and "bad.png" in page.status.text()


def test_an_image_of_a_recent_project_opens_in_it(study, page, session, user, tmp_path):
    user.choose_in_dialog(tmp_path / "a.png")
    user.click(page, "Open image…")
    assert page.isHidden() and session.project.value.folder == study.folder


def test_a_moved_project_is_found_again(study, page, session, user, tmp_path):
    moved = study.folder.rename(tmp_path / "moved")
    page.present()
    user.settle()
    assert page.rows[0].state.text() == recent_row.NOT_FOUND
    user.choose_in_dialog(moved)
    user.click(page.rows[0].button)
    assert recent_projects() == [session.project.value.folder] == [moved.resolve()]


def test_a_damaged_project_says_so_and_can_leave_the_list(study, page, user):
    (study.folder / "project.json").write_text("{")
    page.present()
    user.settle()
    assert "damaged" in page.rows[0].state.text()
    user.click(page.rows[0].forget_button)
    assert page.rows == recent_projects() == [] and study.folder.exists()


def test_a_drive_that_does_not_answer_holds_nothing_up(study, page, session, user, qtbot, tmp_path):
    answered, is_project = threading.Event(), recent_row.is_project

    def slow(folder):
        return answered.wait(60) and False if folder.name == "share" else is_project(folder)

    for module in (recent_row, navigator):
        user.monkeypatch.setattr(module, "is_project", slow)
    note_project(tmp_path / "share")
    began = time.monotonic()
    resuming = Navigator(session)
    page.present()
    for each in page.rows:
        user.click(each.button, wait=False)
    qtbot.waitUntil(lambda: session.slide is not None, timeout=30_000)
    assert time.monotonic() - began < 50
    # A late answer opens no dialog.
    user.monkeypatch.setattr("histolens.plugin.start.start_page.ask_folder", None)
    answered.set()
    user.settle()
    assert resuming.project.folder == study.folder


def test_the_list_is_short_has_each_project_once_and_starts_from_older_settings(tmp_path):
    remember("project", str(tmp_path / "old"))
    assert recent_projects() == [tmp_path / "old"]
    for name in "abcdefgc":
        note_project(tmp_path / name)
    assert [path.name for path in recent_projects()] == list("cgfedb")
    remember("recent projects", [7, None, str(tmp_path)])
    assert recent_projects() == [tmp_path]


def test_one_click_adds_the_launcher(page, user):
    user.click(page, ADD_LAUNCHER)
    assert launchers.has_launcher() and page.status.text().startswith("HistoLens is now")


@pytest.mark.window
def test_the_page_comes_back_and_keeps_keys_from_the_image(study, viewer, session, user):
    Navigator(session, resumes=False)
    widget = user.dock(DetectionWidget)
    page = add_start_page(widget)
    page.present()
    user.click(page, "<b>R&D")
    assert widget.project.isVisible()
    user.click(user.canvas, "Start")
    assert page.isVisible() and page.size() == user.canvas.size()
    QTest.keyClick(page, Qt.Key.Key_G)
    QTest.keyClick(page, Qt.Key.Key_Escape)
    user.settle()
    assert page.isHidden() and hl.Project.open(study.folder).entries[0].status == "new"
    page.present()
    user.click(widget.project, "Next")
    assert page.isHidden()


@pytest.mark.window
def test_a_dropped_project_or_slide_opens_without_a_question(study, session, user, tmp_path):
    Navigator(session, resumes=False)
    page = add_start_page(user.dock(DetectionWidget))
    page.present()
    hl.write_image(tmp_path / "b.tif", he_phantom((128, 160), 1).image)
    slide = (tmp_path / "b.tif").rename(tmp_path / "b.svs")
    for path, shown in ((study.folder, "a.png"), (slide, "b.svs")):
        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(str(path))])
        how = (Qt.DropAction.CopyAction, files, LEFT, Qt.KeyboardModifier.NoModifier)
        for event in (QDragEnterEvent(QPoint(9, 9), *how), QDropEvent(QPointF(9, 9), *how)):
            QApplication.sendEvent(user.canvas, event)
        user.settle()
        assert page.isHidden() and session.slide.name == shown


@pytest.mark.window
def test_the_splash_shows_until_it_is_closed_or_says_why_it_cannot(monkeypatch):
    splash = Splash()
    process = splash._process
    assert not splash.problem and process.poll() is None
    splash.close()
    assert process.wait(60) == 0
    monkeypatch.setenv("QT_QPA_PLATFORM", "absent")
    assert "could not open a window" in Splash().problem
