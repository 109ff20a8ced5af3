"""The Readers tab: how far two readers agree, and where they do not."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

from histolens import rois
from histolens.annotations import Annotation, Project
from histolens.annotations.project.project_view import MAX_IMAGES
from histolens.common.progress import Progress
from histolens.common.wording import counted
from histolens.plugin.controls.basic import button, column, combo_box, row, stack, text_label
from histolens.plugin.controls.dialogs import ask_save_path
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.readers.difference_layer import (
    DifferenceLayer,
    DifferenceLegend,
    differences,
    ringed,
)
from histolens.plugin.detection.readers.dispute_tools import DisputeTools
from histolens.plugin.detection.readers.roster_menu import RosterMenu
from histolens.plugin.detection.results.results_table import Line, ResultsTable
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.annotations.readers.concordance import Concordance
    from histolens.annotations.readers.reader_comparison import ReaderComparison, ReaderPair

_SETTLE_MS = 300
_TABLE_HEIGHT = 190
_BLIND = "This reader works blind, so nothing of the others' labels is shown."
_NOTHING_SHARED = "No image has been read by both yet. Strokes and saved ground truth count."


class ReadersPanel(QWidget):
    """Compares while it is on screen, and never for a reader who works blind."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._navigator = Navigator.of(session)
        self.comparison: ReaderComparison | None = None
        self._cache: LRUCache[object, Any] = LRUCache(2 * MAX_IMAGES)
        self._names: list[str] = []
        self._overlaid: object = None

        self.status, self.summary, self._blind = StatusLine(), text_label(), text_label(_BLIND)
        self.runner = self.status.watch(Runner(self))
        self._reader, self._writes = Runner(self), self.status.watch(WriteQueue(self))
        self.status.watch(session.project_writes)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self.layer, self._legend = DifferenceLayer(session, self), DifferenceLegend()
        self.menu, self.disputes = (
            RosterMenu(session, self.status),
            DisputeTools(session, self.status),
        )
        self.first, self.second, self.table = combo_box(), combo_box(), ResultsTable()
        self.first.setAccessibleName("First reader")
        self.second.setAccessibleName("Second reader")
        self.table.setMinimumHeight(_TABLE_HEIGHT)
        self.overlay = QCheckBox("Show where they differ")
        self._export = button("Export…", self._write, "Every figure, as a CSV file.")
        self._to_consensus = button(
            "Settle disputes",
            self._open_consensus,
            "Go to the consensus, which is what trains and is measured.",
            main=True,
        )
        self._comparing = column(
            row(self.first, QLabel("and"), self.second),
            *(self.summary, self.table, self.overlay, self._legend),
        )
        stack(
            self,
            *(self._blind, self.disputes, self._comparing, self._to_consensus),
            *(row(self.menu, self._export), self.status),
        )

        self._settled.timeout.connect(self._compare)
        for box in (self.first, self.second):
            box.activated.connect(self._start_again)
        self.overlay.toggled.connect(self._show_differences)
        self.disputes.chosen.connect(self._show_differences)
        self.table.chosen.connect(self._go_to)
        session.project.changed.connect(self._on_project_changed)
        session.image_changing.connect(self._forget_overlay)
        for signal in (
            self._editor.synced,
            session.project_writes.busy_changed,
            session.detector.changed,
        ):
            signal.connect(self._on_change)
        self._on_project_changed()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._compare()

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self.runner.cancel()
        self._forget_overlay()

    @property
    def _project(self) -> Project | None:
        """The project, if its readers may be compared."""
        project = self._session.project.value
        return project if project and project.readers and not project.is_blind else None

    def _pair(self) -> partial[ReaderPair]:
        """Makes the chosen pair, in any thread."""
        from histolens.annotations.readers.reader_comparison import ReaderPair

        detector: rois.Detector | None = self._session.detector.value
        names = self.first.currentText(), self.second.currentText()
        assert self._project is not None
        return partial(ReaderPair, self._project, *names, detector)

    def _on_project_changed(self) -> None:
        project = self._project
        # The consensus shows its own disputes, which dwindle while the readers' differences stay.
        self.overlay.setChecked(not (project and project.is_consensus))
        self._start_again()

    def _on_change(self, *_: object) -> None:
        self._show_controls()
        if self.isVisible() and not self._settled.isActive():
            self._settled.start()

    def _start_again(self, *_: object) -> None:
        self.runner.cancel()
        self.status.say()
        self._forget_overlay()
        self._show(None)
        self._compare()

    def _show_controls(self) -> None:
        project = self._project
        self._blind.setVisible(project is None)
        for control in (self._comparing, self._export):
            control.setVisible(project is not None)
        self.disputes.setVisible(bool(project and project.is_consensus))
        self._to_consensus.setVisible(bool(project and not project.is_consensus))
        if project is None:
            self._forget_overlay()
        elif (names := [each.name for each in project.readers]) != self._names:
            self._names = names
            for index, box in enumerate((self.first, self.second)):
                box.clear()
                box.addItems([*names, "Consensus", "Detector"])
                box.setCurrentIndex(index)

    def _compare(self) -> None:
        self._settled.stop()
        self._show_controls()
        if self._project is None or not self.isVisible():
            return
        pair = self._pair()

        def job(progress: Progress) -> ReaderComparison:
            self._editor.wait_for_saves(progress)
            return pair().compare(progress, self._cache)

        self.runner.submit(job, self._show, interrupt=False)
        self._show_differences()

    def _show(self, comparison: ReaderComparison | None) -> None:
        self.comparison = comparison
        self._export.setEnabled(bool(comparison and comparison.images))
        self.summary.setText(_summary(comparison) if comparison else "")
        if comparison is None:
            self.table.show_lines([], [])
            return
        headings = [("Image", ""), ("Differ\n%", ".1f"), ("Unsettled\n%", ".1f")]
        for name in comparison.classes.names:
            headings += [(f"{name}\nDice", ".2f"), (f"{name}\nkappa", ".2f")]
        lines = [
            Line(
                entry.id,
                (entry.name, 100 * found.differing, _percent(left, found), *_by_class(found)),
                f"{entry.name}: {found.pixels:,} pixels of tissue were read by both.",
            )
            for entry, found, left in comparison.images
        ]
        self.table.show_lines(headings, lines)

    def _show_differences(self, *_: object) -> None:
        document, entry, dispute = self._editor.document, self._editor.entry, self.disputes.in_hand
        self._legend.setVisible(self.overlay.isChecked())
        self._legend.set_names(self.first.currentText(), self.second.currentText())
        if document is None or entry is None or self._project is None or not self.isVisible():
            self._forget_overlay()
        elif dispute is not None:
            self._reader.cancel()
            if self._overlaid is not dispute:
                self._overlaid, grid = dispute, document.annotation.window
                self.layer.show(grid, partial(ringed, dispute))
        elif self.overlay.isChecked():
            pair, shown = self._pair(), self._overlaid

            def read(progress: Progress) -> tuple[object, tuple[Annotation, Annotation] | None]:
                key = (made := pair()).names, made.key(entry)
                return key, None if key == shown else made.labels(entry, progress)

            self._reader.submit(read, self._overlay_pair)
        else:
            self._forget_overlay()

    def _overlay_pair(self, found: tuple[object, tuple[Annotation, Annotation] | None]) -> None:
        (key, both), before = found, self._overlaid
        self._overlaid = key
        if both is not None:
            grid = min((each.window for each in both), key=lambda window: window.downsample)
            self.layer.show(grid, partial(differences, *both))
        elif key != before:
            self.layer.clear()

    def _forget_overlay(self) -> None:
        self._reader.cancel()
        self._overlaid = None
        self.layer.clear()

    def _go_to(self, image_id: str) -> None:
        if (project := self._project) and (entry := project.find(image_id)):
            self._navigator.go_to(entry)

    def _open_consensus(self) -> None:
        shown = self._editor.entry
        images = self.comparison.images if self.comparison else ()
        waiting = [each.entry.id for each in images if each.disputed_px]
        self._session.project.value = self._session.project.value.consensus()
        if waiting and not (shown and shown.id in waiting):
            self._go_to(waiting[0])

    def _write(self) -> None:
        comparison = self.comparison
        if comparison and (path := ask_save_path(self, "Export", "agreement.csv", "CSV (*.csv)")):
            self._writes.submit(
                lambda _: comparison.write_csv(path),
                lambda _: self.status.say(f"Saved {path.name}."),
            )


def _percent(pixels: int, found: Concordance) -> float:
    return min(100 * pixels / found.pixels, 100)


def _by_class(found: Concordance) -> list[float | None]:
    numbers = range(1, len(found.by_class) + 1)
    figures = (figure(number) for number in numbers for figure in (found.dice, found.kappa))
    return [None if math.isnan(value) else value for value in figures]


def _summary(comparison: ReaderComparison) -> str:
    pooled, notes = comparison.pooled, comparison.notes[:3]
    if not comparison.images:
        return "\n".join([_NOTHING_SHARED, *notes])
    count = counted(len(comparison.images), "image")
    figures = ["–" if value is None else f"{value:.2f}" for value in _by_class(pooled)]
    return "\n".join(
        [
            f"{count}: {pooled.differing:.1%} of the tissue differs.",
            *(
                f"{name}: Dice\u00a0{dice}, kappa\u00a0{kappa}"
                for name, dice, kappa in zip(
                    comparison.classes.names, figures[::2], figures[1::2], strict=True
                )
            ),
            *notes,
        ]
    )
