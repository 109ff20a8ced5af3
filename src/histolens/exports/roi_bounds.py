"""Choosing one ROI for a figure."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from histolens.annotations.exchange.roi_grid import Rois
from histolens.annotations.labels.runs import Runs
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress
from histolens.slides import Window

_SURROUNDINGS = 0.1
_LEAST_SIDE = 256
"""Pixels. A speck is shown in its tissue."""
_MOST_ELONGATION = 2


def rois_by_size(rois: Any, progress: Progress = no_progress) -> list[Window]:
    """A full-resolution frame for each ROI of a mask, `Detection` or `Annotation`, largest first.

    >>> mask = np.zeros((2000, 2000), bool)
    >>> mask[:10, :10] = mask[500:1500, 700:1500] = True
    >>> rois_by_size(mask)[0]
    Window(top=400, left=600, bottom=1600, right=1600, downsample=1.0)
    """
    grid = Rois.of(rois)
    found = [(piece.area, _framed(piece, grid)) for piece in _pieces(grid, progress)]
    return [frame for _, frame in sorted(found, key=lambda each: -each[0])]


def roi_near(rois: Any, row: float, column: float, progress: Progress = no_progress) -> Window:
    """The frame around the ROI that is at a full-resolution point, or else nearest to it.

    >>> mask = np.zeros((2000, 2000), bool)
    >>> mask[:10, :10] = mask[500:1500, 700:1500] = True
    >>> roi_near(mask, 100, 100).shape
    (256, 256)
    """
    grid = Rois.of(rois)
    row, column = row // grid.downsample, column // grid.downsample

    def distance(piece: Runs) -> float:
        starts, stops = piece.columns
        return np.hypot(piece.rows - row, np.clip(column, starts, stops - 1) - column).min()

    if (nearest := min(_pieces(grid, progress), key=distance, default=None)) is None:
        raise HistoLensError("There are no ROIs yet. Detect, draw or import some.")
    return _framed(nearest, grid)


def _pieces(grid: Rois, progress: Progress) -> Iterator[Runs]:
    for of_class in grid.by_class():
        for runs in filter(len, of_class.batches(progress)):
            yield from runs.pieces()


def _framed(piece: Runs, grid: Rois) -> Window:
    roi = piece.bounds(grid.downsample).at(1.0)
    sides = np.add(roi.shape, 2 * round(_SURROUNDINGS * max(roi.shape)))
    sides = sides.clip(max(_LEAST_SIDE, sides.max() // _MOST_ELONGATION), None).clip(1, grid.shape)
    centre = np.array([roi.top + roi.bottom, roi.left + roi.right])
    corner = ((centre - sides) // 2).clip(0, grid.shape - sides)
    return Window(*corner.tolist(), *(corner + sides).tolist())
