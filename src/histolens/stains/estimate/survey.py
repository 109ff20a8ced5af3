"""Sampling one image: its white point, and patches of its clean tissue."""

from dataclasses import dataclass

import cv2
import numpy as np

from histolens.common.progress import Progress
from histolens.slides import Slide, checks
from histolens.slides.resampling import halved
from histolens.stains.colour_masks import is_tissue
from histolens.stains.estimate.sampling import (
    area_window,
    read_inside,
    sample_patches,
    tissue_mosaic,
    without_margins,
)
from histolens.stains.estimate.screening import Screened
from histolens.stains.estimate.white import estimate_white
from histolens.stains.stain_settings import StainSettings
from histolens.stains.vectors import PURE_WHITE, White

_OVERVIEW_SIDE = 1024
_MAX_AREA_PIXELS = 4096 * 4096
_DIM_LEVEL = 170
"""A brighter image cannot be mostly dark background, as fluorescence is."""
_SPARSE_TISSUE = 0.25
_MAX_BOOST = 8


@dataclass(frozen=True)
class Survey:
    """What the stain methods use of one image."""

    white: White
    pixels: np.ndarray
    """At full resolution: a field, a drawn area, or a slide's tissue tiles side by side."""
    patches: np.ndarray
    screened: Screened
    lines: tuple[np.ndarray, ...]
    """`Screened.lines` of the whole image. None with an area, which hides the other tissue."""
    tissue_fraction: float
    ink_fraction: float

    @classmethod
    def of(
        cls,
        slide: Slide,
        settings: StainSettings,
        progress: Progress,
        whole: np.ndarray | None = None,
    ) -> "Survey":
        """Sample a field or a slide. The same image always gives the same sample.

        `whole` is a field's pixels, if they have been read already.
        """
        stains = settings.stain_set
        if whole is None:
            whole = slide.read(None if slide.is_field else slide.overview(_OVERVIEW_SIDE))
        pixels = without_margins(whole) if settings.method == "bayes" else whole
        patches = sample_patches(pixels)
        white = settings.white or (
            estimate_white(halved(patches)) if settings.method == "bayes" else PURE_WHITE
        )
        screened = Screened.of(patches, white, stains)
        if max(cv2.mean(patches)) < _DIM_LEVEL:
            checks.check_brightfield(slide.name, patches)
        lines = () if settings.area else screened.lines
        share = pixels.size / whole.size / screened.tissue.size
        fractions = [share * np.count_nonzero(mask) for mask in (screened.tissue, screened.ink)]

        if settings.area or not slide.is_field:
            pixels = _detail(slide, settings, white, progress)
            patches = sample_patches(pixels)
            screened = Screened.of(patches, white, stains)
        density = np.count_nonzero(screened.tissue) / screened.tissue.size
        if 0 < density < _SPARSE_TISSUE:
            patches = sample_patches(pixels, min(2 * _SPARSE_TISSUE / density, _MAX_BOOST))
            screened = Screened.of(patches, white, stains)
        return cls(white, pixels, patches, screened, lines, *fractions)


def _detail(slide: Slide, settings: StainSettings, white: White, progress: Progress) -> np.ndarray:
    """Full-resolution pixels of the drawn area, or of tiles from all over the tissue."""
    area = np.array(settings.area) if settings.area else None
    window = slide.window() if area is None else area_window(slide, area)
    if window.size <= _MAX_AREA_PIXELS:
        return read_inside(slide, window, area)
    overview = window.at(2.0 ** np.ceil(np.log2(max(window.shape) / _OVERVIEW_SIDE)))
    rgb = read_inside(slide, overview, area)
    tissue = is_tissue(rgb, white, settings.stain_set.name)
    return tissue_mosaic(slide, overview, tissue if tissue.any() else ~tissue, area, progress)
