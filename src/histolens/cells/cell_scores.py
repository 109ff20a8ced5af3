"""The figures that a pathologist reports for a group of cells."""

import math
from dataclasses import dataclass
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class CellScore:
    """Counts, and what follows from them. Adding two scores pools their cells.

    >>> score = CellScore(500, (400, 50, 30, 20), area_mm2=0.1)
    >>> score.per_mm2, score.percent_positive, score.h_score
    (5000.0, 20.0, 34.0)
    >>> [round(end, 1) for end in score.interval]
    [16.7, 23.7]
    """

    count: int = 0
    grades: tuple[int, ...] = (0, 0, 0, 0)
    """How many are negative, 1+, 2+ and 3+. Cells of H&E have no grade."""
    area_mm2: float | None = 0
    """The tissue in which they were counted. None if the pixel size is unknown."""

    def __add__(self, other: "CellScore") -> "CellScore":
        grades = tuple(map(sum, zip(self.grades, other.grades, strict=True)))
        if self.area_mm2 is None or other.area_mm2 is None:
            return CellScore(self.count + other.count, grades, None)
        return CellScore(self.count + other.count, grades, self.area_mm2 + other.area_mm2)

    @property
    def graded(self) -> int:
        """How many cells are either positive or negative."""
        return sum(self.grades)

    @property
    def positive(self) -> int | None:
        """How many cells are positive. This and the figures below are None without grades."""
        return sum(self.grades[1:]) if self.graded else None

    @property
    def percent_positive(self) -> float | None:
        """The labelling index."""
        return 100 * sum(self.grades[1:]) / self.graded if self.graded else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval of `percent_positive`. It covers the chance of sampling only."""
        if not self.graded:
            return None
        total, positive = self.graded, sum(self.grades[1:])
        middle = positive + _Z**2 / 2
        half = _Z * math.sqrt(positive * (total - positive) / total + _Z**2 / 4)
        low, high = (100 * (middle + side * half) / (total + _Z**2) for side in (-1, 1))
        return (low if positive else 0.0), (high if positive < total else 100.0)

    @property
    def h_score(self) -> float | None:
        """From 0 to 300: the percentage of each grade times that grade, summed."""
        points = sum(grade * count for grade, count in enumerate(self.grades))
        return 100 * points / self.graded if self.graded else None

    @property
    def per_mm2(self) -> float | None:
        """Cells in a square millimetre of tissue."""
        return self.count / self.area_mm2 if self.area_mm2 else None
