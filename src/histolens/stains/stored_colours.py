"""Stains in the colours that a file stores, before its ICC profile is applied.

QuPath deconvolves those, and scales every vector to unit length, so no choice of vectors makes it
give the concentrations of the converted colours. Separation therefore measures the stored colours
too. Fitting, normalization and detection stay in sRGB, where images can be compared.
"""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from histolens.common.stored import Frozen
from histolens.slides import Slide, TileOperation, Window
from histolens.slides.icc import to_srgb
from histolens.slides.readers.opening import without_profile
from histolens.stains.vectors import Vector, triple
from histolens.tissue.density import White, optical_density

_SAMPLED_SIDE = 384
_NEAR_WHITE = 3
"""Pixels this many levels further from the white point than the nearest still stand for it."""
_RIDGE = 1e-5


class StoredStains(Frozen):
    """A model's vectors and white point, for the stored pixels of files with one ICC profile."""

    icc: str
    """The start of the profile's SHA-256."""
    vectors: tuple[Vector, ...]
    white: White


@dataclass(frozen=True)
class ProfileEffect:
    """How the stored colours of an image relate to its sRGB colours."""

    icc: str
    white: White
    matrix: np.ndarray
    """Takes rows of optical density in sRGB to those of the stored colours."""

    @classmethod
    def of(cls, slide: Slide, white: White) -> Self | None:
        """Fit it to the image's own pixels, whose glass is `white` in sRGB. None for no effect."""
        if (unconverted := without_profile(slide)) is None:
            return None
        picture = unconverted.thumbnail(_SAMPLED_SIDE)
        stored = picture.reshape(-1, 3)
        shown = to_srgb(picture, unconverted.profile).reshape(-1, 3)
        distance = np.abs(shown - np.array(white)).max(axis=1)
        glass = distance <= distance.min() + _NEAR_WHITE
        ratio = (stored[glass].mean(axis=0) + 1) / (shown[glass].mean(axis=0) + 1)
        stored_white = triple(np.clip(ratio * white, 1, 255))
        # The conversion clips vivid colours, which then say nothing about it.
        kept = ((shown > 0) & (shown < 255)).all(axis=1)
        before = optical_density(shown[kept], white).astype(float)
        after = optical_density(stored[kept], stored_white)
        # In directions that the image does not show, assume no change.
        ridge = _RIDGE * max(len(before), 1) * np.eye(3)
        matrix = np.linalg.solve(before.T @ before + ridge, before.T @ after + ridge)
        return cls(_profile_digest(unconverted), stored_white, matrix)

    def carry(self, vectors: np.ndarray) -> StoredStains:
        """The stains that these sRGB vectors, (stains, 3), are in the stored colours."""
        moved = vectors @ self.matrix
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
        return StoredStains(icc=self.icc, vectors=tuple(map(triple, moved)), white=self.white)


@dataclass(frozen=True, kw_only=True)
class StoredOperation(TileOperation):
    """Runs `stored` on the stored colours of a slide with the profile `icc`, or else `usual`."""

    usual: TileOperation
    stored: TileOperation
    icc: str

    def run(self, slide: Slide, window: Window) -> np.ndarray:
        if slide.derived(_profile_digest) == self.icc and (unconverted := without_profile(slide)):
            return self.stored.run(unconverted, window)
        return self.usual.run(slide, window)


def _profile_digest(slide: Slide) -> str:
    return hashlib.sha256(slide.profile or b"").hexdigest()[:16]
