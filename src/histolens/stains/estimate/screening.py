"""Which sampled patches are clean tissue: not glass, margin, pen, a fold, blood or pigment."""

import math
from dataclasses import dataclass

import numpy as np

from histolens.slides.resampling import halved
from histolens.stains.colour_masks import (
    BLACK_LEVEL,
    INK_EXCESS,
    MIN_TISSUE_DENSITY,
    ink_excess,
    total_density,
)
from histolens.stains.density import optical_density
from histolens.stains.estimate.ink_areas import drawn_lines, find_ink_areas, grown
from histolens.stains.estimate.spectrum import PATCH, Spectrum, patch_spectrum
from histolens.stains.sets import H_E, StainSet
from histolens.stains.vectors import White, quantile

_SPECTRUM_SHARE, _SPECTRUM_PATCHES = 0.1, (250, 900)
_MIN_SEARCHED_PATCHES = 100
_MIN_INK_DENSITY = 0.8


@dataclass(frozen=True)
class Screened:
    """The optical densities of a sample, and masks with one cell for each of its patches."""

    pixels: np.ndarray
    points: np.ndarray
    """Means of 2 × 2 pixels: less noisy than a pixel, and still smaller than a nucleus."""
    means: np.ndarray
    ink: np.ndarray
    tissue: np.ndarray
    lines: tuple[np.ndarray, ...]
    """The densities (3, count) along each line that may have been drawn with a pen."""

    @classmethod
    def of(cls, patches: np.ndarray, white: White, stains: StainSet) -> "Screened":
        """Sort the patches from `sample_patches`."""
        pixels = optical_density(patches, white, signed=True)
        points = halved(pixels)
        means = halved(points)
        darkest = math.log10(math.prod(white) / BLACK_LEVEL**3)
        black = total_density(points) >= darkest
        totals = total_density(means)
        stained = totals > MIN_TISSUE_DENSITY
        unlit = halved(black.view(np.uint8) * 4) > 0 if np.count_nonzero(black) else np.False_
        stained &= ~unlit
        excess = ink_excess(means, stains.name)
        tissue = stained & (excess <= 0)
        # A pale, slightly foreign colour is a shadow or dust: neither tissue nor ink.
        ink = stained & ~tissue & ((excess > INK_EXCESS) | (totals > _MIN_INK_DENSITY))
        lines: tuple[np.ndarray, ...] = ()
        if np.count_nonzero(tissue) > _MIN_SEARCHED_PATCHES:
            areas = find_ink_areas(means, tissue, ink | unlit, np.array(stains.vectors))
            if np.count_nonzero(areas):
                tissue &= ~grown(areas)
                lines = tuple(means[line].T for line in drawn_lines(areas & stained))
        return cls(pixels, points, means, ink, tissue, lines)

    def stained_tissue(self, stains: StainSet) -> tuple[np.ndarray, np.ndarray]:
        """The patches of tissue that only the stains colour, and their points (3, 4, patches)."""
        rows, columns = self.tissue.shape
        by_corner = self.points.reshape(rows, 2, columns, 2, 3).transpose(4, 1, 3, 0, 2)
        cells = self.tissue.ravel().nonzero()[0]
        points = by_corner.reshape(3, 4, -1).take(cells, axis=2)
        if stains.name != H_E.name or len(cells) < _MIN_SEARCHED_PATCHES:
            return cells, points
        kept = (~_blood_or_pigment(points)).nonzero()[0]
        return cells[kept], points.take(kept, axis=2)

    def spectrum(self, cells: np.ndarray) -> Spectrum:
        """The frequency table of some patches."""
        least, most = _SPECTRUM_PATCHES
        step = len(cells) // min(max(int(_SPECTRUM_SHARE * len(cells)), least), most) + 1
        rows, columns = np.unravel_index(cells[::step], self.tissue.shape)
        grid = self.pixels.reshape(len(self.tissue), PATCH, -1, PATCH, 3)
        return patch_spectrum(grid[rows, :, columns])


def _blood_or_pigment(points: np.ndarray) -> np.ndarray:
    """Patches that somewhere absorb much more blue than this H&E does, and are red or brown."""
    red, green, blue = points
    yellow = blue - quantile(blue[0] / np.maximum(green[0], 0.02), 0.5) * green
    limit = max(0.04, 2.2 * quantile(abs(yellow[0]), 0.5))
    return ((yellow > limit) & (blue > np.minimum(1.6 * red + 0.05, 0.72 * green))).any(0)
