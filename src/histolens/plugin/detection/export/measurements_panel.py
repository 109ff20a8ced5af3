"""The panel that measures each ROI of the current image."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from histolens import rois
from histolens.annotations.measure.measure_parameters import POSITIVE_THRESHOLD
from histolens.common.progress import Progress, stage
from histolens.common.wording import counted
from histolens.plugin.controls.basic import (
    button,
    column,
    combo_box,
    heading,
    row,
    set_available,
    stack,
)
from histolens.plugin.controls.dialogs import ask_save_path
from histolens.plugin.controls.forms import control_for
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.export.export_form import NO_ROIS
from histolens.plugin.detection.export.measurement_table import MeasurementTable
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.slides import Window
from histolens.stains import fit_with_settings

if TYPE_CHECKING:
    from histolens.annotations.measure.measurements import Measurements
    from histolens.rois import Detection

_SETTLE_MS = 300
_SURROUNDINGS = 40
"""Pixels shown around an ROI, so that a speck does not fill the screen."""
_OUT_OF_DATE = "The table is out of date. Measure again."


class MeasurementsPanel(QWidget):
    """Measures a field again after each edit. On a slide, it marks the table as out of date."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._detection: Detection | None = None
        self._is_current = False
        self.measurements: Measurements | None = None

        self.status = StatusLine()
        self._runner = self.status.watch(Runner(self))
        self._exporter = self.status.watch(WriteQueue(self))
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self.measure_button = button(
            "Measure ROIs",
            self.measure,
            "The area and stains of each ROI, in the original colours.",
        )
        self.export_button = button("Export CSV…", self._export, "Save the table, with all stains.")
        self.threshold = control_for(POSITIVE_THRESHOLD)
        self.stain = combo_box()
        self.stain.setAccessibleName("Stain shown in the table")
        self.table = MeasurementTable()
        self._results = column(self.stain, self.table)
        buttons = row(self.measure_button, self.export_button)
        stack(self, heading("Measure"), buttons, self.threshold, self._results, self.status)

        self._settled.timeout.connect(self.measure)
        self.stain.currentIndexChanged.connect(self.table.show_stain)
        self.table.chosen.connect(self._go_to)
        self.threshold.changed.connect(self._on_change)
        self._editor.changed.connect(self._on_change)
        session.stains.changed.connect(self._on_change)
        session.image_changing.connect(self._clear)
        session.image_changed.connect(self._clear)
        self._clear()

    def set_detection(self, detection: Detection) -> None:
        """Take saliency from this detection of the current image."""
        self._detection = detection
        self._on_change()

    def measure(self) -> None:
        """Measure in the background."""
        self._settled.stop()
        slide = self._session.slide
        if slide is None or self._editor.annotation is None:
            return
        annotation = self._editor.annotation.copy()
        model, settings_of = self._session.stains.model, self._session.stains.settings_for_job()
        known, detector = self._detection, self._session.detector.value
        threshold = round(self.threshold.value(), 3)

        def job(progress: Progress) -> Measurements:
            from histolens.annotations.measure.measurements import measure_rois

            detection, settings = known, settings_of(slide)
            if detection is None and slide.is_field:
                chosen = detector or rois.Detector.builtin()
                detection = chosen.detect(slide, progress=stage(progress, 0, 0), stains=settings)
            stains = model or fit_with_settings(slide, settings)
            return measure_rois(
                slide, annotation, stains, detection, threshold=threshold, progress=progress
            )

        self._runner.submit(job, self._show)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        if not (self._is_current or self._runner.busy):
            self._on_change()

    def _show(self, measurements: Measurements) -> None:
        self.measurements, self._is_current = measurements, True
        stains = list(measurements.stains)
        if stains != [self.stain.itemText(index) for index in range(self.stain.count())]:
            self.stain.clear()
            self.stain.addItems(stains)
        self.table.show_table(measurements)
        self.table.show_stain(self.stain.currentIndex())
        if len(measurements):
            model = self._session.stains.model
            doubt = f" {self._session.stains.notes}" if model and model.other_stain_set else ""
            self.status.say(f"{counted(len(measurements), 'ROI')}. Click a row to go to it.{doubt}")
        else:
            self.status.say(NO_ROIS)
        self._refresh()

    def _on_change(self) -> None:
        slide = self._session.slide
        if slide is None or (self.measurements is None and not self._runner.busy):
            return
        self._is_current = False
        self._runner.cancel()
        if slide.is_field and self.isVisible():
            self._settled.start()
        else:
            self.status.warn(_OUT_OF_DATE)
        self._refresh()

    def _clear(self) -> None:
        self._settled.stop()
        self._runner.cancel()
        self.measurements = self._detection = None
        self.table.show_table(None)
        self.status.say()
        self._refresh()

    def _refresh(self) -> None:
        set_available(self.measure_button, self._session.problem)
        waiting = "" if self._is_current else _OUT_OF_DATE
        set_available(self.export_button, waiting if self.measurements else "Measure ROIs first.")
        self._results.setVisible(bool(self.measurements))

    def _go_to(self, window: Window) -> None:
        self._session.go_to(window.padded(_SURROUNDINGS))

    def _export(self) -> None:
        table = self.measurements
        assert table is not None
        name = f"{Path(table.image).stem} measurements.csv"
        if path := ask_save_path(self, "Export measurements", name, "CSV table (*.csv)"):
            self._exporter.submit(
                lambda _: table.write_csv(path), lambda _: self.status.say(f"Saved {path.name}.")
            )
