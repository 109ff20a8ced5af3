"""A reduced slide: the pixels of the ordinary export near the ROIs, and less detail elsewhere.

JPEG codes each block of 8 × 8 pixels on its own. So blurring whole blocks leaves the others
exactly as they would be, in tiles that any reader decodes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from histolens.common.errors import HistoLensError
from histolens.slides.geometry import Window, resampled_mask
from histolens.slides.readers.jpeg import decode_jpeg
from histolens.slides.reduction_parameters import ASSUMED_PIXEL_UM, MARGIN
from histolens.slides.slide import Slide
from histolens.slides.writers.encoders import encode_tile

_BLOCK = 8
_COARSER = 4
"""Outside the ROIs, the detail is that of the pyramid's next level."""
_LOW_QUALITY = 40
_PLAIN_LEVELS = 12
"""A tile is bare glass if no block's mean is further than this from the tile's colour."""
_STRIP = 2048
_IN_SEVERAL_FILES = (".dcm", ".mrxs", ".vms", ".vmu")


@dataclass(frozen=True)
class Reduction:
    """Where an image keeps its quality, and what becomes of the rest."""

    read: Callable[[Window], np.ndarray]
    """The boolean ROIs in a window of their own grid."""
    downsample: float
    margin: float
    """In full-resolution pixels."""

    @classmethod
    def of(cls, keep: Any, slide: Slide, margin_um: float) -> "Reduction":
        """From a `Detection`, an `Annotation`, or a mask with the rows and columns of `slide`."""
        margin = MARGIN.check(margin_um) / (slide.pixel_size_um or ASSUMED_PIXEL_UM)
        if hasattr(keep, "roi_windows"):
            keep = keep.copy()
            shape, grid, read = keep.image_shape, keep.window, keep.roi_or_disputed
            has_rois = keep.has_disputes or any(read(tile).any() for tile in keep.roi_windows())
        else:
            is_detection = hasattr(keep, "image_shape")
            mask = np.asarray(keep.mask if is_detection else keep)
            if mask.ndim != 2 or mask.dtype.kind not in "biu":
                raise HistoLensError(
                    "`keep` takes a Detection, an Annotation, or a mask of booleans or labels."
                )
            shape = keep.image_shape if is_detection else mask.shape
            grid = keep.window if is_detection else Window.whole(shape)
            read, has_rois = partial(resampled_mask, mask, grid), bool(mask.any())
        check_rois_fit(shape, slide)
        if not has_rois:
            raise HistoLensError("There are no ROIs, so nothing would keep its quality.")
        return cls(read, grid.downsample, margin)

    def kept(self, window: Window) -> np.ndarray:
        """Which pixels lie in a block that is within the margin. `window` starts at a block."""
        side = _BLOCK * window.downsample
        reach = math.ceil(self.margin / side)
        blocks = window.at(side).padded(reach)
        cells = blocks.at(self.downsample)
        rois = self.read(cells)
        if not rois.any():
            return np.zeros(window.shape, bool)
        # Through sums, so that an ROI of one cell is not missed as sampling would miss it.
        sums, ratio = cv2.integral(rois.view(np.uint8)), side / self.downsample
        above, below = _spans(blocks.top, blocks.bottom, ratio, cells.top, cells.bottom)
        before, after = _spans(blocks.left, blocks.right, ratio, cells.left, cells.right)
        bands = sums[below] - sums[above]
        near = (bands[:, after] > bands[:, before]).view(np.uint8)
        if reach:
            # Two blocks that touch, if only at a corner, have no distance between them.
            beyond = 1 - cv2.dilate(near, np.ones((3, 3), np.uint8))
            gaps = cv2.distanceTransform(beyond, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            near = gaps[reach:-reach, reach:-reach] * side < self.margin
        return _enlarged(near.astype(bool), _BLOCK, window.shape)

    def lossless(self, window: Window, rgb: np.ndarray) -> np.ndarray:
        """The pixels of `window`, with squares of one colour outside, which deflate packs well."""
        if window.downsample > 1:
            return rgb
        result = rgb.copy()
        for part in window.tiles(_STRIP):
            pixels = result[part.slices_in(window)]
            coarse = _enlarged(_means(pixels, _COARSER), _COARSER, part.shape)
            np.copyto(pixels, coarse, where=~self.kept(part)[..., None])
        return result

    def jpeg(self, window: Window, tile: np.ndarray, quality: int) -> bytes:
        """A whole square tile that starts at the corner of `window`."""
        side, is_finest = len(tile), window.downsample == 1
        if window.downsample > _COARSER:
            return encode_tile(tile, quality, compact=True)
        top, left = window.top, window.left
        kept = self.kept(Window(top, left, top + side, left + side, window.downsample))
        if kept.all():
            return encode_tile(tile, quality, compact=True)
        rest = tile
        if is_finest:
            small = _means(tile, _COARSER)
            if not kept.any() and (glass := _plain_colour(small)):
                return _plain_tile(glass, side, quality)
            rest = cv2.resize(small, (side, side), interpolation=cv2.INTER_LINEAR)
        rough = encode_tile(rest, _LOW_QUALITY, compact=True)
        if not kept.any():
            return rough
        # A tile has one quality. What the low one has rounded to 0 costs nothing at the high one.
        mixed = np.where(kept[..., None], tile, decode_jpeg(rough, "A tile"))
        return encode_tile(mixed, quality, compact=True)


def check_rois_fit(shape: tuple[int, ...], slide: Slide) -> None:
    """Refuse ROIs that were made for an image of another `shape`."""
    if tuple(shape) != slide.shape:
        raise HistoLensError(
            f"These ROIs are for an image of {shape[1]:,} × {shape[0]:,} pixels, but "
            f"{slide.name} has {slide.shape[1]:,} × {slide.shape[0]:,}."
        )


def size_report(path: Path, slide: Slide) -> str:
    """How large the reduced slide at `path` is, and whether that gains anything."""
    size = original = path.stat().st_size / 1e6
    if slide.path and slide.path.suffix.lower() not in _IN_SEVERAL_FILES and slide.path.is_file():
        original = slide.path.stat().st_size / 1e6
    larger = (
        f" The original file is smaller, at {original:,.1f} MB, but may show the slide's label."
    )
    return f"{size:,.1f} MB.{larger * (original < size)}"


def _spans(first: int, last: int, ratio: float, start: int, stop: int) -> tuple[Any, Any]:
    """The first cell that each block overlaps, and the one after its last, counted from `start`."""
    edges = np.arange(first, last + 1) * ratio
    starts, stops = (
        ends.clip(start, stop).astype(int) - start
        for ends in (np.floor(edges[:-1]), np.ceil(edges[1:]))
    )
    return starts, stops


def _means(rgb: np.ndarray, side: int) -> np.ndarray:
    below, after = (-size % side for size in rgb.shape[:2])
    whole = cv2.copyMakeBorder(rgb, 0, below, 0, after, cv2.BORDER_REPLICATE | cv2.BORDER_ISOLATED)
    return cv2.resize(whole, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)


def _enlarged(values: np.ndarray, times: int, shape: tuple[int, int]) -> np.ndarray:
    return values.repeat(times, axis=1).repeat(times, axis=0)[: shape[0], : shape[1]]


def _plain_colour(small: np.ndarray) -> tuple[int, ...] | None:
    blocks = _means(small, _BLOCK // _COARSER)
    colour = blocks.mean(axis=(0, 1)).round()
    return tuple(map(int, colour)) if np.abs(blocks - colour).max() <= _PLAIN_LEVELS else None


@lru_cache(256)
def _plain_tile(colour: tuple[int, ...], side: int, quality: int) -> bytes:
    return encode_tile(np.full((side, side, 3), colour, np.uint8), quality, compact=True)
