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
from histolens.tissue.ink_network import ink_and_fold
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
_SURE = {Kind.INK: 0.8, Kind.FOLD: 0.85}
_LEAST_CELLS = {Kind.INK: 100, Kind.FOLD: 200}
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
    longest = max(frame.shape)
    side = max(math.ceil(longest / _MAX_CELLS), 4 if slide.is_field and longest > 640 else 2)
    cells = _shrunk(rgb, side)
    if max(cv2.mean(cells)) < _DIM_LEVEL:
        checks.check_brightfield(slide.name, cells)
    black = black_areas(cells)
    gain = light_gain(cells, ~black)
    if gain is None:
        white = estimate_white(halved(sample_patches(rgb)))
    else:
        cells = cv2.multiply(cells, gain, dtype=cv2.CV_8U)
        white = estimate_white(cells * ~black[..., None])
    under_white = cv2.transform(cells, np.diag(255 / np.array(white)))
    under_white[black] = 255
    kinds = _kinds(*ink_and_fold(under_white))
    kinds[black] = Kind.UNSCANNED
    scale = window.downsample
    full = Window(frame.top, frame.left, frame.bottom, frame.right, scale).at(1)
    return Artefacts(full.clipped(slide.window()), side * scale, kinds, gain, white)


def _shrunk(rgb: np.ndarray, side: int) -> np.ndarray:
    """The means of squares of `side` pixels. What is left over at two edges is dropped."""
    rows, columns = (max(size // side, 1) for size in rgb.shape[:2])
    whole_cells = rgb[: rows * side, : columns * side]
    while side % 2 == 0 and min(whole_cells.shape[:2]) >= side:  # OpenCV's quickest way
        whole_cells, side = halved(whole_cells), side // 2
    return cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA)


def _kinds(ink: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Each likely area that is sure on the whole, with its rim, as the likelier of the two kinds.

    The dots of a dotted line count together. Stray dark nuclei are too few.
    """
    either = ink + fold
    if either.max() < _SURE[Kind.INK]:
        return np.zeros(ink.shape, np.uint8)
    areas = cv2.connectedComponents((either > 0.5).view(np.uint8))[1]
    sizes, inks, folds = (
        np.bincount(areas.ravel(), each) for each in (None, ink.ravel(), fold.ravel())
    )
    kinds = np.where(inks > folds, Kind.INK, Kind.FOLD).astype(np.uint8)
    chances = (inks + folds) / np.maximum(sizes, 1)
    for kind, sure in _SURE.items():
        kinds[(kinds == kind) & (chances < sure)] = 0
    kinds[(kinds == Kind.FOLD) & (sizes < _LEAST_CELLS[Kind.FOLD])] = kinds[0] = 0
    if sizes[kinds == Kind.INK].sum() < _LEAST_CELLS[Kind.INK]:
        kinds[kinds == Kind.INK] = 0
    return cv2.dilate(kinds.take(areas), None)
