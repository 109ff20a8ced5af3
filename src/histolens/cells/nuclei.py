"""A table of nuclei, small enough to hold a million: where each is, its outline and its colour."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np

from histolens.slides import Window

CORNERS = 16
_ANGLES = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
CIRCLE = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], 1).astype(np.float32)
"""The outline of a round nucleus of radius 1."""
FRACTION_BITS = 4
"""OpenCV draws to a sixteenth of a pixel with this `shift`."""


@dataclass(frozen=True, eq=False)
class Nuclei:
    """Lengths are in full-resolution pixels, and the first pixel's centre is at (0, 0)."""

    centres: np.ndarray
    """float32 (n, 2): rows and columns."""
    corners: np.ndarray
    """float16 (n, 16, 2): the outline, from the centre."""
    areas: np.ndarray
    """float32 (n,)."""
    densities: np.ndarray
    """float32 (n, 3): the mean optical density of red, green and blue."""
    surroundings: np.ndarray
    """float32 (n, 3): the same for the clearer part of the tissue around the nucleus."""

    @classmethod
    def unmeasured(cls, centres: np.ndarray, corners: np.ndarray, areas: np.ndarray) -> "Nuclei":
        """Nuclei whose colours have yet to be read."""
        blank = np.zeros((len(centres), 3), np.float32)
        shapes = centres.astype(np.float32), corners.astype(np.float16), areas.astype(np.float32)
        return cls(*shapes, blank, blank)

    @classmethod
    def round(cls, centres: np.ndarray, radii: np.ndarray) -> "Nuclei":
        """Unmeasured circles."""
        return cls.unmeasured(centres, radii[:, None, None] * CIRCLE, np.pi * radii**2)

    @classmethod
    def joined(cls, parts: Sequence["Nuclei"]) -> "Nuclei":
        """All of `parts`, from the top of the image down, which `within` relies on."""
        parts = parts or [cls.round(np.zeros((0, 2)), np.zeros(0))]
        rows = np.concatenate([part.centres[:, 0] for part in parts])
        order = np.argsort(rows, kind="stable")
        columns = zip(*(part.arrays.values() for part in parts), strict=True)
        return cls(*(np.concatenate(column).take(order, 0) for column in columns))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Each column by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def radii(self) -> np.ndarray:
        """Those of circles with the same areas."""
        return np.sqrt(self.areas / np.pi)

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Nuclei":
        return Nuclei(*(column[chosen] for column in self.arrays.values()))

    def within(self, window: Window) -> np.ndarray:
        """The indices of the nuclei whose centres lie in `window`."""
        top, bottom, left, right = (
            np.float32(edge * window.downsample - 0.5)
            for edge in (window.top, window.bottom, window.left, window.right)
        )
        first, last = (bisect_left(self.centres[:, 0], edge) for edge in (top, bottom))
        columns = self.centres[first:last, 1]
        return first + np.flatnonzero((columns >= left) & (columns < right))

    def around(self, point: Sequence[float], reach: float) -> np.ndarray:
        """The indices of the nuclei in the square that extends `reach` from a (row, column)."""
        row, column = (round(each) for each in point)
        return self.within(Window(row, column, row + 1, column + 1).padded(int(reach) + 1))

    def nearest(self, point: Sequence[float], reach: float) -> int | None:
        """The index of the centre that is nearest to a (row, column), if one is within `reach`."""
        near = self.around(point, reach)
        distances = np.hypot(*(self.centres[near] - point).T)
        return int(near[distances.argmin()]) if (distances <= reach).any() else None

    def polygons(self, window: Window) -> np.ndarray:
        """The outlines as OpenCV draws them on `window`: int32 (x, y) with `FRACTION_BITS`."""
        corners = self.corners.astype(np.float32) / np.float32(window.downsample)
        # OpenCV also fills the pixels that an outline only touches.
        lengths = np.maximum(np.hypot(corners[..., :1], corners[..., 1:]), 0.5)
        points = places_in(window, self.centres)[:, None] + corners * (1 - 0.5 / lengths)
        return np.rint(points[..., ::-1] * 2**FRACTION_BITS).astype(np.int32, order="C")

    def labels(self, window: Window) -> np.ndarray:
        """int32 over `window`: 0, or the index of the nucleus plus 1."""
        labels = np.zeros(window.shape, np.int32)
        for number, polygon in enumerate(self.polygons(window), 1):
            cv2.fillPoly(labels, [polygon], number, shift=FRACTION_BITS)
        inside = self.within(window)
        labels[indices_in(window, self.centres[inside])] = inside + 1
        return labels


def places_in(window: Window, points: np.ndarray) -> np.ndarray:
    """Full-resolution (row, column) points as float32 positions in the array of `window`."""
    places = (points.astype(float) + 0.5) / window.downsample - 0.5 - (window.top, window.left)
    return places.astype(np.float32)


def indices_in(window: Window, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index into the array of `window` of the pixel under each point, or of the nearest."""
    rows, columns = np.floor(places_in(window, points) + 0.5).astype(int).T
    return rows.clip(0, window.shape[0] - 1), columns.clip(0, window.shape[1] - 1)
