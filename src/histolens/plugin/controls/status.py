"""A line that says what is happening, with a progress bar and Cancel for long work."""

from typing import TypeVar

from qtpy.compat import isalive
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QProgressBar, QPushButton, QVBoxLayout, QWidget

from histolens.desktop.add_ons import DEEP
from histolens.plugin.controls.basic import button, row, stack, text_label
from histolens.plugin.jobs import Worker
from histolens.plugin.support.add_on_dialog import INSTALL, add_on_news, offer_add_on

Watched = TypeVar("Watched", bound=Worker)

_QUIET_MS = 300
"""Work that ends sooner shows no progress bar."""
_PROBLEM_STYLE = "border-left: 3px solid #e69f00; padding-left: 4px;"


class StatusLine(QWidget):
    """Shows messages, and the progress and failures of the workers that it watches.

    With a `panel`, a message appears under the control of that panel that was used last.
    """

    def __init__(self, panel: QWidget | None = None) -> None:
        super().__init__()
        self._panel = panel
        if panel is not None:
            panel.last_used = lambda: None
        self._workers: list[Worker] = []
        self.message = text_label()
        self.install_button: QPushButton | None = None
        self._activity = text_label()
        self._bar = QProgressBar()
        self.cancel_button = button("Cancel", self._cancel)
        self._progress = row(self._bar, self.cancel_button)
        self._going_home = QTimer(self, singleShot=True)
        self._going_home.timeout.connect(self._go_home)
        self._delay = QTimer(self, singleShot=True, interval=_QUIET_MS)
        self._delay.timeout.connect(self._progress.show)
        self._delay.timeout.connect(self._activity.show)
        parts = (self.message, self._activity, self._progress)
        stack(self, *parts)
        for part in parts:
            part.hide()

    def watch(self, worker: Watched) -> Watched:
        """Follow `worker`, and return it."""
        self._workers.append(worker)
        worker.failed.connect(self.warn)
        worker.progressed.connect(self._on_progress)
        worker.busy_changed.connect(self._on_busy_changed)
        return worker

    def text(self) -> str:
        return self.message.text()

    def say(self, message: str = "") -> None:
        """Show a message, or none."""
        self._show(message, "")

    def warn(self, message: str) -> None:
        """Show a problem. If it is that the deep add-on is missing, offer to install that."""
        if DEEP.need not in message:
            self._show(message, _PROBLEM_STYLE)
            return
        if self.install_button is None:
            self.install_button = button(INSTALL, offer_add_on, DEEP.size, main=True)
            self.layout().insertWidget(self.layout().indexOf(self._activity), self.install_button)
            add_on_news().installed.connect(self._on_installed)
        self._show(message.replace(DEEP.advice, DEEP.need), _PROBLEM_STYLE)
        self._move_under(None)
        self.message.show()
        self.install_button.show()

    def _on_installed(self) -> None:
        if DEEP.need in self.text():
            self.say("The add-on is installed. Try again.")

    def _show(self, message: str, style: str) -> None:
        if self.install_button is not None:
            self.install_button.hide()
        if style != self.message.styleSheet():
            self.message.setStyleSheet(style)
        self.message.setText(message)
        if message and self._panel is not None:
            self._move_under(self._panel.last_used())
        self.message.setVisible(bool(message))

    def _move_under(self, cause: QWidget | None) -> None:
        message = self.message
        if cause is not None and isalive(cause) and cause.isVisible():
            while not isinstance(cause.parentWidget().layout(), QVBoxLayout):
                cause = cause.parentWidget()
            layout = cause.parentWidget().layout()
        else:
            cause, layout = None, self.layout()
        if layout is self.layout() or self.isAncestorOf(layout.parentWidget()):
            cause, layout = None, self.layout()
        if layout.indexOf(message) != (0 if cause is None else layout.indexOf(cause) + 1):
            message.parentWidget().removeEventFilter(self)
            message.parentWidget().layout().removeWidget(message)
            layout.insertWidget(0 if cause is None else layout.indexOf(cause) + 1, message)
            if cause is not None:
                message.parentWidget().installEventFilter(self)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        # The message must not go out of sight with its cause.
        if event.type() == QEvent.Type.Hide and not event.spontaneous():
            self._going_home.start()
        return False

    def _go_home(self) -> None:
        self._move_under(None)
        self.message.setVisible(bool(self.text()))

    def _on_progress(self, fraction: float, message: str) -> None:
        self._bar.setRange(0, 100)
        self._bar.setValue(round(100 * fraction))
        self._activity.setText(message)

    def _on_busy_changed(self, _: bool) -> None:
        if not any(worker.busy for worker in self._workers):
            self._delay.stop()
            self._progress.hide()
            self._activity.hide()
        elif self._progress.isHidden() and not self._delay.isActive():
            self._bar.setRange(0, 0)
            self._activity.setText("Working…")
            self._delay.start()

    def _cancel(self) -> None:
        for worker in self._workers:
            worker.cancel()
        self.say("Cancelled.")
