"""Conversions between the canvas and the pixels of the current image."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtGui import QTransform
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QApplication

from histolens.slides import Window

_CLICK_PIXELS = 4
"""A press that moves farther than this on screen is a drag."""


def pixel_at(source: Layer, position: Any) -> tuple[int, int]:
    """The row and column of `source` under a world position. They may lie outside it."""
    row, column = np.round(source.world_to_data(position)[-2:])
    return int(row), int(column)


def visible_window(viewer: ViewerModel, source: Layer) -> Window:
    """The pixels of `source` that the canvas spans. They may reach outside it."""
    camera = viewer.scene.camera
    half = np.array(viewer.canvas.size) / camera.zoom / 2
    corners = [
        pixel_at(source, camera.center[-2:] + half * signs) for signs in product((-1, 1), (-1, 1))
    ]
    (top, left), (bottom, right) = np.min(corners, 0).tolist(), np.max(corners, 0).tolist()
    return Window(top, left, bottom + 1, right + 1)


def to_canvas(viewer: ViewerModel, source: Layer) -> QTransform:
    """From (x, y) on `source`, in pixels from its corner, to (x, y) on the canvas."""
    camera = viewer.scene.camera
    corners = np.array([source.data_to_world(p) for p in ((-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5))])
    if viewer.dims.displayed[-2] > viewer.dims.displayed[-1]:
        corners = corners[:, ::-1]
    signs = [-1 if str(way) in ("up", "left") else 1 for way in camera.orientation2d]
    placed = (corners - camera.center[-2:]) * signs * camera.zoom + np.divide(viewer.canvas.size, 2)
    origin, across, down = placed[:, ::-1]
    return QTransform(*(across - origin), *(down - origin), *origin)


def go_to(viewer: ViewerModel, source: Layer, window: Window, fill: float) -> None:
    """Centre the canvas on `window`, so that it spans the fraction `fill`."""
    full = window.at(1)
    corners = [
        source.data_to_world(np.subtract(corner, 0.5))
        for corner in product((full.top, full.bottom), (full.left, full.right))
    ]
    camera = viewer.scene.camera
    camera.center = tuple(np.mean(corners, axis=0))
    camera.zoom = fill * float(np.min(viewer.canvas.size / np.ptp(corners, axis=0)))


def click_callback(on_click: Callable[[Any], None]) -> Callable[[Any, Any], Iterator[None]]:
    """A napari drag callback that reports left clicks by world position, and lets drags pan."""

    def callback(_: Any, event: Any) -> Iterator[None]:
        start, position, button = np.array(event.pos), event.position, event.button
        yield
        while event.type == "mouse_move":
            yield
        if button == 1 and np.abs(event.pos - start).max() <= _CLICK_PIXELS:
            on_click(position)

    return callback


def canvas_of(viewer: ViewerModel) -> QOpenGLWidget | None:
    """The widget that `viewer` draws in, if it has a window."""
    for window in QApplication.topLevelWidgets():
        for canvas in window.findChildren(QOpenGLWidget):
            owner = canvas
            while owner is not None and not hasattr(owner, "viewer"):
                owner = owner.parentWidget()
            if owner is not None and owner.viewer is viewer:
                return canvas
    return None
