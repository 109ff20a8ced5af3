"""What every method of estimating stain vectors returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Fit:
    """Vectors, the prior behind them, and the precisions in effect if the method has any."""

    vectors: np.ndarray
    prior_vectors: np.ndarray
    beta: float | None = None
    alpha: np.ndarray | None = None
    gamma: np.ndarray | None = None


def or_automatic(chosen: Sequence[Any], automatic: Iterable[Any]) -> np.ndarray:
    """Each stain's chosen value, or its automatic one where the choice is None."""
    pairs = zip(chosen, automatic, strict=True)
    return np.array([fallback if value is None else value for value, fallback in pairs], float)
