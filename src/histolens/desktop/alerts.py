"""Telling the user why the window did not open, when there is no terminal to say it in."""

import subprocess
import sys
from contextlib import suppress

from histolens.desktop.consoles import UNSEEN

_TITLE = "HistoLens could not start"
# In a process of its own, since Qt ends the one in which it cannot start.
_QT_BOX = """
import sys
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QMessageBox
title, message, details = sys.argv[1:]
app = QApplication([])
box = QMessageBox(QMessageBox.Icon.Warning, title, message, QMessageBox.StandardButton.Close)
box.setTextFormat(Qt.TextFormat.PlainText)
if details:
    box.setDetailedText(details)
    copy = box.addButton("Copy details", QMessageBox.ButtonRole.ActionRole)
    copy.clicked.disconnect()
    copy.clicked.connect(lambda: app.clipboard().setText(details))
box.exec()
"""
_APPLE_ALERT = "on run argv\ndisplay alert (item 1 of argv) message (item 2 of argv)\nend run"
_WARNING_ICON = 0x30


def alert(message: str, details: str = "") -> None:
    """Show `message` with whatever this computer has, and wait until it is dismissed."""
    if _has_run([sys.executable, "-P", "-c", _QT_BOX, _TITLE, message, details]):
        return
    text = f"{message}\n\n{details}".strip()
    if sys.platform == "win32":
        import ctypes

        hint = "\n\nPress Ctrl+C to copy these details." if details else ""
        ctypes.windll.user32.MessageBoxW(None, text + hint, _TITLE, _WARNING_ICON)
        return
    for command in (
        ["osascript", "-e", _APPLE_ALERT, _TITLE, text],
        ["zenity", "--error", "--no-markup", f"--title={_TITLE}", f"--text={text}"],
        ["kdialog", "--title", _TITLE, "--error", text],
        ["xmessage", "-center", f"{_TITLE}. {text}"],
    ):
        if _has_run(command):
            return


def _has_run(command: list[str]) -> bool:
    with suppress(OSError):
        return subprocess.run(command, capture_output=True, **UNSEEN).returncode == 0
    return False
