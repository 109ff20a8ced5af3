"""A small picture of the whole image, with the view's place."""

import numpy as np
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QTransform
from qtpy.QtWidgets import QWidget

from histolens.plugin.controls.basic import pixmap, set_tip
from histolens.plugin.desk.pens import DARK, draw_frame, draw_path, rectangle
from histolens.plugin.jobs import Runner
from histolens.plugin.session import Session

_SHARE_OF_CANVAS = 0.2
_SIDE = 480
_VIEW = "#e00000"
_SMALLEST_VIEW, _BORDER = 7, 3


class OverviewMap(QWidget):
    """A click or a drag moves the view."""

    loaded = Signal()

    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session, self._runner = session, Runner(self)
        self._thumbnail = self._shrunk = QPixmap()
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAccessibleName("Overview map")
        set_tip(self, "The red frame is the view. Click or drag to move it.")
        session.image_changed.connect(self._load)
        session.marks.changed.connect(self.update)
        self._load()

    @property
    def is_useful(self) -> bool:
        """A field that is wholly in view needs no map."""
        slide = self._session.slide
        if slide is None or self._thumbnail.isNull():
            return False
        return slide.is_scan or self._session.visible_window() != slide.window()

    def fit_to_canvas(self) -> None:
        """Take a fifth of the canvas."""
        if not self._thumbnail.isNull():
            canvas, ratio = self.parentWidget(), self.devicePixelRatioF()
            room = round(_SHARE_OF_CANVAS * canvas.width()), canvas.height() // 4
            size = self._thumbnail.size().scaled(*room, Qt.AspectRatioMode.KeepAspectRatio)
            self.resize(max(size.width(), 16), max(size.height(), 16))
            self._shrunk = self._thumbnail.scaled(
                self.size() * ratio,
                Qt.AspectRatioMode.IgnoreAspectRatio,
                Qt.TransformationMode.SmoothTransformation,
            )

    def paintEvent(self, _: QPaintEvent) -> None:
        if (slide := self._session.slide) is None:
            return
        painter, marks = QPainter(self), self._session.marks
        painter.drawPixmap(self.rect(), self._shrunk)
        shrink = QTransform.fromScale(self.width() / slide.shape[1], self.height() / slide.shape[0])
        for frame in marks.frames if marks.are_shown else ():
            draw_frame(painter, shrink.mapRect(rectangle(frame.window)), frame.is_finished, 1)
        # Wide, or the map would merge with the tissue around it.
        painter.setPen(QPen(DARK, 2 * _BORDER))
        painter.drawRect(self.rect())
        view = shrink.mapRect(rectangle(self._session.visible_window()))
        grow = max(_SMALLEST_VIEW - min(view.width(), view.height()), 0) / 2
        view = view.adjusted(-grow, -grow, grow, grow) & QRectF(self.rect().adjusted(2, 2, -2, -2))
        draw_path(painter, view, _VIEW, casing="white")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        session = self._session
        if session.slide is not None and session.source is not None:
            share = event.position().y() / self.height(), event.position().x() / self.width()
            pixel = np.clip(share, 0, 1) * session.slide.shape - 0.5
            session.viewer.scene.camera.center = tuple(session.source.data_to_world(pixel))

    def _load(self) -> None:
        self._runner.cancel()
        self._thumbnail = QPixmap()
        if (slide := self._session.slide) is not None:
            self._runner.submit(lambda _: slide.thumbnail(_SIDE), self._show)

    def _show(self, thumbnail: np.ndarray) -> None:
        self._thumbnail = pixmap(thumbnail)
        self.loaded.emit()
