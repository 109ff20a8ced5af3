"""Finding the disputes in a consensus, and settling them as one reader has it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import NOT_ROI
from histolens.annotations.labels.consensus import Opinion
from histolens.annotations.labels.history import Gesture
from histolens.annotations.labels.runs import ROW, Runs
from histolens.annotations.labels.states import State
from histolens.annotations.labels.tiles import SIDE, kinds_in
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.slides.geometry import Window, cells_under


class Dispute(NamedTuple):
    """A connected region, throughout which each reader says one thing."""

    cells: Runs
    window: Window
    """Its bounds, on the grid of the consensus."""
    verdicts: dict[str, str]
    """The class that each reader gave it. Those who did not read it are missing."""

    def mask(self, window: Window) -> np.ndarray:
        """Which cells of a window, on any grid, it covers."""
        rows, columns = cells_under(window, self.window.downsample)
        starts, positions = self.cells.starts, rows[:, None] * ROW + columns
        before = np.searchsorted(starts, positions, side="right") - 1
        return (before >= 0) & (positions < self.cells.stops[before])


def disputed_cells(consensus: Annotation) -> Runs:
    """All that is still to be settled, on the annotation's own grid."""
    return Runs.of_tiles(disputed_tiles(consensus))


def readings_by_name(project: ProjectView, entry: Entry) -> dict[str, Annotation]:
    """The labels of the readers that the consensus on an image rests on."""
    found = (
        (each.whose, each.annotation(each.find(entry.id) or entry))
        for each in project.consensus().sources()
    )
    return {name: labels for name, labels in found if labels is not None and labels.has_work}


class Disputes:
    """The disputed regions of a consensus as it is now, the largest first."""

    def __init__(self, consensus: Annotation, readings: Mapping[str, Annotation]) -> None:
        consensus = consensus.copy()
        self._downsample = consensus.downsample
        self.readings = readings
        theirs = [consensus.showing(consensus.translated(each)) for each in readings.values()]
        parts = defaultdict(list)
        for window, disputed in disputed_tiles(consensus):
            opinions = [Opinion.of(each, window) for each in theirs]
            said = np.array([(each.labels + np.uint8(1)) * each.known for each in opinions])
            said = said.reshape(len(theirs), *window.shape)
            while disputed.any():
                verdict = said.reshape(len(theirs), disputed.size)[:, disputed.argmax()]
                same = disputed & (said == verdict[:, None, None]).all(axis=0)
                parts[tuple(verdict.tolist())].append(Runs.of_mask(same, window.top, window.left))
                disputed = disputed & ~same
        names = (NOT_ROI, *consensus.classes.names)
        self._kinds: list[tuple[dict[str, str], Runs, np.ndarray]] = []
        self._regions: list[tuple[int, int, int]] = []
        for kind, (numbers, tiles) in enumerate(parts.items()):
            runs = Runs.union(tiles)
            region = runs.components(diagonal=True)[1]
            words = {who: names[n - 1] for who, n in zip(readings, numbers, strict=True) if n}
            self._kinds.append((words, runs, region))
            areas = np.bincount(region, runs.stops - runs.starts).tolist()
            self._regions += [(-int(area), kind, number) for number, area in enumerate(areas)]
        self._regions.sort()

    def __len__(self) -> int:
        return len(self._regions)

    def __getitem__(self, rank: int) -> Dispute:
        _, kind, number = self._regions[rank]
        verdicts, runs, region = self._kinds[kind]
        cells = runs.select(region == number)
        return Dispute(cells, cells.bounds(self._downsample), verdicts)

    def rank_at(self, row: int, column: int) -> int | None:
        """The rank of the dispute which holds a full-resolution pixel, if any."""
        row, column = int(row / self._downsample), int(column / self._downsample)
        for kind, (_, runs, region) in enumerate(self._kinds):
            hit = region[runs.within(Window(row, column, row + 1, column + 1))[0]].tolist()
            if hit:
                return [each[1:] for each in self._regions].index((kind, hit[0]))
        return None


def settle_as(
    consensus: Annotation,
    reading: Annotation,
    reader: str,
    within: Window,
    cells: Runs | None = None,
) -> bool:
    """Give what is disputed `within` a window, or only its `cells`, the labels of one reader.

    It is one undo step. What that reader has not read stays disputed.
    """
    theirs, step, changed = consensus.showing(consensus.translated(reading)), Gesture(), False
    cells = disputed_cells(consensus) if cells is None else cells
    ids = (None, *consensus.classes.ids)
    for tile in cells.tiles(within.at(consensus.downsample).clipped(consensus.window), SIDE):
        opinion = Opinion.of(theirs, tile)
        wanted = cells.mask(tile) & opinion.known & (consensus.states(tile) == State.DISPUTED)
        for number in kinds_in(opinion.labels):
            mask = wanted & (opinion.labels == number)
            state = State.ROI if number else State.NOT_ROI
            changed |= consensus.mark(tile, mask, state, ids[number], gesture=step, source=reader)
    return changed


def disputed_tiles(consensus: Annotation) -> Iterator[tuple[Window, np.ndarray]]:
    """Each tile that has disputed cells, and their boolean mask."""
    snapshot = consensus.snapshot
    for window in map(snapshot.window_of, snapshot.keys_with({State.DISPUTED})):
        yield window, snapshot.states(window) == State.DISPUTED
