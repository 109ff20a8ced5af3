"""Covering the tissue of a slide with windows, so that no time is spent on bare glass."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from histolens.common.progress import Progress, no_progress
from histolens.common.threads import thread_map
from histolens.rois.detector_input import DetectorInput
from histolens.rois.map_grids import bounds_of, enclosing, even_parts
from histolens.slides import Slide, Window
from histolens.slides.geometry import resampled_mask
from histolens.tissue import Kind, map_tissue

_STEP = 64
"""Glass is skipped in squares of this many of the detector's pixels."""
_BLOCK_HALOS = 18
"""A block is so many halos wide. A wider one would waste less, but not fit a processor's cache."""
_RIM, _SPOT_ROOM = 3, 12
"""In cells of the tissue map."""


def measured(
    measure: Callable[[Window], np.ndarray],
    planes: int,
    halo: int,
    detector_input: DetectorInput,
    window: Window,
    progress: Progress = no_progress,
) -> np.ndarray:
    """A local `measure` (planes, rows, columns) of `window`, block by block on all cores.

    It looks `halo` cells around. On a slide, one spot of bare glass stands for all the rest.
    """
    slide, steps = detector_input.slide, window.at(detector_input.scale * _STEP)
    margin = halo * window.downsample / steps.downsample
    side = round(_BLOCK_HALOS * margin)
    is_used = np.ones(steps.shape, bool) if slide.is_field else touching(slide, steps)
    if is_used.all():
        parts = list(even_parts(steps, side))
    else:
        parts = covering(is_used, steps, math.ceil(margin), side)
    # A window may reach past the edge of the image.
    bounds = enclosing([window, slide.window(window.downsample)])

    def of_block(part: Window) -> tuple[Window, np.ndarray]:
        block = part.at(window.downsample).clipped(window)
        padded = block.padded(halo).clipped(bounds)
        return block, measure(padded)[:, *block.slices_in(padded)]

    found = np.empty((planes, *window.shape), np.float32)
    for done, (block, values) in enumerate(thread_map(of_block, parts), 1):
        found[:, *block.slices_in(window)] = values
        progress(done / len(parts), "Measuring the tissue")
    if not is_used.all():
        spot = slide.derived(_bare_spot).at(steps.downsample).at(window.downsample)
        of_glass = np.median(measure(spot), axis=(1, 2), keepdims=True)
        np.copyto(found, of_glass, where=~resampled_mask(is_used, steps, window))
    return found


def touching(slide: Slide, window: Window) -> np.ndarray:
    """Boolean: which cells of `window` touch anything but bare glass."""
    return touched(slide.derived(_off_glass), map_tissue(slide).cells, window)


def touched(mask: np.ndarray, grid: Window, window: Window) -> np.ndarray:
    """Boolean: which cells of `window` touch a boolean `mask` over all of the image's `grid`."""
    part = window.at(grid.downsample).clipped(grid)
    if not part.size:
        return np.zeros(window.shape, bool)
    found = mask[part.slices]
    for axis, (start, stop, first) in enumerate(
        ((window.top, window.bottom, part.top), (window.left, window.right, part.left))
    ):
        edges = np.arange(start, stop + 1) * (window.downsample / grid.downsample) - first
        low, high = np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int)
        counts = np.insert(found.cumsum(axis, np.int32), 0, 0, axis)
        found = counts.take(high, axis, mode="clip") > counts.take(low, axis, mode="clip")
    return np.ascontiguousarray(found)


def covering(wanted: np.ndarray, window: Window, margin: int, side: int) -> list[Window]:
    """Windows that hold all that is `wanted` in `window`, do not overlap, and are at most `side`.

    Work on a window costs its area with a `margin` around it, so they are cut where that saves any.

    >>> wanted = np.zeros((9, 40), bool)
    >>> wanted[2:4, 1:5] = wanted[5:7, 30:33] = True
    >>> [part.shape for part in covering(wanted, Window(0, 0, 9, 40), 1, 100)]
    [(2, 4), (2, 3)]
    >>> [part.shape for part in covering(wanted, Window(0, 0, 9, 40), 30, 100)]
    [(5, 32)]
    """
    found, waiting = [], [window]
    while waiting:
        part = waiting.pop()
        if not (part := bounds_of(wanted[part.slices_in(window)].view(np.uint8), part)).size:
            continue
        halves = _best_halves(wanted[part.slices_in(window)], part, margin, side)
        if halves:
            waiting += halves
        else:
            found.append(part)
    return found


def _best_halves(wanted: np.ndarray, part: Window, margin: int, side: int) -> list[Window]:
    """The two sides of the cheapest cut, or none if `part` is best left whole."""
    is_small = max(part.shape) <= side
    lowest, halves = 0.9 * part.padded(margin).size if is_small else math.inf, []
    for mask, start, stop in (wanted, "top", "bottom"), (wanted.T, "left", "right"):
        if len(mask) > (1 if is_small else side):
            costs = _costs(mask, margin, side)[:-1] + _costs(mask[::-1], margin, side)[-2::-1]
            # Among equal cuts, the middle one leaves no sliver.
            costs += np.abs(np.linspace(-0.1, 0.1, len(costs)))
            if costs.min() < lowest:
                lowest, cut = costs.min(), getattr(part, start) + int(costs.argmin()) + 1
                halves = [replace(part, **{edge: cut}) for edge in (start, stop)]
    return halves


def _costs(mask: np.ndarray, margin: int, side: int) -> np.ndarray:
    """For each row, the cost of tiling the bounds of what is true down to that row."""
    has_any, width = mask.any(axis=1), mask.shape[1]
    left = np.minimum.accumulate(np.where(has_any, mask.argmax(axis=1), width))
    right = np.maximum.accumulate(np.where(has_any, width - mask[:, ::-1].argmax(axis=1), 0))
    sides = np.array([np.maximum.accumulate(has_any * np.arange(1, len(mask) + 1)), right - left])
    return (sides + 2 * margin * np.ceil(sides / side)).prod(axis=0)


def _off_glass(slide: Slide) -> np.ndarray:
    """With a rim, since the tissue map is too coarse for the faint edge of a section."""
    tissue = map_tissue(slide)
    return cv2.dilate(tissue.labels_in(tissue.cells), None, iterations=_RIM) != Kind.GLASS


def _bare_spot(slide: Slide) -> Window:
    """A cell of the tissue map with glass all around, not far from the tissue."""
    room = cv2.distanceTransform((~slide.derived(_off_glass)).view(np.uint8), cv2.DIST_C, 3)
    places = np.argwhere(room == min(room.max(), _SPOT_ROOM))
    top, left = places[len(places) // 2].tolist()
    return Window(top, left, top + 1, left + 1, map_tissue(slide).cells.downsample)
