"""Gathers the shapes that a file's parser finds, and turns them into valid `Outlines`."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeAlias

import numpy as np

from histolens.annotations.exchange.outlines import (
    IGNORED_CLASS,
    Colour,
    Outlines,
    is_exclusion,
    is_ignored,
)
from histolens.annotations.exchange.polygons import Polygons
from histolens.common.errors import HistoLensError
from histolens.common.wording import counted, listed

Ring: TypeAlias = Sequence[Sequence[float]]

UNCLASSIFIED = "Unclassified"
MAX_COORDINATE = 1e9


@dataclass
class Collector:
    """The regions, points and lines of one file."""

    points: int = 0
    lines: int = 0
    remarks: list[str] = field(default_factory=list)
    colours: dict[str, Colour | None] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    """The class of each region so far."""
    negatives: list[tuple[range, range]] = field(default_factory=list)
    """Regions that are only there to be cut out, with the regions that they are cut out of."""

    def __post_init__(self) -> None:
        self._coordinates = array("d")
        self._rings, self._parts, self._regions = ([0] for _ in range(3))

    def add(self, polygons: Sequence[Sequence[Ring]], name: str, colour: Colour | None) -> None:
        """Add one region: polygons, each of an outer ring and holes, each of (x, y) vertices."""
        for rings in polygons:
            if rings and self._add_ring(rings[0]):
                for hole in rings[1:]:
                    self._add_ring(hole)
                self._parts.append(len(self._rings) - 1)
            elif rings:
                self.points += len(rings[0]) == 1
                self.lines += len(rings[0]) > 1
        if len(self._parts) - 1 > self._regions[-1]:
            self._regions.append(len(self._parts) - 1)
            self.names.append(name)
            if self.colours.get(name) is None:
                self.colours[name] = colour

    def _add_ring(self, ring: Ring) -> bool:
        if ring and ring[0] != ring[-1]:
            ring = [*ring, ring[0]]
        if len(ring) < 4:
            return False
        if set(map(len, ring)) != {2}:
            ring = [(x, y) for x, y, *_ in ring]
        self._coordinates.fromlist(list(chain.from_iterable(ring)))
        self._rings.append(len(self._coordinates) // 2)
        return True

    def rename(self, names: dict[str, str]) -> None:
        """Give classes other names."""
        self.names = [names.get(name, name) for name in self.names]
        self.colours = {names.get(name, name): colour for name, colour in self.colours.items()}

    def finish(self) -> Outlines:
        """The outlines, as valid polygons."""
        vertices = np.frombuffer(self._coordinates).reshape(-1, 2)
        if not (np.abs(vertices) <= MAX_COORDINATE).all():
            raise HistoLensError("a coordinate is not a possible pixel position")
        layout = map(np.array, (self._rings, self._parts, self._regions))
        polygons, names = Polygons(vertices, *layout), self.names
        if names:
            polygons, names = self._tidy(polygons)
        index = {name: number for number, name in enumerate(dict.fromkeys(names))}
        return Outlines(
            polygons,
            np.array([index[name] for name in names], int),
            {name: self.colours[name] for name in index},
            points=self.points,
            lines=self.lines,
            remarks=tuple(self.remarks),
        )

    def _tidy(self, polygons: Polygons) -> tuple[Polygons, list[str]]:
        """Untangle outlines that cross themselves, and cut out negatives and exclusions."""
        import shapely

        shapes = polygons.to_shapely()
        tangled = ~shapely.is_valid(shapes)
        shapes[tangled] = shapely.make_valid(
            shapes[tangled], method="structure", keep_collapsed=False
        )
        kept = ~shapely.is_empty(shapes)
        self.lines += int((~kept).sum())

        for cutters, targets in self.negatives:
            kept[cutters] = False
            if idle := _cut(shapes, np.array(cutters, int), np.array(targets, int)):
                self.remarks.append(
                    f"Left out, for touching no region of the same layer: "
                    f"{counted(idle, 'negative region')}."
                )
        excluded = kept & np.array([is_exclusion(name) for name in self.names])
        if excluded.any():
            # A class such as Region* is also drawn round others, which it must not wipe out.
            frames = [name for name in self.colours if is_ignored(name) and name != IGNORED_CLASS]
            spares = np.where(np.isin(self.names, frames), shapely.area(shapes), 0)
            _cut(shapes, np.flatnonzero(excluded), np.flatnonzero(kept & ~excluded), spares)
            if others := [n for n in self.colours if is_exclusion(n) and n not in frames]:
                self.remarks.append(
                    f"Cut out of the other classes, as an exclusion: {listed(others)}."
                )
            if frames:
                self.remarks.append(f"Ignored, and cut out of larger regions: {listed(frames)}.")
        if swallowed := int((kept & shapely.is_empty(shapes)).sum()):
            self.remarks.append(f"Wholly excluded: {counted(swallowed, 'region')}.")

        remaining = np.flatnonzero(kept & ~shapely.is_empty(shapes))
        oriented = shapely.orient_polygons(shapes[remaining])
        return Polygons.from_shapely(oriented), [self.names[region] for region in remaining]


def _cut(
    shapes: np.ndarray, cutters: np.ndarray, targets: np.ndarray, spares: np.ndarray | None = None
) -> int:
    """Cut some shapes out of others, in place. Returns how many cutters touched nothing.

    `spares` has, for each shape, the area below which it leaves a target whole.
    """
    import shapely

    tree = shapely.STRtree(shapes[cutters])
    used = np.zeros(len(cutters), bool)
    for target in targets:
        hits = tree.query(shapes[target], predicate="intersects")
        if spares is not None and len(hits):
            hits = hits[spares[cutters[hits]] <= shapes[target].area]
        if len(hits):
            shapes[target] = shapes[target] - shapely.union_all(tree.geometries[hits])
            used[hits] = True
    return int((~used).sum())


def unpack_colour(packed: int) -> Colour:
    """The colour 0xRRGGBB. Higher bits, such as Java's alpha and sign, do not count."""
    return packed >> 16 & 255, packed >> 8 & 255, packed & 255
