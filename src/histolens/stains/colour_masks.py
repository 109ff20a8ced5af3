"""What a colour is, judged on its own: tissue, glass, margin or ink."""

import cv2
import numpy as np

from histolens.stains.density import optical_density
from histolens.stains.model import StainModel
from histolens.stains.vectors import White

BLACK_LEVEL = 10
"""Pixels no brighter than this are a margin."""
MIN_TISSUE_DENSITY = 0.09
"""The sum of the three optical densities above which a colour is more than glass."""
INK_EXCESS = 0.04

# Each row weighs red, green and blue density. No mixture of the stains makes it positive.
_INK_RULES = {
    "H&E": np.array([(1, -1.35, 0), (0.25, -1, 0.9)], np.float32),  # green to blue; yellow to grey
    "H-DAB": np.array([(1, -2.0, 0), (-1.3, 1, -0.6)], np.float32),  # green; red to magenta
}


def ink_excess(density: np.ndarray, stain_set: str) -> np.ndarray:
    """How far optical densities (…, 3) lie beyond any colour that a set of stains can make."""
    if stain_set not in _INK_RULES:
        return np.zeros(density.shape[:-1], np.float32)
    first, second = _INK_RULES[stain_set] @ density.reshape(-1, 3).T
    return np.maximum(first, second).reshape(density.shape[:-1])


def total_density(density: np.ndarray) -> np.ndarray:
    """The sum over the last axis, which is many times faster this way."""
    return density[..., 0] + density[..., 1] + density[..., 2]


def ink_mask(rgb: np.ndarray, model: StainModel) -> np.ndarray:
    """Where a uint8 RGB image has the colour of pen, and not of the model's stains."""
    return _lit(rgb) & (ink_excess(optical_density(rgb, model.white), model.stain_set) > INK_EXCESS)


def tissue_mask(rgb: np.ndarray, model: StainModel) -> np.ndarray:
    """Where a uint8 RGB image is neither glass, margin nor pen."""
    return is_tissue(rgb, model.white, model.stain_set)


def is_tissue(rgb: np.ndarray, white: White, stain_set: str) -> np.ndarray:
    """`tissue_mask`, before there is a model."""
    density = optical_density(rgb, white)
    stained = total_density(density) > MIN_TISSUE_DENSITY
    return _lit(rgb) & stained & (ink_excess(density, stain_set) <= INK_EXCESS)


def _lit(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) > BLACK_LEVEL
