"""Randomly restain a training image, so that the detector ignores stain variation."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from histolens.stains.sets import STANDARD_SETS
from histolens.stains.vectors import completed, unit
from histolens.tissue.density import PURE_WHITE, optical_density


@dataclass(frozen=True)
class Restaining:
    """A change of stain vectors, stain amounts, white point and JPEG quality."""

    matrix: np.ndarray
    """Affine, from optical density to the natural logarithm of the light that is recorded."""
    quality: int

    @classmethod
    def random(cls, stain_set: str, random: np.random.Generator) -> Self:
        """A change about as large as those between real laboratories."""
        basis = completed(np.array(STANDARD_SETS[stain_set].vectors))
        other = basis.copy()
        other[:2] = unit(np.abs(basis[:2] + random.normal(0, 0.1, (2, 3))))
        other[:2] *= np.exp(random.uniform(-0.5, 0.4, (2, 1)))
        lamp = np.log(255 * random.uniform(0.92, 1, 3))
        matrix = np.column_stack([-np.log(10) * np.linalg.solve(basis, other).T, lamp])
        return cls(matrix, int(random.integers(75, 96)))

    def apply(self, rgb: np.ndarray) -> np.ndarray:
        """The restained copy of a uint8 RGB image."""
        light = np.exp(cv2.transform(optical_density(rgb, PURE_WHITE), self.matrix))
        bgr = cv2.cvtColor(cv2.convertScaleAbs(light), cv2.COLOR_RGB2BGR)
        _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, self.quality])
        return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
