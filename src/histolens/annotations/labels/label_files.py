"""An annotation as a file. Every version of the format is read here, by `SavedLabels`."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self, TypeAlias

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import ClassList
from histolens.annotations.labels.snapshot import Area, Snapshot
from histolens.annotations.labels.stamps import MAX_STAMPS, Stamp
from histolens.annotations.labels.states import SHOWN_AS_ROI, State, is_in
from histolens.annotations.labels.tiles import Tile, compressed, kinds_in, tile_window, unpack
from histolens.common.errors import DamagedFileError
from histolens.common.files import PathLike, read_bytes
from histolens.common.stored import MAX_STORED_BYTES, Frozen, Stored
from histolens.slides.geometry import Window

MAX_GRID_SIDE = 262_144

Lineage: TypeAlias = Mapping[str, int]
"""A version vector: for each writer, how many of its saves these labels have taken in."""


class _StoredTile(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    row: NonNegativeInt
    column: NonNegativeInt
    states: bytes
    classes: bytes | None = None
    """Version 1 has none: all its ROI is class 1."""
    stamps: bytes


class _StoredArea(Frozen):
    top: NonNegativeInt
    left: NonNegativeInt
    bottom: PositiveInt
    right: PositiveInt
    stamp: NonNegativeInt
    classes: tuple[int, ...] = (1,)


class _LabelsFile(Stored):
    FORMAT: ClassVar[str] = "labels file"
    VERSION: ClassVar[int] = 2
    CHECKSUM_SINCE: ClassVar[int | None] = 2

    lineage: dict[str, PositiveInt] = Field(default_factory=dict)
    """Version 1 has none."""
    image_shape: tuple[PositiveInt, PositiveInt]
    downsample: float = Field(ge=1)
    classes: ClassList = ClassList()
    stamps: tuple[Stamp, ...] = Field(min_length=1, max_length=MAX_STAMPS)
    reviewed: tuple[_StoredArea, ...]
    tiles: tuple[_StoredTile, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if max(self.image_shape) > MAX_GRID_SIDE * self.downsample:
            raise ValueError(f"The grid is over the limit of {MAX_GRID_SIDE:,} cells a side.")
        if self.stamps[0] != Stamp() or len(set(self.stamps)) != len(self.stamps):
            raise ValueError("The stamps must be distinct, and the first one empty.")
        if any(area.stamp >= len(self.stamps) for area in self.reviewed):
            raise ValueError("A reviewed area has an unknown stamp.")
        if any(not self.classes.all_ids.issuperset(area.classes) for area in self.reviewed):
            raise ValueError("A reviewed area has an unknown class.")
        return self


def encode(annotation: Annotation, lineage: Lineage | None = None) -> bytes:
    """The content of the file. Tiles are already compressed, so this is quick."""
    annotation = annotation.copy()
    snapshot = annotation.snapshot
    areas = sorted(
        (w.top, w.left, w.bottom, w.right, stamp, tuple(sorted(ids)))
        for w, stamp, ids in snapshot.areas
    )
    return _LabelsFile(
        lineage=dict(lineage or {}),
        image_shape=annotation.image_shape,
        downsample=snapshot.grid.downsample,
        classes=annotation.classes,
        stamps=annotation.stamps.all(),
        reviewed=tuple(
            _StoredArea(top=top, left=left, bottom=bottom, right=right, stamp=stamp, classes=ids)
            for top, left, bottom, right, stamp, ids in areas
        ),
        tiles=tuple(
            _StoredTile(
                row=row,
                column=column,
                states=t.packed_states,
                classes=t.packed_classes,
                stamps=t.packed_stamps,
            )
            for (row, column), t in sorted(snapshot.tiles.items())
        ),
    ).to_bytes()


class SavedLabels:
    """The content of the labels file called `name`, checked against its checksum."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content, self._name = content, name
        self._stored = _LabelsFile.from_bytes(content, name)
        self.lineage: Lineage = self._stored.lineage
        if not self.lineage:
            # Version 1 names no ancestors, and only unpacking its tiles can show damage.
            self.lineage = {hashlib.sha256(content).hexdigest()[:16]: 1}
            _ = self.annotation

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read a labels file."""
        return cls(read_bytes(path, MAX_STORED_BYTES), str(path))

    @cached_property
    def annotation(self) -> Annotation:
        """The labels. Every tile is checked now, not when it is shown."""
        return _unpacked(self._stored, self._name)


def _unpacked(stored: _LabelsFile, name: str) -> Annotation:
    annotation = Annotation(stored.image_shape, stored.downsample, stored.classes)
    annotation.stamps.indices(stored.stamps)
    grid, tiles = annotation.window, {}
    for part in stored.tiles:
        key = part.row, part.column
        try:
            tiles[key] = tile = Tile.of_packed(part.states, _classes_of(part), part.stamps)
            if not kinds_in(tile.classes()) <= stored.classes.all_ids | {0}:
                raise ValueError("a tile holds an unknown class")
            if max(tile.kinds) >= State.DISPUTED or tile.stamps().max() >= len(stored.stamps):
                raise ValueError("a tile holds an unknown value")
            if not tile_window(key, grid.downsample).clipped(grid).size:
                raise ValueError("a tile lies outside the image")
        except (ValueError, RuntimeError) as error:
            raise DamagedFileError(f"{name} is damaged: {error}.") from error
    areas = frozenset(
        Area(
            Window(a.top, a.left, a.bottom, a.right, grid.downsample).clipped(grid),
            a.stamp,
            frozenset(a.classes if a.stamp else ()),
        )
        for a in stored.reviewed
    )
    annotation.snapshot = Snapshot(grid, areas=areas).with_tiles(tiles)
    return annotation


def _classes_of(tile: _StoredTile) -> bytes:
    if tile.classes is not None:
        return tile.classes
    return compressed(is_in(unpack(tile.states), SHOWN_AS_ROI))


def load_labels(path: PathLike) -> Annotation:
    """Read a labels file."""
    return SavedLabels.read(path).annotation
