"""A plain message for an unexpected error, wherever it arises, with details to copy."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from napari.errors import MultipleReaderError, ReaderPluginError
from napari.utils.notifications import notification_manager, show_error
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDialogButtonBox, QPlainTextEdit

from histolens.common.errors import LOG, describe, is_expected
from histolens.common.faults import causes, fault_details, passed_through_histolens
from histolens.plugin.jobs import call_soon
from histolens.plugin.support.notice import Notice

_MESSAGE = (
    "HistoLens met an unexpected error, and could not finish that step. It is not something you "
    "did. You can go on working; if it comes again, close HistoLens and start it again."
)
_ABOUT_DETAILS = (
    "To report it, copy the details and paste them into a message. They name no image, patient, "
    "person or folder."
)
_QUIET_SECONDS = 3
"""After the dialog is closed, so that an error at each repaint does not bring it straight back."""
_MOST_KEPT = 5


class FaultDialog(Notice):
    """Further errors join the one that is shown."""

    def __init__(self) -> None:
        super().__init__("Something went wrong", _MESSAGE)
        self._kept: list[str] = []
        self.add_text(_ABOUT_DETAILS)
        self.details = QPlainTextEdit(readOnly=True)
        self.details.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.details.setFixedHeight(110)
        self.add(self.details)
        self.copy_button = self.add_button("Copy details", self._copy)
        self.buttons.addButton(QDialogButtonBox.StandardButton.Close)
        # It may come in the middle of a stroke, or while the user types.
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)

    def add_details(self, details: str) -> None:
        if details not in self._kept and len(self._kept) < _MOST_KEPT:
            self._kept.append(details)
            self.details.setPlainText("\n\n".join(self._kept))
            self.copy_button.setText("Copy details")

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.details.toPlainText())
        self.copy_button.setText("Copied")


class _FaultWatch(logging.Handler):
    """Hears the errors that `describe` logs, and those that nothing caught."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.owns_window = False
        self._quiet_until = 0.0
        LOG.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if error is not None and QApplication.instance() and threading.main_thread().is_alive():
            call_soon(partial(self._show, fault_details(error)))

    def hook(self) -> None:
        # A hook of IPython, a debugger or a test runner is there because its user wants it.
        if sys.excepthook in (sys.__excepthook__, notification_manager.receive_error):
            sys.excepthook = partial(self._on_error, sys.excepthook)
        usual = (threading.__excepthook__, notification_manager.receive_thread_error)
        if threading.excepthook in usual:
            threading.excepthook = partial(self._on_thread_error, threading.excepthook)

    def _on_error(self, theirs: Callable[..., Any], *error: Any) -> None:
        if not self._takes(error[1]):
            theirs(*error)

    def _on_thread_error(self, theirs: Callable[..., Any], report: Any) -> None:
        if not self._takes(report.exc_value):
            theirs(report)

    def _takes(self, error: BaseException | None) -> bool:
        if not isinstance(error, Exception):
            return False
        is_ours = passed_through_histolens(error)
        # napari says better than we can that it cannot read a file.
        is_about_file = isinstance(error, ReaderPluginError | MultipleReaderError)
        if not is_ours and (is_about_file or not self.owns_window):
            return False
        cause = causes(error)[:2][-1] if is_about_file else error
        sentence = describe(cause)
        if is_expected(cause):
            call_soon(partial(show_error, sentence))
        return True

    def _show(self, details: str) -> None:
        if (dialog := FaultDialog.shown()) is None:
            # After the last window has closed, a dialog would keep the program running.
            has_window = any(window.isVisible() for window in QApplication.topLevelWidgets())
            if time.monotonic() < self._quiet_until or not has_window:
                return
            dialog = FaultDialog()
            dialog.finished.connect(self._stay_quiet)
            dialog.show()
        dialog.add_details(details)

    def _stay_quiet(self, _: int) -> None:
        self._quiet_until = time.monotonic() + _QUIET_SECONDS


_watch = cache(_FaultWatch)


def watch_for_faults(*, owns_window: bool = False) -> None:
    """Show the dialog for HistoLens's errors. In a window that it owns, also for napari's."""
    _watch().owns_window |= owns_window
    # Later, because napari sets its own hooks as its event loop starts.
    call_soon(_watch().hook)
