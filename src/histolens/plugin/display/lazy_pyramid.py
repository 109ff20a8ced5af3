"""Lazy multiscale layer data: a draft at once, then sharp tiles from a worker."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from napari.layers import Image

from histolens.plugin.display.rendering import TILE, Rendering
from histolens.plugin.jobs import Runner
from histolens.slides import Window

RGB = slice(None)
"""In place of a channel number: all three, as a colour picture."""


class LazyPyramid:
    """The levels of a `Rendering`, shared by the layers that show its channels."""

    def __init__(self, rendering: Rendering) -> None:
        self.rendering = rendering
        self.view: Window | None = None
        """What a layer last asked to draw."""
        self._overview = rendering.overview.copy(order="K")
        self._layers: dict[str, Image] = {}
        self._runner: Runner | None = None
        self._requested: tuple[Rendering, Window] | None = None

    @property
    def is_lazy(self) -> bool:
        """Whether there are several levels, rather than one plain array."""
        return len(self.rendering.windows) > 1

    def data(self, channel: int | slice) -> Any:
        """The data for a layer that shows `channel`."""
        overview = self._overview[..., channel]
        if not self.is_lazy:
            return overview
        fetch = partial(self._fetch, channel)
        finer = self.rendering.windows[:-1]
        return [*(LazyLevel(window, overview.shape[2:], fetch) for window in finer), overview]

    def attach(self, role: str, layer: Image, runner: Runner) -> None:
        """Give `layer` drafts to draw, and sharpen them in the background."""
        self._layers[role] = layer
        self._runner = runner
        self._requested = None

    def replace(self, rendering: Rendering) -> None:
        """Show another rendering of the same slide and channels."""
        self.rendering = rendering
        # In place: new data costs napari 7 ms a layer, and resets the view of a lazy one.
        self._overview[...] = rendering.overview
        self._refresh()

    def _fetch(self, channel: int | slice, window: Window) -> np.ndarray:
        drawing = threading.current_thread() is threading.main_thread() and any(
            _view_of(layer) == window for layer in self._layers.values()
        )
        if not drawing or self._runner is None:
            return self.rendering.exact(window, channel)
        self.view = window
        if self._requested != (self.rendering, window) and self.rendering.missing(window):
            self._requested = self.rendering, window
            self._runner.submit(partial(self.rendering.prepare, window), self._refresh)
        return self.rendering.draft(window, channel)

    def _refresh(self, _: None = None) -> None:
        self._requested = None
        for layer in self._layers.values():
            layer.refresh(extent=False, thumbnail=False)


def _view_of(layer: Image) -> Window:
    (top, left), (bottom, right) = layer.corner_pixels.tolist()
    return Window(top, left, bottom + 1, right + 1, 2 ** int(layer.data_level))


class LazyLevel:
    """One level of a multiscale layer: a read-only array whose pixels `fetch` supplies."""

    dtype = np.dtype(np.uint8)

    def __init__(
        self, window: Window, channels: tuple[int, ...], fetch: Callable[[Window], np.ndarray]
    ) -> None:
        self._window = window
        self._fetch = fetch
        self.shape = (*window.shape, *channels)
        self.chunks = (TILE, TILE, *channels)
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = list(key) if isinstance(key, tuple) else [key]
        if Ellipsis in keys:
            at = keys.index(Ellipsis)
            keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + 1)
        keys += [slice(None)] * (2 - len(keys))
        (top, bottom, rows), (left, right, columns) = map(_span, keys[:2], self.shape[:2])
        window = Window(top, left, bottom, right, self._window.downsample)
        if window.size == 0:
            return np.empty((*window.shape, *self.shape[2:]), np.uint8)[rows, columns, *keys[2:]]
        return self._fetch(window)[rows, columns, *keys[2:]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __deepcopy__(self, memo: Any) -> Self:
        # "Duplicate layer" deep-copies the data, and an open slide cannot be copied.
        return self


def _span(key: int | slice, length: int) -> tuple[int, int, int | slice]:
    """The cells that an index touches, and the same index relative to them."""
    cells = range(length)[key]
    if isinstance(cells, int):
        return cells, cells + 1, 0
    first, last = sorted((cells[0], cells[-1])) if cells else (0, -1)
    return first, last + 1, slice(None, None, cells.step)
