"""The hot spot and the density map."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QWidget

from histolens.cells.cell_parameters import HOT_SPOT_AREA
from histolens.common.wording import counted
from histolens.plugin.cells.cell_figures import CellFigures
from histolens.plugin.cells.cell_layer import CellLayer
from histolens.plugin.controls.basic import button, row, set_tip, stack, text_label
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.forms import control_for
from histolens.plugin.display.layers import Rank
from histolens.slides import Window

if TYPE_CHECKING:
    import numpy as np

    from histolens.cells import Cells, HotSpot

DENSITY = "cell density"
_REST_MS = 250


class HotSpotPanel(QWidget):
    """Once asked for, both follow the threshold, the edits and the chosen classes."""

    def __init__(
        self, dock: Dock, figures: CellFigures, region: Callable[[], tuple[str, tuple[int, ...]]]
    ) -> None:
        """`region` gives the name and the ids of the classes to look in."""
        super().__init__()
        self._session, self._figures, self._region = dock.session, figures, region
        self._layer = CellLayer.of(dock.session)
        self._finder, self._mapper = dock.new_runner(), dock.new_runner()
        self._is_wanted = self._must_go = False
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self.size_box = control_for(HOT_SPOT_AREA)
        self.shows_map = QCheckBox("Density map")
        set_tip(self.shows_map, "Where positive cells are densest. On H&E, where all cells are.")
        self.reading, self.legend = text_label(), text_label()
        go = button("Go to hot spot", self._go, "The circle with the highest share of positives.")
        stack(self, row(go, self.shows_map), self.size_box, self.reading, self.legend)
        self._rest.timeout.connect(self._update)
        self.shows_map.toggled.connect(self._update)
        self.size_box.changed.connect(self.refresh)
        figures.changed.connect(self.refresh)
        self._session.layers.removed_by_user.connect(self._on_removed)
        self.refresh()

    def refresh(self, *_: object) -> None:
        """Work both out again, once things are at rest."""
        if self._figures.cells is None:
            self._is_wanted = False
            self._update()
        elif self._is_wanted or self.shows_map.isChecked():
            self._rest.start()

    def _go(self) -> None:
        self._is_wanted = self._must_go = True
        self._layer.show()
        self._update()

    def _on_removed(self, role: str) -> None:
        if role == DENSITY:
            self.shows_map.setChecked(False)

    def _update(self, *_: object) -> None:
        cells, classes = self._figures.cells, self._figures.classes
        (name, ids), area = self._region(), self.size_box.value()
        if cells is None or classes is None or not self._is_wanted:
            self._finder.cancel()
            self._layer.mark(None)
            self.reading.hide()
        else:
            size = area and HOT_SPOT_AREA.clip(area)
            self._finder.submit(
                lambda _: cells.hot_spot(area_mm2=size, chosen=classes.chosen(ids)),
                lambda found: self._show_hot_spot(cells, found, name),
            )
        if cells is None or classes is None or not self.shows_map.isChecked():
            self._mapper.cancel()
            self._session.layers.remove(DENSITY)
            self.legend.hide()
        else:
            self._mapper.submit(lambda _: _density(cells, classes.chosen(ids)), self._show_map)

    def _show_hot_spot(self, cells: Cells, found: HotSpot | None, name: str) -> None:
        self._layer.mark(found)
        self.reading.show()
        if found is None:
            self.reading.setText(f"No cells have been counted in {name}.")
            return
        share = f"{found.percent_positive:.1f}% positive of " if cells.is_scored else ""
        width = f", {2 * found.radius * cells.scale_um:,.0f} µm across"
        size = width if cells.slide.pixel_size_um else ""
        self.reading.setText(f"Hot spot in {name}: {share}{counted(found.count, 'cell')}{size}.")
        if self._must_go:
            self._must_go = False
            down, across = (round(each) for each in found.centre)
            circle = Window(down, across, down + 1, across + 1).padded(math.ceil(found.radius))
            self._session.go_to(circle.clipped(cells.slide.window()), fill=0.9)

    def _show_map(self, found: tuple[np.ndarray, Window, str]) -> None:
        picture, window, legend = found
        style: dict[str, Any] = {"rgb": True, "opacity": 0.6, "interpolation2d": "linear"}
        self._session.layers.show_image(
            DENSITY, picture, window, Rank.MAP, name="Cell density", **style
        )
        self.legend.setText(legend)
        self.legend.show()


def _density(cells: Cells, chosen: np.ndarray) -> tuple[np.ndarray, Window, str]:
    from histolens.plugin.cells.cell_drawing import draw_density

    density, window = cells.density(chosen & cells.positive if cells.is_scored else chosen)
    kind = "positive cells" if cells.is_scored else "cells"
    about = "" if cells.slide.pixel_size_um else "about "
    legend = f"Yellow on the map is {about}{density.max():,.0f} {kind} per mm²."
    return draw_density(density), window, legend
