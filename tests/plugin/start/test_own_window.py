"""The launcher's program, from start to end."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import sys

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from histolens import windowed
from histolens.common.errors import LOG
from histolens.plugin.detection.detection_widget import DetectionWidget
from histolens.plugin.start.start_page import StartPage
from histolens.plugin.support.fault_dialog import FaultDialog
from tests.plugin.driving import Driver

def use():
    viewer = napari.current_viewer()
    user, window = Driver(viewer, None, None), viewer.window._qt_window
    page, rois = window.findChild(StartPage), window.findChild(DetectionWidget)
    seen.append(page.isVisible())
    user.click(page, "Try the sample")
    user.click(rois, "Detect ROIs")
    QTimer.singleShot(0, lambda: {}["napari's own"])
    user.settle()
    seen.extend([page.isVisible(), FaultDialog.shown().parent() is window])
    rois.parent().hide()
    user.settle()
    window.close()

def run(real=napari.run):
    QTimer.singleShot(0, use)
    real()
    for _ in range(5):
        QApplication.processEvents()

seen, napari.run = [], run
LOG.addFilter(lambda record: seen.append(type(record.exc_info[1]).__name__) or True)
sys.stdout = sys.stderr = None
print(windowed.start([]), *seen, file=sys.__stdout__)
"""


@pytest.mark.window
def test_it_opens_on_the_start_page_reports_a_fault_and_closes_cleanly(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "napari.yaml"))
    monkeypatch.setenv("NAPARI_APPLICATION_CONFIRM_CLOSE_WINDOW", "false")
    said = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], text=True, timeout=200, cwd=Path(__file__).parents[3]
    )
    assert said.split()[-5:] == ["0", "True", "KeyError", "False", "True"]
