"""Results with a row for each image or patient, and a column for each class."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QTableView

from histolens.annotations.study.listing import natural_key
from histolens.plugin.controls.basic import tooltip

_ROLE = Qt.ItemDataRole
_HEIGHT = 160
_STYLE = (
    "QTableView { font-size: 11px; } QHeaderView::section { font-size: 10px; padding: 1px 3px; }"
)
_WIDEST_NAME, _MARGINS = 90, 10


@dataclass(frozen=True)
class Line:
    """One row of the table."""

    image_id: str
    """The image that a click opens."""
    cells: tuple[str | float | None, ...]
    note: str


def _wrapped(title: str) -> str:
    """A long class name must not push the other classes out of a narrow panel."""
    return "\n".join(textwrap.fill(line, 12, break_long_words=False) for line in title.split("\n"))


class _Lines(QAbstractTableModel):
    headings: tuple[tuple[str, str], ...] = ()
    """The title and the number format of each column."""
    lines: tuple[Line, ...] = ()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.lines)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.headings)

    def data(self, index: QModelIndex, role: int = _ROLE.DisplayRole) -> Any:
        line, form = self.lines[index.row()], self.headings[index.column()][1]
        value = line.cells[index.column()]
        if role == _ROLE.DisplayRole:
            return "–" if value is None else format(value, form)
        if role == _ROLE.TextAlignmentRole and form:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return tooltip(line.note) if role == _ROLE.ToolTipRole else None

    def headerData(self, section: int, orientation: Any, role: int = _ROLE.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == _ROLE.DisplayRole
        return (
            _wrapped(self.headings[section][0])
            if is_title and section < len(self.headings)
            else None
        )

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        def key(line: Line) -> Any:
            value = line.cells[column]
            return natural_key(value) if isinstance(value, str) else value

        self.beginResetModel()
        if 0 <= column < len(self.headings):
            known = [line for line in self.lines if line.cells[column] is not None]
            known.sort(key=key, reverse=order == Qt.SortOrder.DescendingOrder)
            self.lines = (*known, *(line for line in self.lines if line.cells[column] is None))
        self.endResetModel()


class ResultsTable(QTableView):
    """A click on a heading sorts, and one on a row chooses its image."""

    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._model = _Lines(self)
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.setWordWrap(False)
        self.setMinimumHeight(_HEIGHT)
        self.setStyleSheet(_STYLE)
        # The keys stay with the canvas.
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(20)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setStretchLastSection(True)
        header.setMinimumSectionSize(20)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(lambda at: self.chosen.emit(self._model.lines[at.row()].image_id))

    def show_lines(self, headings: list[tuple[str, str]], lines: list[Line]) -> None:
        """Show other rows, keeping the order, the place and the row that the user chose."""
        model, header, place = (
            self._model,
            self.horizontalHeader(),
            self.verticalScrollBar().value(),
        )
        selected = {model.lines[at.row()].image_id for at in self.selectionModel().selectedRows()}
        model.beginResetModel()
        model.headings, model.lines = tuple(headings), tuple(lines)
        model.endResetModel()
        model.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())
        self._fit_columns()
        for row, line in enumerate(model.lines):
            if line.image_id in selected:
                self.selectRow(row)
        self.verticalScrollBar().setValue(place)

    def _fit_columns(self) -> None:
        """Qt's own fit leaves room for a sort arrow in each column, which a narrow panel lacks."""
        metrics = self.horizontalHeader().fontMetrics()
        for column, (title, _) in enumerate(self._model.headings):
            heading = max(map(metrics.horizontalAdvance, _wrapped(title).split("\n"))) + _MARGINS
            width = max(heading, self.sizeHintForColumn(column))
            self.setColumnWidth(column, width if column else min(width, _WIDEST_NAME))
