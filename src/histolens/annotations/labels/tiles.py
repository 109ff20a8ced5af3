"""Compressed, immutable squares of labels, and sampling between grids."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

import cv2
import imagecodecs
import numpy as np

from histolens.annotations.labels.states import State
from histolens.slides.geometry import Window, pick

SIDE = 512
STAMP_TYPE = np.dtype("<u2")
_BYTE = np.dtype(np.uint8)
_PREVIEW_STEP = 4

Key: TypeAlias = tuple[int, int]
"""A tile's row and column."""


class LabelCells(NamedTuple):
    """The planes of some labels, all of one shape."""

    states: np.ndarray
    classes: np.ndarray
    """uint8 class ids, and 0 where the state has no class."""
    stamps: np.ndarray

    def set(self, where: np.ndarray, *values: int | np.ndarray) -> None:
        """Give the cells in the boolean mask `where` a state, class and stamp."""
        for plane, value in zip(self, values, strict=True):
            plane *= ~where
            plane += where * np.asarray(value, plane.dtype)

    def differs_from(self, other: "LabelCells") -> np.ndarray:
        """Which cells are not the same in `other`."""
        return np.logical_or.reduce([own != rival for own, rival in zip(self, other, strict=True)])


@dataclass(frozen=True, slots=True)
class Tile:
    """The state, the class and the stamp (who, when, from what) of each cell, compressed.

    Tiles never change, so undo, autosave and training share them without copying or locking.
    """

    packed_states: bytes
    packed_classes: bytes
    packed_stamps: bytes
    kinds: frozenset[int] = field(compare=False)
    """The states that occur."""

    @classmethod
    def pack(cls, cells: LabelCells) -> "Tile":
        """Compress whole planes."""
        states, classes, stamps = map(compressed, cells)
        return cls(states, classes, stamps, kinds_in(cells.states))

    @classmethod
    def of_packed(cls, states: bytes, classes: bytes, stamps: bytes) -> "Tile":
        """A tile that was read from a file."""
        return cls(states, classes, stamps, kinds_in(unpack(states)))

    def cells(self) -> LabelCells:
        """New arrays of all planes."""
        return LabelCells(unpack(self.packed_states), self.classes(), self.stamps())

    def classes(self) -> np.ndarray:
        """A new array of the class ids."""
        return unpack(self.packed_classes)

    def stamps(self) -> np.ndarray:
        """A new array of indices into the annotation's stamps."""
        return unpack(self.packed_stamps, STAMP_TYPE)


Tiles: TypeAlias = Mapping[Key, Tile]


def kinds_in(states: np.ndarray) -> frozenset[int]:
    """The distinct values of a uint8 plane."""
    _, highest, _, _ = cv2.minMaxLoc(states)
    return frozenset(kind for kind in range(int(highest) + 1) if (states == kind).any())


def compressed(plane: np.ndarray) -> bytes:
    """One plane as it is stored."""
    return bytes(imagecodecs.zstd_encode(plane.tobytes(), level=1))


def unpack(packed: bytes, dtype: np.dtype = _BYTE) -> np.ndarray:
    """Decompress one plane. Nothing larger than a tile is ever allocated."""
    plane = np.empty((SIDE, SIDE), dtype)
    if len(imagecodecs.zstd_decode(packed, out=plane.data.cast("B"))) != plane.nbytes:
        raise ValueError("a tile is incomplete")
    return plane


@lru_cache(16)
def uniform_tile(state: State, class_id: int, stamp: int) -> Tile:
    """A tile that is the same everywhere."""
    planes = (state, _BYTE), (class_id, _BYTE), (stamp, STAMP_TYPE)
    return Tile.pack(LabelCells(*(np.full((SIDE, SIDE), value, dtype) for value, dtype in planes)))


@cache
def blank_tile() -> Tile:
    """An unmarked tile. These are not stored."""
    return uniform_tile(State.UNMARKED, 0, 0)


def tile_window(key: Key, downsample: float) -> Window:
    """All cells of a tile, which at the image's edge reach past it."""
    top, left = key[0] * SIDE, key[1] * SIDE
    return Window(top, left, top + SIDE, left + SIDE, downsample)


def tile_parts(window: Window) -> Iterator[tuple[Key, Window]]:
    """Each tile that `window` touches, and the part of the window in it."""
    for part in window.tiles(SIDE):
        if part.size:
            yield (part.top // SIDE, part.left // SIDE), part


def sample_plane(
    tiles: Tiles, packed: Callable[[Tile], bytes], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The values of a uint8 plane at the crossings of ascending `rows` and `columns`."""
    result = np.zeros((len(rows), len(columns)), np.uint8)
    # An overview touches thousands of tiles, too many to decompress at each pan.
    coarse = not (rows % _PREVIEW_STEP).any() and not (columns % _PREVIEW_STEP).any()
    step = _PREVIEW_STEP if coarse else 1
    for tile, (down, tile_rows), (across, tile_columns) in _crossings(tiles, rows, columns):
        plane = (_preview if coarse else unpack)(packed(tile))
        result[down, across] = pick(plane, tile_rows // step, tile_columns // step)
    return result


def sample_stamps(tiles: Tiles, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The stamps at the crossings of ascending `rows` and `columns`."""
    result = np.zeros((len(rows), len(columns)), STAMP_TYPE)
    for tile, (down, tile_rows), (across, tile_columns) in _crossings(tiles, rows, columns):
        result[down, across] = pick(tile.stamps(), tile_rows, tile_columns)
    return result


_Run: TypeAlias = tuple[slice, np.ndarray]


def _crossings(
    tiles: Tiles, rows: np.ndarray, columns: np.ndarray
) -> Iterator[tuple[Tile, _Run, _Run]]:
    column_runs = _runs(columns)
    for tile_row, row_run in _runs(rows).items():
        for tile_column, column_run in column_runs.items():
            if tile := tiles.get((tile_row, tile_column)):
                yield tile, row_run, column_run


def _runs(indices: np.ndarray) -> dict[int, _Run]:
    """For each tile along an axis: which of the indices fall in it, and where."""
    numbers, starts, counts = np.unique(indices // SIDE, return_index=True, return_counts=True)
    return {
        number: (slice(start, start + count), indices[start : start + count] % SIDE)
        for number, start, count in zip(numbers.tolist(), starts, counts, strict=True)
    }


@lru_cache(8192)
def _preview(packed: bytes) -> np.ndarray:
    return unpack(packed)[::_PREVIEW_STEP, ::_PREVIEW_STEP].copy()
