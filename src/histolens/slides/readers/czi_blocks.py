"""CZI files through czifile, which unlike Zeiss's libCZI needs no wheel for each Python."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import cv2
import numpy as np
from cachetools import LRUCache, cached


class Rectangle(NamedTuple):
    """In full-resolution pixels on the glass."""

    x: int
    y: int
    w: int
    h: int


class BlockReader:
    """The part of pylibCZIrw's `CziReader` that `open_czi` uses, under the same names."""

    def __init__(self, path: Path, cache_bytes: int) -> None:
        from czifile import CziFile

        self._file = CziFile(path)
        self._file.set_lock(True)
        self._file.maxcache = 0
        self._blocks = sorted(self._file.subblock_directory, key=lambda block: block.mosaic_index)
        if not self._blocks:
            raise ValueError("it has no pixels")
        self._places = np.array([_rectangle(block) for block in self._blocks])
        self._widths = np.array(
            [block.stored_shape[block.dims.index("X")] for block in self._blocks]
        )
        self._steps = np.maximum(np.round(self._places[:, 2] / self._widths), 1)
        self._scenes = np.array([block.scene_index for block in self._blocks])
        cache: LRUCache = LRUCache(cache_bytes, lambda decoded: decoded[0].nbytes)
        self._decoded = cached(cache, lambda block: block.file_position, threading.Lock())(
            lambda block, file=self._file: _decode(file, block)
        )

        self.raw_metadata: str = self._file.metadata()
        self.pixel_types = [self._blocks[0].pixel_type.name.capitalize()]
        self.total_bounding_box = {"C": (0, 1)} | _spans(self._blocks)
        is_finest = self._steps == 1
        self.total_bounding_rectangle_no_pyramid = _bounds(self._places[is_finest])
        self.scenes_bounding_rectangle_no_pyramid = {
            scene: _bounds(self._places[is_finest & (self._scenes == scene)])
            for scene in set(self._scenes[is_finest].tolist()) - {-1}
        }

    def enumerate_subblocks_subset(
        self, note: Callable[[int, Any], object], roi: Sequence[int]
    ) -> None:
        """Give `note` the number and the sizes of each block that reaches into `roi`."""
        for index in np.flatnonzero(self._touching(Rectangle(*roi))).tolist():
            place, stored = Rectangle(*self._places[index]), SimpleNamespace(w=self._widths[index])
            note(index, SimpleNamespace(logicalRect=place, physicalSize=stored))

    def read(
        self, roi: Sequence[int], scene: int | None, zoom: float, background_pixel: Sequence[float]
    ) -> np.ndarray:
        """The BGR samples of `roi`, on a background whose values are from 0 to 1."""
        region, step, dtype = Rectangle(*roi), round(1 / zoom), self._blocks[0].dtype
        rgb = np.empty((region.h // step, region.w // step, 3), dtype)
        rgb[:] = np.multiply(background_pixel, np.iinfo(dtype).max if dtype.kind == "u" else 1)
        for index in self._needed(region, scene, step):
            x, y, w, h = self._places[index] - (region.x, region.y, 0, 0)
            left, top, right, bottom = ((n + step // 2) // step for n in (x, y, x + w, y + h))
            inside = np.s_[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
            if (target := rgb[inside]).size:
                pixels, scanned = self._decoded(self._blocks[index])
                size = right - left, bottom - top
                part = np.s_[max(-top, 0) :, max(-left, 0) :]
                crop = np.s_[: target.shape[0], : target.shape[1]]
                where = (
                    True if scanned is None else _sized(scanned, size)[part][crop][..., None] > 0
                )
                np.copyto(target, _sized(pixels, size)[part][crop], where=where)
        return rgb[..., ::-1]

    def _needed(self, region: Rectangle, scene: int | None, step: int) -> list[int]:
        """Of each scene, the blocks of the coarsest layer that is fine enough, lowest first."""
        usable, needed = self._steps <= step, np.zeros(len(self._blocks), bool)
        for each in np.unique(self._scenes) if scene is None else [scene]:
            own = usable & (self._scenes == each)
            needed |= own & (self._steps == self._steps[own].max(initial=1))
        return np.flatnonzero(needed & self._touching(region)).tolist()

    def _touching(self, region: Rectangle) -> np.ndarray:
        corners, sizes = self._places[:, :2] - region[:2], self._places[:, 2:]
        return np.logical_and(corners < region[2:], corners + sizes > 0).all(axis=1)


def _rectangle(block: Any) -> Rectangle:
    x, y = map(block.dims.index, "XY")
    return Rectangle(block.start[x], block.start[y], block.shape[x], block.shape[y])


def _bounds(places: np.ndarray) -> Rectangle:
    corner = places[:, :2].min(axis=0)
    size = (places[:, :2] + places[:, 2:]).max(axis=0) - corner
    return Rectangle(*corner.tolist(), *size.tolist())


def _spans(blocks: Sequence[Any]) -> dict[str, tuple[int, int]]:
    """The start and the end of each axis. czifile's S is the samples of a pixel."""
    spans: dict[str, tuple[int, int]] = {}
    for block in blocks:
        for axis, start, stop in zip(block.dims, block.start, block.stop, strict=True):
            first, last = spans.get(axis, (start, stop))
            spans[axis] = min(first, start), max(last, stop)
    return {axis: span for axis, span in spans.items() if axis != "S"}


def _decode(file: Any, block: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A block's RGB samples, and where it was scanned if that is not everywhere."""
    segment = block.read_segment_data(file)
    pixels, scanned = segment.data(), segment.mask()
    rgb = pixels.reshape(pixels.shape[-3:])[..., :3]
    return rgb, None if scanned is None else scanned.astype(np.uint8)


def _sized(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    is_right = plane.shape[1::-1] == size
    return plane if is_right else cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST)
