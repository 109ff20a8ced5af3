"""The offer to repair a project or merge work into it, shown whichever tab is open."""

from collections.abc import Callable

from qtpy.QtWidgets import QWidget

from histolens.annotations.project.repairs import Repair, check_project
from histolens.common.progress import Progress
from histolens.plugin.controls.basic import button, row, stack
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session


class RepairBar(QWidget):
    """One repair at a time, those of the current image first. Without any it is hidden."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._checker, self._writes = Runner(self), WriteQueue(self)
        self._repairs: list[Repair] = []
        self._has_read_all = False
        self._checked: object = None
        self.message = StatusLine()
        self._accept = button("Repair", lambda: self._answer(self._repairs[0].accept))
        self._set_aside = button(
            "Set aside",
            lambda: self._answer(self._repairs[0].set_aside),
            "Leave the labels as they are. The others are kept under “Earlier versions”.",
        )
        self._buttons = row(self._accept, self._set_aside)
        stack(self, self.message, self._buttons)
        self._writes.failed.connect(self._on_failed)
        session.project.changed.connect(self.check_all)
        self._editor.saving.window_activated.connect(self._check)
        self._editor.synced.connect(self._follow_document)
        self.check_all()

    def check_all(self, *_: object) -> None:
        """Read every labels file again. Otherwise only those in use or in doubt are read."""
        self._has_read_all = False
        self._show([])
        self._check()

    def _check(self) -> None:
        if (project := self._session.project.value) is None:
            self._checker.cancel()
            return
        editor = self._editor
        entries = [f.entry for f in self._repairs] + [editor.entry]
        read = {entry.id for entry in entries if entry} if self._has_read_all else None

        def check(_: Progress) -> list[Repair]:
            editor.flush()
            return check_project(project, read)

        self._checker.submit(check, self._on_checked)

    def _follow_document(self) -> None:
        document = self._editor.document
        state = document and (document.content, document.origin, document.problem)
        if state != self._checked:
            self._checked = state
            self._check()

    def _on_checked(self, repairs: list[Repair]) -> None:
        self._has_read_all = True
        shown = self._editor.entry
        self._show(
            sorted(repairs, key=lambda f: not (shown and f.entry and f.entry.id == shown.id))
        )

    def _show(self, repairs: list[Repair]) -> None:
        self._repairs = repairs
        self.setVisible(bool(repairs))
        self._buttons.setEnabled(not self._writes.busy)
        if repairs:
            first, more = (
                repairs[0],
                f" After this, {len(repairs) - 1} more." * bool(repairs[1:]),
            )
            self.message.warn(first.text + more)
            self._accept.setText(first.offer)
            self._set_aside.setVisible(first.set_aside is not None)

    def _answer(self, action: Callable[[], None] | None) -> None:
        if action is not None:
            self._checker.cancel()
            self._buttons.setEnabled(False)
            self._writes.submit(lambda _: action(), self._on_answered)

    def _on_answered(self, _: None) -> None:
        if (project := self._session.project.value) is not None:
            if self._repairs and self._repairs[0].entry is None:
                self._session.detector.take_from(project)
            self._editor.saving.try_again()
            self._editor.sync()
            self._check()

    def _on_failed(self, problem: str) -> None:
        self._buttons.setEnabled(True)
        self.message.warn(problem)
