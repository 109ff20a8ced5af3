"""Using the plugin as a person does: with the mouse."""

import threading
import time

import numpy as np
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QFileDialog, QInputDialog, QScrollArea
from superqt import QCollapsible

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton


def jobs_running():
    return any(thread.name == "histolens-job" for thread in threading.enumerate())


def settle(timeout=120):
    """Run the event loop until no background job is left, nor any that one of them starts."""
    deadline, quiet_turns = time.monotonic() + timeout, 0
    while quiet_turns < 5:
        assert time.monotonic() < deadline, "background work did not finish"
        was_running, start = jobs_running(), time.thread_time()
        QApplication.processEvents()
        was_busy = was_running or time.thread_time() - start > 0.003
        quiet_turns = 0 if was_busy or jobs_running() else quiet_turns + 1
        time.sleep(0.004)


def send_mouse(widget, kind, point, button, held):
    point = QPointF(point)
    screen = QPointF(widget.mapToGlobal(point.toPoint()))
    event = QMouseEvent(kind, point, screen, button, held, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(widget, event)
    QApplication.processEvents()


def drag(widget, points, pause=0.0):
    send_mouse(widget, QEvent.Type.MouseButtonPress, points[0], LEFT, LEFT)
    for point in points[1:]:
        time.sleep(pause)
        send_mouse(widget, QEvent.Type.MouseMove, point, NONE, LEFT)
    send_mouse(widget, QEvent.Type.MouseButtonRelease, points[-1], LEFT, NONE)


class Driver:
    """It loads nothing of the plugin in advance, so that a benchmark can time the first use."""

    settle = staticmethod(settle)

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch

    @property
    def session(self):
        from histolens.plugin.session import Session

        return Session.of(self.viewer)

    def dock(self, widget_type):
        widget = widget_type(self.viewer)
        if hasattr(self.viewer, "window"):
            self.viewer.window.add_dock_widget(widget, name=widget_type.__name__, tabify=True)
        else:
            self.qtbot.addWidget(widget)
            widget.show()
        settle()
        return widget

    def open(self, image):
        """Open a path, slide or array and wait for it."""
        self.session.open(image)
        settle()

    def choose_in_dialog(self, *paths):
        """Answer every file dialog from now on with these paths."""
        names = [str(path) for path in paths]
        for dialog, answer in {
            "getOpenFileName": (names[0], ""),
            "getOpenFileNames": (names, ""),
            "getSaveFileName": (names[0], ""),
            "getExistingDirectory": names[0],
        }.items():
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_, answer=answer, **__: answer)

    def click(self, control, text=None, wait=True):
        """Click a button, or the button with this text inside `control`."""
        from histolens.plugin.controls.dock import Dock

        if text is not None:
            buttons = control.findChildren(QAbstractButton)
            control = next(b for b in buttons if text in (b.text(), b.accessibleName()))
        assert control.isEnabled(), control.toolTip()
        for dock in control.window().findChildren(Dock):
            if dock.isAncestorOf(control) and not dock.is_in_front and dock.parent():
                dock.parent().raise_()
                QApplication.processEvents()
        for section in control.window().findChildren(QCollapsible):
            if section.content().isAncestorOf(control) and not section.isExpanded():
                self.click(section.toggleButton())
        for area in control.window().findChildren(QScrollArea):
            if area.isAncestorOf(control):
                area.ensureWidgetVisible(control)
        drag(control, [QPoint(min(8, control.width() // 2), control.height() // 2)])
        if wait:
            settle()

    def choose_in_menu(self, button, start, typing=None):
        """Choose the line that begins so, and answer its question by `typing`."""
        if typing is not None:
            self.monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: (typing, True))
        button.menu().aboutToShow.emit()
        next(line for line in button.menu().actions() if line.text().startswith(start)).trigger()
        settle()

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        """Press a key with the canvas in focus."""
        QTest.keyClick(self.canvas, key, modifier)
        settle()

    def choose(self, control, value):
        """Choose a value in the drop-down list of a setting."""
        control.editor.native.setCurrentText(control.setting[value])

    def drag_slider(self, parameter_slider, position, steps=8, wait=True):
        """Drag the handle to `position`, from 0 to 1."""
        slider = parameter_slider.slider
        start = slider.value() / slider.maximum()
        xs = 7 + np.linspace(start, position, steps) * (slider.width() - 14)
        drag(slider, [QPointF(x, slider.height() / 2) for x in xs], pause=0.01)
        if wait:
            settle()

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas.native

    def on_canvas(self, row, column):
        """Where a pixel of the current image is on the canvas."""
        camera, canvas = self.viewer.scene.camera, self.canvas
        world = self.session.source.data_to_world((row, column))
        y, x = np.subtract(world, camera.center[-2:]) * camera.zoom
        return QPointF(x + canvas.width() / 2, y + canvas.height() / 2)

    def stroke(self, *pixels, wait=True):
        """Press, drag and release on the canvas, through (row, column) pixels. One is a click."""
        drag(self.canvas, [self.on_canvas(*pixel) for pixel in pixels], pause=0.02)
        if wait:
            settle()

    def hover(self, row, column):
        send_mouse(self.canvas, QEvent.Type.MouseMove, self.on_canvas(row, column), NONE, NONE)
