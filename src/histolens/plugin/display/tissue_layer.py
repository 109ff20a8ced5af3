"""The tissue map of the current image, as a layer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, Signal

from histolens.plugin.display.layers import Rank, ResultLayers

if TYPE_CHECKING:
    from histolens.plugin.stain_fit import StainFit

TISSUE_MAP = "tissue map"
LEGEND = {
    "Glass": (255, 255, 255),
    "Tissue": (86, 180, 233),
    "Ink": (213, 94, 0),
    "Folds": (240, 228, 66),
    "Unscanned": (120, 120, 120),
}
"""In the order of `Kind`. The colours are Okabe and Ito's, and differ in lightness too."""


class TissueLayer(QObject):
    """Shows the map of each image for as long as it is wanted."""

    changed = Signal()

    def __init__(self, layers: ResultLayers, fit: StainFit) -> None:
        super().__init__(fit)
        self._layers, self._fit = layers, fit
        self.is_wanted = False
        fit.changed.connect(self._draw)
        layers.removed_by_user.connect(self._on_removed)

    def want(self, is_wanted: bool) -> None:
        """Add or remove the layer."""
        self.is_wanted = is_wanted
        if not is_wanted:
            self._layers.remove(TISSUE_MAP)
        self._draw()
        self.changed.emit()

    def _draw(self) -> None:
        survey = self._fit.survey
        if self.is_wanted and survey and self._layers.get(TISSUE_MAP) is None:
            cells = survey.tissue_map.cells
            picture = np.array([*LEGEND.values()], np.uint8)[survey.tissue_map.labels_in(cells)]
            style = {"name": "Tissue map", "rgb": True, "opacity": 0.7, "contrast_limits": (0, 255)}
            self._layers.show_image(TISSUE_MAP, picture, cells, Rank.MAP, **style)

    def _on_removed(self, role: str) -> None:
        if role == TISSUE_MAP:
            self.want(False)
