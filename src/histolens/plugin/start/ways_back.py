"""Puts the start page in the window, with a button and a menu that lead to it."""

import sys
from typing import Any

from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QApplication, QMenu

from histolens.desktop.add_ons import DEEP
from histolens.desktop.launchers import APP_ID
from histolens.plugin.controls.icons import IconButton
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.display.viewport import canvas_of
from histolens.plugin.start.dropped_files import DroppedFiles
from histolens.plugin.start.start_page import ADD_LAUNCHER, StartPage, app_picture
from histolens.plugin.support.add_on_dialog import offer_add_on


def take_own_identity() -> None:
    """Make the taskbar show HistoLens, as the same program as its launcher, and not napari."""
    QApplication.setWindowIcon(QIcon(app_picture()))
    QApplication.setDesktopFileName(APP_ID)
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID(APP_ID)


def add_start_page(rois: Any) -> StartPage:
    """Give the page to the window that holds the ROI detection widget `rois`. It starts hidden."""
    session, window = rois.session, rois.window()
    page = StartPage(session, canvas_of(session.viewer))
    DroppedFiles(session, page)
    page.project_opened.connect(rois.show_project)
    if (desk := desk_of(session)) is not None:
        tip = "Recent projects, Open and the sample."
        desk.add_tool(IconButton("home", "Start", page.present, tip), first=True)
    menu = QMenu("HistoLens", window.menuBar())
    menu.addAction("Start page", page.present)
    menu.addSeparator()
    menu.addAction(ADD_LAUNCHER, page.add_launcher)
    menu.addAction("Remove HistoLens from the desktop", page.remove_launcher)
    add_on = menu.addAction("Install the deep add-on…", offer_add_on)
    menu.aboutToShow.connect(lambda: add_on.setVisible(not DEEP.is_installed))
    window.menuBar().insertMenu(window.menuBar().actions()[0], menu)
    return page
