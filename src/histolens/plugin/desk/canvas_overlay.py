"""Draws the reviewed frames, the highlighted ROI, the rulers and their captions on the canvas."""

from collections.abc import Iterable

from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QPainter, QPainterPath, QPaintEvent, QPolygonF, QTransform
from qtpy.QtWidgets import QWidget

from histolens.plugin.desk.pens import YELLOW, draw_caption, draw_frame, draw_path, rectangle
from histolens.plugin.desk.ruler_tool import Point, RulerTool
from histolens.plugin.desk.swipe import Swipe
from histolens.plugin.display.marks import Highlight
from histolens.plugin.display.viewport import to_canvas
from histolens.plugin.session import Session

_TICK = 7
_HOW_TO_MEASURE = "Drag, or click both ends. Drag an end to move it. Right-click deletes."


class CanvasOverlay(QWidget):
    """A clear sheet that lets the mouse through. It is hidden while there is nothing on it."""

    def __init__(self, session: Session, canvas: QWidget, ruler: RulerTool, swipe: Swipe) -> None:
        super().__init__(canvas)
        self._session, self._ruler, self._swipe = session, ruler, swipe
        self._highlighted: tuple[Highlight | None, QPainterPath] = None, QPainterPath()
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent; font-weight: bold;")

    @property
    def has_content(self) -> bool:
        marks, ruler = self._session.marks, self._ruler
        has_marks = marks.are_shown and (marks.frames or marks.highlight)
        is_used = has_marks or ruler.lines or ruler.is_in_hand or self._swipe.is_on
        return bool(is_used) and self._session.slide is not None

    def paintEvent(self, _: QPaintEvent) -> None:
        session, marks, ruler = self._session, self._session.marks, self._ruler
        if session.slide is None:
            return
        painter, transform = QPainter(self), to_canvas(session.viewer, session.source)
        if marks.are_shown:
            for frame in marks.frames:
                draw_frame(painter, transform.mapRect(rectangle(frame.window)), frame.is_finished)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if marks.are_shown and marks.highlight is not None:
            self._draw_highlight(painter, transform, marks.highlight)
        ends = [(line.start, line.end) for line in ruler.lines]
        self._draw_rulers(painter, transform, [*ends, *filter(None, [ruler.draft])])
        if ruler.is_in_hand:
            unknown = "" if session.slide.pixel_size_um else " For µm, type the pixel size."
            foot = QPointF(self.width() / 2, self.height() - 16)
            draw_caption(painter, _HOW_TO_MEASURE + unknown, foot)
        if self._swipe.is_on:
            self._name_the_sides(painter)

    def _draw_highlight(self, painter: QPainter, transform: QTransform, roi: Highlight) -> None:
        if self._highlighted[0] is not roi:
            path = QPainterPath()
            path.addPolygon(QPolygonF([QPointF(x, y) for y, x in roi.outline.tolist()]))
            path.closeSubpath()
            self._highlighted = roi, path
        path = transform.map(self._highlighted[1])
        bounds = path.boundingRect()
        if bounds.adjusted(-1, -1, 1, 1).intersects(QRectF(self.rect())):
            # Smoothing a long, wide line would slow a pan.
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            draw_path(painter, path, YELLOW, 3)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            top = QPointF(bounds.center().x(), max(bounds.top() - 16, 52))
            draw_caption(painter, roi.caption, top, YELLOW)

    def _draw_rulers(
        self, painter: QPainter, transform: QTransform, lines: Iterable[tuple[Point, Point]]
    ) -> None:
        for start, end in lines:
            from histolens.annotations.rulers import Ruler

            line = transform.map(QLineF(*start[::-1], *end[::-1]))
            if (middle := self._middle_of_what_is_seen(line)) is None:
                continue
            across = line.normalVector().unitVector() if line.length() else QLineF(0, 0, 0, -1)
            tick = QPointF(across.dx(), across.dy()) * _TICK
            path = QPainterPath(line.p1())
            path.lineTo(line.p2())
            for point in (line.p1(), line.p2()):
                path.moveTo(point - tick)
                path.lineTo(point + tick)
            draw_path(painter, path, YELLOW)
            assert self._session.slide is not None
            text = Ruler(start=start, end=end).reading(self._session.slide.pixel_size_um)
            # Beside the line, so that it covers nothing of what is measured.
            clear = painter.fontMetrics().horizontalAdvance(text) / 2 + 14
            beside = QPointF(across.dx() * clear, across.dy() * 20)
            draw_caption(painter, text, middle + beside, YELLOW)

    def _middle_of_what_is_seen(self, line: QLineF) -> QPointF | None:
        first, last = 0.0, 1.0
        for start, step, size in (
            (line.x1(), line.dx(), self.width()),
            (line.y1(), line.dy(), self.height()),
        ):
            enters, leaves = sorted((edge - start) / (step or 1e-9) for edge in (0, size))
            first, last = max(first, enters), min(last, leaves)
        return line.pointAt((first + last) / 2) if first <= last else None

    def _name_the_sides(self, painter: QPainter) -> None:
        names = [layer.name for layer in self._session.layers.results_on_show()]
        x, y = self._swipe.share * self.width(), self.height() - 44
        for side, text in ((-1, "Original"), (1, " + ".join(names) or "No result yet")):
            width = painter.fontMetrics().horizontalAdvance(text)
            draw_caption(painter, text, QPointF(x + side * (width / 2 + 16), y))
