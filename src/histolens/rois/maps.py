"""The feature maps of an area, before any setting is applied."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histolens.rois.map_grids import regrid
from histolens.rois.roi_parameters import LEARNED
from histolens.slides import Window


@dataclass(frozen=True)
class Maps:
    """Arrays over one window."""

    window: Window
    values: dict[str, np.ndarray]
    """Each map by name: float32, from 0 to 1."""
    grey: np.ndarray
    """The uint8 intensity, which regions and smoothing follow."""
    eligible: np.ndarray
    """The tissue of the tissue map. Glass, ink, folds and unscanned areas are never ROI."""

    @classmethod
    def blank(cls, window: Window, names: list[str]) -> Self:
        """Bare glass, for `paste` to fill."""
        values = {name: np.zeros(window.shape, np.float32) for name in names}
        return cls(
            window, values, np.full(window.shape, 255, np.uint8), np.zeros(window.shape, bool)
        )

    def with_learned(self, learned: np.ndarray) -> Self:
        """These maps, with a new learned one."""
        return replace(self, values=self.values | {LEARNED: learned})

    def cropped(self, window: Window) -> Self:
        """The part in `window`, which lies inside this one."""
        part = window.slices_in(self.window)
        values = {name: values[part] for name, values in self.values.items()}
        return type(self)(window, values, self.grey[part], self.eligible[part])

    def paste(self, tile: "Maps") -> None:
        """Fill in a tile, which may be on a finer grid."""
        target = tile.window.at(self.window.downsample)
        part = target.slices_in(self.window)
        for name, values in tile.values.items():
            self.values[name][part] = regrid(values, tile.window, target)
        self.grey[part] = regrid(tile.grey, tile.window, target).round()
        self.eligible[part] = regrid(tile.eligible, tile.window, target) > 0.5
