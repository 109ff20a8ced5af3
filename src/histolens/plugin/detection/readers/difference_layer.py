"""A layer that shows where two readers differ, or the dispute in hand."""

from collections.abc import Callable
from html import escape
from typing import TypeAlias

import cv2
import numpy as np
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QLabel

from histolens.annotations import Annotation
from histolens.annotations.labels.consensus import Opinion
from histolens.annotations.labels.paint_buffer import window_for_view
from histolens.annotations.readers.disputes import Dispute
from histolens.plugin.display.layers import Rank
from histolens.plugin.jobs import Runner
from histolens.plugin.session import Session
from histolens.slides import Window

DIFFERENCES = "differences"
ONLY_FIRST, ONLY_SECOND, OTHER_CLASS, IN_HAND = 1, 2, 3, 4
DIFFERENCE_COLOURS = {
    ONLY_FIRST: (0, 90, 255),
    ONLY_SECOND: (0, 225, 190),
    OTHER_CLASS: (255, 230, 0),
    IN_HAND: (0, 0, 0),
}
"""They differ in lightness too, for colour-blind users."""
_RGBA = np.array([(0, 0, 0, 0), *((*rgb, 110) for rgb in DIFFERENCE_COLOURS.values())], np.uint8)
_RGBA[IN_HAND, 3] = 255
_CAMERA_REST_MS = 120
_CELLS_PER_LINE_WIDTH = 150

Kinds: TypeAlias = Callable[[Window], np.ndarray]
"""Gives a key of `DIFFERENCE_COLOURS`, or 0, for each cell of a window."""


def differences(first: Annotation, second: Annotation, window: Window) -> np.ndarray:
    """The `Kinds` of two readers' labels."""
    own, other = Opinion.of(first, window), Opinion.of(second, window)
    kinds = (own.labels > 0) * np.uint8(ONLY_FIRST) + (other.labels > 0) * np.uint8(ONLY_SECOND)
    return kinds * own.contradicts(other)


def ringed(dispute: Dispute, window: Window) -> np.ndarray:
    """The `Kinds` of the dispute in hand: a line around it, which leaves its tissue bare."""
    inside = dispute.mask(window).view(np.uint8)
    width = 2 + max(dispute.window.at(window.downsample).shape) // _CELLS_PER_LINE_WIDTH
    return (cv2.dilate(inside, np.ones((3, 3)), iterations=width) - inside) * np.uint8(IN_HAND)


class DifferenceLayer(QObject):
    """On a slide it follows the view, as the labels layer does."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session, self._runner = session, Runner(self)
        self._shown: tuple[Window, Kinds] | None = None
        self._window: Window | None = None
        self._camera_rest = QTimer(self, singleShot=True, interval=_CAMERA_REST_MS)
        self._camera_rest.timeout.connect(self._draw)
        session.image_changing.connect(self.clear)
        camera = session.viewer.scene.camera
        for event in (camera.events.center, camera.events.zoom):
            event.connect(self._on_camera_moved)

    def show(self, grid: Window, kinds: Kinds) -> None:
        """Show `kinds` on the current image, at most as fine as `grid`."""
        self._shown, self._window = (grid, kinds), None
        self._draw()

    def clear(self) -> None:
        """Take the layer off the image."""
        self._runner.cancel()
        self._shown = None
        self._session.layers.remove(DIFFERENCES)

    def _draw(self) -> None:
        if self._shown is None or self._session.slide is None:
            return
        grid, kinds = self._shown
        window = window_for_view(grid, self._session.visible_window(), self._window)

        def put(picture: np.ndarray) -> None:
            style = {"name": "Readers differ", "rgb": True}
            self._session.layers.show_image(
                DIFFERENCES, picture, window, Rank.OUTLINE, contrast_limits=(0, 255), **style
            )

        if window != self._window:
            self._window = window
            self._runner.submit(lambda _: _RGBA[kinds(window)], put)

    def _on_camera_moved(self) -> None:
        if self._shown is not None and self._window != self._shown[0]:
            self._camera_rest.start()


class DifferenceLegend(QLabel):
    """What the colours mean."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setWordWrap(True)

    def set_names(self, first: str, second: str) -> None:
        """Name the two readers."""
        texts = f"Only {first}", f"Only {second}", "Different classes"
        square = '<span style="background-color: rgb{}">&nbsp;&nbsp;&nbsp;</span>&nbsp;{}'
        pairs = zip(DIFFERENCE_COLOURS.values(), map(escape, texts), strict=False)
        self.setText(" &nbsp; ".join(square.format(*pair) for pair in pairs))
