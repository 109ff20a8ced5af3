"""A bounded sample of small patches on a regular grid, so that a fit costs the same at any size."""

import math
from functools import lru_cache

import cv2
import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.threads import thread_map
from histolens.slides import Slide, Window
from histolens.stains.colour_masks import BLACK_LEVEL
from histolens.stains.estimate.spectrum import PATCH

_MIN_PATCHES, _MAX_PATCHES = 729, 6400
_PIXELS_A_PATCH = 64
_PROBE_LINES = 64

TILE_SIDE = 128
_TILES_A_SIDE = 7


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


def without_margins(rgb: np.ndarray) -> np.ndarray:
    """The image inside any black or transparent frame, so that a frame does not move the grid."""
    corners = rgb[0, 0].tolist(), rgb[-1, -1].tolist()
    if all(BLACK_LEVEL < sum(corner) / 3 < 254 for corner in corners):
        return rgb
    live_rows = np.flatnonzero(~_is_margin(_probe(rgb)).all(1))
    if len(live_rows):
        rgb = rgb[live_rows[0] : live_rows[-1] + 1]
    live_columns = np.flatnonzero(~_is_margin(_probe(rgb.swapaxes(0, 1))).all(1))
    return rgb[:, live_columns[0] : live_columns[-1] + 1] if len(live_columns) else rgb


def _probe(rgb: np.ndarray) -> np.ndarray:
    return rgb[:, :: max(rgb.shape[1] // _PROBE_LINES, 1)]


def _is_margin(rgb: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(np.ascontiguousarray(rgb), cv2.COLOR_RGB2GRAY)
    return (grey <= BLACK_LEVEL) | (grey == 255)


def area_window(slide: Slide, area: np.ndarray) -> Window:
    """The part of a slide around a polygon of (row, column) corners."""
    (top, left), (bottom, right) = np.floor(area.min(0)), np.ceil(area.max(0))
    window = Window(int(top), int(left), int(bottom), int(right)).clipped(slide.window())
    if not window.size:
        raise HistoLensError("The drawn area lies outside the image. Draw it over tissue.")
    return window


def read_inside(slide: Slide, window: Window, area: np.ndarray | None) -> np.ndarray:
    """The pixels of `window`, black like a margin outside the polygon `area`."""
    rgb = slide.read(window)
    if area is None:
        return rgb
    corners = (area / window.downsample - (window.top, window.left))[:, ::-1].clip(-1e9, 1e9)
    inside = cv2.fillPoly(np.zeros(window.shape, np.uint8), [corners.round().astype(np.int32)], 1)
    return cv2.copyTo(rgb, inside)


def tissue_mosaic(
    slide: Slide, overview: Window, tissue: np.ndarray, area: np.ndarray | None, progress: Progress
) -> np.ndarray:
    """Full-resolution tiles spread evenly over the `tissue` mask of an overview, as one image."""
    count = _TILES_A_SIDE**2
    cells = np.argwhere(tissue)
    # Even steps down the list would pick the same column of a rectangular section each time.
    scatter = (np.arange(count) * (math.sqrt(5) - 1) / 2) % 1
    picks = cells[((np.arange(count) + scatter) * len(cells) / count).astype(int)]
    centres = (picks + 0.5 + (overview.top, overview.left)) * overview.downsample
    corners = (centres // TILE_SIDE * TILE_SIDE).astype(int).tolist()
    windows = [Window(top, left, top + TILE_SIDE, left + TILE_SIDE) for top, left in corners]
    tiles: list[np.ndarray] = []
    for tile in thread_map(lambda window: read_inside(slide, window, area), windows):
        progress(len(tiles) / count, "Sampling the stains")
        tiles.append(tile)
    return np.vstack([np.hstack(tiles[at::_TILES_A_SIDE]) for at in range(_TILES_A_SIDE)])
