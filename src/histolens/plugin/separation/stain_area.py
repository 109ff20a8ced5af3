"""Estimating the stains from an area that the user draws."""

from typing import Any

from napari.layers import Shapes
from qtpy.QtWidgets import QWidget

from histolens.plugin.controls.basic import button, stack
from histolens.plugin.controls.dock import Dock
from histolens.plugin.display.layers import Rank
from histolens.plugin.jobs import call_soon

AREA = "stain area"


class StainArea(QWidget):
    """Draw an area, or go back to the whole image."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session, self._status = dock.session, dock.status
        draw = button("Draw an area", self._draw, "Estimate the stains from one area only.")
        self._whole = button("Use whole image", self._forget_area)
        stack(self, draw, self._whole, across=True)
        self._session.layers.removed_by_user.connect(self._on_removed)
        self._session.stains.changed.connect(self._follow_settings)
        self._had_area = False
        self._follow_settings()

    def _draw(self) -> None:
        session = self._session
        assert session.slide is not None
        session.stop_picking()
        whole = session.slide.window()
        layer = Shapes(
            name="Stain area",
            ndim=2,
            edge_color="#00e5ff",
            face_color="transparent",
            edge_width=max(session.visible_window().shape) / 250,
            opacity=1,
            **session.layers.placement(whole),
        )
        session.layers.add(AREA, layer, whole, Rank.OUTLINE)
        session.viewer.layers.selection.active = layer
        layer.mode = "add_polygon_lasso"
        layer.events.data.connect(self._on_drawn)
        self._status.say("Drag around the area in the image.")

    def _on_drawn(self, event: Any) -> None:
        layer = self._session.layers.get(AREA)
        if layer is event.source and event.action in ("added", "changed") and layer.data:
            # Layer coordinates count from the centre of the first pixel, ours from its corner.
            self._session.stains.update(area=(layer.data[-1] + 0.5).tolist())
            self._status.say()
            call_soon(lambda: setattr(layer, "mode", "pan_zoom"))

    def _on_removed(self, role: str) -> None:
        if role == AREA:
            self._forget_area()

    def _forget_area(self) -> None:
        self._session.layers.remove(AREA)
        self._session.stains.update(area=None)

    def _follow_settings(self) -> None:
        has_area = self._session.stains.settings.area is not None
        if self._had_area and not has_area:
            self._session.layers.remove(AREA)
        self._had_area = has_area
        self._whole.setEnabled(has_area)
