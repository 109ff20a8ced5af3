"""What several readers agree on, and where they do not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.snapshot import Area, Snapshot
from histolens.annotations.labels.states import TAUGHT, State, looked_up
from histolens.annotations.labels.tiles import Key, Tile, tile_window
from histolens.slides.geometry import Window

_RANKS = np.array([3 if state in (State.ROI, State.NOT_ROI) else 2 for state in State], np.uint8)


class Opinion(NamedTuple):
    """What one reader says of some cells."""

    labels: np.ndarray
    """uint8: 0 is no class, and k is `classes[k - 1]`."""
    known: np.ndarray
    """Boolean: their strokes, and the areas that they saved as ground truth."""
    unknown_classes: tuple[int, ...]
    """The labels that they were not looking for."""

    @classmethod
    def of(cls, reading: Annotation, window: Window) -> "Opinion":
        """From a reader's labels."""
        return cls(*reading.taught(window))

    def yields_to(self, other: "Opinion") -> np.ndarray:
        """Where the other marked a class that this reader left blank and was not looking for."""
        return (self.labels == 0) & np.isin(other.labels, self.unknown_classes) & other.known

    def meets(self, other: "Opinion") -> np.ndarray:
        """Where the two can be compared."""
        return self.known & other.known & ~self.yields_to(other) & ~other.yields_to(self)

    def contradicts(self, other: "Opinion") -> np.ndarray:
        """Where the two disagree."""
        return self.meets(other) & (self.labels != other.labels)


def start_from_agreement(consensus: Annotation, readings: Sequence[Annotation]) -> None:
    """Show, beneath the edits of `consensus`, what the readers agree on. The rest is disputed.

    A cell that only one of them has read is as that reader says. Proposals count for nothing.
    """
    readings = [reading for reading in readings if reading.has_work]
    if readings:
        consensus.prefer_grid(min((r.window for r in readings), key=lambda w: w.downsample))
    snapshots = [consensus.translated(reading) for reading in readings]
    readings = [consensus.showing(snapshot) for snapshot in snapshots]
    keys = {key for each in snapshots for key in each.keys_with(TAUGHT | {State.IGNORED})}
    agreed = Snapshot(consensus.window, areas=_finished_areas(snapshots))
    consensus.rest_on(agreed.with_tiles({k: _agreed_tile(k, agreed, readings) for k in keys}))


def _finished_areas(snapshots: Sequence[Snapshot]) -> frozenset[Area]:
    areas: dict[Window, Area] = {}
    for area in (area for snapshot in snapshots for area in snapshot.areas if area.is_finished):
        first = areas.get(area.window, area)
        areas[area.window] = first._replace(classes=first.classes | area.classes)
    return frozenset(areas.values())


def _agreed_tile(key: Key, agreed: Snapshot, readings: Sequence[Annotation]) -> Tile:
    window = tile_window(key, agreed.grid.downsample)
    opinions = [Opinion.of(reading, window) for reading in readings]
    result = agreed.tile(key).cells()
    best, disputed = np.zeros(window.shape, np.uint8), np.zeros(window.shape, bool)
    for number, (reading, opinion) in enumerate(zip(readings, opinions, strict=True)):
        cells = reading.snapshot.tile(key).cells()
        # A class outranks none, and what was drawn outranks what was only accepted or left blank.
        rank = looked_up(cells.states, _RANKS) + np.uint8(4) * (opinion.labels > 0)
        rank = rank * opinion.known + (cells.states == State.IGNORED)
        result.set(rank > best, *cells)
        np.maximum(best, rank, out=best)
        for other in opinions[:number]:
            disputed |= opinion.contradicts(other)
    result.set(disputed, State.DISPUTED, 0, 0)
    return Tile.pack(result)
