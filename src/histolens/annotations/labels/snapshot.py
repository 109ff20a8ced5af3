"""An annotation's content at one moment, and the three-way merge of two edited copies."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from histolens.annotations.labels.states import (
    OPEN_TO_DETECTION,
    State,
    authority,
    is_in,
    looked_up,
)
from histolens.annotations.labels.tiles import (
    Key,
    LabelCells,
    Tile,
    Tiles,
    blank_tile,
    sample_plane,
    sample_stamps,
    tile_parts,
    tile_window,
)
from histolens.slides.geometry import Window, cells_under

Rewrite: TypeAlias = Callable[[LabelCells, Window], None]
"""Changes, in place, the cells of the window that it is given."""

_STATES, _CLASSES = attrgetter("packed_states"), attrgetter("packed_classes")


class Area(NamedTuple):
    """A rectangle that the user has reviewed."""

    window: Window
    stamp: int = 0
    """Who saved it as ground truth, and when. It is 0 until then."""
    classes: frozenset[int] = frozenset()
    """The ids of the classes that were looked for then. Any other is unknown here."""

    @property
    def is_finished(self) -> bool:
        """Whether its unmarked cells count as Not ROI."""
        return self.stamp != 0


@dataclass(frozen=True)
class Snapshot:
    """Sparse tiles and reviewed areas on one grid. A snapshot never changes."""

    grid: Window
    tiles: Tiles = field(default_factory=dict)
    areas: frozenset[Area] = frozenset()

    @property
    def finished_windows(self) -> list[Window]:
        """The areas saved as ground truth, from the top left."""
        windows = {area.window for area in self.areas if area.is_finished}
        return sorted(windows, key=lambda w: (w.top, w.left, w.bottom, w.right))

    def tile(self, key: Key) -> Tile:
        """The tile at `key`, stored or not."""
        return self.tiles.get(key) or blank_tile()

    def keys_with(self, states: Iterable[State]) -> list[Key]:
        """The tiles in which any of `states` occurs, row by row."""
        wanted = frozenset(states)
        return sorted(key for key, tile in self.tiles.items() if tile.kinds & wanted)

    def window_of(self, key: Key) -> Window:
        """The cells of a tile that lie on the image."""
        return tile_window(key, self.grid.downsample).clipped(self.grid)

    def states(self, window: Window) -> np.ndarray:
        """The state under the centre of each cell of `window`, which may be on any grid."""
        return sample_plane(self.tiles, _STATES, *self._cells_under(window))

    def classes(self, window: Window) -> np.ndarray:
        """The stored class ids that go with `states`."""
        return sample_plane(self.tiles, _CLASSES, *self._cells_under(window))

    def stamps(self, window: Window) -> np.ndarray:
        """The stamps that go with `states`."""
        return sample_stamps(self.tiles, *self._cells_under(window))

    def stretched(self, image_shape: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
        """The stored class ids of the whole image as an array of any `shape`."""
        rows, columns = (
            ((np.arange(cells) + 0.5) * pixels / cells / self.grid.downsample).astype(int)
            for cells, pixels in zip(shape, image_shape, strict=True)
        )
        return sample_plane(self.tiles, _CLASSES, rows, columns)

    def with_tiles(self, changed: Mapping[Key, Tile]) -> "Snapshot":
        """This snapshot with some tiles replaced. Blank ones are dropped."""
        tiles = {**self.tiles, **changed}
        for key, tile in changed.items():
            if tile.kinds == {State.UNMARKED}:
                del tiles[key]
        return replace(self, tiles=tiles)

    def rewritten_tile(self, key: Key, part: Window, rewrite: Rewrite) -> Tile:
        """The tile at `key` with `rewrite` applied to `part` of it."""
        cells, inside = self.tile(key).cells(), part.slices_in(tile_window(key, part.downsample))
        rewrite(LabelCells(*(plane[inside] for plane in cells)), part)
        return Tile.pack(cells)

    def rewritten(self, window: Window, state: State, rewrite: Rewrite) -> "Snapshot":
        """This snapshot with `rewrite` applied to each tile in `window` that holds `state`."""
        return self.with_tiles(
            {
                key: self.rewritten_tile(key, part, rewrite)
                for key, part in tile_parts(window)
                if state in self.tile(key).kinds
            }
        )

    def differing_keys(self, other: "Snapshot") -> list[Key]:
        """The tiles that are not the same in `other`."""
        return [
            key
            for key in self.tiles.keys() | other.tiles.keys()
            if (own := self.tiles.get(key)) is not (rival := other.tiles.get(key)) and own != rival
        ]

    def only(self, keys: Iterable[Key]) -> "Snapshot":
        """This snapshot without its other tiles."""
        return replace(self, tiles={key: self.tiles[key] for key in keys if key in self.tiles})

    def merged(self, base: "Snapshot", theirs: "Snapshot") -> "Snapshot":
        """This snapshot with the edits that led from `base` to `theirs`.

        Where both changed a cell, this snapshot wins unless theirs has higher `authority`.
        """
        tiles = {
            key: _merged_tile(base.tile(key), self.tile(key), theirs.tile(key))
            for key in base.differing_keys(theirs)
        }
        areas = (self.areas - (base.areas - theirs.areas)) | (theirs.areas - base.areas)
        return replace(self.with_tiles(tiles), areas=areas)._without_overruled_proposals()

    def over(self, beneath: "Snapshot") -> "Snapshot":
        """This snapshot with `beneath` showing wherever it is unmarked or only proposes."""
        tiles = {key: _laid_over(self.tile(key), tile) for key, tile in beneath.tiles.items()}
        own = {area.window for area in self.areas if area.is_finished}
        areas = frozenset(area for area in beneath.areas if area.window not in own)
        taken = {area.window for area in areas}
        areas |= {area for area in self.areas if area.window not in taken}
        return replace(self.with_tiles(tiles), areas=areas)._without_overruled_proposals()

    def without(self, beneath: "Snapshot") -> "Snapshot":
        """What this snapshot adds to `beneath`: the reverse of `over`."""
        tiles = {key: _lifted_off(self.tile(key), tile) for key, tile in beneath.tiles.items()}
        return replace(self.with_tiles(tiles), areas=self.areas - beneath.areas)

    def renumbered(self, class_ids: np.ndarray, stamps: np.ndarray) -> "Snapshot":
        """This snapshot with each class id and stamp replaced by its entry in a table."""
        if all(np.array_equal(table, np.arange(len(table))) for table in (class_ids, stamps)):
            return self

        def renumbered(cells: LabelCells) -> Tile:
            classes = looked_up(cells.classes, class_ids)
            return Tile.pack(LabelCells(cells.states, classes, stamps[cells.stamps]))

        return Snapshot(
            self.grid,
            {key: renumbered(tile.cells()) for key, tile in self.tiles.items()},
            frozenset(
                Area(window, int(stamps[stamp]), frozenset(class_ids[list(known)].tolist()) - {0})
                for window, stamp, known in self.areas
            ),
        )

    def regridded(self, grid: Window) -> "Snapshot":
        """The same labels at another resolution."""
        if grid == self.grid:
            return self

        def copy(cells: LabelCells, part: Window) -> None:
            cells.states[:], cells.classes[:] = self.states(part), self.classes(part)
            cells.stamps[:] = self.stamps(part)

        def moved(window: Window) -> Window:
            return window.at(grid.downsample).clipped(grid)

        snapshot = Snapshot(
            grid, areas=frozenset(a._replace(window=moved(a.window)) for a in self.areas)
        )
        keys = {key for old in self.tiles for key, _ in tile_parts(moved(self.window_of(old)))}
        return snapshot.with_tiles(
            {key: snapshot.rewritten_tile(key, snapshot.window_of(key), copy) for key in keys}
        )

    def _without_overruled_proposals(self) -> "Snapshot":
        snapshot = self
        for window in self.finished_windows:
            snapshot = snapshot.rewritten(window, State.PROPOSED, _withdraw_proposals)
        return snapshot

    def _cells_under(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = cells_under(window, self.grid.downsample)
        # The centre of a coarse grid's last cell can lie past the image's edge.
        whole = self.grid.at(window.downsample)
        for cells, first, last, size in (
            (rows, window.top, whole.bottom - 1, self.grid.bottom),
            (columns, window.left, whole.right - 1, self.grid.right),
        ):
            if 0 <= last - first < len(cells) and cells[last - first] >= size:
                start = int(last * window.downsample / self.grid.downsample)
                cells[last - first] = min(start, size - 1)
        return rows, columns


def differ_in_work(first: Snapshot, second: Snapshot) -> bool:
    """Whether two snapshots differ in more than their proposals."""

    def work(tile: Tile) -> np.ndarray:
        cells = tile.cells()
        return np.array([cells.states, cells.classes]) * (authority(cells.states) > 0)

    return first.areas != second.areas or any(
        not np.array_equal(work(first.tile(key)), work(second.tile(key)))
        for key in first.differing_keys(second)
    )


def covered(windows: Iterable[Window], window: Window) -> np.ndarray:
    """Which cells of `window` lie in any of `windows`."""
    inside = np.zeros(window.shape, bool)
    for other in windows:
        overlap = window.clipped(other)
        if overlap.size:
            inside[overlap.slices_in(window)] = True
    return inside


def _withdraw_proposals(cells: LabelCells, _: Window) -> None:
    cells.set(cells.states == State.PROPOSED, State.UNMARKED, 0, 0)


@lru_cache(4096)
def _laid_over(own: Tile, beneath: Tile) -> Tile:
    if own in (beneath, blank_tile()):
        return beneath
    cells, under = own.cells(), beneath.cells()
    cells.set(is_in(cells.states, OPEN_TO_DETECTION) & (under.states != State.UNMARKED), *under)
    return Tile.pack(cells)


@lru_cache(4096)
def _lifted_off(whole: Tile, beneath: Tile) -> Tile:
    if whole == beneath:
        return blank_tile()
    cells = whole.cells()
    cells.set(~cells.differs_from(beneath.cells()), State.UNMARKED, 0, 0)
    return Tile.pack(cells)


def _merged_tile(base: Tile, ours: Tile, theirs: Tile) -> Tile:
    if ours in (base, theirs):
        return theirs
    before, own, rival = base.cells(), ours.cells(), theirs.cells()
    yields = ~own.differs_from(before) | (authority(rival.states) > authority(own.states))
    own.set(rival.differs_from(before) & yields, *rival)
    return Tile.pack(own)
