"""Regions with holes and islands, in flat arrays: a mask can have millions of them."""

from dataclasses import dataclass, replace

import numpy as np

from histolens.annotations.labels.runs import offsets, ranges


@dataclass(frozen=True)
class Polygons:
    """Regions, each of one or more polygons, each an outer ring followed by its holes.

    This is the layout of `shapely.to_ragged_array`. Pixel (row, column) is the square from
    (x, y) = (column, row) to (column + 1, row + 1).
    """

    vertices: np.ndarray
    """(x, y) rows. A ring ends with its first vertex again."""
    rings: np.ndarray
    """The offsets of the rings among the vertices."""
    parts: np.ndarray
    """The offsets of the polygons among the rings."""
    regions: np.ndarray
    """The offsets of the regions among the polygons."""

    @classmethod
    def from_shapely(cls, shapes: np.ndarray) -> "Polygons":
        """One region for each polygon or multipolygon. None may be empty."""
        import shapely

        parts = shapely.get_parts(shapes)
        rings = shapely.get_rings(parts)
        return cls(
            shapely.get_coordinates(rings),
            offsets(shapely.get_num_coordinates(rings)),
            offsets(shapely.get_num_interior_rings(parts) + 1),
            offsets(shapely.get_num_geometries(shapes)),
        )

    def to_shapely(self) -> np.ndarray:
        """A multipolygon for each region."""
        import shapely

        layout = (self.rings, self.parts, self.regions)
        return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, self.vertices, layout)

    def __len__(self) -> int:
        return len(self.regions) - 1

    @property
    def first_vertices(self) -> np.ndarray:
        """The offsets of the regions among the vertices."""
        return self.rings[self.parts[self.regions]]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest (x, y) of each region."""
        firsts = self.first_vertices[:-1]
        lowest = np.minimum.reduceat(self.vertices, firsts)
        return lowest, np.maximum.reduceat(self.vertices, firsts)

    def select(self, indices: np.ndarray) -> "Polygons":
        """The regions at `indices`."""
        layout = []
        for level in (self.regions, self.parts, self.rings):
            counts = np.diff(level)[indices]
            layout.append(offsets(counts))
            indices = ranges(level[indices], counts)
        return Polygons(self.vertices[indices], *reversed(layout))

    def transformed(self, matrix: np.ndarray) -> "Polygons":
        """The regions after a 3×3 affine map of (x, y, 1)."""
        if np.array_equal(matrix, np.eye(3)):
            return self
        return replace(self, vertices=self.vertices @ matrix[:2, :2].T + matrix[:2, 2])


def scale_then_shift(scale: float, x: float = 0, y: float = 0) -> np.ndarray:
    """A matrix for `Polygons.transformed`."""
    return np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]], float)
