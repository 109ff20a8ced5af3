"""The cells of the current image, and what is being done to them. Every change is saved."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QTimer, Signal

import histolens.annotations
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session, SessionPart
from histolens.stains.stain_parameters import AUTOMATIC

if TYPE_CHECKING:
    from histolens.annotations import Project
    from histolens.annotations.counts.cell_work import CellWork
    from histolens.cells import Cells
    from histolens.cells.stored_edits import CellEdit
    from histolens.slides import Slide

_SLIDER_REST_MS = 400


class CellCounter(SessionPart):
    """One for each viewer. It outlives the widget, so closing that loses nothing."""

    changed = Signal()
    saved = Signal()
    warned = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session, self.editor = session, LabelsEditor.of(session)
        self.work: CellWork | None = None
        self.cells: Cells | None = None
        """With the hand edits, under the threshold in use."""
        self.edited: Cells | None = None
        """The same under the automatic threshold, so it stays the same while that is changed."""
        self.study_threshold: float | None = None
        self.runner, self._loader = Runner(self), Runner(self)
        self.writes = session.cell_writes
        self._rest = QTimer(self, singleShot=True, interval=_SLIDER_REST_MS)
        self._rest.timeout.connect(self.save)
        self._study: Project | None = None
        self._study_is_saved = True
        for worker in (self._loader, self.writes):
            worker.failed.connect(self.warned)
        self.editor.synced.connect(self._follow_project)
        session.stains.colours_chosen.connect(self._restain)
        session.image_changing.connect(self._close)
        session.image_changed.connect(self.load)
        session.project.changed.connect(self.load)
        self.load()

    def count(self, choices: Callable[[Slide], dict[str, Any]], done: Callable[[], Any]) -> None:
        """Count with the keywords for `detect_cells` that `choices` works out in the background.

        The result is saved even if the user has moved on to another image.
        """
        if (work := self.work) is None:
            return
        settings, earlier = self._session.stains.settings_for_job(), work.found

        def job(progress: Progress) -> Cells:
            stains = settings(work.slide).stains
            if earlier is not None and len(earlier) and stains == AUTOMATIC:
                stains = earlier.stains
            found = histolens.detect_cells(
                work.slide, stains, **choices(work.slide), progress=progress
            )
            return found if earlier is None else earlier.updated(found)

        def take(found: Cells) -> None:
            owner = self.work if self.work and self.work.slide is work.slide else work
            owner.found = found
            self._sync(owner)
            if owner is not self.work:
                self.save()
            self._announce()
            done()

        self.runner.submit(job, take)

    def clear(self) -> None:
        """Forget the nuclei. Hand edits stay, for the next count."""
        if self.work is not None:
            self.work.found = None
            self._after_change()

    def edit(self, make: Callable[[Cells, tuple[float, float]], CellEdit], *point: Any) -> None:
        """Make the hand edit that `make` gives for a click."""
        if self.work is not None and self.cells is not None:
            try:
                self.work.edit(make(self.cells, point), self.editor.annotator)
            except HistoLensError as error:
                self.warned.emit(str(error))
            else:
                self._after_change()

    def undo(self) -> None:
        if self.work is not None:
            self.work.undo()
            self._after_change()

    def redo(self) -> None:
        if self.work is not None:
            self.work.redo()
            self._after_change()

    def set_threshold(self, threshold: float | None) -> None:
        """Set the study's threshold if one is fixed, and else the image's. None is automatic."""
        if self.study_threshold is not None:
            self.study_threshold, self._study_is_saved = threshold, False
        if self.work is not None and self.study_threshold is None:
            self.work.set_threshold(threshold)
        self._rest.start()
        self._announce()

    def fix_threshold(self, is_fixed: bool) -> None:
        """Use the present threshold for all images, or let each have its own again."""
        self.study_threshold = self.cells.threshold if is_fixed and self.cells is not None else None
        self._study_is_saved = False
        self._after_change()

    def save(self) -> None:
        """Save now, and take in what another window or a count of all images has saved."""
        self._rest.stop()
        if self._study is not None and not self._study_is_saved:
            project, value = self._study, self.study_threshold
            self.writes.submit(lambda _: histolens.annotations.set_study_threshold(project, value))
        self._study_is_saved = True
        if self.work is not None:
            self._sync(self.work)

    def load(self) -> None:
        """Open the saved cells of the current image."""
        self._close()
        document, project = self.editor.document, self._session.project.value
        if document is None:
            return

        def job(progress: Progress) -> tuple[CellWork, float | None, list[str]]:
            from histolens.annotations.counts.cell_work import CellWork

            self.writes.wait(progress)
            work = CellWork(document.slide, document.identify(), project)
            problems, fixed = _synced(work), None
            try:
                fixed = histolens.annotations.study_threshold(project) if project else None
            except HistoLensError as error:
                problems.append(f"{error} Fix the study's threshold again.")
            return work, fixed, problems

        def take(loaded: tuple[CellWork, float | None, list[str]]) -> None:
            self.work, fixed, problems = loaded
            if project is not None or self._study is not None:
                self.study_threshold = fixed
            self._study = project
            self._on_synced(problems)
            self._follow_project()

        self._loader.submit(job, take)

    def _close(self) -> None:
        self._loader.cancel()
        if self._rest.isActive():
            self.save()
        self.work = None
        self._announce()

    def _follow_project(self) -> None:
        """An image that joins the project takes its cells along."""
        work, project = self.work, self._session.project.value
        if work and work.project is None and project and project.find(work.content):
            self.load()

    def _restain(self) -> None:
        from histolens.cells.counting import stains_of

        if self.work is not None and (found := self.work.found) is not None:
            with suppress(HistoLensError):
                stains = stains_of(found.slide, self._session.stains.settings.stains)
                if stains != found.stains:
                    self.work.found = found.with_stains(stains)
                    self._after_change()

    def _after_change(self) -> None:
        self.save()
        self._announce()

    def _sync(self, work: CellWork) -> None:
        self.writes.submit(partial(_synced, work), self._on_synced)

    def _on_synced(self, problems: list[str]) -> None:
        self._announce()
        if problems:
            self.warned.emit(" ".join(problems))
        self.saved.emit()

    def _announce(self) -> None:
        work = self.work
        edited = work.cells if work else None
        threshold = self.study_threshold or (work.decided.threshold if work else None)
        if edited is None:
            self.cells = None
        elif edited is not self.edited or threshold != getattr(self.cells, "fixed_threshold", 0):
            self.cells = edited.with_threshold(threshold)
        self.edited = edited
        self.changed.emit()


def _synced(work: CellWork, _: object = None) -> list[str]:
    problems = work.sync()
    _ = work.cells  # The edits are applied here, off the window's thread.
    return problems
