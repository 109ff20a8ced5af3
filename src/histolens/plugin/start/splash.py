"""A process that tries whether a window can open, and then shows that HistoLens is starting.

Qt aborts the whole process when a display does not answer, so the trial needs one of its own.
"""

import os
import subprocess
import sys
import threading
from importlib.util import find_spec

from histolens.common.shell import python_command
from histolens.desktop.consoles import UNSEEN

_READY = b"can draw"


class Splash:
    """`problem` says why no window can open here. Otherwise it shows until it is closed."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.problem = self._start()

    def close(self) -> None:
        """It also ends by itself if this process does."""
        if process := self._process:
            self._process = None
            threading.Thread(target=process.communicate, daemon=True).start()

    def _start(self) -> str:
        screen = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        is_offscreen = os.environ.get("QT_QPA_PLATFORM") == "offscreen"
        if is_offscreen or (sys.platform == "linux" and not screen):
            return "There is no display."
        if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
            return f"Qt is not installed. Run: {python_command('pip', 'install', 'napari[pyqt6]')}"
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            stdin=subprocess.PIPE,
            creationflags=UNSEEN["creationflags"],
        )
        if any(line.strip() == _READY for line in process.stdout or ()):
            return ""
        self.close()
        return (
            "Qt could not open a window with OpenGL on this display. That takes a graphics driver, "
            "which a remote desktop or a server may lack."
        )


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _show() -> None:
    from qtpy.QtCore import Qt
    from qtpy.QtGui import QOpenGLContext, QPixmap
    from qtpy.QtWidgets import QApplication, QLabel, QVBoxLayout, QWidget

    from histolens.desktop.app_icon import icon_file

    application = QApplication([])
    if not QOpenGLContext().create():
        return
    os.write(1, b"\n" + _READY + b"\n")
    picture, logo = QPixmap(), QLabel()
    picture.loadFromData(icon_file("PNG"))
    picture.setDevicePixelRatio(2)
    logo.setPixmap(picture)
    card = QWidget(None, Qt.WindowType.SplashScreen)
    card.setStyleSheet("background: #262930; color: white; font-size: 16px;")
    layout = QVBoxLayout(card)
    layout.setContentsMargins(60, 30, 60, 30)
    for part in (logo, QLabel("Starting HistoLens…")):
        layout.addWidget(part, alignment=Qt.AlignmentFlag.AlignCenter)
    card.adjustSize()
    card.move(card.screen().availableGeometry().center() - card.rect().center())
    card.show()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    application.exec()


if __name__ == "__main__":
    _show()
