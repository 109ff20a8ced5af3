"""How far two readers agree: Dice and Cohen's kappa for each class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.consensus import Opinion
from histolens.annotations.labels.snapshot import Snapshot
from histolens.annotations.labels.states import TAUGHT
from histolens.annotations.labels.tiles import Key, tile_parts
from histolens.annotations.readers.cached_tissue import TissueMask
from histolens.slides import Window


@dataclass(frozen=True, eq=False)
class Concordance:
    """Counts, in full-resolution pixels, over what two readers have both read. Adding pools them.

    A figure with nothing to count, such as the Dice of a class that neither marked, is NaN.
    """

    confusion: np.ndarray
    """(n + 1, n + 1): the first reader's label down, the second's across. 0 is no class."""
    by_class: np.ndarray
    """(n, 2, 2): the same for each class against all else, where both looked for that class."""

    @classmethod
    def empty(cls, classes: int) -> "Concordance":
        """With no pixels counted."""
        return cls(np.zeros((classes + 1, classes + 1)), np.zeros((classes, 2, 2)))

    @classmethod
    def of(
        cls, first: Annotation, second: Annotation, tissue: TissueMask | None = None
    ) -> "Concordance":
        """Compare two annotations with the same classes, on the finer of their grids.

        Only any `tissue` that is given counts: agreeing about glass would raise both figures.

        >>> first, second = np.zeros((2, 10, 10), bool)
        >>> first[:4], second[:6] = True, True
        >>> found = Concordance.of(Annotation.from_mask(first), Annotation.from_mask(second))
        >>> found.differing, found.dice(1), round(found.kappa(1), 3)
        (0.2, 0.8, 0.615)
        """
        total = cls.empty(len(first.classes))
        for window in _read_by_both(first, second):
            opinions = Opinion.of(first, window), Opinion.of(second, window)
            compared = opinions[0].meets(opinions[1]) & (tissue.within(window) if tissue else True)
            total += cls._of_opinions(*opinions, compared, len(first.classes), window.downsample**2)
        return total

    @classmethod
    def _of_opinions(
        cls, first: Opinion, second: Opinion, compared: np.ndarray, count: int, cell: float
    ) -> "Concordance":
        pairs = (first.labels * np.uint16(count + 1) + second.labels)[compared]
        confusion = np.bincount(pairs, minlength=(count + 1) ** 2).reshape(count + 1, -1) * cell
        both = np.diag(confusion)
        only_first, only_second = confusion.sum(axis=1) - both, confusion.sum(axis=0) - both
        neither = confusion.sum() - both - only_first - only_second
        by_class = np.stack([neither, only_second, only_first, both], axis=1).reshape(-1, 2, 2)
        by_class[[*first.unknown_classes, *second.unknown_classes]] = 0
        return cls(confusion, by_class[1:])

    def __add__(self, other: "Concordance") -> "Concordance":
        return Concordance(self.confusion + other.confusion, self.by_class + other.by_class)

    @property
    def pixels(self) -> int:
        """How many were compared."""
        return round(self.confusion.sum())

    @property
    def differing(self) -> float:
        """The share of them that got different labels."""
        total = self.confusion.sum()
        return _ratio(total - np.trace(self.confusion), total)

    def dice(self, number: int) -> float:
        """The overlap of the class with this number, from 1."""
        (_, only_second), (only_first, both) = self.by_class[number - 1]
        return _ratio(2 * both, 2 * both + only_first + only_second)

    def kappa(self, number: int | None = None) -> float:
        """Cohen's kappa for one class against all else, or by default over all labels."""
        counts = self.confusion if number is None else self.by_class[number - 1]
        apart = 1 - np.eye(len(counts))
        by_chance = (np.outer(counts.sum(axis=1), counts.sum(axis=0)) * apart).sum()
        return 1 - _ratio((counts * apart).sum() * counts.sum(), by_chance)


def _read_by_both(first: Annotation, second: Annotation) -> Iterator[Window]:
    fine, coarse = sorted((first, second), key=lambda each: each.downsample)
    grid = fine.snapshot
    for key in sorted(_read_tiles(fine, grid) & _read_tiles(coarse, grid)):
        yield grid.window_of(key)


def _read_tiles(labels: Annotation, on: Snapshot) -> set[Key]:
    own, grid = labels.snapshot, on.grid
    windows = [*own.finished_windows, *map(own.window_of, own.keys_with(TAUGHT))]
    return {key for w in windows for key, _ in tile_parts(w.at(grid.downsample).clipped(grid))}


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
