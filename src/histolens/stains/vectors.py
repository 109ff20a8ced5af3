"""Stain vectors: directions in optical density."""

import math
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator

Triple: TypeAlias = tuple[float, float, float]

MIN_INDEPENDENCE = math.sin(math.radians(1))
"""Stains that span less area or volume than this cannot be told apart at all."""


def unit(vectors: ArrayLike) -> np.ndarray:
    """A vector, or each row, at length 1."""
    rows = np.asarray(vectors, float)
    return rows / (np.hypot.reduce(rows, axis=-1, keepdims=True) + 1e-300)


def degrees_between(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The angle between two vectors, or between matching rows."""
    return np.degrees(np.arccos((unit(first) * unit(second)).sum(-1).clip(-1, 1)))


def normal_to(first: Sequence[float], second: Sequence[float]) -> Triple:
    """The unit cross product. On so few numbers plain floats are many times faster than NumPy."""
    (a, b, c), (d, e, f) = first, second
    x, y, z = b * f - c * e, c * d - a * f, a * e - b * d
    length = math.hypot(x, y, z) or 1
    return x / length, y / length, z / length


def completed(vectors: np.ndarray) -> np.ndarray:
    """A 3×3 basis: three stains, or two and the residual direction at right angles to both."""
    rows = vectors.tolist()
    return vectors if len(rows) == 3 else np.array([*rows, normal_to(*rows)])


def unmixing(vectors: np.ndarray) -> np.ndarray:
    """The 3×3 matrix from optical density to each stain's amount, and then any residual."""
    return cv2.invert(completed(vectors))[1].T


def are_distinct(vectors: np.ndarray) -> bool:
    """Whether unit vectors differ enough for their stains to be separated."""
    return bool(cv2.determinant(vectors @ vectors.T) >= MIN_INDEPENDENCE**2)


def triple(values: ArrayLike) -> Triple:
    """Three numbers as plain floats."""
    red, green, blue = np.asarray(values, float).tolist()
    return red, green, blue


def _direction(vector: Triple) -> Triple:
    length = math.hypot(*vector)
    if max(vector) <= 0 or not 1e-9 < length < 1e9:
        raise ValueError("a stain vector must absorb some light, as 0.65 0.70 0.29 does")
    # A stored vector comes back bit for bit.
    return vector if abs(length - 1) < 1e-9 else triple(unit(vector))


Vector: TypeAlias = Annotated[Triple, AfterValidator(_direction)]
"""The red, green and blue optical density of a stain, brought to length 1."""


def quantile(values: np.ndarray, share: float) -> float:
    """An order statistic of a 1-D array, in a fraction of the time of `np.quantile`."""
    rank = round(share * (len(values) - 1))
    ordered = values.copy()
    ordered.partition(rank)
    return float(ordered[rank])
