"""Nuclei from other programs, and cells for them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.compat import isalive
from qtpy.QtWidgets import QWidget

import histolens.annotations
from histolens.common.errors import HistoLensError
from histolens.common.wording import counted
from histolens.plugin.cells.cell_counter import CellCounter
from histolens.plugin.controls.basic import button, row, set_available, stack
from histolens.plugin.controls.dialogs import ask_file, ask_save_path, stem_of
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.menu_button import MenuButton
from histolens.plugin.display.layers import ROLE_KEY

if TYPE_CHECKING:
    from histolens.slides import Slide

_QUPATH = "QuPath objects (*.geojson *.json *.gz *.zip)"


class CellTransfer(QWidget):
    """Imported nuclei replace those of the image. Hand edits stay."""

    def __init__(self, dock: Dock, counter: CellCounter, show: Callable[[], None]) -> None:
        super().__init__()
        self._dock, self._counter, self._show = dock, counter, show
        self.from_layer = MenuButton(
            "Nuclei from a layer",
            self._layers,
            "There is no other labels layer.",
            "Score the nuclei that StarDist, Cellpose or InstanSeg has found.",
        )
        from_file = button("Nuclei from QuPath…", self._import, "Score its cells or detections.")
        self._exports = row(
            button("Export table…", partial(self._export, "Table (*.csv)"), "A row for each cell."),
            button(
                "Export for QuPath…",
                partial(self._export, "GeoJSON (*.geojson)"),
                "Classified detections with their measurements.",
            ),
        )
        stack(self, row(self.from_layer, from_file), self._exports)
        counter.changed.connect(self._refresh)
        self._refresh()

    def _layers(self) -> list[tuple[str, Callable[[], None]]]:
        return [
            (layer.name, partial(self._take_layer, layer))
            for layer in reversed(self._dock.session.viewer.layers)
            if isinstance(layer, Labels) and ROLE_KEY not in layer.metadata
        ]

    def _take_layer(self, layer: Labels) -> None:
        from histolens.plugin.annotation_io import OPENED_KEY

        # A file opened through napari's menu shows classes, in which touching nuclei run together.
        if opened := layer.metadata.get(OPENED_KEY):
            self._take(
                lambda slide: histolens.annotations.read_nuclei(opened.path, slide), layer.name
            )
        else:
            data = layer.data[0] if layer.multiscale else layer.data
            if not _covers(layer, self._dock.session.source):
                self._dock.status.warn(f"“{layer.name}” does not lie over the whole image.")
                return
            self._take(lambda _: _plane(data), layer.name)
        layer.visible = False

    def _import(self) -> None:
        if path := ask_file(self, "Nuclei from QuPath", _QUPATH):
            self._take(partial(histolens.annotations.read_nuclei, path), path.name)

    def _take(self, read: Callable[[Slide], Any], source: str) -> None:
        def done() -> None:
            self._show()
            # The counter belongs to the session, so it outlives this panel.
            if isalive(self) and (cells := self._counter.cells) is not None:
                self._dock.status.say(f"Scored {counted(len(cells), 'cell')} from {source}.")

        self._counter.count(lambda slide: {"nuclei": read(slide)}, done)

    def _export(self, kind: str) -> None:
        cells, annotation = self._counter.cells, self._counter.editor.annotation
        assert cells is not None and annotation is not None
        labels, suffix = annotation.copy(), Path(kind[:-1]).suffix
        name = f"{stem_of(cells.slide)} cells{suffix}"
        if path := ask_save_path(self, "Export cells", name, kind):
            self._dock.save(path, partial(histolens.annotations.write_cells, path, cells, labels))

    def _refresh(self) -> None:
        set_available(self._exports, "Count cells first." if self._counter.cells is None else "")


def _covers(layer: Labels, source: Image) -> bool:
    """False for a layer on part of the image, which must not be stretched over all of it."""
    own, whole = (each.extent.data[1, -2:] + 1 for each in (layer, source))
    is_moved = np.any(layer.translate[-2:] != 0)
    if not is_moved and (np.all(layer.scale[-2:] == 1) or np.all(own == whole)):
        return True
    corners = layer.extent.world[:, -2:] - source.extent.world[:, -2:]
    return bool(np.all(np.abs(corners) <= 2 * np.maximum(layer.scale[-2:], source.scale[-2:])))


def _plane(data: Any) -> Any:
    """A layer's array without the axes of length one that some plugins add."""
    if np.prod(data.shape[:-2]) > 1:
        raise HistoLensError("This labels layer is a stack. Nuclei must be in a single plane.")
    return data[(0,) * (len(data.shape) - 2)] if len(data.shape) > 2 else data
