"""A bounded sample of an image's clean pixels at full resolution, whatever its size."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress
from histolens.common.threads import thread_map
from histolens.slides import Slide, Window
from histolens.slides.resampling import halved
from histolens.tissue.artefacts import OVERVIEW_SIDE, find_artefacts
from histolens.tissue.density import White, is_stained
from histolens.tissue.patches import sample_patches

TILE_SIDE = 128
_TILES_A_SIDE = 7
_MAX_AREA_PIXELS = 4096 * 4096
_SPARSE, _MAX_BOOST = 0.25, 8
_SCARCE = 0.02


@dataclass(frozen=True)
class TissueSample:
    """Evenly lit uint8 RGB, black wherever there is ink, a fold or nothing scanned."""

    white: White
    patches: np.ndarray
    """Small squares side by side, as from `sample_patches`. There are more if tissue is sparse."""
    stained_fraction: float
    """The share of the whole image that is stained tissue, without its fat and lumina."""


def sample_tissue(
    slide: Slide, area: np.ndarray | None = None, progress: Progress = no_progress
) -> TissueSample:
    """Sample a field, a slide, or the polygon `area` of (row, column) corners. It is not random."""
    if area is None and slide.is_field:
        return slide.derived(_sample)
    return _sample(slide, area, progress)


def sampled_pixels(slide: Slide, area: np.ndarray | None, progress: Progress) -> np.ndarray:
    """The original pixels of a field or an area, or tiles from all over a slide's tissue."""
    window = _bounds(slide, area)
    if window.size <= _MAX_AREA_PIXELS or (area is None and slide.is_field):
        return _inside(slide.read(window), window, area)
    return _mosaic(slide, window, area, progress)


def _sample(
    slide: Slide, area: np.ndarray | None = None, progress: Progress = no_progress
) -> TissueSample:
    artefacts = find_artefacts(slide)
    frame, white = artefacts.frame, artefacts.white
    window = frame if slide.is_field else _overview(frame)
    pixels = _clean(slide, window, None)
    patches = sample_patches(pixels)
    share = _stained_share(patches, white)
    fraction = share * frame.size / slide.window().size
    if area is not None or not slide.is_field or (share < _SCARCE and frame.size > 2048**2):
        window = frame if area is None else _bounds(slide, area)
        if area is not None and window.size <= _MAX_AREA_PIXELS:
            pixels = _clean(slide, window, area)
        else:
            pixels = _mosaic(slide, window, area, progress)
        patches = sample_patches(pixels)
        share = _stained_share(patches, white)
    if 0 < share < _SPARSE:
        patches = sample_patches(pixels, min(2 * _SPARSE / share, _MAX_BOOST))
    return TissueSample(white, patches, fraction)


def _stained_share(patches: np.ndarray, white: White) -> float:
    stained = is_stained(halved(patches, 2), white)
    return np.count_nonzero(stained) / stained.size


def _bounds(slide: Slide, area: np.ndarray | None) -> Window:
    if area is None:
        return slide.window()
    (top, left), (bottom, right) = np.floor(area.min(0)), np.ceil(area.max(0))
    window = Window(int(top), int(left), int(bottom), int(right)).clipped(slide.window())
    if not window.size:
        raise HistoLensError("The drawn area lies outside the image. Draw it over tissue.")
    return window


def _overview(window: Window) -> Window:
    return window.at(2.0 ** max(math.ceil(math.log2(max(window.shape) / OVERVIEW_SIDE)), 0))


def _clean(slide: Slide, window: Window, area: np.ndarray | None) -> np.ndarray:
    return _inside(find_artefacts(slide).clean(slide.read(window), window), window, area)


def _inside(rgb: np.ndarray, window: Window, area: np.ndarray | None) -> np.ndarray:
    """`rgb`, black like a margin outside the polygon `area`."""
    if area is None:
        return rgb
    corners = (area / window.downsample - (window.top, window.left))[:, ::-1].clip(-1e9, 1e9)
    inside = cv2.fillPoly(np.zeros(window.shape, np.uint8), [corners.round().astype(np.int32)], 1)
    return cv2.copyTo(rgb, inside)


def _mosaic(
    slide: Slide, window: Window, area: np.ndarray | None, progress: Progress
) -> np.ndarray:
    """Full-resolution tiles spread evenly over the stained part of `window`, as one image."""
    overview, count = _overview(window), _TILES_A_SIDE**2
    stained = is_stained(_clean(slide, overview, area), find_artefacts(slide).white)
    cells = np.argwhere(stained if stained.any() else ~stained)
    # Even steps down the list would pick the same column of a rectangular section each time.
    scatter = (np.arange(count) * (math.sqrt(5) - 1) / 2) % 1
    picks = cells[((np.arange(count) + scatter) * len(cells) / count).astype(int)]
    centres = (picks + 0.5 + (overview.top, overview.left)) * overview.downsample
    corners = (centres // TILE_SIDE * TILE_SIDE).astype(int).tolist()
    windows = [Window(top, left, top + TILE_SIDE, left + TILE_SIDE) for top, left in corners]
    tiles: list[np.ndarray] = []
    for tile in thread_map(lambda window: _clean(slide, window, area), windows):
        progress(len(tiles) / count, "Sampling the stains")
        tiles.append(tile)
    return np.vstack([np.hstack(tiles[at::_TILES_A_SIDE]) for at in range(_TILES_A_SIDE)])
