"""The original on the left of a line, and the results on its right."""

from typing import Any
from weakref import WeakKeyDictionary

from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget
from vispy.visuals.filters import Filter

from histolens.plugin.controls.basic import set_tip
from histolens.plugin.desk.pens import DARK
from histolens.plugin.display.layers import ROLE_KEY
from histolens.plugin.display.visuals import node_of
from histolens.plugin.jobs import call_soon
from histolens.plugin.session import Session

# Stain layers multiply what is beneath them, so there the original turns white.
_SPLIT = """
void split() {
    if (gl_FragCoord.x < $hidden_before) discard;
    if (gl_FragCoord.x >= $white_from) gl_FragColor = vec4(1.0);
}
"""
_NEVER = 1e6
_GRIP = 26


class Swipe(QWidget):
    """The line, which is dragged. The graphics card does the rest, so panning costs no more."""

    moved = Signal()

    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session = session
        self._filters: WeakKeyDictionary[Any, Filter] = WeakKeyDictionary()
        self.is_on = False
        self.share = 0.5
        """Of the canvas, that shows the original."""
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.setAccessibleName("Comparison line")
        set_tip(self, "Drag to compare the original with the result.")
        self.hide()
        session.layers.shown_changed.connect(self.apply)
        session.image_changed.connect(self.apply)

    @property
    def problem(self) -> str:
        """Why the current image cannot be split, or nothing."""
        source = self._session.source
        can_split = source is None or node_of(self.parentWidget(), source) is not None
        return "" if can_split else "napari draws this image in a way that cannot be split."

    def turn(self, is_on: bool) -> None:
        """Start or stop comparing."""
        self.is_on = is_on
        callbacks = self._session.viewer.mouse_drag_callbacks
        callbacks[:] = [each for each in callbacks if each != self._on_canvas_press]
        callbacks += [self._on_canvas_press] * is_on
        self.setVisible(is_on)
        self._session.layers.keep_source_visible(is_on)
        self.apply()

    def apply(self) -> None:
        """Split every layer at the line."""
        if not (self.is_on or self._filters):
            return
        canvas, session = self.parentWidget(), self._session
        x = round(self.share * canvas.width())
        self.setGeometry(x - _GRIP // 2, 0, _GRIP, canvas.height())
        line = float(x * canvas.devicePixelRatioF())
        for layer in session.viewer.layers:
            is_result, node = ROLE_KEY in layer.metadata, node_of(canvas, layer)
            is_covered = layer is session.source and bool(session.layers.pictures_on_show())
            is_split = self.is_on and layer.visible and (is_result or is_covered)
            if node is None or not (is_split or node in self._filters):
                continue
            if node not in self._filters:
                self._filters[node] = Filter(fcode=_SPLIT, fpos=8)
                node.attach(self._filters[node])
            shader = self._filters[node].fshader
            shader["hidden_before"] = line if is_split and is_result else 0.0
            shader["white_from"] = line if is_split and is_covered else _NEVER
        canvas.update()
        self.moved.emit()

    def _on_canvas_press(self, viewer: Any, _: Any) -> None:
        """A stroke on the original's side would be painted unseen."""
        if (active := viewer.layers.selection.active) is not None and active.mode != "pan_zoom":
            call_soon(lambda: self.turn(False))

    def paintEvent(self, _: QPaintEvent) -> None:
        painter, middle = QPainter(self), QPointF(_GRIP / 2, self.height() / 2)
        for colour, width in ((DARK, 4), (QColor("white"), 2)):
            painter.fillRect(QRectF(middle.x() - width / 2, 0, width, self.height()), colour)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(DARK)
        painter.setBrush(QColor("white"))
        painter.drawEllipse(middle, _GRIP / 2 - 1, _GRIP / 2 - 1)
        painter.setBrush(DARK)
        for side in (-1, 1):
            corners = ((3, -4), (3, 4), (8, 0))
            painter.drawPolygon([middle + QPointF(side * x, y) for x, y in corners])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        share = (self.x() + event.position().x()) / self.parentWidget().width()
        self.share = min(max(share, 0.02), 0.98)
        self.apply()
