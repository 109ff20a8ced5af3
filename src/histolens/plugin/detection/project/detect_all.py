"""Detecting on all unfinished images, and noting each whole proposal in the project's list."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton

from histolens import rois
from histolens.annotations.project.entries import Entry
from histolens.common.progress import Progress
from histolens.common.wording import first_lines
from histolens.plugin.controls.basic import set_available, set_tip
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session, SessionPart

if TYPE_CHECKING:
    from histolens.rois import Detection


class DetectAll(SessionPart):
    """It belongs to the session, so it goes on when its panel is closed."""

    stored = Signal()
    """The project's list has changed."""
    said = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session, self._editor = session, LabelsEditor.of(session)
        self.runner, self.records = Runner(self), WriteQueue(self)
        session.project.changed.connect(self.runner.cancel)

    def start(self) -> None:
        """Store a proposal for each unfinished image, with the detector in use."""
        project, detector = self._session.project.value, self._session.detector.value
        on_stored = self.runner.relay(self._on_stored)

        def job(progress: Progress) -> list[str]:
            from histolens.annotations import detect_on_all

            self.wait_for_saves(progress)
            return detect_on_all(project, detector, progress, on_stored)

        self.said.emit("")
        self.runner.submit(job, lambda notes: self.said.emit(first_lines(notes)))

    def wait_for_saves(self, progress: Progress) -> None:
        """As `LabelsEditor.wait_for_saves`, and for what `note` writes."""
        self.records.wait(progress)
        self._editor.wait_for_saves(progress)

    def note(self, found: Detection) -> None:
        """Note in the project's list how the open image was detected."""
        from histolens.annotations.study.proposing import record_of

        document, detector = self._editor.document, self._session.detector.value
        if document is None or document.project is None or document.is_settled:
            return
        project, entry = document.project, document.entry
        if entry is None:
            return
        record = record_of(found, detector or rois.Detector.builtin(), document.annotation.classes)
        if entry.proposal and not record.is_whole:
            return
        # Each stroke changes the uncertainty, but must not move the image in the list.
        if entry.proposal is None or record != entry.proposal.model_copy(
            update={"uncertainty": record.uncertainty}
        ):
            self.records.submit(
                lambda _: project.update({entry.id: {"proposal": record}}),
                lambda _: self.stored.emit(),
            )

    def _on_stored(self, entry: Entry) -> None:
        shown = self._editor.entry
        if shown is not None and shown.id == entry.id:
            self._editor.sync()
            self._editor.show()
        self.stored.emit()


class DetectAllButton(QPushButton):
    """Starts `DetectAll`, whose progress, Cancel and notes show in `status`."""

    def __init__(self, session: Session, status: StatusLine) -> None:
        super().__init__("Detect on all unfinished images")
        self._session, self._job = session, DetectAll.of(session)
        set_tip(self, "In the background, so that Next shows a proposal at once. Your labels stay.")
        status.watch(self._job.runner)
        self._job.said.connect(status.say)
        self._job.runner.busy_changed.connect(self._on_busy_changed)
        self.clicked.connect(self._start)
        self._on_busy_changed(self._job.runner.busy)

    def _start(self, *_: object) -> None:
        self._job.start()

    def _on_busy_changed(self, is_busy: bool) -> None:
        set_available(self, "It is running." * is_busy)
