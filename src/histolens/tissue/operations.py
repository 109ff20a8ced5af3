"""Tile operations that apply to stained tissue alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from histolens.slides import Slide, TileOperation, Window
from histolens.tissue.artefacts import NOT_STAIN, find_artefacts


@dataclass(frozen=True)
class TissueOperation(TileOperation):
    """On a slide, `function` gets the pixels with ink and unscanned areas replaced by glass."""

    evens_light: bool = True
    elsewhere: int | None = None
    """The result under ink and in unscanned areas. None keeps the pixels that were there."""

    def run(self, slide: Slide, window: Window) -> np.ndarray:
        artefacts, original = find_artefacts(slide), slide.read(window)
        rgb = artefacts.evenly_lit(original, window) if self.evens_light else original
        covered = artefacts.covered(window, NOT_STAIN)
        if covered is None:
            return self.function(rgb, window.downsample)
        mask = covered.view(np.uint8)
        if self.elsewhere is None:
            return cv2.copyTo(original, mask, self.function(rgb, window.downsample))
        # Smoothing would otherwise spread their darkness into the tissue beside them.
        result = self.function(cv2.add(rgb, (255,) * 3, rgb.copy(), mask), window.downsample)
        np.copyto(result, result.dtype.type(self.elsewhere), where=covered[..., None])
        return result
