"""The table of a study, which follows the project's labels."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QWidget

import histolens
from histolens import batch
from histolens.common.files import new_folder
from histolens.common.progress import Progress, stage
from histolens.plugin.controls.basic import (
    button,
    column,
    combo_box,
    open_outside,
    row,
    set_available,
    stack,
    text_label,
)
from histolens.plugin.controls.dialogs import ask_folder
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.project.detect_all import DetectAll, DetectAllButton
from histolens.plugin.detection.project.patients_menu import PatientsMenu
from histolens.plugin.detection.results.results_table import Line, ResultsTable
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.annotations.measure.results import Results

_SETTLE_MS = 300
_PATIENTS, _IMAGES = "By patient", "By image"
_FIGURES = {
    "Share of tissue": ("percent_of_tissue", "%", ".1f"),
    "Area in mm²": ("area_mm2", "mm²", ",.3f"),
    "Area in pixels": ("area_px", "px", ","),
}
"""The column of the results, the unit and the number format."""
_CELL_FIGURES = {
    "Positive cells": ("percent_positive", "% positive", ".1f"),
    "Hot spot": ("hot_spot_percent_positive", "% positive", ".1f"),
    "H-score": ("h_score", "H-score", ".0f"),
    "Cells": ("cells", "cells", ","),
    "Cells per mm²": ("cells_per_mm2", "per mm²", ",.0f"),
}


class ResultsPanel(QWidget):
    """Measures while it is on screen. Unchanged images come from the cache."""

    proposal_wanted = Signal()
    """The image just opened was measured with a proposal that the project does not hold."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._navigator, self._detect_all = Navigator.of(session), DetectAll.of(session)
        self.results: Results | None = None
        self._has_chosen_rows = False
        self._report: Path | None = None
        self._awaited: str | None = None

        self.summary, self.status = text_label(), StatusLine()
        self.runner = self.status.watch(Runner(self))
        self._exporter = self.status.watch(WriteQueue(self))
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self.rows, self.figure, self.table = combo_box(), combo_box(), ResultsTable()
        self.rows.addItems([_PATIENTS, _IMAGES])
        self.rows.setAccessibleName("Rows")
        self.figure.addItems(list(_FIGURES))
        self.figure.setAccessibleName("Figure shown for each class")
        self._open = button("Open report", self._open_report, "Show it in the web browser.")
        export = button(
            "Export…", self._export, "CSV, Excel and a report with overlays.", main=True
        )
        self.patients = PatientsMenu(session, self.status)
        self._with_project = column(
            self.patients,
            row(self.rows, self.figure),
            self.table,
            text_label("“Tissue map” shows what the shares are of."),
            row(export, self._open),
            DetectAllButton(session, self.status),
        )
        stack(self, self.summary, self._with_project, self.status)

        self._settled.timeout.connect(self._measure)
        self.rows.currentIndexChanged.connect(self._on_rows_chosen)
        self.rows.currentIndexChanged.connect(self._fill)
        self.figure.currentIndexChanged.connect(self._fill)
        self.table.chosen.connect(self._go_to)
        self._editor.synced.connect(self._on_synced)
        self._detect_all.runner.busy_changed.connect(self._drop_job)
        for worker in (session.project_writes, self._detect_all.runner, self._detect_all.records):
            worker.busy_changed.connect(self._on_change)
        session.cell_writes.busy_changed.connect(self._on_change)
        session.detector.replaced.connect(self._on_change)
        session.project.changed.connect(self._clear)
        self._clear()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._measure()

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self.runner.cancel()

    def _measure(self) -> None:
        self._settled.stop()
        project = self._session.project.value
        if project is None or not self.isVisible():
            return
        # Unstored proposals would only repeat the work that is under way.
        detect, show_part = not self._detect_all.runner.busy, self.runner.relay(self._show_part)

        def job(progress: Progress) -> Results:
            self._detect_all.wait_for_saves(progress)
            return histolens.measure_project(
                project,
                detect=detect,
                consensus=not project.is_blind,
                progress=progress,
                on_partial=show_part,
            )

        self.runner.submit(job, self._show, interrupt=False)

    def _show_part(self, results: Results, total: int) -> None:
        if self.results is None or len(results.measured) > len(self.results.measured):
            self._show(results)
            self.summary.setText(f"Only {len(results.measured):,} of {total:,} images so far.")

    def _show(self, results: Results) -> None:
        from histolens.annotations.counts.cell_exchange import stain_column

        self.results = results
        self.patients.setVisible(not results.by_patient)
        self.summary.setText("\n".join([results.tally, *results.notes]))
        for stain in results.stains:
            if self.figure.findText(f"Mean {stain}") < 0:
                self.figure.addItem(f"Mean {stain}", stain_column(stain))
        for title, (key, *_) in _CELL_FIGURES.items():
            if key in results.image_columns and self.figure.findText(title) < 0:
                self.figure.addItem(title)
                # A study in which cells are counted is about them.
                if self.figure.currentIndex() == 0:
                    self.figure.setCurrentText(title)
        if not self._has_chosen_rows:
            self.rows.setCurrentText(_PATIENTS if results.by_patient else _IMAGES)
            self._has_chosen_rows = False
        self._fill()

    def _fill(self, *_: object) -> None:
        if (results := self.results) is None:
            self.table.show_lines([], [])
            return
        chosen = (_FIGURES | _CELL_FIGURES).get(
            self.figure.currentText(), (self.figure.currentData(), "OD", ".3f")
        )
        (key, unit, form), count = chosen, len(results.kinds)
        if self.rows.currentText() == _PATIENTS:
            name, rows = "patient", results.patients
            entries = [images[0][0] for images in results.by_patient.values()]
        else:
            name, rows, entries = "image", results.images, [e for e, _ in results.measured]
        in_pixels = key == "area_px" or all(each["tissue_mm2"] is None for each in rows)
        tissue, tissue_unit, tissue_form = _FIGURES[
            "Area in pixels" if in_pixels else "Area in mm²"
        ]
        tissue = tissue.replace("area", "tissue")
        lines = []
        for number, entry in enumerate(entries):
            own = rows[number * count : (number + 1) * count]
            fullest = max(own, key=lambda each: each.get("images", 1))
            cells = (own[0][name], *(each.get(key) for each in own), fullest[tissue])
            notes = dict.fromkeys(each["note"] for each in own if each["note"])
            note = " ".join([f"{own[0][name]}: {own[0]['status']}.", *notes])
            lines.append(Line(entry.id, (*cells, own[0]["status"]), note))
        headings = [
            (name.capitalize(), ""),
            *((f"{c.name}\n{unit}", form) for c in results.kinds),
        ]
        headings += [(f"Tissue\n{tissue_unit}", tissue_form), ("Labels", "")]
        self.table.show_lines(headings, lines)

    def _go_to(self, image_id: str) -> None:
        assert self.results is not None
        for entry, result in self.results.measured:
            if entry.id == image_id:
                self._awaited = None if result.is_stored else image_id
                self._navigator.go_to(entry)

    def _on_synced(self) -> None:
        document = self._editor.document
        if document and document.entry and document.entry.id == self._awaited:
            self._awaited = None
            self.proposal_wanted.emit()
        self._on_change()

    def _on_change(self, *_: object) -> None:
        if self.isVisible() and not self._settled.isActive():
            self._settled.start()

    def _drop_job(self, _: bool) -> None:
        self.runner.cancel()

    def _on_rows_chosen(self, _: int) -> None:
        self._has_chosen_rows = True

    def _clear(self) -> None:
        has_project = self._session.project.value is not None
        self.runner.cancel()
        self.results = None
        self.patients.hide()
        self._with_project.setVisible(has_project)
        self.summary.setText("" if has_project else "Open or start a project in the Project tab.")
        self._offer_report(None)
        self._fill()
        self._on_change()

    def _export(self) -> None:
        project = self._session.project.value
        if not (parent := ask_folder(self, "Where should the folder of results go?")):
            return

        def job(progress: Progress) -> Path:
            self._detect_all.wait_for_saves(progress)
            results = histolens.measure_project(
                project, consensus=not project.is_blind, progress=stage(progress, 0, 0.5)
            )
            folder = new_folder(parent, f"{results.name} results")
            return batch.write_results(project, results, folder, stage(progress, 0.5, 1))

        self._exporter.submit(job, self._offer_report)

    def _offer_report(self, page: Path | None) -> None:
        self._report = page
        set_available(self._open, "" if page else "Export first.")
        self.status.say(f"Saved in the folder “{page.parent.name}”." if page else "")

    def _open_report(self) -> None:
        open_outside(self._report, self.status.warn)
