"""Lines that are drawn over the image at a fixed width on screen, whatever the zoom."""

from dataclasses import dataclass

import numpy as np
from qtpy.QtCore import QObject, Signal

from histolens.slides import Window


@dataclass(frozen=True)
class ReviewedFrame:
    """A reviewed area of a slide."""

    window: Window
    is_finished: bool


@dataclass(frozen=True, eq=False)
class Highlight:
    """The ROI that the user was taken to."""

    outline: np.ndarray
    """(n, 2) rows and columns, in full-resolution pixels from the image's corner."""
    caption: str


class Marks(QObject):
    """They belong to the labels, and are shown with them."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.frames: frozenset[ReviewedFrame] = frozenset()
        self.highlight: Highlight | None = None
        self.are_shown = True

    def set_frames(self, frames: frozenset[ReviewedFrame]) -> None:
        if frames != self.frames:
            self.frames = frames
            self.changed.emit()

    def set_highlight(self, highlight: Highlight | None) -> None:
        if highlight is not self.highlight:
            self.highlight = highlight
            self.changed.emit()

    def set_shown(self, are_shown: bool) -> None:
        if are_shown != self.are_shown:
            self.are_shown = are_shown
            self.changed.emit()
