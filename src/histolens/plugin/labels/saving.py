"""Autosave in a window: its reports, its retries, and the question before unsaved work is lost."""

from functools import partial

from qtpy.QtCore import QEvent, QObject, QTimer, Signal
from qtpy.QtWidgets import QMessageBox

from histolens.annotations.project.autosave import Autosaver
from histolens.annotations.project.document import Document
from histolens.plugin.display.viewport import canvas_of
from histolens.plugin.jobs import call_soon
from histolens.plugin.session import Session

RETRY_MS = 3000


class Saving(QObject):
    """Saves documents in the background, and goes on trying for as long as that fails."""

    synced = Signal(object, object)
    """A document has been read and saved, or has its `problem` set, with these notices."""
    window_activated = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._saver = Autosaver(lambda *result: call_soon(partial(self._on_synced, *result)))
        self.request, self.flush = self._saver.request, self._saver.flush
        self._retry = QTimer(self, singleShot=True, interval=RETRY_MS)
        self._retry.timeout.connect(self.try_again)
        if (canvas := canvas_of(session.viewer)) is not None:
            canvas.window().installEventFilter(self)

    def problem(self) -> str:
        """What the user must know about labels that are not where they belong, if any."""
        failed = sorted(self._saver.failed, key=lambda document: document.is_rescued)
        if not failed:
            return ""
        others = f" and {len(failed) - 1} more" if failed[1:] else ""
        fate = (
            "A spare copy is on this computer"
            if failed[0].is_rescued
            else "Keep this window open: your work is still in it"
        )
        return (
            f"The labels of {failed[0].slide.name}{others} are not saved. {failed[0].problem} "
            f"{fate}, and saving is tried again every few seconds."
        )

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowActivate:
            self.window_activated.emit()
        elif event.type() == QEvent.Type.Close and not self._may_close(watched):
            event.ignore()
            return True
        return False

    def _may_close(self, window: QObject) -> bool:
        self.try_again()
        self.flush()
        if all(document.is_rescued for document in self._saver.failed):
            return True
        buttons = QMessageBox.StandardButton
        answer = QMessageBox.warning(
            window,
            "Unsaved labels",
            "Some labels could not be saved anywhere. Close the window and lose them?",
            buttons.Discard | buttons.Cancel,
            buttons.Cancel,
        )
        return answer == buttons.Discard

    def try_again(self) -> None:
        """Save soon whatever has failed to be saved."""
        self.request(*self._saver.failed)

    def _on_synced(self, document: Document, notices: list[str]) -> None:
        if self._saver.failed and not self._retry.isActive():
            self._retry.start()
        self.synced.emit(document, notices)
