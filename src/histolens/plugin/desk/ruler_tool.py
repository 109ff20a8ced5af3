"""Measuring with the mouse. Every ruler is saved with its image."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from histolens.common.errors import HistoLensError
from histolens.plugin.desk.magnification import screen_pixels_per_pixel
from histolens.plugin.jobs import WriteQueue, call_soon
from histolens.plugin.session import Session
from histolens.slides import Slide

if TYPE_CHECKING:
    from histolens.annotations.rulers import Ruler, Rulers

Point = tuple[float, float]

_REACH = 8
"""In screen pixels: how near a press must be to take hold, and how short a drag is a click."""
_LEFT, _RIGHT = 1, 2


class RulerTool(QObject):
    """Drag, or click both ends. Dragging an end moves it, and a right click deletes."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._rulers: Rulers | None = None
        self._slide: Slide | None = None
        self._content: list[str] = []
        """The image's fingerprint, once a job has needed it."""
        self._is_in_project = False
        self._earlier: list[Rulers] = []
        self._moved: Ruler | None = None
        self.draft: tuple[Point, Point] | None = None
        """The ends of the ruler that is being drawn."""
        self.writes = WriteQueue(self)
        self.writes.failed.connect(session.reported)
        session.image_changed.connect(self._on_image_changed)
        session.image_changing.connect(self._sync)
        session.project.changed.connect(self._sync)
        session.project_writes.busy_changed.connect(self.follow_project)
        session.picking_changed.connect(self._on_picking_changed)
        self._on_image_changed()

    @property
    def lines(self) -> tuple[Ruler, ...]:
        """Those of the current image, but for one that is being moved."""
        lines = self._rulers.lines if self._rulers else ()
        return tuple(line for line in lines if line != self._moved)

    @property
    def is_in_hand(self) -> bool:
        return self._session.picker is self

    def toggle(self) -> None:
        """Take the ruler up, or put it down."""
        if self.is_in_hand:
            self._session.stop_picking()
        elif self._session.slide is not None:
            self._session.start_picking(self, lambda *_: None)
            # Or the labels layer would take the undo key.
            self._session.viewer.layers.selection.active = self._session.source

    def delete(self, line: Ruler) -> None:
        assert self._rulers is not None
        self._use(self._rulers.without(line))

    def undo(self) -> None:
        """Take back the last change to this image's rulers."""
        if self._rulers is not None and self._earlier:
            self._use(self._rulers.back_to(self._earlier.pop()))
            self._earlier.pop()

    def follow_project(self, *_: object) -> None:
        """An image that has joined the project takes its rulers along."""
        project = self._session.project.value
        if project and not self._is_in_project and any(map(project.find, self._content)):
            self._is_in_project = True
            self._sync()

    def _on_picking_changed(self) -> None:
        viewer = self._session.viewer
        if self.is_in_hand != (self._on_press in viewer.mouse_drag_callbacks):
            viewer.cursor.style = "cross" if self.is_in_hand else "standard"
        for callbacks, ours in (
            (viewer.mouse_drag_callbacks, self._on_press),
            (viewer.mouse_move_callbacks, self._on_move),
        ):
            if ours in callbacks:
                callbacks.remove(ours)
            if self.is_in_hand:
                callbacks.append(ours)
        self._show_draft(None)

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        if (active := viewer.layers.selection.active) is not None and active.mode != "pan_zoom":
            # A key has put a brush in hand. Later, since napari is going through these callbacks.
            call_soon(self._session.stop_picking)
            return
        pressed, point = np.array(event.pos), self._point(event)
        if event.button == _RIGHT and self.draft is None and (line := self._line_at(point)):
            self.delete(line)
        elif event.button == _RIGHT:
            self._show_draft(None)
        if event.button != _LEFT:
            return
        # Between the two clicks a drag pans, so that the ends can be far apart.
        is_second_click = self.draft is not None
        if not is_second_click:
            self._begin(point)
        while event.type != "mouse_release":
            if not is_second_click:
                event.handled = True
                self._on_move(viewer, event)
            yield
        is_click = np.abs(event.pos - pressed).max() < _REACH
        if is_click == is_second_click:
            self._on_move(viewer, event)
            self._finish()

    def _on_move(self, _: Any, event: Any) -> None:
        if self.draft is not None:
            self._show_draft((self.draft[0], self._point(event)))

    def _begin(self, point: Point) -> None:
        start = point
        for line in self.lines:
            for end, other in ((line.start, line.end), (line.end, line.start)):
                if math.dist(end, point) < self._reach():
                    self._moved, start = line, other
        self._show_draft((start, point))

    def _finish(self) -> None:
        from histolens.annotations.rulers import Ruler, Rulers

        draft, moved, rulers = self.draft, self._moved, self._rulers or Rulers()
        self._show_draft(None)
        if draft is not None and math.dist(*draft) >= self._reach() / 2:
            try:
                rulers = rulers.without(moved) if moved else rulers
                self._use(rulers.with_line(Ruler(start=draft[0], end=draft[1])))
            except HistoLensError as error:
                self._session.report(str(error))

    def _show_draft(self, draft: tuple[Point, Point] | None) -> None:
        self.draft = draft
        if draft is None:
            self._moved = None
        self.changed.emit()

    def _point(self, event: Any) -> Point:
        source, slide = self._session.source, self._session.slide
        if source is None or slide is None:
            return 0.0, 0.0
        row, column = np.clip(
            np.add(source.world_to_data(event.position)[-2:], 0.5), 0, slide.shape
        )
        return float(row), float(column)

    def _reach(self) -> float:
        return _REACH / screen_pixels_per_pixel(self._session)

    def _line_at(self, point: Point) -> Ruler | None:
        import shapely

        def distance(line: Ruler) -> float:
            return float(shapely.LineString([line.start, line.end]).distance(shapely.Point(point)))

        nearest = min(self.lines, key=distance, default=None)
        return nearest if nearest and distance(nearest) < 2 * self._reach() else None

    def _use(self, rulers: Rulers) -> None:
        self._earlier.append(self._rulers or type(rulers)())
        self._rulers = rulers
        self.changed.emit()
        self._sync()

    def _on_image_changed(self) -> None:
        self._slide, self._rulers = self._session.slide, None
        self._content, self._earlier, self._is_in_project = [], [], False
        self._show_draft(None)
        self._sync()

    def _sync(self) -> None:
        slide, project, mine = self._slide, self._session.project.value, self._rulers
        if slide is None:
            return
        content = self._content

        def write(_: object) -> tuple[Rulers, str]:
            from histolens.annotations.measure import ruler_files
            from histolens.annotations.project.importing import identify
            from histolens.annotations.rulers import Rulers

            if not ((mine and mine != Rulers()) or ruler_files.any_rulers_saved(project)):
                return Rulers(), ""
            content[:] = content or [identify(slide)]
            try:
                return ruler_files.sync_rulers(mine or Rulers(), content[0], project), ""
            except ruler_files.RulersNotInProjectError as error:
                return error.rulers, str(error)

        def take(result: tuple[Rulers, str]) -> None:
            saved, problem = result
            if self._slide is slide:
                self._rulers = saved.joined(self._rulers or saved)
                self.changed.emit()
            if problem:
                self._session.report(problem)

        self.writes.submit(write, take)
