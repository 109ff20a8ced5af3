"""The figures of the current image, for all its cells and for each class."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QWidget

from histolens.common.progress import Progress
from histolens.plugin.cells.cell_counter import CellCounter
from histolens.plugin.controls.basic import set_tip, stack, text_label
from histolens.plugin.jobs import Runner

if TYPE_CHECKING:
    from histolens.annotations.counts.cell_classes import CellClasses
    from histolens.cells import Cells, CellScore


class CellFigures(QWidget):
    """Follows the cells, the threshold and the labels."""

    changed = Signal()

    def __init__(self, counter: CellCounter, runner: Runner) -> None:
        super().__init__()
        self._counter, self._runner = counter, runner
        self.cells: Cells | None = None
        self.classes: CellClasses | None = None
        """These two belong together, and may be a moment behind the counter."""
        self.scores: dict[str, CellScore] = {}
        self._sorted: tuple[Any, CellClasses | None] = None, None
        self._asked: Any = None
        self.table, self.notes = QLabel(), text_label()
        self.table.setTextFormat(Qt.TextFormat.RichText)
        self.table.setWordWrap(True)
        self.table.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        set_tip(
            self.table,
            "In brackets: the 95% confidence interval, which covers chance but not mistaken cells. "
            "The H-score runs from 0 to 300.",
        )
        stack(self, self.table, self.notes)
        counter.changed.connect(self._refresh)
        counter.editor.changed.connect(self._refresh)
        counter.editor.synced.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        cells, annotation = self._counter.cells, self._counter.editor.annotation
        if cells is None or annotation is None:
            self._runner.cancel()
            self._asked, self._sorted = None, (None, None)
            self._show((None, None, {}, ""))
            return
        labels = annotation.copy()
        key = self._counter.edited, id(labels.snapshot), labels.classes
        if self._asked == (cells, key):
            return
        self._asked, self._labels = (cells, key), labels

        def job(_: Progress) -> tuple[Cells, CellClasses, dict[str, CellScore], str]:
            from histolens.annotations.counts.cell_classes import ALL_TISSUE, CellClasses
            from histolens.annotations.labels.classes import name_of_total

            known, classes = self._sorted
            if classes is None or known[0] != key:
                classes = CellClasses.of(cells, labels)
                self._sorted = (key, labels), classes
            scores, share = classes.scores(cells), cells.counted_share()
            named = {each.name: scores[each.id] for each in labels.classes if each.id in scores}
            notes, total = list(cells.notes), ALL_TISSUE.name
            if share < 0.99:
                total = "All counted"
                notes.append(f"Counted in {100 * share:.2g}% of the tissue.")
            named[name_of_total(total, named)] = scores[ALL_TISSUE.id]
            return cells, classes, named, " ".join(notes)

        self._runner.submit(job, self._show, interrupt=False)

    def _show(
        self, found: tuple[Cells | None, CellClasses | None, dict[str, CellScore], str]
    ) -> None:
        self.cells, self.classes, self.scores, notes = found
        self.table.setText(_table(self.scores))
        self.table.setVisible(bool(self.scores))
        self.notes.setText(notes)
        self.notes.setVisible(bool(notes))
        self.changed.emit()


def _table(scores: dict[str, CellScore]) -> str:
    columns = {
        "Cells": [f"{each.count:,}" for each in scores.values()],
        "Per mm²": [_number(each.per_mm2, ",.0f") for each in scores.values()],
        "Positive": [_index(each) for each in scores.values()],
        "H-score": [_number(each.h_score, ".0f") for each in scores.values()],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}

    def line(name: str, cells: Any) -> str:
        figures = "".join(f'<td align="right">{cell or "–"}</td>' for cell in cells)
        return f"<tr><td>{escape(name)}</td>{figures}</tr>"

    lines = map(line, scores, zip(*columns.values(), strict=True))
    return f'<table width="100%" cellspacing="3">{line("", columns)}{"".join(lines)}</table>'


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _index(score: CellScore) -> str:
    if score.interval is None:
        return ""
    low, high = score.interval
    return (
        f"<big><b>{score.percent_positive:.1f}%</b></big><br><small>({low:.1f}–{high:.1f})</small>"
    )
