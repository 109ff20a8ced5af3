"""Where positive cells are commonest, and a map of how densely cells lie."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.cells.nuclei import indices_in
from histolens.slides import Window

HOT_SPOT_CELLS = 500

_LEAST_CELLS = 100
"""A circle of a given area needs so many, or one positive cell at an edge would win with 100%."""
_ALL_TRIED = 3000
_LEADERS = 20
_AT_ONCE = 2000

_Rating = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class HotSpot:
    """A circle, in full-resolution pixels."""

    centre: tuple[float, float]
    radius: float
    count: int
    positive: int

    @property
    def percent_positive(self) -> float:
        """The labelling index within it."""
        return 100 * self.positive / self.count


def find_hot_spot(
    centres: np.ndarray, positive: np.ndarray, count: int, radius: float | None = None
) -> HotSpot | None:
    """The circle about a cell that has the highest index. Of equal ones, the most crowded.

    It holds `count` cells, or all if there are fewer, unless `radius` is given. Among very many
    cells, circles are tried on a grid first, and then about every cell near the best of those.
    """
    from scipy.spatial import KDTree

    if not len(centres):
        return None
    everyone, count = KDTree(centres, balanced_tree=False), min(count, len(centres))
    positives = KDTree(centres[positive], balanced_tree=False) if radius else everyone

    def of_count(tried: np.ndarray) -> np.ndarray:
        distances, near = (
            each.reshape(len(tried), -1) for each in everyone.query(centres[tried], count)
        )
        return np.c_[positive[near].sum(1), np.full(len(tried), count), distances[:, -1]]

    def of_radius(tried: np.ndarray) -> np.ndarray:
        counts = [
            tree.query_ball_point(centres[tried], radius, return_length=True)
            for tree in (positives, everyone)
        ]
        return np.c_[*counts, np.full(len(tried), radius)]

    rate = of_radius if radius else of_count
    tried = np.arange(len(centres))
    if len(tried) > _ALL_TRIED:
        spacing = np.percentile(rate(tried[:: len(tried) // 200])[:, 2], 25) / 2
        squares = (centres // max(spacing, 1)).astype(np.int64) @ (2**24, 1)
        leaders = _ranked(np.unique(squares, return_index=True)[1], rate)[0][:_LEADERS]
        near = everyone.query_ball_point(centres[leaders], spacing)
        tried = np.unique(np.concatenate([*near]))
    order, ratings = _ranked(tried, rate)
    (row, column), (positives_in, cells_in, reach) = centres[order[0]].tolist(), ratings[0].tolist()
    return HotSpot((row, column), reach, int(cells_in), int(positives_in))


def _ranked(tried: np.ndarray, rate: _Rating) -> tuple[np.ndarray, np.ndarray]:
    """The cells from the best circle down, and each circle's positives, cells and radius."""
    ratings = np.concatenate([rate(tried[at:][:_AT_ONCE]) for at in range(0, len(tried), _AT_ONCE)])
    positives, counts, radii = ratings.T
    enough = counts >= min(_LEAST_CELLS, counts.max() / 2)
    order = np.lexsort((radii, -counts, -positives / counts, ~enough))
    return tried[order], ratings[order]


def density_map(
    centres: np.ndarray, window: Window, sigma: float, shape: tuple[int, int]
) -> np.ndarray:
    """float32 over `window`: points per full-resolution pixel, smoothed over `sigma` pixels."""
    flat = np.ravel_multi_index(indices_in(window, centres), window.shape)
    counts = np.bincount(flat, minlength=window.size).reshape(window.shape).astype(np.float32)
    # The last row and column hang over the edge of an image of this `shape`.
    step = window.downsample
    sides = (
        np.clip(n - step * np.arange(m), 0, step) for n, m in zip(shape, window.shape, strict=True)
    )
    points, pixels = (
        cv2.GaussianBlur(plane, None, sigma / step, borderType=cv2.BORDER_REFLECT)
        for plane in (counts, np.outer(*sides).astype(np.float32))
    )
    return points / pixels
