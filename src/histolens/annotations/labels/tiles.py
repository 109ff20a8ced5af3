"""Compressed, immutable squares of labels, and sampling between grids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TypeAlias

import cv2
import imagecodecs
import numpy as np

from histolens.annotations.labels.states import State
from histolens.slides.geometry import Window, pick

SIDE = 512
STAMP_TYPE = np.dtype("<u2")
_PREVIEW_STEP = 4

Key: TypeAlias = tuple[int, int]
"""A tile's row and column."""


@dataclass(frozen=True, slots=True)
class Tile:
    """The state and the stamp (who, when, from what) of each cell, compressed.

    Tiles never change, so undo, autosave and training share them without copying or locking.
    """

    packed_states: bytes
    packed_stamps: bytes
    kinds: frozenset[int] = field(compare=False)
    """The states that occur."""

    @classmethod
    def pack(cls, states: np.ndarray, stamps: np.ndarray) -> "Tile":
        """Compress two whole planes."""
        return cls(_compressed(states), _compressed(stamps), kinds_in(states))

    @classmethod
    def of_packed(cls, states: bytes, stamps: bytes) -> "Tile":
        """A tile that was read from a file."""
        return cls(states, stamps, kinds_in(unpack(states, np.dtype(np.uint8))))

    def states(self) -> np.ndarray:
        """A new array of the states."""
        return unpack(self.packed_states, np.dtype(np.uint8))

    def stamps(self) -> np.ndarray:
        """A new array of indices into the annotation's stamps."""
        return unpack(self.packed_stamps, STAMP_TYPE)


Tiles: TypeAlias = Mapping[Key, Tile]


def kinds_in(states: np.ndarray) -> frozenset[int]:
    """The distinct values of a plane of states."""
    _, highest, _, _ = cv2.minMaxLoc(states)
    return frozenset(kind for kind in range(int(highest) + 1) if (states == kind).any())


def _compressed(plane: np.ndarray) -> bytes:
    return bytes(imagecodecs.zstd_encode(plane.tobytes(), level=1))


def unpack(packed: bytes, dtype: np.dtype) -> np.ndarray:
    """Decompress one plane. Nothing larger than a tile is ever allocated."""
    plane = np.empty((SIDE, SIDE), dtype)
    if len(imagecodecs.zstd_decode(packed, out=plane.data.cast("B"))) != plane.nbytes:
        raise ValueError("a tile is incomplete")
    return plane


@lru_cache(16)
def uniform_tile(state: State, stamp: int) -> Tile:
    """A tile that is the same everywhere."""
    shape = (SIDE, SIDE)
    return Tile.pack(np.full(shape, state, np.uint8), np.full(shape, stamp, STAMP_TYPE))


@cache
def blank_tile() -> Tile:
    """An unmarked tile. These are not stored."""
    return uniform_tile(State.UNMARKED, 0)


def tile_window(key: Key, downsample: float) -> Window:
    """All cells of a tile, which at the image's edge reach past it."""
    top, left = key[0] * SIDE, key[1] * SIDE
    return Window(top, left, top + SIDE, left + SIDE, downsample)


def tile_parts(window: Window) -> Iterator[tuple[Key, Window]]:
    """Each tile that `window` touches, and the part of the window in it."""
    for part in window.tiles(SIDE):
        if part.size:
            yield (part.top // SIDE, part.left // SIDE), part


def sample_states(tiles: Tiles, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The states at the crossings of ascending `rows` and `columns`."""
    result = np.zeros((len(rows), len(columns)), np.uint8)
    # An overview touches thousands of tiles, too many to decompress at each pan.
    coarse = not (rows % _PREVIEW_STEP).any() and not (columns % _PREVIEW_STEP).any()
    step = _PREVIEW_STEP if coarse else 1
    for tile, (down, tile_rows), (across, tile_columns) in _crossings(tiles, rows, columns):
        plane = _preview(tile.packed_states) if coarse else tile.states()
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


@lru_cache(4096)
def _preview(packed_states: bytes) -> np.ndarray:
    return unpack(packed_states, np.dtype(np.uint8))[::_PREVIEW_STEP, ::_PREVIEW_STEP].copy()
