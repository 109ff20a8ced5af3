"""Keeping the labels layer and an annotation in step, whatever is done to either."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from histolens.annotations import Annotation
from histolens.annotations.labels.paint_buffer import PaintBuffer, window_for_view
from histolens.annotations.labels.snapshot import Snapshot
from histolens.common.errors import HistoLensError
from histolens.plugin.display.layers import TRANSFORMS, Rank
from histolens.plugin.display.marks import ReviewedFrame
from histolens.plugin.jobs import call_soon
from histolens.plugin.labels.brush import Brush
from histolens.plugin.labels.labels_display import LabelsDisplay
from histolens.plugin.labels.layer import (
    ANNOTATION_KEY,
    NAME,
    ROLE,
    Labels,
    press_callback,
)
from histolens.plugin.session import Session
from histolens.slides import Window

_TOOL_SETTINGS = ("brush_size", "opacity", "contour", "mode")
_LEFT, _RIGHT = 1, 2
CHOOSE_A_CLASS = (
    "A label number is not a class. Choose one with the brush buttons of ROI detection, or add "
    "one there under “Classes”."
)
_LONG_STROKE_MS = 1000
"""A stroke is saved this often while the button is held."""
_CAMERA_REST_MS = 80


class LabelsCanvas(QObject):
    """Owns the labels layer, which on a slide follows the camera, and the areas' frames."""

    painted = Signal(bool)
    """Paint has gone into the annotation. False while the stroke goes on."""
    undo_pressed = Signal()
    redo_pressed = Signal()
    tool_changed = Signal()
    complained = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.brush = Brush(self)
        self.brush.changed.connect(self._apply_brush)
        self._buffer: PaintBuffer | None = None
        self._tool: dict[str, Any] = {}
        """The settings of the last layer, so that the brush stays in hand from image to image."""
        self._is_drawing = self._is_pressed = False
        self.display = LabelsDisplay(session, self)
        self._long_stroke = QTimer(self, interval=_LONG_STROKE_MS)
        self._long_stroke.timeout.connect(self._save_stroke_so_far)
        self._camera_rest = QTimer(self, singleShot=True, interval=_CAMERA_REST_MS)
        self._camera_rest.timeout.connect(self.follow_view)
        session.layers.removed_by_user.connect(self._on_removed)
        session.viewer.layers.selection.events.active.connect(self._on_selection_changed)
        camera = session.viewer.scene.camera
        session.image_changed.connect(self._apply_brush)
        for event in (camera.events.center, camera.events.zoom):
            event.connect(self._on_camera_moved)

    @property
    def layer(self) -> Labels | None:
        """The layer, while it shows an annotation."""
        return self._session.layers.get(ROLE) if self._buffer else None

    def attach(self, annotation: Annotation) -> None:
        """Show `annotation`, in the last image's layer if that is still there."""
        layers = self._session.layers
        buffer = PaintBuffer(annotation, self._window_for(annotation, None))
        self._buffer = buffer
        with self._drawing():
            if layers.wants(ROLE):
                layer = layers.show_image(ROLE, buffer.data, buffer.window, Rank.LABELS)
            else:
                layer = self._new_layer(buffer)
                layers.add(ROLE, layer, buffer.window, Rank.LABELS)
            self.display.follow(layer)
            self.display.show_origins(buffer)
            for name, value in self._tool.items():
                if getattr(layer, name) != value:
                    setattr(layer, name, value)
            layer.fit_brush_outline()
        self._follow_classes()
        self._apply_brush()
        if layer.mode != "pan_zoom":
            self._session.viewer.layers.selection.active = layer
        self.tool_changed.emit()

    def detach(self) -> None:
        """Commit any paint, and stop following the layer."""
        is_painting = self._is_painting()
        self.commit()
        self.display.follow(None)
        if (layer := self.layer) is not None:
            self._tool = {name: getattr(layer, name) for name in _TOOL_SETTINGS}
            # napari would finish the polygon, or the stroke, on the next image.
            if layer.polygon_corners or is_painting:
                self._session.layers.remove(ROLE)
        self._buffer = None
        self._on_release()

    def put_down_tool(self) -> None:
        """Start the next annotation with no brush in hand."""
        self._tool["mode"] = "pan_zoom"

    def commit(self, *, is_final: bool = True) -> None:
        """Make whatever has been painted an edit of the annotation."""
        if self._buffer is None:
            return
        try:
            has_changed = self._buffer.commit(is_final=is_final)
        except HistoLensError as error:
            has_changed = False
            self.complained.emit(str(error))
        self.redraw()
        if has_changed:
            self.painted.emit(is_final)

    def redraw(self) -> None:
        """Show what has changed in the annotation."""
        if self._buffer is not None and self._buffer.redraw() and self.layer is not None:
            with self._drawing():
                self.layer.refresh(extent=False)
            self.display.show_origins(self._buffer)
        self._follow_classes()

    def frame_areas(self, snapshot: Snapshot | None) -> None:
        """Frame each reviewed area."""
        areas = snapshot.areas if snapshot else ()
        self._session.marks.set_frames(
            frozenset(ReviewedFrame(area.window, area.is_finished) for area in areas)
        )

    def follow_view(self) -> None:
        """Move the layer to the view, unless that would shift a stroke or polygon under way."""
        buffer, layer = self._buffer, self.layer
        if buffer is None or layer is None or layer.polygon_corners:
            return
        window = self._window_for(buffer.annotation, buffer.window)
        if window != buffer.window and not self._is_painting():
            self.commit()
            self._buffer = PaintBuffer(buffer.annotation, window)
            with self._drawing():
                self._session.layers.show_image(ROLE, self._buffer.data, window, Rank.LABELS)
                layer.fit_brush_outline()
            self.display.show_origins(self._buffer)
            self._follow_classes()

    def drop_polygon(self) -> None:
        """Discard an unfinished polygon, by replacing the layer: napari has no call for it."""
        buffer, old = self._buffer, self.layer
        if buffer is not None and old is not None and old.polygon_corners:
            self.detach()
            self.attach(buffer.annotation)

    def _follow_classes(self) -> None:
        if self._buffer is not None:
            self.brush.set_classes(self._buffer.classes)

    def _apply_brush(self) -> None:
        if (layer := self.layer) is not None:
            with self._drawing():
                layer.show_classes(self.brush.classes)
                layer.set_brush(self.brush.value)
        self.brush.bind_keys(layer, self._session.source)
        self.tool_changed.emit()

    def _on_label_asked(self, event: Any) -> None:
        """Only the picker points at a class. “New” and the label box would guess at a number."""
        if self._is_pressed and event.source.mode == "pick" and event.source is self.layer:
            self.brush.pick(event.value)
        else:
            self.complained.emit(CHOOSE_A_CLASS)

    def _on_moved(self, event: Any) -> None:
        """Paint on a layer with a pasted scale or position would be saved in the wrong place."""
        call_soon(lambda: self._session.layers.put_back(ROLE))

    def _window_for(self, annotation: Annotation, current: Window | None) -> Window:
        slide = self._session.slide
        if slide is None or slide.is_field:
            return annotation.window
        return window_for_view(annotation.window, self._session.visible_window(), current)

    def _new_layer(self, buffer: PaintBuffer) -> Labels:
        layer = Labels(buffer.data, **self._session.layers.placement(buffer.window))
        # A function, since "Duplicate layer" copies all metadata but functions.
        layer.metadata[ANNOTATION_KEY] = lambda data: self._snapshot_if_showing(data)
        layer.mouse_drag_callbacks.insert(0, press_callback(self._on_press, self._on_release))
        handlers: dict[str, Callable[..., None]] = {
            "stroke": self._on_stroke,
            "undo": self._on_undo,
            "redo": self._on_redo,
            "data": self._on_data_replaced,
            "set_data": self._on_refreshed,
            "mode": self._on_tool_changed,
            "selected_label": self._on_tool_changed,
            "label_asked": self._on_label_asked,
            **dict.fromkeys(TRANSFORMS, self._on_moved),
            "brush_size": self._on_tool_changed,
            "visible": self._on_tool_changed,
        }
        for name, handler in handlers.items():
            layer.events[name].connect(handler)
        return layer

    def _snapshot_if_showing(self, data: np.ndarray) -> Annotation | None:
        if self._buffer is None or data is not self._buffer.data:
            return None
        self.commit()
        return self._buffer.annotation.copy()

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        before, self._is_drawing = self._is_drawing, True
        try:
            yield
        finally:
            self._is_drawing = before

    def _is_painting(self) -> bool:
        """Whether a drag, or napari's outline with the right button, is under way."""
        buffer, layer = self._buffer, self.layer
        if buffer is None or layer is None:
            return False
        if self._is_pressed and layer.mode != "pan_zoom":
            return True
        layer.is_wet = layer.is_wet and buffer.painted_part() is not None
        return layer.is_wet

    def _is_users(self, event: Any) -> bool:
        return event.source is self.layer and not self._is_drawing

    def _on_press(self, button: int) -> None:
        self._on_release()
        self.follow_view()
        was_painting, self._is_pressed = self._is_painting(), True
        if (layer := self.layer) is None:
            return
        if layer.mode != "pan_zoom":
            self.display.reveal()
        if layer.mode == "polygon":
            step = {_LEFT: 1, _RIGHT: -1}.get(button, 0)
            layer.polygon_corners = max(layer.polygon_corners + step, 0)
            layer.bind_key("Escape", self._on_escape, overwrite=True)
        elif button == _LEFT and not was_painting:
            layer.bind_key("Escape", None, overwrite=True)
            self._long_stroke.start()

    def _on_release(self) -> None:
        self._is_pressed = False
        self._long_stroke.stop()

    def _on_escape(self, _: Labels) -> None:
        call_soon(self.drop_polygon)

    def _save_stroke_so_far(self) -> None:
        self.commit(is_final=False)

    def _on_stroke(self, event: Any) -> None:
        if self._is_users(event):
            self.commit()
            self._on_camera_moved()

    def _on_undo(self, event: Any) -> None:
        if self._is_users(event):
            self.undo_pressed.emit()

    def _on_redo(self, event: Any) -> None:
        if self._is_users(event):
            self.redo_pressed.emit()

    def _on_refreshed(self, event: Any) -> None:
        """A script has written to the array, or napari has taken back an unfinished stroke."""
        buffer, layer = self._buffer, event.source
        if buffer is None or not self._is_users(event) or layer.data is not buffer.data:
            return
        if not self._is_painting():
            self.commit()

    def _on_data_replaced(self, event: Any) -> None:
        buffer, layer = self._buffer, event.source
        if buffer is None or not self._is_users(event):
            return
        if not layer.multiscale and layer.data.shape == buffer.data.shape:
            try:
                buffer.take(layer.data)
            except HistoLensError as error:
                self.complained.emit(str(error))
        else:
            self.complained.emit(f"That array does not fit “{NAME}”, so the labels were kept.")
        with self._drawing():
            layer.data = buffer.data
        self.commit()

    def _on_tool_changed(self, event: Any) -> None:
        # Labels that were dragged off their image would be saved in the wrong place.
        if event.source.mode == "transform":
            call_soon(lambda: setattr(event.source, "mode", "pan_zoom"))
        elif event.type == "mode" and event.source.mode != "pan_zoom":
            self._session.stop_picking()
        self.tool_changed.emit()

    def _on_selection_changed(self) -> None:
        self.tool_changed.emit()

    def _on_camera_moved(self) -> None:
        if self._buffer is not None and self._buffer.window != self._buffer.annotation.window:
            self._camera_rest.start()

    def _on_removed(self, role: str) -> None:
        if role == ROLE and self._buffer is not None:
            self.detach()
            self._tool.pop("mode", None)
            self.tool_changed.emit()
            self.complained.emit("The labels are hidden, not deleted. A brush brings them back.")
