"""A mask of any size as horizontal runs, so that its cost follows its outline, not its area."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from histolens.slides.geometry import Window

COLUMN_BITS = 24
ROW = 1 << COLUMN_BITS
"""A position is `row * ROW + column`, so positions sort in reading order."""


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each start and count, joined."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of a series of parts begins, followed by where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def connected(count: int, first: np.ndarray, second: np.ndarray) -> tuple[int, np.ndarray]:
    """Connected components of `count` items, with a link from each `first` to its `second`.

    Returns their number and the component of each item, numbered in order of their first items.
    """
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return csgraph.connected_components(links, directed=False)


@dataclass(frozen=True)
class Runs:
    """The cells from each start up to its stop. Runs are in order, and never touch in a row."""

    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of_mask(cls, mask: np.ndarray, top: int = 0, left: int = 0) -> "Runs":
        """The true cells of a boolean mask whose first cell is at `top`, `left`."""
        changes = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
        rows, columns = np.divmod(changes, mask.shape[1] + 1)
        positions = (rows + top) * ROW + columns + left
        return cls(positions[::2], positions[1::2])

    @classmethod
    def of_tiles(cls, tiles: Iterable[tuple[Window, np.ndarray]]) -> "Runs":
        """The true cells of many tiles, joined across their seams."""
        return cls.union(cls.of_mask(mask, window.top, window.left) for window, mask in tiles)

    @classmethod
    def union(cls, parts: Iterable["Runs"]) -> "Runs":
        """The cells in any part. Here the runs of a part may overlap or be out of order."""
        none = np.empty(0, np.int64)
        parts = [cls(none, none), *parts]
        starts = np.sort(np.concatenate([part.starts for part in parts]))
        stops = np.sort(np.concatenate([part.stops for part in parts]))
        gaps = np.flatnonzero(starts[1:] > stops[:-1])
        return cls(np.append(starts[:1], starts[gaps + 1]), np.append(stops[gaps], stops[-1:]))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def area(self) -> int:
        """The number of cells."""
        return int((self.stops - self.starts).sum())

    @property
    def rows(self) -> np.ndarray:
        """The row of each run."""
        return self.starts >> COLUMN_BITS

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The first column of each run, and the one after its last."""
        return self.starts & (ROW - 1), self.stops & (ROW - 1)

    def bounds(self, downsample: float) -> Window:
        """The smallest window that holds these cells, of which there must be some."""
        (starts, stops), rows = self.columns, self.rows
        top, left, bottom, right = map(int, (rows[0], starts.min(), rows[-1] + 1, stops.max()))
        return Window(top, left, bottom, right, downsample)

    def select(self, wanted: np.ndarray) -> "Runs":
        """The runs for which `wanted` is true."""
        return Runs(self.starts[wanted], self.stops[wanted])

    def components(self, *, diagonal: bool) -> tuple[int, np.ndarray]:
        """The number of connected pieces, and the piece of each run, in reading order."""
        first = np.searchsorted(self.stops, self.starts + ROW - diagonal, side="right")
        counts = np.searchsorted(self.starts, self.stops + ROW + diagonal) - first
        return connected(len(self), np.repeat(np.arange(len(self)), counts), ranges(first, counts))

    def pieces(self) -> list["Runs"]:
        """The cells that touch, if only at a corner, in reading order."""
        _, piece = self.components(diagonal=True)
        members = np.split(np.argsort(piece, kind="stable"), np.bincount(piece).cumsum())
        return [self.select(own) for own in members[:-1]]

    def within(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Which runs reach into `window`, and their start and stop in its flattened array."""
        height, width = window.shape
        edges = np.arange(window.top, window.bottom) * ROW + window.left
        first = np.searchsorted(self.stops, edges, side="right")
        counts = np.maximum(np.searchsorted(self.starts, edges + width) - first, 0)
        inside = ranges(first, counts)
        rows = np.repeat(np.arange(height), counts)
        cuts = np.column_stack([self.starts[inside], self.stops[inside]]) - edges[rows, None]
        return inside, cuts.clip(0, width) + rows[:, None] * width

    def mask(self, window: Window) -> np.ndarray:
        """Which cells of `window` lie in a run."""
        lengths = np.diff(self.within(window)[1].ravel(), prepend=0, append=window.size)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(window.shape)

    def tiles(self, within: Window, side: int) -> Iterator[Window]:
        """Those of `within.tiles(side)` that hold any cell."""
        left, right = self.columns
        first = left // side
        counts = (right - 1) // side + 1 - first
        for position in np.unique(ranges(self.rows // side * ROW + first, counts)).tolist():
            top, start = (side * index for index in divmod(position, ROW))
            tile = Window(top, start, top + side, start + side, within.downsample).clipped(within)
            if tile.size:
                yield tile
