"""Zeiss CZI files, through czifile, or through Zeiss's libCZI on Python 3.11."""

import math
import os
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from histolens.slides import checks
from histolens.slides.geometry import Window
from histolens.slides.levels import TiledLevel, spread_tiles
from histolens.slides.pixels import Encoding, full_scale
from histolens.slides.pyramid import Pyramid
from histolens.slides.readers.czi_blocks import BlockReader
from histolens.slides.readers.handles import FileHandle

_TILE = 1024
_CACHE_BYTES = 64 << 20
"""For decoded camera frames, which are larger than our tiles."""
_ZSTD1 = 6
_WHITE = (1.0, 1.0, 1.0)


def open_czi(path: Path, scene: int | None) -> Pyramid:
    """One scene, or else all of them as they lie on the glass."""
    handle = FileHandle(path, _open_document)
    document = handle.get()
    _check_is_one_colour_image(document, path.name)
    scenes = sorted(document.scenes_bounding_rectangle_no_pyramid.items())
    checks.check_scene(path.name, scene, len(scenes))
    whole = None, document.total_bounding_rectangle_no_pyramid
    index, area = scenes[scene - 1] if scene and scenes else whole
    checks.check_size(path.name, area.h, area.w)
    pixels = _ScenePixels(handle, index, area, _downsamples(document, area))
    slide = Pyramid(path.name, [_CziLevel(pixels, step) for step in pixels.steps], handle.drop)
    slide.scene_count = max(len(scenes), 1)
    slide.pixel_size_um, slide.magnification = _calibration(document.raw_metadata)
    return slide


def _open_document(path: Path) -> Any:
    if sys.version_info >= (3, 12):
        return BlockReader(path, _CACHE_BYTES)
    from pylibCZIrw import czi

    document = czi.CziReader(
        os.fspath(path),
        cache_options=czi.CacheOptions(czi.CacheType.Standard, _CACHE_BYTES),
        # Coarse tiles are padded with black where nothing was scanned, which their masks tell.
        reader_options=czi.ReaderOptions(enable_mask_awareness=True),
    )

    def refuse_packed(_: int, block: Any) -> bool:
        # libCZI unpacks a third of each such block, and leaves the rest as it found the memory.
        if (block.pixelType.name, block.compressionModeRaw) == ("Bgr48", _ZSTD1):
            raise checks.unsupported(
                path.name,
                "a 16-bit CZI with zstd compression",
                "It opens if HistoLens is installed with Python 3.12 or newer",
            )
        return True

    document.enumerate_subblocks(refuse_packed)
    return document


def _check_is_one_colour_image(document: Any, name: str) -> None:
    sizes = {axis: end - start for axis, (start, end) in document.total_bounding_box.items()}
    if sizes["C"] > 1:
        raise checks.fluorescence(name, f"it has {sizes['C']} separate channels")
    if (planes := math.prod(size for axis, size in sizes.items() if axis not in "XY")) > 1:
        raise checks.stack(name, planes)
    if not document.pixel_types[0].startswith("Bgr"):
        raise checks.greyscale(name)


def _downsamples(document: Any, area: Any) -> list[int]:
    """Those of the stored pyramid. Without one, averaging is left to `Pyramid`."""
    steps = {1}

    def note(_: int, block: Any) -> bool:
        steps.add(max(round(block.logicalRect.w / block.physicalSize.w), 1))
        return True

    document.enumerate_subblocks_subset(note, roi=tuple(area))
    return sorted(step for step in steps if step == 1 or step <= min(area.w, area.h))


def _calibration(xml: str) -> tuple[float | None, float | None]:
    """The pixel size and the objective's magnification. Metadata that makes no sense is unknown."""
    try:
        root = ElementTree.fromstring(xml)
        width, height = (
            float(root.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6
            for axis in "XY"
        )
        power = root.findtext(".//Information/Instrument//Objective/NominalMagnification")
        return checks.stated_pixel_size(width, height or None), float(power or 0) or None
    except (ValueError, ElementTree.ParseError):
        return None, None


class _ScenePixels:
    """The samples of a scene, without those of others that overlap it."""

    def __init__(self, handle: FileHandle, index: int | None, area: Any, steps: list[int]) -> None:
        self._handle, self._index, self._area, self.steps = handle, index, area, steps
        self.shape: tuple[int, int] = area.h, area.w

    def read(self, tile: Window, step: int, fill: tuple[float, ...] = _WHITE) -> np.ndarray:
        rows, columns = tile.shape
        left, top = self._area.x + tile.left * step, self._area.y + tile.top * step
        # libCZI rounds the size down, in single precision, so ask for a little more.
        region = left, top, (columns + 1) * step, (rows + 1) * step
        with checks.decoding(self._handle.path.name, tile.top * step, tile.left * step):
            bgr = self._handle.get().read(
                region, scene=self._index, zoom=1 / step, background_pixel=fill
            )
        return np.ascontiguousarray(bgr[:rows, :columns, ::-1])

    @cached_property
    def encoding(self) -> Encoding:
        if self._handle.get().pixel_types[0] == "Bgr24":
            return Encoding()
        step = self.steps[-1]
        tiles = spread_tiles(Window.whole(self.shape, step).shape, (_TILE, _TILE), 5)
        # White filling would pass for 16 bits, where a camera gives 12 or 14.
        return Encoding(scale=max(full_scale(self.read(t, step, (0, 0, 0))) for t in tiles))


class _CziLevel(TiledLevel):
    def __init__(self, pixels: _ScenePixels, step: int) -> None:
        super().__init__(Window.whole(pixels.shape, step).shape, (_TILE, _TILE))
        self._pixels, self._step, self.downsample = pixels, step, float(step)

    def decode(self, tile: Window) -> np.ndarray:
        return self._pixels.encoding.to_rgb(self._pixels.read(tile, self._step))
