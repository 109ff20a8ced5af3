"""A real window to time, with a heartbeat that shows how long the GUI thread is held."""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from pyvirtualdisplay import Display
from qtpy.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
from qtpy.QtWidgets import QApplication

from tests.plugin.driving import Driver, jobs_running

SCREEN = (1366, 768)


@contextmanager
def real_window():
    """Yield a driver of a new viewer, and a scratch folder."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("HISTOLENS_HOME", str(folder / "user"))
        patch.setenv("NAPARI_CONFIG", str(folder / "napari.yaml"))
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            # It must outlive Qt, so it stops itself when its last client has gone.
            Display(size=SCREEN, color_depth=24, extra_args=["-terminate"]).start()
        import napari

        viewer = napari.Viewer()
        stack.callback(viewer.close)
        viewer.window.resize(*SCREEN)
        yield Driver(viewer, None, patch), folder


class Heartbeat(QObject):
    """A 1 ms timer. The gaps between its beats, less painting, are what the user waits."""

    clock = staticmethod(time.perf_counter)

    def __init__(self, user):
        super().__init__()
        self.painting = self._painted_before = self._adding = 0.0
        self.gaps = []
        """Each has its length, and the most of it that napari spent on adding one layer."""
        self._last = self.clock()
        self._timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._beat)
        self._timer.start()
        self._inside = False
        for painter in (user.canvas, user.canvas.window()):
            painter.installEventFilter(self)
        # Made before the first widget, these enclose napari's handlers and none of ours.
        user.viewer.layers.events.inserting.connect(self._on_inserting, position="first")
        user.viewer.layers.events.inserted.connect(self._on_inserted)

    def eventFilter(self, watched, event):
        if self._inside or event.type() not in (QEvent.Type.UpdateRequest, QEvent.Type.Paint):
            return False
        start, self._inside = self.clock(), True
        watched.event(event)
        self._inside = False
        self.painting += self.clock() - start
        return True

    def _on_inserting(self):
        self._inserting = self.clock()

    def _on_inserted(self):
        self._adding = max(self._adding, self.clock() - self._inserting)

    def _beat(self):
        now = self.clock()
        self.gaps.append((now - self._last - (self.painting - self._painted_before), self._adding))
        self._last, self._painted_before, self._adding = now, self.painting, 0.0

    def watch(self, action):
        """Run `action` to its end. Returns the seconds until then, and the longest hold."""
        idle(0.1)
        self.gaps, start = [], time.perf_counter()
        action()
        finished = idle(0.1)
        return finished - start, max(self.gaps)[0]


def idle(quiet):
    """Run the event loop until it has been idle for `quiet` seconds. Returns since when."""
    last_busy = time.perf_counter()
    while time.perf_counter() - last_busy < quiet:
        busy, start = jobs_running(), time.perf_counter()
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.AllEvents)
        if busy or jobs_running() or time.perf_counter() - start > 0.003:
            last_busy = time.perf_counter()
        time.sleep(0.001)
    return last_busy
