"""The filter 1 / (1 + μλ) that the smoothness prior amounts to, as a short convolution."""

from dataclasses import dataclass

import cv2
import numpy as np


def laplacian_eigenvalues(rows: int, columns: int) -> np.ndarray:
    """√λ at each DCT-II frequency, for the Laplacian F with centre 1 and neighbours −¼."""
    down, across = (np.cos(np.pi * np.arange(count) / count) for count in (rows, columns))
    return 1 - (down[:, None] + across) / 2


MAX_STIFFNESS = 2000.0
"""The largest μ, which keeps the filter within about 40 pixels."""

_NODES = 64
_FREQUENCIES = np.pi * (np.arange(_NODES) + 0.5) / _NODES
_INVERSE_COSINE = np.cos(np.outer(np.arange(_NODES), _FREQUENCIES)) / _NODES
_ROUGHNESS = laplacian_eigenvalues(2 * _NODES, 2 * _NODES)[1::2, 1::2] ** 2


@dataclass(frozen=True)
class Smoother:
    """A sum of separable filters, each a column and a row. With none, it changes nothing."""

    terms: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    @classmethod
    def of(cls, stiffness: float, tolerance: float, max_radius: int = _NODES) -> "Smoother":
        """The shortest filter for μ = `stiffness` whose response is off by about `tolerance`."""
        if stiffness < tolerance:
            return cls()
        response = 1 / (1 + min(stiffness, MAX_STIFFNESS) * _ROUGHNESS)
        quadrant = _INVERSE_COSINE @ response @ _INVERSE_COSINE.T
        # What the filter would lose if it ended at each radius.
        beyond = 4 * np.cumsum(abs(quadrant[0] + 2 * quadrant[1:].sum(0))[:0:-1])[::-1]
        radius = min(max(int((beyond > 2 * tolerance).sum()), 1), max_radius)
        offsets = abs(np.arange(-radius, radius + 1))
        weights, profiles = np.linalg.eigh(quadrant[offsets][:, offsets])
        peaks = abs(weights) * abs(_INVERSE_COSINE[offsets].T @ profiles * _NODES).max(0) ** 2
        kept = np.flatnonzero(peaks >= min(2 * tolerance, peaks.max()))
        # An even colour must stay exactly as it is.
        weights /= weights[kept] @ profiles[:, kept].sum(0) ** 2
        rows = profiles.T.astype(np.float32)
        rows = (rows + rows[:, ::-1]) / 2  # OpenCV is faster on exactly symmetric filters.
        return cls(tuple((rows[term] * np.float32(weights[term]), rows[term]) for term in kept))

    @property
    def radius(self) -> int:
        """How far the filter looks around a pixel."""
        return len(self.terms[0][0]) // 2 if self.terms else 0

    def __call__(self, plane: np.ndarray) -> np.ndarray:
        """A float32 plane, smoothed with mirrored edges as the DCT implies."""
        if not self.terms:
            return plane
        total, *others = (
            cv2.sepFilter2D(plane, -1, row, column, borderType=cv2.BORDER_REFLECT)
            for column, row in self.terms
        )
        for other in others:
            total += other
        return total
