"""What lies between the light and the tissue: ink, folds, unscanned areas and uneven light."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import IntEnum

import cv2
import numpy as np

from histolens.slides import Slide, Window, checks
from histolens.slides.resampling import halved
from histolens.tissue.density import White
from histolens.tissue.illumination import light_gain
from histolens.tissue.ink_areas import ink_and_folds
from histolens.tissue.ink_network import probabilities
from histolens.tissue.patches import sample_patches
from histolens.tissue.unscanned import black_areas, frame_of
from histolens.tissue.white import estimate_white


class Kind(IntEnum):
    """What a part of an image shows."""

    GLASS, TISSUE, INK, FOLD, UNSCANNED = range(5)


NOT_STAIN = (Kind.INK, Kind.UNSCANNED)
"""These are never measured and never recoloured. A fold is stained tissue, only thicker."""
NOT_CLEAN = (*NOT_STAIN, Kind.FOLD)

OVERVIEW_SIDE = 1024
_MAX_CELLS = 512
_HINT, _HINT_CELLS, _WIDE_INK, _WASH = 0.3, 40, 0.05, 0.3
_SMALL_SIDE = 640
_BLOCK = 2048
_DIM_LEVEL = 170
"""A brighter image cannot be mostly dark background, as fluorescence is."""


@dataclass(frozen=True, eq=False)
class Artefacts:
    """A grid of square cells over the `frame` of an image. Outside it lie unscanned margins."""

    frame: Window
    """At full resolution."""
    cell: float
    """The side of a cell, in full-resolution pixels."""
    kinds: np.ndarray
    """The `Kind` of each cell with an artefact, and 0 elsewhere."""
    gain: np.ndarray | None
    """The factor on each cell's red, green and blue that evens the light, if it is uneven."""
    white: White
    """The colour of glass once the light is even."""

    def share(self, kind: Kind) -> float:
        """How much of the frame is of this kind."""
        return np.count_nonzero(self.kinds == kind) / self.kinds.size

    def covered(self, window: Window, kinds: Collection[Kind]) -> np.ndarray | None:
        """Where `window` is of one of `kinds`, as booleans. None if it is so nowhere."""
        inside = window.clipped(self.frame) if Kind.UNSCANNED in kinds else window
        wanted = np.array([kind in kinds for kind in Kind])
        near = self.kinds[self._cells_near(window).slices]
        any_cell = near.any() and wanted.take(near).any()
        if inside == window and not any_cell:
            return None
        result = np.ones(window.shape, bool)
        if inside.size:
            found = any_cell and self.resampled(wanted.take(self.kinds), inside)
            result[inside.slices_in(window)] = found
        return result

    def resampled(self, mask: np.ndarray, window: Window) -> np.ndarray:
        """A boolean mask of the cells, with smooth outlines, over `window`."""
        return self._interpolated(mask.astype(np.float32), window) > 0.5

    def evenly_lit(self, rgb: np.ndarray, window: Window) -> np.ndarray:
        """The uint8 pixels of `window` as they would be under even light."""
        if self.gain is None or not window.size:
            return rgb
        return cv2.multiply(rgb, self._interpolated(self.gain, window), dtype=cv2.CV_8U)

    def clean(self, rgb: np.ndarray, window: Window) -> np.ndarray:
        """`evenly_lit`, and black under every artefact, so that a fit passes over them."""
        rgb, covered = self.evenly_lit(rgb, window), self.covered(window, NOT_CLEAN)
        return rgb if covered is None else cv2.copyTo(rgb, (~covered).view(np.uint8))

    def _cells_near(self, window: Window) -> Window:
        full = window.at(1)
        top, left = full.top - self.frame.top, full.left - self.frame.left
        moved = Window(top, left, top + full.shape[0], left + full.shape[1]).at(self.cell).padded(2)
        return moved.clipped(replace(Window.whole(self.kinds.shape), downsample=self.cell))

    def _interpolated(self, plane: np.ndarray, window: Window) -> np.ndarray:
        """A value never depends on the window asked for, so tiles join without seams."""

        def places(start: int, stop: int, origin: int) -> np.ndarray:
            cells = ((np.arange(start, stop) + 0.5) * window.downsample - origin) / self.cell - 0.5
            return (np.round(cells * 32) / 32).astype(np.float32)

        result = np.empty(window.shape + plane.shape[2:], np.float32)
        for block in window.tiles(_BLOCK):
            across, down = np.meshgrid(
                places(block.left, block.right, self.frame.left),
                places(block.top, block.bottom, self.frame.top),
            )
            result[block.slices_in(window)] = cv2.remap(
                plane, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
        return result


def find_artefacts(slide: Slide) -> Artefacts:
    """The artefacts of a field or a slide. They are found once for each open image."""
    return slide.derived(_find)


def survey_window(slide: Slide) -> Window:
    """All of a field at full resolution, or the overview of a slide."""
    return slide.window() if slide.is_field else slide.overview(OVERVIEW_SIDE)


def _find(slide: Slide) -> Artefacts:
    window = survey_window(slide)
    whole = slide.read(window)
    frame = frame_of(whole)
    rgb = whole[frame.slices]
    is_overview = not slide.is_field or _lies_on_glass(rgb)
    fine = max(math.ceil(max(frame.shape) / _MAX_CELLS), 2)
    # Coarse cells are quicker, and show all but thin pen. A hint of that earns a closer look.
    coarse, is_small = fine if is_overview else max(fine, 4), max(frame.shape) <= _SMALL_SIDE
    side, (kinds, gain, white, hint) = coarse, _look(slide.name, rgb, coarse, is_overview)
    if fine < coarse and hint > _HINT_CELLS and (is_small or np.mean(kinds > 0) < _WIDE_INK):
        closer = _look(slide.name, rgb, fine, is_overview)
        if np.mean(inked := kinds == Kind.INK) > _WASH:  # Too wide to be seen whole on fine cells.
            closer[0][cv2.resize(inked.view(np.uint8), closer[0].shape[::-1]) > 0] = Kind.INK
        if is_small or np.mean(closer[0] == Kind.INK) > np.mean(kinds > 0):
            side, (kinds, gain, white, _) = fine, closer
    scale = window.downsample
    full = Window(frame.top, frame.left, frame.bottom, frame.right, scale).at(1)
    return Artefacts(full.clipped(slide.window()), side * scale, kinds, gain, white)


def _look(
    name: str, rgb: np.ndarray, side: int, is_overview: bool
) -> tuple[np.ndarray, np.ndarray | None, White, int]:
    """On cells of `side` pixels: their kinds, the gain, white, and how many cells hint at ink."""
    cells = _shrunk(rgb, side)
    if max(cv2.mean(cells)) < _DIM_LEVEL:
        checks.check_brightfield(name, cells)
    black = black_areas(cells)
    gain = light_gain(cells, ~black)
    if gain is None:
        white = estimate_white(halved(sample_patches(rgb)))
    else:
        cells = cv2.multiply(cells, gain, dtype=cv2.CV_8U)
        white = estimate_white(cells * ~black[..., None])
    under_white = cv2.transform(cells, np.diag(255 / np.array(white)))
    under_white[black] = 255
    chances = probabilities(under_white)
    ink, folds = ink_and_folds(under_white, chances[0], chances[1], is_overview)
    kinds = np.zeros(black.shape, np.uint8)
    kinds[folds], kinds[ink], kinds[black] = Kind.FOLD, Kind.INK, Kind.UNSCANNED
    return kinds, gain, white, int(np.count_nonzero(chances[0] + 0.5 * chances[1] > _HINT))


def _lies_on_glass(rgb: np.ndarray) -> bool:
    """Whether most of the border is bright, as around a whole section."""
    border = np.concatenate([rgb[0, ::4], rgb[-1, ::4], rgb[::4, 0], rgb[::4, -1]])
    return bool(np.mean(cv2.inRange(border[None], (215,) * 3, (255,) * 3) > 0) > 0.6)


def _shrunk(rgb: np.ndarray, side: int) -> np.ndarray:
    """The means of squares of `side` pixels. What is left over at two edges is dropped."""
    rows, columns = (max(size // side, 1) for size in rgb.shape[:2])
    whole_cells = rgb[: rows * side, : columns * side]
    while side % 2 == 0 and min(whole_cells.shape[:2]) >= side:  # OpenCV's quickest way
        whole_cells, side = halved(whole_cells), side // 2
    return cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA)
