"""Generalized pattern search, which minimizes an energy that has no derivative."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class SearchResult:
    """The best point found."""

    point: np.ndarray
    energy: float


def pattern_search(
    energy: Callable[[np.ndarray], float],
    start: ArrayLike,
    scales: ArrayLike,
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    *,
    refinements: int = 4,
    max_evaluations: int = 1000,
    on_energy: Callable[[float], None] = lambda energy: None,
) -> SearchResult:
    """Poll ± each axis, keep the mesh on success, and halve it on failure.

    The first mesh has steps of `scales`, and the search ends when a poll fails after
    `refinements` halvings. No point is evaluated twice, or outside `low` to `high`. `on_energy`
    gets the lowest energy so far after each evaluation, and may raise to stop the search.
    """
    point = np.clip(np.asarray(start, float), low, high)
    steps = np.diag(np.broadcast_to(np.asarray(scales, float), point.shape))
    directions = [sign * step for step in steps for sign in (1, -1)]
    lowest = np.inf

    @cache
    def evaluate(coordinates: tuple[float, ...]) -> float:
        value = float(energy(np.array(coordinates)))
        on_energy(min(value, lowest))
        return value

    def energy_at(candidate: np.ndarray) -> float:
        # Rounded, so that a step there and back finds the point it has already seen.
        return evaluate(tuple(np.clip(candidate.round(12), low, high)))

    lowest = energy_at(point)
    halvings = 0
    while halvings <= refinements:
        for index, direction in enumerate(directions):
            if evaluate.cache_info().misses >= max_evaluations:
                return SearchResult(point, lowest)
            candidate = np.clip((point + direction / 2**halvings).round(12), low, high)
            if (value := energy_at(candidate)) < lowest:
                point, lowest = candidate, value
                # The next poll starts with the direction that has just worked.
                directions = directions[index:] + directions[:index]
                break
        else:
            halvings += 1
    return SearchResult(point, lowest)
