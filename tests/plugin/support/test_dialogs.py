"""Unexpected errors, and the add-on's button."""

import gzip
import sys
import threading

import pytest
from qtpy.QtWidgets import QApplication, QPushButton

import histolens as hl
from histolens.common.wording import listed
from histolens.desktop import add_ons, installing
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.support import fault_dialog
from histolens.plugin.support.add_on_dialog import INSTALL, AddOnDialog
from histolens.plugin.support.fault_dialog import FaultDialog, watch_for_faults
from histolens.slides.phantom import he_phantom
from tests.rois.test_released import RELEASED


@pytest.fixture
def widget(user):
    widget = user.dock(DetectionWidget)
    widget.tabs.setCurrentIndex(2)
    fault_dialog._watch().owns_window = False
    yield widget
    for kind in (FaultDialog, AddOnDialog):
        if dialog := kind.shown():
            dialog.done(0)
    fault_dialog._watch()._quiet_until = 0


@pytest.fixture
def napari_hears(widget, user, monkeypatch):
    """The errors that reach napari, with its hooks in place as in its event loop."""
    manager, heard = fault_dialog.notification_manager, []
    monkeypatch.setattr(manager, "dispatch", lambda note: heard.append(note.message))
    monkeypatch.setattr(manager, "catch_error", True)
    monkeypatch.setattr(manager, "exit_on_error", False)
    monkeypatch.setattr(sys, "excepthook", manager.receive_error)
    monkeypatch.setattr(threading, "excepthook", manager.receive_thread_error)
    watch_for_faults()
    user.settle()
    return heard


def our_fault(*_):
    listed(type("JaneDoe", (), {})())


def their_fault():
    raise KeyError("theirs")


def in_a_slot(action, widget):
    control = QPushButton()
    control.pressed.connect(action)
    control.click()


def in_a_thread(action, widget):
    threading.Thread(target=action, name="histolens-job").start()


def in_a_job(action, widget):
    widget.new_runner().submit(action)


@pytest.mark.parametrize("run", [in_a_slot, in_a_thread, in_a_job])
def test_our_error_gives_one_dialog_whose_details_hold_no_name(widget, user, napari_hears, run):
    for _ in range(2):
        run(our_fault, widget)
        user.settle()
    user.click(FaultDialog.shown(), "Copy details")
    copied = QApplication.clipboard().text()
    assert copied.count("TypeError") == 1 and "histolens/common/wording.py:" in copied
    assert "Jane" not in copied + widget.status.text() and not napari_hears


@pytest.mark.parametrize("run", [in_a_slot, in_a_thread])
def test_the_errors_of_others_stay_with_napari_unless_the_window_is_ours(
    widget, user, napari_hears, run
):
    run(their_fault, widget)
    user.settle()
    assert napari_hears == ["'theirs'"] and FaultDialog.shown() is None
    watch_for_faults(owns_window=True)
    run(their_fault, widget)
    user.settle()
    assert len(napari_hears) == 1 and FaultDialog.shown().isVisible()


def test_bad_input_is_not_called_a_fault(widget, user, napari_hears):
    in_a_slot(lambda: hl.open_image("absent.png"), widget)
    user.settle()
    assert "absent.png" in napari_hears[0] and FaultDialog.shown() is None


def test_the_hook_of_a_debugger_or_test_runner_stays(widget, user):
    before = sys.excepthook, threading.excepthook
    watch_for_faults()
    user.settle()
    assert (sys.excepthook, threading.excepthook) == before


@pytest.fixture
def pip(monkeypatch):
    """The add-on is missing. Installing it waits for each step that the test allows."""

    class Pip:
        is_done, fraction, problem, ending = False, 0.1, "", threading.Event()

    def install(add_on, progress):
        while not Pip.ending.wait(0.01):
            progress(Pip.fraction, "Working on it")
        if Pip.problem:
            raise hl.HistoLensError(Pip.problem)
        Pip.is_done = True
        return "Ready."

    monkeypatch.setattr(add_ons, "find_spec", lambda _: Pip.is_done)
    monkeypatch.setattr(installing, "install", install)
    yield Pip
    Pip.ending.set()


def test_deep_features_are_installed_from_a_button(session, user, widget, pip, tmp_path, qtbot):
    session.project.value = hl.Project.create(tmp_path)
    user.choose(widget.training.features.controls["features"], "deep")
    assert not widget.training.start_button.isEnabled()
    user.click(widget.training, INSTALL)
    dialog = AddOnDialog.shown()
    assert add_ons.DEEP.size in dialog.message.text()
    pip.fraction, pip.problem = installing.PAST_CANCELLING, "Offline."
    user.click(dialog, "Install", wait=False)
    qtbot.waitUntil(lambda: not dialog.cancel_button.isEnabled())
    assert not dialog.close()
    pip.ending.set()
    user.settle()
    assert dialog.state.text() == "Offline."
    pip.problem = ""
    user.click(dialog, "Try again")
    assert widget.training.start_button.isEnabled()
    assert not widget.training.features.note.isVisible()


def test_a_deep_detector_offers_the_add_on_and_cancel_stops_it(
    session, user, widget, pip, tmp_path
):
    path = tmp_path / "deep.json"
    path.write_bytes(gzip.decompress((RELEASED / "deep.json.gz").read_bytes()))
    user.choose_in_dialog(path)
    user.click(widget.training, "Load…")
    assert widget.training.status.install_button.isVisible()
    # As when it comes with a colleague's project.
    session.detector.use(hl.Detector.load(path))
    user.open(he_phantom((128, 128)).image)
    widget.detect()
    user.settle()
    assert widget.status.text() == add_ons.DEEP.need
    user.click(widget.status.install_button)
    dialog = AddOnDialog.shown()
    user.click(dialog, "Install", wait=False)
    user.click(dialog.cancel_button)
    assert AddOnDialog.shown() is None and not pip.is_done
    widget.status.say()
    assert not widget.status.install_button.isVisible()
