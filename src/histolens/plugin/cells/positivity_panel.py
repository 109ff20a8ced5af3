"""The threshold's slider, under a histogram of the nuclei."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QRectF
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from histolens.cells.cell_parameters import ONE_THRESHOLD, POSITIVE_THRESHOLD
from histolens.plugin.cells.cell_counter import CellCounter
from histolens.plugin.controls.basic import button, row, set_available, stack
from histolens.plugin.controls.forms import ParameterSlider, control_for

if TYPE_CHECKING:
    from histolens.cells import Cells

_BINS = 60
_SAMPLE = 100_000
_HANDLE = 7
_COLOURS = QColor(70, 140, 255), QColor(235, 60, 50)


class CellHistogram(QWidget):
    """Its axis is that of the slider below it. The first bar holds all unstained nuclei."""

    def __init__(self) -> None:
        super().__init__()
        self.counts, self.position = np.zeros(_BINS, np.intp), 0.0
        self._caption = ""
        self.setFixedHeight(70)

    def show_cells(self, cells: Cells) -> None:
        low, high = POSITIVE_THRESHOLD.low, POSITIVE_THRESHOLD.high
        amounts = cells.amounts[:: len(cells) // _SAMPLE + 1, 1].clip(low, high)
        places = np.log(amounts / low) / np.log(high / low) * _BINS
        self.counts = np.bincount(places.astype(int).clip(0, _BINS - 1), minlength=_BINS)
        self.position = POSITIVE_THRESHOLD.position_of(cells.threshold)
        self._caption = f"{cells.stains.names[1]} in each nucleus"
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(128, 128, 128, 30))
            top = painter.fontMetrics().height() + 2
            area = QRectF(self.rect()).adjusted(_HANDLE, top, -_HANDLE, 0)
            heights = np.minimum(self.counts / max(self.counts[1:].max(), 1), 1) * area.height()
            width = area.width() / _BINS
            for at, height in enumerate(heights.tolist()):
                bar = QRectF(area.left() + at * width, area.bottom() - height, width - 1, height)
                painter.fillRect(bar, _COLOURS[at + 0.5 > self.position * _BINS])
            line = round(area.left() + self.position * area.width())
            painter.drawLine(line, top, line, self.height())
            painter.drawText(self.rect().adjusted(4, 1, 0, 0), 0, self._caption)


class PositivityPanel(QWidget):
    """Shown only for the cells of an immunostain."""

    def __init__(self, counter: CellCounter) -> None:
        super().__init__()
        self._counter = counter
        self.histogram, self.slider = CellHistogram(), ParameterSlider(POSITIVE_THRESHOLD)
        self.fixed = control_for(ONE_THRESHOLD)
        self._automatic = button(
            "Automatic", lambda: counter.set_threshold(None), "The threshold that suits this image."
        )
        self.slider.layout().insertWidget(1, self.histogram)
        stack(self, self.slider, row(self.fixed, self._automatic))
        self.slider.changed.connect(self._move)
        self.fixed.changed.connect(counter.fix_threshold)
        counter.changed.connect(self._refresh)
        self._refresh()

    def _move(self, threshold: float) -> None:
        self._counter.set_threshold(float(f"{threshold:.3g}"))

    def _refresh(self) -> None:
        cells, is_fixed = self._counter.cells, self._counter.study_threshold is not None
        self.setVisible(cells is not None and cells.is_scored)
        if cells is not None and cells.is_scored:
            self.histogram.show_cells(cells)
            self.slider.set_value(cells.threshold, "" if cells.fixed_threshold else "(auto)")
            self.fixed.set_value(is_fixed)
            reason = "The threshold is fixed for all images." if is_fixed else ""
            set_available(self._automatic, reason)
