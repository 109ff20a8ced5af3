"""Which sampled patches hold only the expected stains, and no dust, blood or pigment."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.slides.resampling import halved
from histolens.stains.estimate.spectrum import Spectrum, patch_spectrum
from histolens.stains.sets import H_DAB, H_E, StainSet
from histolens.stains.vectors import quantile
from histolens.tissue.density import (
    BLACK_LEVEL,
    MIN_STAINED_DENSITY,
    White,
    optical_density,
    total_density,
)
from histolens.tissue.patches import PATCH

_SPECTRUM_SHARE, _SPECTRUM_PATCHES = 0.1, (250, 900)
_MIN_SEARCHED_PATCHES = 100
_FADED = 0.45
"""Below this mean density the threshold falls too, or a faded field would lose its pale parts."""
# Each row weighs red, green and blue density. No mixture of the stains makes it positive.
_GAMUTS = {
    H_E.name: np.array([(1, -1.35, 0), (0.25, -1, 0.9)], np.float32),  # blue; yellow to grey
    H_DAB.name: np.array([(1, -2.0, 0), (-1.3, 1, -0.6)], np.float32),  # green; red to magenta
}


@dataclass(frozen=True)
class Screened:
    """The optical densities of a sample, and its stained patches."""

    pixels: np.ndarray
    cells: np.ndarray
    """The flat index of each stained patch."""
    points: np.ndarray
    """Their means of 2 × 2 pixels, as (3, 4, patches): less noisy, and smaller than a nucleus."""
    pure: np.ndarray
    """Boolean: this patch is clearly stained, and the stains alone can make its colour."""

    @classmethod
    def of(cls, patches: np.ndarray, white: White, stains: StainSet) -> "Screened":
        """Sort the patches of a `TissueSample`."""
        pixels = optical_density(patches, white, signed=True)
        points = halved(pixels)
        depths = total_density(halved(points))
        stained = depths > MIN_STAINED_DENSITY
        if (usual := cv2.mean(depths, stained.view(np.uint8))[0]) < _FADED:
            stained = depths > MIN_STAINED_DENSITY * max(usual / _FADED, 0.5)
        black = total_density(points) >= math.log10(math.prod(white) / BLACK_LEVEL**3)
        if np.count_nonzero(black):
            stained &= halved(black.view(np.uint8) * 4) == 0
        rows, columns = stained.shape
        by_corner = points.reshape(rows, 2, columns, 2, 3).transpose(4, 1, 3, 0, 2)
        cells = stained.ravel().nonzero()[0]
        found = by_corner.reshape(3, 4, -1).take(cells, axis=2)
        pure = depths.ravel()[cells] > MIN_STAINED_DENSITY
        if stains.name in _GAMUTS:
            pure &= (_GAMUTS[stains.name] @ found.sum(1)).max(0) <= 0
        if stains.name == H_E.name and np.count_nonzero(pure) >= _MIN_SEARCHED_PATCHES:
            pure[pure] = ~_blood_or_pigment(found.compress(pure, axis=2))
        return cls(pixels, cells, found, pure)

    def spectrum(self) -> Spectrum:
        """The frequency table of some of the pure patches."""
        cells, (least, most) = self.cells[self.pure], _SPECTRUM_PATCHES
        step = len(cells) // min(max(int(_SPECTRUM_SHARE * len(cells)), least), most) + 1
        grid = self.pixels.reshape(len(self.pixels) // PATCH, PATCH, -1, PATCH, 3)
        rows, columns = np.divmod(cells[::step], grid.shape[2])
        return patch_spectrum(grid[rows, :, columns])


def _blood_or_pigment(points: np.ndarray) -> np.ndarray:
    """Patches that somewhere absorb much more blue than this H&E does, and are red or brown."""
    red, green, blue = points
    yellow = blue - quantile(blue[0] / np.maximum(green[0], 0.02), 0.5) * green
    limit = max(0.04, 2.2 * quantile(abs(yellow[0]), 0.5))
    return ((yellow > limit) & (blue > np.minimum(1.6 * red + 0.05, 0.72 * green))).any(0)
