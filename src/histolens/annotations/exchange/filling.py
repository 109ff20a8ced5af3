"""From polygons to pixels: a cell is inside if its centre is.

OpenCV and Pillow also fill the cells that an outline touches, so a mask would grow with each trip.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from histolens.annotations.exchange.polygons import Polygons
from histolens.annotations.labels.runs import COLUMN_BITS, ROW, Runs, ranges
from histolens.common.errors import HistoLensError
from histolens.slides.geometry import Window

MAX_CROSSINGS = 500_000_000
"""How often outlines may cross the rows of pixels: five million cells of 50 rows each."""

_BAND_CROSSINGS = 1 << 20
_BAND_ROW_BITS = 12
_BAND_BITS = _BAND_ROW_BITS + COLUMN_BITS


def fill(polygons: Polygons, window: Window) -> Runs:
    """The cells of `window` that lie in any of the polygons."""
    x, y = polygons.vertices.T
    rows = np.ceil(y / window.downsample - 0.5).clip(window.top, window.bottom).astype(np.int32)
    crosses = rows[:-1] != rows[1:]
    crosses[polygons.rings[1:-1] - 1] = False
    edges = np.flatnonzero(crosses)
    polygon = np.searchsorted(polygons.rings[polygons.parts], edges, side="right")
    tops = np.minimum(rows[edges], rows[edges + 1])
    bottoms = np.maximum(rows[edges], rows[edges + 1])

    def fill_band(top: int, bottom: int) -> Runs:
        active = np.flatnonzero((tops < bottom) & (bottoms > top))
        first = np.maximum(tops[active], top)
        counts = np.minimum(bottoms[active], bottom) - first
        row = ranges(first, counts)
        edge = np.repeat(edges[active], counts)
        along = ((row + 0.5) * window.downsample - y[edge]) / (y[edge + 1] - y[edge])
        crossing = (x[edge] + along * (x[edge + 1] - x[edge])) / window.downsample
        column = np.ceil(crossing - 0.5).clip(window.left, window.right).astype(np.int64)

        # Along one row, a polygon's crossings lead in and out by turns.
        owner = np.repeat(polygon[active] << _BAND_BITS, counts)
        turns = np.sort(owner + (row - top) * ROW + column)
        starts, stops = ((turns & ((1 << _BAND_BITS) - 1)) + top * ROW).reshape(-1, 2).T
        return Runs.union([Runs(starts, stops).select(starts < stops)])

    return Runs.union(fill_band(*band) for band in _bands(tops, bottoms, window))


def _bands(tops: np.ndarray, bottoms: np.ndarray, window: Window) -> Iterator[tuple[int, int]]:
    """Bands of rows, each with few enough crossings to hold at once."""
    size = window.shape[0] + 1
    begun, ended = (np.bincount(rows - window.top, minlength=size) for rows in (tops, bottoms))
    crossings = np.cumsum(np.cumsum(begun - ended))
    if crossings[-1] > MAX_CROSSINGS:
        raise HistoLensError(
            f"These outlines are too intricate to fill: they cross the rows of the image "
            f"{crossings[-1]:,} times, and the limit is {MAX_CROSSINGS:,}."
        )
    band = crossings // _BAND_CROSSINGS + (np.arange(size) >> _BAND_ROW_BITS)
    cuts = np.append(np.flatnonzero(np.diff(band, prepend=-1)), size) + window.top
    return pairwise(cuts.tolist())
