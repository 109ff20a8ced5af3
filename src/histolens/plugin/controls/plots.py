"""Small live plots, drawn by Qt: importing matplotlib would stall the window."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

Line = tuple[Any, Any, str]
"""The x values, the y values and a colour name."""


def polygon(xs: np.ndarray, ys: np.ndarray) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in zip(xs.tolist(), ys.tolist(), strict=True)])


class Plot(QWidget):
    """Lines on shared axes that fit them, under a caption."""

    def __init__(self, height: int = 80) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._caption = ""
        self.setFixedHeight(height)

    def show_lines(self, lines: Sequence[Line], caption: str = "") -> None:
        """Replace what is drawn."""
        self.lines = [(np.asarray(x), np.asarray(y), colour) for x, y, colour in lines if len(x)]
        self._caption = caption
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), QColor(128, 128, 128, 30))
            painter.drawText(self.rect().adjusted(4, 1, 0, 0), 0, self._caption)
            if not self.lines:
                return
            area = QRectF(self.rect()).adjusted(4, painter.fontMetrics().height() + 2, -4, -4)
            all_x, all_y = (np.concatenate([line[axis] for line in self.lines]) for axis in (0, 1))
            for xs, ys, colour in self.lines:
                across = area.left() + area.width() * (xs - all_x.min()) / (np.ptp(all_x) or 1)
                down = area.bottom() - area.height() * (ys - all_y.min()) / (np.ptp(all_y) or 1)
                painter.setPen(QPen(QColor(colour), 1.5, Qt.PenStyle.SolidLine))
                painter.drawPolyline(polygon(across, down))
