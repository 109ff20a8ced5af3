"""A line that says what is happening, with a progress bar and Cancel for long work."""

from typing import TypeVar

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar, QWidget

from histolens.plugin.controls.basic import button, row, stack, text_label
from histolens.plugin.jobs import Worker

Watched = TypeVar("Watched", bound=Worker)

_QUIET_MS = 300
"""Work that ends sooner shows no progress bar."""
_PROBLEM_STYLE = "border-left: 3px solid #e69f00; padding-left: 4px;"


class StatusLine(QWidget):
    """Shows messages, and the progress and failures of the workers that it watches."""

    def __init__(self) -> None:
        super().__init__()
        self._workers: list[Worker] = []
        self._message = text_label()
        self._activity = text_label()
        self._bar = QProgressBar()
        self.cancel_button = button("Cancel", self._cancel)
        self._progress = row(self._bar, self.cancel_button)
        self._delay = QTimer(self, singleShot=True, interval=_QUIET_MS)
        self._delay.timeout.connect(self._progress.show)
        self._delay.timeout.connect(self._activity.show)
        parts = (self._message, self._activity, self._progress)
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
        return self._message.text()

    def say(self, message: str = "") -> None:
        """Show a message, or none."""
        self._show(message, "")

    def warn(self, message: str) -> None:
        """Show a problem."""
        self._show(message, _PROBLEM_STYLE)

    def _show(self, message: str, style: str) -> None:
        if style != self._message.styleSheet():
            self._message.setStyleSheet(style)
        self._message.setText(message)
        self._message.setVisible(bool(message))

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
