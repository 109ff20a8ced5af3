"""The layer that shows the cells: a picture of the view, drawn again as that moves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QTimer

from histolens.plugin.cells.cell_counter import CellCounter
from histolens.plugin.desk.magnification import screen_pixels_per_pixel
from histolens.plugin.display.layers import Rank
from histolens.plugin.jobs import Runner
from histolens.plugin.session import Session, SessionPart
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.cells import HotSpot

CELLS = "cells"
_PAUSE_MS = 40
_BEYOND_VIEW = 0.1
_STYLE: dict[str, Any] = {"name": "Cells", "rgb": True, "contrast_limits": (0, 255)}


class CellLayer(SessionPart):
    """napari's own points and shapes stall on a million cells, so this is an image."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session, self._counter = session, CellCounter.of(session)
        self.hot_spot: HotSpot | None = None
        self._drawn: tuple[Any, ...] | None = None
        self._is_wanted = True
        self._runner = Runner(self)
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._draw)
        self._counter.changed.connect(self._draw)
        session.layers.removed_by_user.connect(self._on_removed)
        for event in ("zoom", "center"):
            session.viewer.scene.camera.events[event].connect(self._on_view_moved)
        self._draw()

    def show(self) -> None:
        """Bring the layer back, if the user has hidden or removed it."""
        self._is_wanted = True
        self._session.layers.set_visible(CELLS, True)
        self._draw()

    def take_keys(self) -> None:
        """Select the layer, so that the undo keys go to the cells and not to the labels."""
        if (layer := self._session.layers.get(CELLS)) is not None:
            self._session.viewer.layers.selection.active = layer

    def mark(self, hot_spot: HotSpot | None) -> None:
        """Draw the circle of a hot spot, or none."""
        self.hot_spot = hot_spot
        self._draw()

    def _on_view_moved(self) -> None:
        if self._counter.cells is not None and not self._pause.isActive():
            self._pause.start()

    def _on_removed(self, role: str) -> None:
        if role == CELLS:
            self._is_wanted, self._drawn = False, None

    def _draw(self) -> None:
        cells, work, session = self._counter.cells, self._counter.work, self._session
        if cells is None or work is None or session.slide is None or not self._is_wanted:
            self._runner.cancel()
            if self._drawn is not None and session.layers.get(CELLS) is not None:
                self._show((np.zeros((1, 1, 4), np.uint8), Window(0, 0, 1, 1)))
            self._drawn = None
            return
        window, hot_spot = self._view(), self.hot_spot
        if not window.size or self._drawn == (cells, window, hot_spot):
            return
        self._drawn = cells, window, hot_spot
        edits = work.decided.edits

        def job(_: object) -> tuple[np.ndarray, Window]:
            from histolens.cells.cell_edits import removed_places
            from histolens.plugin.cells.cell_drawing import draw_cells

            return draw_cells(cells, window, removed_places(cells, edits), hot_spot), window

        self._runner.submit(job, self._show, interrupt=False)

    def _view(self) -> Window:
        """What is on screen and a little more, with a cell for each pixel of the screen."""
        session = self._session
        assert session.slide is not None
        downsample = max(1 / screen_pixels_per_pixel(session), 1 / 16)
        view = session.visible_window().at(downsample)
        return view.padded(round(_BEYOND_VIEW * max(view.shape))).clipped(session.slide.window())

    def _show(self, drawn: tuple[np.ndarray, Window]) -> None:
        layer = self._session.layers.show_image(CELLS, *drawn, Rank.OUTLINE, **_STYLE)
        if not layer.keymap:
            layer.bind_key("Control-Z", lambda _: self._counter.undo())
            layer.bind_key("Control-Shift-Z", lambda _: self._counter.redo())
