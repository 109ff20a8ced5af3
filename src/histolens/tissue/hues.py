"""The colours of an image's stained parts, as directions in optical density."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_PALEST = 0.2
_MOST_POINTS = 6000


@dataclass(frozen=True)
class Hues:
    """Points in order of depth. Grey has a blueness and a yellowness of 0.

    Hematoxylin lies near (0, -0.25), eosin near (-0.4, -0.25) and DAB near (-0.15, 0.12).
    """

    depth: np.ndarray
    """The sum of the three optical densities."""
    blueness: np.ndarray
    """How much more red than green is absorbed, as a share of the depth."""
    yellowness: np.ndarray
    """How much more blue than green is absorbed, likewise."""
    glass: float
    """The share of all points that were too pale to be among these."""

    @classmethod
    def of(cls, density: np.ndarray) -> Self:
        """From (count, 3) optical densities. Those too pale to have a hue are left out."""
        red, green, blue = np.maximum(density[:: len(density) // _MOST_POINTS + 1].T, 0)
        depth = red + green + blue
        order = np.argsort(depth)[np.count_nonzero(depth <= _PALEST) :]
        depth = depth[order]
        return cls(
            depth,
            (red - green)[order] / depth,
            (blue - green)[order] / depth,
            1 - len(order) / max(len(red), 1),
        )

    def __len__(self) -> int:
        return len(self.depth)

    def share(self, chosen: np.ndarray) -> float:
        """The share of the points that a boolean array picks."""
        return np.count_nonzero(chosen) / max(len(self), 1)

    @property
    def densest(self) -> tuple[float, float]:
        """The blueness and yellowness of the densest tenth."""
        start = len(self) * 9 // 10
        return float(self.blueness[start:].mean()), float(self.yellowness[start:].mean())

    @property
    def contrast(self) -> float:
        """Dense over pale. Under 2, the glass was not seen and the lamp's colour is mixed in."""
        return float(self.depth[len(self) * 19 // 20] / self.depth[len(self) // 5])

    @property
    def pink(self) -> float:
        """The share that has the colour of eosin."""
        return self.share((self.blueness < -0.14) & (self.yellowness < -0.1))

    @property
    def black(self) -> float:
        """The share that is dark and has no colour."""
        grey = (abs(self.blueness) < 0.08) & (abs(self.yellowness) < 0.11)
        return self.share(grey & (self.depth > 1.3))

    @property
    def brown(self) -> np.ndarray:
        """Which points have the colour of DAB."""
        return (self.yellowness > 0.05) & (self.blueness < -0.03)
