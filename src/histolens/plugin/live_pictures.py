"""Layers that show an operation on the current image, and follow it as it changes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image
from napari.utils import Colormap
from qtpy.QtCore import QObject

from histolens.common.progress import Progress
from histolens.plugin.display.layers import Rank
from histolens.plugin.display.lazy_pyramid import LazyPyramid
from histolens.plugin.display.rendering import Rendering
from histolens.plugin.jobs import Runner
from histolens.plugin.session import Session
from histolens.slides import TileOperation


@dataclass(frozen=True)
class Picture:
    """One layer: a channel of the operation's result in given colours, or all of it as RGB."""

    role: str
    name: str
    channel: int | slice
    colours: np.ndarray | None = None
    """(256, 3), from 0 to 1."""


class LivePictures(QObject):
    """Keeps a set of layers up to date with the newest operation."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.runner = Runner(self)
        self._names: dict[str, str] = {}
        self._pictures: dict[str, Picture] = {}
        self._pyramid: LazyPyramid | None = None
        session.image_changing.connect(self._stop)

    def show(self, plan: Callable[[], tuple[TileOperation, Sequence[Picture]]]) -> None:
        """Draw what `plan` returns. It is called in the background."""
        slide, report = self._session.display_slide, self._session.report
        assert slide is not None
        view = self._pyramid.view if self._pyramid else None

        def render(progress: Progress) -> tuple[Rendering, Sequence[Picture]]:
            operation, pictures = plan()
            rendering = Rendering(slide, operation, report)
            if view is not None:
                rendering.prepare(view, progress)
            return rendering, pictures

        self.runner.submit(render, self._install, interrupt=False)

    def clear(self) -> None:
        """Stop drawing and remove the layers."""
        self._remove_layers(self._names)
        self._stop()

    def _stop(self) -> None:
        self.runner.cancel()
        self._names, self._pyramid = {}, None

    def _remove_layers(self, roles: Iterable[str]) -> None:
        for role in roles:
            if self._session.layers.get(role) is not None:
                self._session.layers.remove(role)

    def _install(self, result: tuple[Rendering, Sequence[Picture]]) -> None:
        rendering, pictures = result
        names = {picture.role: picture.name for picture in pictures}
        if self._pyramid is None or names != self._names:
            # Layers with the new roles may be left from a widget that has been closed.
            self._remove_layers(self._names | names)
            self._names, self._pyramid = names, LazyPyramid(rendering)
        else:
            self._pyramid.replace(rendering)
        self._pictures = {picture.role: picture for picture in pictures}
        for role in names:
            show = partial(self._show_layer, role, self._pyramid)
            if self._session.layers.get(role) is None:
                self._session.layers.later(show)
            else:
                show()

    def _show_layer(self, role: str, pyramid: LazyPyramid) -> None:
        # The image may have changed since this was put off.
        if pyramid is not self._pyramid:
            return
        layers, picture = self._session.layers, self._pictures[role]
        layer = layers.get(role)
        if layer is None:
            data, window = pyramid.data(picture.channel), pyramid.rendering.windows[0]
            style = _style(picture) | {"multiscale": pyramid.is_lazy}
            layer = layers.show_image(picture.role, data, window, Rank.PICTURE, **style)
            pyramid.attach(picture.role, layer, self._session.tile_runner)
        if picture.colours is not None:
            _recolour(layer, picture.colours)


def _style(picture: Picture) -> dict[str, Any]:
    style = {
        "name": picture.name,
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
        "visible": False,
        "rgb": picture.colours is None,
    }
    if picture.colours is None:
        return style
    # Light passes through one stain after the other, so their layers multiply.
    colormap = Colormap(picture.colours, name=f"HistoLens {picture.role}")
    return style | {"colormap": colormap, "blending": "multiplicative"}


def _recolour(layer: Image, colours: np.ndarray) -> None:
    # Assigning a colormap would add one to napari's global list at every slider move.
    colormap = layer.colormap
    is_ours = colormap.name.startswith("HistoLens")
    if is_ours and not np.allclose(colormap.colors[:, :3], colours, atol=1.5 / 255):
        colormap.colors = np.column_stack([colours, np.ones(len(colours))])
        layer.events.colormap()
