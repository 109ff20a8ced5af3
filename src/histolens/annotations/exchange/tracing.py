"""From pixels to valid polygons that follow the pixels' edges exactly.

Contour tracers such as OpenCV's pass through pixel centres, which loses thin lines and makes
rings that touch themselves.
"""

from array import array
from dataclasses import replace

import numpy as np

from histolens.annotations.exchange.polygons import Polygons
from histolens.annotations.labels.runs import COLUMN_BITS, ROW, Runs, connected, offsets

_ROW_BITS = 62 - COLUMN_BITS


def trace(runs: Runs) -> Polygons:
    """A region for each set of cells that touch, if only at a corner, in reading order.

    A valid polygon has a connected interior, so cells that touch only at a corner are separate
    polygons of one region.
    """
    if not len(runs):
        nothing = np.zeros(1, np.int64)
        return Polygons(np.empty((0, 2)), nothing, nothing, nothing)
    _, polygon_of_run = runs.components(diagonal=False)
    tails, heads, run_of_side = _vertical_sides(runs)
    following, touching = _link_sides(tails, heads, polygon_of_run[run_of_side])
    _, region_of_polygon = connected(polygon_of_run.max() + 1, *touching)
    ring_count, ring_of_side = connected(len(following), np.arange(len(following)), following)

    # The first side of a polygon in reading order is on its outer ring, which thus comes first.
    first_sides = np.empty(ring_count, np.int64)
    first_sides[ring_of_side[::-1]] = np.arange(len(following))[::-1]
    polygon_of_ring = polygon_of_run[run_of_side[first_sides]]
    order = np.lexsort((polygon_of_ring, region_of_polygon[polygon_of_ring]))
    sides = _walk(following, first_sides[order])

    corners = np.column_stack([tails[sides], heads[sides]]).ravel()
    rings = offsets(2 * np.bincount(ring_of_side)[order])
    corners = np.insert(corners, rings[1:], corners[rings[:-1]])
    vertices = np.empty((len(corners), 2))
    vertices[:, 0], vertices[:, 1] = corners & (ROW - 1), corners >> COLUMN_BITS
    return Polygons(
        vertices,
        rings + np.arange(len(rings)),
        np.append(np.flatnonzero(np.diff(polygon_of_ring[order], prepend=-1)), ring_count),
        offsets(np.bincount(region_of_polygon)),
    )


def trace_labels(labels: np.ndarray) -> tuple[Polygons, np.ndarray]:
    """The regions of each label other than zero, and the label of each region."""
    height = len(labels)
    padded = np.pad(labels, ((0, 0), (1, 1)))
    rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
    values = padded[rows, columns + 1]
    begins = np.flatnonzero(values)
    kinds, kind_of_run = np.unique(values[begins], return_inverse=True)

    # Each label moves to rows of its own, so that one pass traces thousands of labels.
    rows = rows[begins] + kind_of_run * (height + 1)
    apart = Runs(rows * ROW + columns[begins], rows * ROW + columns[begins + 1])
    polygons = trace(Runs.union([apart]))
    kind, y = np.divmod(polygons.vertices[:, 1].astype(np.int64), height + 1)
    vertices = np.column_stack([polygons.vertices[:, 0], y])
    return replace(polygons, vertices=vertices), kinds[kind[polygons.first_vertices[:-1]]]


def _vertical_sides(runs: Runs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tail and head of each straight vertical side, and its top run, in reading order.

    Left sides lead up and right sides down, which gives the winding that GeoJSON asks for.
    """
    ends = np.column_stack([runs.starts, runs.stops]).ravel()
    is_right = np.arange(len(ends)) & 1
    columns = ends & (ROW - 1)
    down_columns = (columns * 2 + is_right) << _ROW_BITS | ends >> COLUMN_BITS
    order = np.argsort(down_columns)
    firsts = np.flatnonzero(np.diff(down_columns[order], prepend=-2) != 1)
    heights = np.zeros(len(ends), np.int64)
    heights[order[firsts]] = np.diff(firsts, append=len(ends))

    top_ends = np.flatnonzero(heights)
    tops = ends[top_ends]
    bottoms = tops + heights[top_ends] * ROW
    down = (top_ends & 1).astype(bool)
    return np.where(down, tops, bottoms), np.where(down, bottoms, tops), top_ends >> 1


def _link_sides(
    tails: np.ndarray, heads: np.ndarray, polygon_of_side: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The side that follows each side, and the pairs of polygons that touch at a corner.

    Each horizontal side joins a head to a tail, and none overlap, so the nth head in reading
    order leads to the nth tail. Only where cells touch diagonally are two heads, or two tails,
    in one place. There a ring turns round its own cell if the cells are of two polygons, and
    round the gap if they are of one. Either way no ring touches itself.
    """
    is_right = heads > tails
    ordered, touching = [], []
    for corners in (heads, tails):
        # A right side's cell lies to its left, and so does the top or bottom of that cell.
        order = np.argsort(corners * 2 + ~is_right)
        shared = np.flatnonzero(np.diff(corners[order]) == 0)
        pairs = polygon_of_side[np.stack([order[shared], order[shared + 1]])]
        swap = shared[pairs[0] == pairs[1]]
        order[swap], order[swap + 1] = order[swap + 1], order[swap]
        ordered.append(order)
        touching.append(pairs)
    following = np.empty(len(heads), np.int64)
    following[ordered[0]] = ordered[1]
    first, second = np.hstack(touching)
    return following, (first, second)


def _walk(following: np.ndarray, first_sides: np.ndarray) -> np.ndarray:
    """All sides, ring after ring."""
    after, sides = following.data, array("q")
    for first in first_sides.tolist():
        side = first
        sides.append(side)
        while (side := after[side]) != first:
            sides.append(side)
    return np.frombuffer(sides, np.int64)
