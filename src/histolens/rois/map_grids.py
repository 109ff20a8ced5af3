"""The grids that a detector works on, and moving arrays between grids."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from histolens.slides import Window

CELL = 4
"""Maps and regions have one value for this many of the detector's pixels, each way."""
PATCH = 8
"""Likewise for the features of the learned map."""


def regrid(values: np.ndarray, source: Window, target: Window) -> np.ndarray:
    """A map over `source` on the cells of `target`, as float32. Its edges continue outwards."""
    values, source = _near(values, source, target)
    values = values.astype(np.float32, copy=False)
    ratio = target.downsample / source.downsample
    box = max(round(ratio), 1)
    if box > 1:
        values = cv2.blur(values, (box, box), borderType=cv2.BORDER_REPLICATE)
    # An even box has its centre half a cell before the one that it is stored in.
    shift = 0.5 * (box % 2)
    to_source = [
        (ratio, 0, (target.left + 0.5) * ratio - shift - source.left),
        (0, ratio, (target.top + 0.5) * ratio - shift - source.top),
    ]
    return cv2.warpAffine(
        values,
        np.array(to_source),
        target.shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def regrid_planes(planes: Iterable[np.ndarray], source: Window, target: Window) -> np.ndarray:
    """`regrid` for each of several maps, as (count, rows, columns)."""
    return np.array([regrid(plane, source, target) for plane in planes])


def present_labels(labels: np.ndarray) -> list[int]:
    """The values above 0 in a uint8 array."""
    return (np.flatnonzero(cv2.calcHist([labels], [0], None, [255], [1, 256])) + 1).tolist()


def interpolated_labels(
    labels: np.ndarray, firmness: np.ndarray, source: Window, target: Window
) -> np.ndarray:
    """Labels above 0 on another grid. A border lies nearer to the cell that is less firm."""
    first, *others = present_labels(labels)
    found = np.full(target.shape, first, np.uint8)
    highest = regrid(firmness * (labels == first), source, target) if others else 0
    for number in others:
        values = regrid(firmness * (labels == number), source, target)
        np.maximum(found, (values > highest).view(np.uint8) * np.uint8(number), out=found)
        highest = np.maximum(highest, values, out=values)
    return found


def aligned(window: Window, step: int) -> Window:
    """The smallest window around this one whose edges are multiples of `step`."""
    return window.at(window.downsample * step).at(window.downsample)


def enclosing(windows: Sequence[Window]) -> Window:
    """The smallest window around some that share a grid."""
    return Window(
        min(window.top for window in windows),
        min(window.left for window in windows),
        max(window.bottom for window in windows),
        max(window.right for window in windows),
        windows[0].downsample,
    )


def even_parts(window: Window, side: int) -> Iterator[Window]:
    """Parts of about equal size, whose sides are at most `side`."""
    rows, columns = (
        np.linspace(start, stop, math.ceil((stop - start) / side) + 1).astype(int).tolist()
        for start, stop in ((window.top, window.bottom), (window.left, window.right))
    )
    for top, bottom in pairwise(rows):
        for left, right in pairwise(columns):
            yield Window(top, left, bottom, right, window.downsample)


def bounds_of(mask_or_points: np.ndarray, window: Window) -> Window:
    """The bounds of what is true in a mask of `window`, or of an OpenCV outline in it."""
    left, top, width, height = cv2.boundingRect(mask_or_points)
    top, left = top + window.top, left + window.left
    return Window(top, left, top + height, left + width, window.downsample)


def mirrored(pixels: np.ndarray, inside: Window, window: Window) -> np.ndarray:
    """The pixels of `inside`, mirrored at its edges to fill the larger `window`."""
    before = inside.top - window.top, inside.left - window.left
    after = window.bottom - inside.bottom, window.right - inside.right
    return cv2.copyMakeBorder(pixels, before[0], after[0], before[1], after[1], cv2.BORDER_REFLECT)


def coarsened(window: Window, most_cells: int) -> Window:
    """`window`, on a grid that is halved until it has at most `most_cells`."""
    while window.size > most_cells:
        window = window.at(window.downsample * 2)
    return window


def doubled(values: np.ndarray) -> np.ndarray:
    """Twice the rows and columns, interpolated."""
    return cv2.resize(values, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)


def blurred(values: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    """A Gaussian blur that reaches 2.5 σ."""
    side = 2 * math.ceil(2.5 * sigma) + 1
    return cv2.GaussianBlur(values, (side, side), sigma, out, borderType=cv2.BORDER_REFLECT)


def _near(values: np.ndarray, source: Window, target: Window) -> tuple[np.ndarray, Window]:
    """Only the part of a map that `target` draws on."""
    part = target.at(source.downsample).padded(2).clipped(source)
    return (values[part.slices_in(source)], part) if part.size else (values, source)
