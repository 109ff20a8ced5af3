"""A table of measurements that fits a narrow panel and stays quick with a million rows."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from histolens.plugin.controls.basic import tooltip
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.annotations.measure.measurements import Measurements

_ROLE = Qt.ItemDataRole
_HEIGHT = 160
_STYLE = "QTableView { font-size: 11px; } QHeaderView::section { font-size: 10px; padding: 1px 0; }"
_AREA, _FIRST_STAIN = 1, 3
_WIDTHS = (0.12, 0.21, 0.17, 0.25)
"""The share of the table that each column takes. The last is for each column of a stain."""
_WIDTHS_WITH_CLASS = (0.26, 0.17, 0.15, 0.21)


class _Model(QAbstractTableModel):
    table: Measurements | None = None
    order = np.arange(0)
    """The row of `table` that each row shows."""
    has_classes = False
    """Whether the first column names each ROI's class. The ROIs are numbered class by class."""

    def show(self, table: Measurements | None) -> None:
        self.beginResetModel()
        self.table, self.order = table, np.arange(len(table or ()))
        self.has_classes = table is not None and bool(set(table.classes) - set(ONE_CLASS))
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.order)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if self.table is None else len(self.table.columns)

    def data(self, index: QModelIndex, role: int = _ROLE.DisplayRole) -> Any:
        if role == _ROLE.TextAlignmentRole and not (index.column() == 0 and self.has_classes):
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role != _ROLE.DisplayRole or self.table is None:
            return None
        row = self.order[index.row()]
        value = self.table.values[row, index.column()]
        if index.column() == 0 and self.has_classes:
            return f"{value:,.0f} {self.table.classes[row]}"
        if np.isnan(value):
            return "–"
        if index.column() > _AREA:
            return f"{value:.3f}"
        if value >= 1e7:
            return f"{value / 1e6:,.1f} M"
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"

    def headerData(self, section: int, orientation: Any, role: int = _ROLE.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= self.columnCount():
            return None
        assert self.table is not None
        name = self.table.columns[section]
        if section == 0 and self.has_classes:
            name = "ROI and class"
        if role == _ROLE.DisplayRole:
            return re.sub(r" (?=mean |above |saliency |\()", "\n", name)
        return tooltip(name) if role == _ROLE.ToolTipRole else None

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if self.table is not None and 0 <= column < self.columnCount():
            sign = 1 if order == Qt.SortOrder.AscendingOrder else -1
            self.beginResetModel()
            self.order = np.argsort(sign * self.table.values[:, column], stable=True)
            self.endResetModel()


class MeasurementTable(QTableView):
    """Shows the columns of one stain at a time. A click on a heading sorts."""

    chosen = Signal(Window)
    """Where the ROI is that the user clicked, or moved to with the arrow keys."""

    def __init__(self) -> None:
        super().__init__()
        self._model = _Model(self)
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(_HEIGHT)
        self.setStyleSheet(_STYLE)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(20)
        header = self.horizontalHeader()
        header.setMinimumSectionSize(20)
        header.setHighlightSections(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(self._choose)

    def show_table(self, table: Measurements | None) -> None:
        """Show other measurements, in the order that the user chose."""
        header = self.horizontalHeader()
        self._model.show(table)
        self._model.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())

    def show_stain(self, stain: int) -> None:
        """Show the ROI's number, area and saliency, and the columns of this stain."""
        for column in range(self._model.columnCount()):
            is_other = column >= _FIRST_STAIN and (column - _FIRST_STAIN) // 2 != stain
            self.setColumnHidden(column, is_other)
        self._share_width()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _share_width(self) -> None:
        for column in range(self._model.columnCount()):
            share = (_WIDTHS_WITH_CLASS if self._model.has_classes else _WIDTHS)[
                min(column, _FIRST_STAIN)
            ]
            self.setColumnWidth(column, int(share * self.viewport().width()))

    def keyPressEvent(self, event: Any) -> None:
        before = self.currentIndex().row()
        super().keyPressEvent(event)
        if self.currentIndex().row() != before:
            self._choose(self.currentIndex())

    def _choose(self, index: QModelIndex) -> None:
        if self._model.table is not None and index.isValid():
            self.chosen.emit(self._model.table.window(self._model.order[index.row()]))
