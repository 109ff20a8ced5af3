"""What the forms for figures, reduced slides and tiles have in common."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QWidget

from histolens.common.progress import Progress
from histolens.plugin.controls.basic import button, open_outside, set_available, stack, text_label
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.jobs import WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session

NO_ROIS = "There are no ROIs yet. Detect, draw or import some."


class ExportForm(QWidget):
    """Settings above one main button, with the reason why it waits and the outcome below it."""

    def __init__(self, session: Session, action: str, tip: str) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._saved = Path()
        self.status = StatusLine()
        self._writes = self.status.watch(WriteQueue(self))
        self.save_button = button(action, self._save, tip, main=True)
        self.reason = text_label()
        self._show_button = button("Open", self._show_saved, "Look at it before you send it.")
        self._show_button.hide()

    def _lay_out(self, *controls: QWidget) -> None:
        stack(self, *controls, self.save_button, self.reason, self.status, self._show_button)
        session = self._session
        for changed in (session.image_changed, session.project.changed, self._editor.changed):
            changed.connect(self._refresh)
        self._refresh()

    def _problem(self) -> str:
        """Why nothing can be saved now, or nothing."""
        raise NotImplementedError

    def _save(self) -> None:
        raise NotImplementedError

    def _refresh(self) -> None:
        problem = self._problem()
        set_available(self.save_button, problem)
        self.reason.setText(problem)
        self.reason.setVisible(bool(problem))

    def _has_rois(self) -> bool:
        labels = self._editor.annotation
        return labels is not None and bool(labels.roi_windows())

    def _submit(self, write: Callable[[Progress], tuple[Path, str]]) -> None:
        """Queue a job that gives the file or folder to show, and what to say."""
        self.status.say()
        self._show_button.hide()
        self._writes.submit(write, self._on_saved)

    def _on_saved(self, outcome: tuple[Path, str]) -> None:
        self._saved, message = outcome
        self.status.say(message)
        self._show_button.setText("Open the folder" if self._saved.is_dir() else "Open the file")
        self._show_button.show()

    def _show_saved(self) -> None:
        open_outside(self._saved, self.status.warn)
