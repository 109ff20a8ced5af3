"""Lines and captions that can be read on any tissue."""

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPainterPath, QPen

from histolens.slides import Window

DARK, YELLOW = QColor("#14161a"), "#ffe14d"
_FINISHED, _WAITING = "#14161a", "#e65c00"


def rectangle(window: Window) -> QRectF:
    """`window` in full-resolution pixels."""
    full = window.at(1)
    return QRectF(full.left, full.top, full.shape[1], full.shape[0])


def draw_path(
    painter: QPainter,
    shape: QPainterPath | QRectF,
    colour: str,
    width: float = 2,
    *,
    casing: str | QColor = DARK,
    dashed: bool = False,
) -> None:
    """A line with a contrasting edge."""
    line = QPen(QColor(colour), width, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor(casing), width + 2), line):
        painter.setPen(pen)
        if isinstance(shape, QRectF):
            painter.drawRect(shape)
        else:
            painter.drawPath(shape)


def draw_frame(painter: QPainter, frame: QRectF, is_finished: bool, width: float = 2) -> None:
    """A reviewed area, at least large enough to see. It is dashed until it is ground truth."""
    grow = max(4 * width - min(frame.width(), frame.height()), 0) / 2
    # Qt would work out every dash of a frame that is miles wide.
    near = QRectF(painter.viewport()).adjusted(-10, -10, 10, 10)
    seen = frame.adjusted(-grow, -grow, grow, grow) & near
    if not seen.isEmpty():
        colour = _FINISHED if is_finished else _WAITING
        draw_path(painter, seen, colour, width, casing="white", dashed=not is_finished)


def _caption_box(painter: QPainter, text: str, centre: QPointF) -> QRectF:
    """The box for `text` at `centre`, moved onto the canvas if need be."""
    metrics, canvas = painter.fontMetrics(), painter.window()
    width, height = metrics.horizontalAdvance(text) + 12, metrics.height() + 4
    left = min(max(centre.x() - width / 2, 2), canvas.width() - width - 2)
    top = min(max(centre.y() - height / 2, 2), canvas.height() - height - 2)
    return QRectF(left, top, width, height)


def draw_caption(painter: QPainter, text: str, centre: QPointF, colour: str = "white") -> QRectF:
    """Plain text on a dark box. Returns the box."""
    box = _caption_box(painter, text, centre)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(DARK)
    painter.drawRoundedRect(box, 4, 4)
    painter.setPen(QColor(colour))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
    return box
