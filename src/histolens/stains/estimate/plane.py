"""The plane in optical density that holds two stains and their mixtures."""

from dataclasses import dataclass

import numpy as np

from histolens.stains.vectors import normal_to, quantile

_STEADYING_SPREAD = 0.012
"""Colours that vary less than this, in radians, leave the plane near the standard one."""


@dataclass(frozen=True)
class StainPlane:
    """Three axes at right angles: the mean colour, towards the first stain, and off the plane."""

    axes: np.ndarray

    @classmethod
    def through(cls, centre: np.ndarray, towards: np.ndarray) -> "StainPlane":
        """The plane that holds both directions."""
        normal = normal_to(centre.tolist(), towards.tolist())
        along = normal_to(normal, centre.tolist())
        return cls(np.array([normal_to(along, normal), along, normal], np.float32))

    @classmethod
    def fitted(cls, densities: np.ndarray, standard: np.ndarray) -> "StainPlane":
        """The plane of (3, count) densities, turned from that of the two `standard` vectors."""
        plane = cls.through(densities.sum(1), standard[0] - standard[1])
        depth, along, off = plane.axes @ densities
        steadying = _STEADYING_SPREAD**2 * (depth @ depth)
        tilt = (along @ off) / (along @ along + steadying)
        # Blood, pigment and colour fringes lie off the plane, so far points count less.
        miss = np.square((off - tilt * along) / depth)
        weights = 1 / (1 + miss / (2 * quantile(miss, 0.5) + 1e-6))
        centre = densities @ weights
        towards = plane.axes[1] + tilt * plane.axes[2]
        plane = cls.through(centre, towards)
        depth, along, off = plane.axes @ densities
        along_weighted = along * weights
        tilt = (along_weighted @ off) / (along_weighted @ along + steadying / 2)
        return cls.through(centre, plane.axes[1] + tilt * plane.axes[2])
