"""The tissue's colours in the plane of the stains, with the fitted and prior vectors."""

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from histolens.plugin.controls.basic import pixmap, tooltip
from histolens.plugin.stain_fit import StainFit, short_names

_PAPER = 250
_MARGIN = 16
_HELP = (
    "Each dot is a piece of tissue, farther from the corner the darker it is. "
    "Well-fitted stain colours enclose the dots like the two sides of a fan."
)


class StainPlanePlot(QWidget):
    """Drawn on white in either theme, because the dots have the tissue's own colours."""

    def __init__(self, fit: StainFit) -> None:
        super().__init__()
        self._fit = fit
        self.setFixedHeight(210)
        self.setToolTip(tooltip(_HELP))
        fit.changed.connect(self.update)

    def paintEvent(self, event: QPaintEvent) -> None:
        evidence, model = self._fit.evidence, self._fit.model
        if evidence is None or model is None:
            return
        plane = evidence.plane_points(model)
        lengths = np.linalg.norm(plane.points, axis=1)
        reach = float(np.percentile(lengths, 99)) if len(lengths) else 1.0
        tips = np.concatenate([plane.vectors, plane.prior_vectors, plane.standard_vectors]) * reach
        low, high = np.minimum(tips.min(0), 0), np.maximum(tips.max(0), 0)
        size = np.array([self.width(), self.height()])
        scale = ((size - 2 * _MARGIN) / np.maximum(high - low, 1e-6)).min()

        def on_screen(points: np.ndarray) -> np.ndarray:
            return size / 2 + (points - (low + high) / 2) * (scale, -scale)

        dots = np.full((self.height(), self.width(), 3), _PAPER, np.uint8)
        spots = on_screen(plane.points).astype(int)
        inside = ((spots >= 0) & (spots < size - 1)).all(1)
        for right, down in np.ndindex(2, 2):
            dots[spots[inside, 1] + down, spots[inside, 0] + right] = plane.colours[inside]
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, pixmap(dots))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            corner = QPointF(*on_screen(np.zeros(2)))
            for vectors, pen in (
                (plane.prior_vectors, QPen(QColor("#0072b2"), 3, Qt.PenStyle.DotLine)),
                (plane.standard_vectors, QPen(QColor("#999999"), 1, Qt.PenStyle.DashLine)),
                (plane.vectors, QPen(QColor("black"), 1.2)),
            ):
                painter.setPen(pen)
                for tip in on_screen(vectors * reach):
                    painter.drawLine(corner, QPointF(*tip))
            tips = on_screen(plane.vectors * reach)
            for name, tip in zip(short_names(model.names), tips, strict=True):
                painter.drawText(QPointF(tip[0] + 3, tip[1]), name)
            legend = (("— fitted", "black"), ("··· prior", "#0072b2"), ("- - standard", "#777777"))
            for line, (text, colour) in enumerate(legend, 1):
                painter.setPen(QColor(colour))
                painter.drawText(QPointF(4, line * painter.fontMetrics().height()), text)
