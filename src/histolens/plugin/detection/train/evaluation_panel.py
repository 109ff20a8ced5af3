"""Cross-validation of the project, with its main table and a way to the full report."""

from __future__ import annotations

from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from histolens import rois
from histolens.common.files import new_folder
from histolens.common.progress import Progress
from histolens.plugin.controls.basic import button, heading, open_outside, row, stack, tooltip
from histolens.plugin.detection.train.features_chooser import FeaturesChooser
from histolens.plugin.detection.train.project_job import ProjectJob
from histolens.plugin.session import Session
from histolens.rois.evaluation.scores import EVERYTHING, MEASURES, METHODS, formatted

if TYPE_CHECKING:
    from histolens.rois import Evaluation, Example


class EvaluationPanel(ProjectJob):
    """Writes each report into a new folder in the project."""

    def __init__(self, session: Session, features: FeaturesChooser) -> None:
        tip = "Train without each patient in turn and test on that patient. It takes a few minutes."
        super().__init__(session, features, button("Evaluate", self._evaluate, tip))
        self.report: Path | None = None
        self._open_button = button("Open report", self._open, "Show the report in your browser.")
        self.table = QLabel()
        self.table.setTextFormat(Qt.TextFormat.RichText)
        self.table.setWordWrap(True)
        self.table.setToolTip(tooltip("On patients not trained on. “All” is marking everything."))
        stack(
            self,
            heading("Test on new patients"),
            row(self.start_button, self._open_button),
            self.status,
            self.table,
        )
        self._clear()
        session.project.changed.connect(self._clear)

    def _evaluate(self) -> None:
        features, model = self.features.features, self.features.model
        folder = self.session.project.value.folder

        def evaluate(examples: list[Example], progress: Progress) -> Evaluation:
            return rois.evaluate(examples, features, progress, model=model)

        def write(evaluation: Evaluation) -> None:
            self.writes.submit(
                lambda _: evaluation.write_report(new_folder(folder, "evaluation")),
                partial(self._show, evaluation),
            )

        self._clear()
        self.run(evaluate, write)

    def _show(self, evaluation: Evaluation, report: Path) -> None:
        self.report = report
        self.table.setText(_methods(evaluation) + _classes(evaluation))
        self.table.show()
        self._open_button.show()
        where = f"The report is in the project's folder “{self.report.parent.name}”."
        show = self.status.warn if evaluation.notes else self.status.say
        show(" ".join((*evaluation.notes, where)))

    def _clear(self) -> None:
        self.report = None
        self.table.hide()
        self._open_button.hide()
        self.status.say()

    def _open(self) -> None:
        open_outside(self.report, self.status.warn)


def _methods(evaluation: Evaluation) -> str:
    """The figures of all images, with a column for each method."""
    overall = evaluation.summary[: len(METHODS)]
    lines = [["", *("All" if each.method == EVERYTHING else each.method for each in overall)]]
    for measure, (title, _) in MEASURES.items():
        if measure != "decibels":  # The report has it, with its meaning.
            lines.append([title, *(formatted(each.agreement, measure) for each in overall)])
    return _table(lines)


def _classes(evaluation: Evaluation) -> str:
    """The Dice of each class and the confusion matrix, if there are several classes."""
    if len(evaluation.classes) == 1:
        return ""
    dice = ["", *(formatted(each, "dice") for each in evaluation.by_class.values())]
    lines = [["", "Dice", *map(str, range(len(dice)))]]
    for number, name in enumerate(evaluation.label_names):
        lines.append([f"{number} {name}", dice[number], *evaluation.confusion_shares[number]])
    return f"<p>Each true class, and what it was detected as:</p>{_table(lines)}"


def _table(lines: list[list[str]]) -> str:
    rows = (
        f"<tr><td>{escape(title)}</td>"
        f"{''.join(f'<td align=right>{cell}</td>' for cell in cells)}</tr>"
        for title, *cells in lines
    )
    return f"<table width=100% cellpadding=2 style='font-size: 11px'>{''.join(rows)}</table>"
