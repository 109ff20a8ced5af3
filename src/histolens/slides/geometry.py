"""Rectangles of pixels at any resolution of a slide, and masks carried between resolutions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Window:
    """Rows `top:bottom` and columns `left:right` of a slide shrunk by `downsample`.

    Cell (i, j) of that shrunken slide covers the full-resolution pixels from
    (i, j)·downsample up to (i + 1, j + 1)·downsample.

    >>> window = Window(10, 20, 30, 60, downsample=4)
    >>> window.shape, window.at(1)
    ((20, 40), Window(top=40, left=80, bottom=120, right=240, downsample=1))
    """

    top: int
    left: int
    bottom: int
    right: int
    downsample: float = 1.0

    @classmethod
    def whole(cls, shape: tuple[int, ...], downsample: float = 1.0) -> "Window":
        """All of an image whose full-resolution size is `shape`."""
        return cls(0, 0, shape[0], shape[1]).at(downsample)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, slice]:
        """Index into the whole slide at this downsample."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """Index into the array of `outer`, which contains this window at the same downsample."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def at(self, downsample: float) -> "Window":
        """The smallest window at another downsample that covers this one."""
        ratio = self.downsample / downsample
        return Window(
            math.floor(self.top * ratio + _ROUNDING),
            math.floor(self.left * ratio + _ROUNDING),
            math.ceil(self.bottom * ratio - _ROUNDING),
            math.ceil(self.right * ratio - _ROUNDING),
            downsample,
        )

    def padded(self, cells: int) -> "Window":
        """This window, grown on every side."""
        return Window(
            self.top - cells,
            self.left - cells,
            self.bottom + cells,
            self.right + cells,
            self.downsample,
        )

    def clipped(self, other: "Window") -> "Window":
        """The part that lies in `other`. Its size is 0 if there is none."""
        bounds = other.at(self.downsample)
        top, left = max(self.top, bounds.top), max(self.left, bounds.left)
        bottom, right = min(self.bottom, bounds.bottom), min(self.right, bounds.right)
        return Window(top, left, max(bottom, top), max(right, left), self.downsample)

    def tiles(self, side: int) -> Iterator["Window"]:
        """The parts of this window in each tile of a grid that starts at the slide's corner."""
        for top in range(self.top // side * side, self.bottom, side):
            for left in range(self.left // side * side, self.right, side):
                tile = replace(self, top=top, left=left, bottom=top + side, right=left + side)
                yield tile.clipped(self)


def cells_under(window: Window, downsample: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of another grid that lie under the centres of `window`'s."""
    ratio = window.downsample / downsample
    rows, columns = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
    return np.floor((rows + 0.5) * ratio).astype(int), np.floor((columns + 0.5) * ratio).astype(int)


def resampled_mask(mask: np.ndarray, source: Window, target: Window) -> np.ndarray:
    """`mask`, which covers `source`, on the cells of `target`. It is false outside `source`."""
    return resampled_labels(mask, source, target).astype(bool, copy=False)


def resampled_labels(labels: np.ndarray, source: Window, target: Window) -> np.ndarray:
    """`labels`, which cover `source`, on the cells of `target`. They are 0 outside `source`."""
    rows, columns = cells_under(target, source.downsample)
    rows, columns = rows - source.top, columns - source.left
    down = slice(*np.searchsorted(rows, [0, labels.shape[0]]))
    across = slice(*np.searchsorted(columns, [0, labels.shape[1]]))
    result = np.zeros(target.shape, labels.dtype)
    result[down, across] = pick(labels, rows[down], columns[across])
    return result


def pick(plane: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The values at the crossings of ascending `rows` and `columns`."""
    if not len(rows) or not len(columns):
        return np.zeros((len(rows), len(columns)), plane.dtype)
    band = plane[rows, columns[0] : columns[-1] + 1]
    if band.shape[1] == len(columns) and (np.diff(columns) == 1).all():
        return band
    return band.take(columns - columns[0], axis=1)
