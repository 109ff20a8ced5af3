"""The part of an image in which cells were counted, which a density is divided by."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from histolens.cells.nuclei import indices_in
from histolens.common.errors import HistoLensError
from histolens.slides import Slide, Window
from histolens.slides.geometry import resampled_mask

_MAX_SIDE = 4096


@dataclass(frozen=True, eq=False)
class CountedArea:
    """A boolean `mask` over `window`, which is all of the image: at full size for most fields."""

    window: Window
    mask: np.ndarray

    @staticmethod
    def grid(slide: Slide) -> Window:
        """The `window` of any area of this image."""
        return slide.overview(_MAX_SIDE)

    @classmethod
    def of(cls, slide: Slide, within: Any = None) -> "CountedArea":
        """From a `Window`, a `Detection`, a mask of the whole image, or None for all of it."""
        grid = cls.grid(slide)
        if isinstance(within, CountedArea):
            return within
        if within is None or isinstance(within, Window):
            mask = np.zeros(grid.shape, bool)
            mask[(within or grid).at(grid.downsample).clipped(grid).slices] = True
            return cls(grid, mask)
        if hasattr(within, "window"):
            return cls(grid, resampled_mask(within.mask, within.window, grid))
        mask = np.asarray(within)
        return cls(grid, resampled_mask(mask != 0, window_of(slide, mask, "The mask"), grid))

    @classmethod
    def around(cls, slide: Slide, centres: np.ndarray, gap: float) -> "CountedArea":
        """Where these points lie, with the spaces between them of up to `gap` pixels."""
        grid = cls.grid(slide)
        empty = np.ones(grid.shape, np.uint8)
        empty[indices_in(grid, centres)] = 0
        reach = gap / 2 / grid.downsample
        near = cv2.distanceTransform(empty, cv2.DIST_L2, 5) <= reach
        depth = cv2.distanceTransform(near.view(np.uint8), cv2.DIST_L2, 5)
        return cls(grid, (depth > 0.85 * reach) | (empty == 0))

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether each full-resolution (row, column) lies in the area."""
        return self.mask[indices_in(self.window, points)]


def window_of(slide: Slide, plane: Any, what: str) -> Window:
    """The grid of an array that covers the whole image, at its size or any other."""
    shape = tuple(plane.shape)
    if len(shape) == 2 and min(shape):
        downsample = max(slide.shape) / max(shape)
        if np.abs(np.divide(slide.shape, downsample) - shape).max() <= 1.5:
            return Window(0, 0, *shape, downsample)
    raise HistoLensError(
        f"{what} has the shape {shape}, which does not cover an image of {slide.shape}."
    )
