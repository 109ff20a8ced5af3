"""The feature maps of an area, before any setting is applied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from histolens.rois.map_grids import regrid, regrid_planes
from histolens.rois.roi_parameters import LEARNED
from histolens.slides import Window


def with_none(probabilities: np.ndarray) -> np.ndarray:
    """The probabilities (classes, ...), with that of none of the classes put first."""
    return np.concatenate([np.maximum(1 - probabilities.sum(axis=0), 0)[None], probabilities])


def with_gains(probabilities: np.ndarray, gains: Sequence[float] | None) -> np.ndarray:
    """The probabilities after each class's has been multiplied by its gain."""
    if gains is None:
        return probabilities
    scores = with_none(probabilities)
    scores[1:] *= np.array(gains, np.float32)[:, None, None]
    return scores[1:] / scores.sum(axis=0)


def learned_saliency(probabilities: np.ndarray) -> np.ndarray:
    """Each class's saliency, from 0 to 1. The highest is over ½ where a class beats none."""
    if len(probabilities) == 1:
        return probabilities
    return probabilities / (
        np.maximum(1 - probabilities.sum(axis=0), 0) + probabilities.max(axis=0)
    )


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
    probabilities: np.ndarray | None = None
    """With a learned map: that of each class, as (classes, rows, columns)."""

    @classmethod
    def blank(cls, window: Window, names: list[str], classes: int = 0) -> Self:
        """Bare glass, for `paste` to fill. With `classes`, it has a learned map too."""
        values = {name: np.zeros(window.shape, np.float32) for name in names}
        maps = cls(
            window, values, np.full(window.shape, 255, np.uint8), np.zeros(window.shape, bool)
        )
        return maps.with_learned(np.zeros((classes, *window.shape), "f4")) if classes else maps

    def with_learned(self, probabilities: np.ndarray) -> Self:
        """These maps, with a learned one made of the probabilities of the classes."""
        learned = learned_saliency(probabilities).max(axis=0)
        return replace(self, values=self.values | {LEARNED: learned}, probabilities=probabilities)

    def cropped(self, window: Window) -> Self:
        """The part in `window`, which lies inside this one."""
        part = window.slices_in(self.window)
        values = {name: values[part] for name, values in self.values.items()}
        probabilities = None if self.probabilities is None else self.probabilities[:, *part]
        return type(self)(window, values, self.grey[part], self.eligible[part], probabilities)

    def paste(self, tile: "Maps") -> None:
        """Fill in a tile, which may be on a finer grid."""
        target = tile.window.at(self.window.downsample)
        part = target.slices_in(self.window)
        for name, values in tile.values.items():
            self.values[name][part] = regrid(values, tile.window, target)
        if self.probabilities is not None and tile.probabilities is not None:
            self.probabilities[:, *part] = regrid_planes(tile.probabilities, tile.window, target)
        self.grey[part] = regrid(tile.grey, tile.window, target).round()
        self.eligible[part] = regrid(tile.eligible, tile.window, target) > 0.5
