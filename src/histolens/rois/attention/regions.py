"""Grouping pixels into regions (eq. 1), and averaging a map over each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Regions:
    """A partition of an image."""

    labels: np.ndarray
    """Each pixel's region, counted from 0 without gaps."""

    @cached_property
    def areas(self) -> np.ndarray:
        """The pixels in each region."""
        return np.bincount(self.labels.ravel())

    def __len__(self) -> int:
        return len(self.areas)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum of a map over each region."""
        return np.bincount(self.labels.ravel(), values.ravel())

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of a map over each region."""
        return (self.sums(values) / self.areas).astype(np.float32)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """A map that holds each region's value in all of its pixels."""
        return values.take(self.labels)


def felzenszwalb_regions(image: np.ndarray, scale: float, sigma: float, min_size: int) -> Regions:
    """Felzenszwalb and Huttenlocher's regions of a uint8 image, or of floats from 0 to 1.

    `scale` is the k of eq. 1, in grey levels of 255: larger gives larger regions. The image is
    first blurred by `sigma`, and regions under `min_size` pixels join a neighbour.
    """
    from skimage.segmentation import felzenszwalb

    return Regions(felzenszwalb(image, scale=scale, sigma=sigma, min_size=min_size))
