"""The resolutions of a slide. Windows here count a level's own pixels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from histolens.common.threads import single_threaded, thread_map
from histolens.slides.cache import TILES
from histolens.slides.geometry import Window
from histolens.slides.pixels import upright

_SHRINK_BLOCK = 2048


class Level(ABC):
    """One resolution of an image."""

    shape: tuple[int, int]
    downsample: float = 1.0

    @abstractmethod
    def read(self, window: Window) -> np.ndarray:
        """The uint8 RGB pixels of a window that lies within this level."""

    def shrunk(self, factor: int) -> "Level":
        """This level with each square of `factor` pixels averaged into one."""
        return _Shrunk(self, factor)

    def read_extended(self, window: Window) -> np.ndarray:
        """As `read`, with the edge pixels repeated where the window reaches past them."""
        rows, columns = self.shape
        top, left = min(max(window.top, 0), rows - 1), min(max(window.left, 0), columns - 1)
        bottom, right = min(window.bottom, rows), min(window.right, columns)
        pixels = self.read(Window(top, left, max(bottom, top + 1), max(right, left + 1)))
        above, before = max(top - window.top, 0), max(left - window.left, 0)
        below = window.shape[0] - above - pixels.shape[0]
        after = window.shape[1] - before - pixels.shape[1]
        if above or below or before or after:
            return cv2.copyMakeBorder(pixels, above, below, before, after, cv2.BORDER_REPLICATE)
        return pixels


class MemoryLevel(Level):
    """Pixels that are already decoded. They are never copied, changed or cached."""

    def __init__(self, rgb: np.ndarray) -> None:
        self._rgb = rgb.view()
        self._rgb.flags.writeable = False
        self.shape = rgb.shape[0], rgb.shape[1]

    def read(self, window: Window) -> np.ndarray:
        return self._rgb[window.slices]


class DeferredLevel(Level):
    """Pixels that are decoded whole when first needed, and turned the right way up."""

    def __init__(
        self, stored_shape: tuple[int, int], decode: Callable[[], np.ndarray], orientation: int
    ) -> None:
        self._decode, self._orientation = decode, orientation
        self.shape = stored_shape[::-1] if orientation in range(5, 9) else stored_shape
        self._decoded: Level | None = None

    def read(self, window: Window) -> np.ndarray:
        # Not a cached_property: in Python 3.11 its lock would let one file decode at a time.
        if self._decoded is None:
            self._decoded = MemoryLevel(upright(self._decode(), self._orientation))
        return self._decoded.read(window)


class TiledLevel(Level):
    """Pixels that are decoded a tile at a time, through the shared cache."""

    tile_shape: tuple[int, int]

    def __init__(self, shape: tuple[int, int], tile_shape: tuple[int, int]) -> None:
        self.shape, self.tile_shape = shape, tile_shape
        self.key: Hashable = object()

    @abstractmethod
    def decode(self, tile: Window) -> np.ndarray:
        """The uint8 RGB pixels of one tile, which ends at the level's edge."""

    def shrunk(self, factor: int) -> Level:
        return _ShrunkTiles(self, factor)

    def read(self, window: Window) -> np.ndarray:
        tiles = self._tiles(window)
        if len(tiles) == 1:
            return self._cached(tiles[0])[window.slices_in(tiles[0])]
        result = np.empty((*window.shape, 3), np.uint8)
        missing = []
        for tile in tiles:
            pixels = TILES.find((self.key, tile.top, tile.left))
            if pixels is None:
                missing.append(tile)
            else:
                _paste(result, window, tile, pixels)
        self._for_each(missing, lambda tile: _paste(result, window, tile, self._cached(tile)))
        return result

    def decode_all(self) -> np.ndarray:
        """The whole level, leaving the cache to others."""
        whole = Window.whole(self.shape)
        tiles = self._tiles(whole)
        if len(tiles) == 1:
            return self.decode(whole)
        result = np.empty((*self.shape, 3), np.uint8)
        self._for_each(tiles, lambda tile: _paste(result, whole, tile, self.decode(tile)))
        return result

    def _tiles(self, window: Window) -> list[Window]:
        height, width = self.tile_shape
        return [
            Window(top, left, min(top + height, self.shape[0]), min(left + width, self.shape[1]))
            for top in range(window.top // height * height, window.bottom, height)
            for left in range(window.left // width * width, window.right, width)
        ]

    def _for_each(self, tiles: list[Window], action: Callable[[Window], None]) -> None:
        # Handing a thread one small tile at a time would cost as much as decoding it.
        count = max(1, min((1 << 18) // math.prod(self.tile_shape), len(tiles) // 8))
        batches = [tiles[start : start + count] for start in range(0, len(tiles), count)]
        run = thread_map if len(batches) > 1 else map
        for _ in run(lambda batch: list(map(action, batch)), batches):
            pass

    def _cached(self, tile: Window) -> np.ndarray:
        # Pool threads may be waiting for this very tile, so decoding it cannot wait for them.
        with single_threaded():
            return TILES.get((self.key, tile.top, tile.left), lambda: self.decode(tile))


class _Shrunk(Level):
    def __init__(self, source: Level, factor: int) -> None:
        self._source, self._factor = source, factor
        self.shape = Window.whole(source.shape, factor).shape
        self.downsample = source.downsample * factor

    def read(self, window: Window) -> np.ndarray:
        # In blocks, because extending the source past its edge copies it.
        side = max(1, _SHRINK_BLOCK // self._factor)
        if max(window.shape) <= side:
            return self._averaged(window)
        return assemble(window, side, self._averaged)

    def _averaged(self, window: Window) -> np.ndarray:
        pixels = self._source.read_extended(replace(window, downsample=self._factor).at(1))
        return cv2.resize(pixels, window.shape[::-1], interpolation=cv2.INTER_AREA)


class _ShrunkTiles(TiledLevel):
    """Cached too, so that an overview of a slide without a pyramid is worked out once."""

    def __init__(self, source: TiledLevel, factor: int) -> None:
        self._whole = _Shrunk(source, factor)
        height, width = (
            math.ceil(max(side, min(256 * factor, 1024)) / factor) for side in source.tile_shape
        )
        super().__init__(self._whole.shape, (height, width))
        self.key, self.downsample = (source.key, factor), self._whole.downsample

    def decode(self, tile: Window) -> np.ndarray:
        return self._whole.read(tile)


class Overview(TiledLevel):
    """The coarse level that a large image lacks. It is costly, so its tiles are never dropped."""

    def __init__(self, source: Level, factor: int) -> None:
        self._source = _Shrunk(source, factor)
        side = math.ceil(_SHRINK_BLOCK / factor)
        super().__init__(self._source.shape, (side, side))
        self.downsample = self._source.downsample
        # One array, because many small ones that stay would fragment the heap.
        self._pixels = np.empty((*self.shape, 3), np.uint8)
        self._known: set[Window] = set()

    def decode(self, tile: Window) -> np.ndarray:
        if tile not in self._known:
            self._pixels[tile.slices] = self._source.read(tile)
            self._known.add(tile)
        return self._pixels[tile.slices]


def assemble(window: Window, side: int, read: Callable[[Window], np.ndarray]) -> np.ndarray:
    """The RGB pixels of a window, from `read` of its blocks on all cores."""
    result = np.empty((*window.shape, 3), np.uint8)
    blocks = list(window.tiles(side))
    for block, pixels in zip(blocks, thread_map(read, blocks), strict=True):
        result[block.slices_in(window)] = pixels
    return result


def _paste(result: np.ndarray, window: Window, tile: Window, pixels: np.ndarray) -> None:
    part = tile.clipped(window)
    result[part.slices_in(window)] = pixels[part.slices_in(tile)]


def spread_tiles(shape: tuple[int, int], tile_shape: tuple[int, int], count: int) -> list[Window]:
    """Up to `count` × `count` tiles, spread evenly over a level."""
    height, width = tile_shape
    tops, lefts = (
        sorted({int((step + 0.5) * size / count) // side * side for step in range(count)})
        for size, side in zip(shape, tile_shape, strict=True)
    )
    whole = Window.whole(shape)
    return [
        Window(top, left, top + height, left + width).clipped(whole)
        for top in tops
        for left in lefts
    ]


def opacity_tiles(shape: tuple[int, int], tile_shape: tuple[int, int]) -> Iterator[Window]:
    """Where to look for anything opaque: a few tiles, then all, or 128 × 128 of a large level."""
    yield from spread_tiles(shape, tile_shape, 3)
    whole, (height, width) = Window.whole(shape), tile_shape
    tops, lefts = range(0, shape[0], height), range(0, shape[1], width)
    for top in tops[:: math.ceil(len(tops) / 128)]:
        for left in lefts[:: math.ceil(len(lefts) / 128)]:
            yield Window(top, left, top + height, left + width).clipped(whole)


def level_downsample(full: tuple[int, ...], level: tuple[int, ...]) -> float:
    """How much a stored level is shrunk. Scanners shrink by whole numbers and round the size."""
    ratio = max(full[:2]) / max(level[:2])
    for whole in (2 ** round(math.log2(ratio)), round(ratio)):
        if whole >= 1 and all(abs(full[axis] / whole - level[axis]) <= 1 for axis in (0, 1)):
            return float(whole)
    return ratio
