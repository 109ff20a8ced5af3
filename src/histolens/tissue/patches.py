"""A bounded sample of small patches on a regular grid, so that a fit costs the same at any size."""

import math
from functools import lru_cache

import numpy as np

PATCH = 4
"""The side of a patch, in pixels."""

_MIN_PATCHES, _MAX_PATCHES = 729, 6400
_PIXELS_A_PATCH = 64


def sample_patches(rgb: np.ndarray, boost: float = 1) -> np.ndarray:
    """Evenly spread patches of PATCH × PATCH pixels, side by side as one smaller image.

    `boost` multiplies their number.
    """
    if min(rgb.shape[:2]) < PATCH:
        rgb = np.pad(rgb, [(0, max(PATCH - size, 0)) for size in rgb.shape[:2]] + [(0, 0)], "edge")
    pixel_rows, patch_columns = _grid(*rgb.shape[:2], boost)
    whole_patches = rgb.shape[1] // PATCH * PATCH
    strips = rgb[pixel_rows, :whole_patches].reshape(len(pixel_rows), -1, PATCH * 3)
    return strips.take(patch_columns, axis=1).reshape(len(pixel_rows), -1, 3)


@lru_cache(16)
def _grid(height: int, width: int, boost: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of pixels and the columns of patches to sample. Tiles of one size share them."""
    rows, columns = height // PATCH, width // PATCH
    wanted = boost * min(max(height * width / _PIXELS_A_PATCH, _MIN_PATCHES), _MAX_PATCHES)
    spacing = max(math.sqrt(rows * columns / wanted), 1)
    pixel_rows = (_spread(rows, spacing)[:, None] * PATCH + np.arange(PATCH)).ravel()
    return pixel_rows, _spread(columns, spacing)


def _spread(count: int, spacing: float) -> np.ndarray:
    picks = max(round(count / spacing), 1)
    return (2 * np.arange(picks) + 1) * count // (2 * picks)
