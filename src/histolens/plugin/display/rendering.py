"""A picture computed from a slide: an overview at once, finer tiles when they are looked at."""

import math
import threading
from collections.abc import Callable
from itertools import groupby

import cv2
import numpy as np
from cachetools import LRUCache

from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress
from histolens.common.threads import thread_map
from histolens.slides import Slide, TileOperation, Window
from histolens.slides.slide import Result

TILE = 256
MAX_WHOLE_PIXELS = 2_200_000
"""Up to this size, computing everything is as quick as computing the view."""
OVERVIEW_SIDE = 640
CACHE_BYTES = 96_000_000
UNREADABLE = 128
"""The grey of a tile that could not be read: neither glass nor tissue."""


class RecentlyRead(Slide):
    """A slide that keeps what was last read, so that a slider move does not read it again."""

    _MARGIN = 32
    """Read around each window, because the halo changes with the smoothing."""

    def __init__(self, slide: Slide) -> None:
        self.name, self.shape, self._slide = slide.name, slide.shape, slide
        self._recent: LRUCache[Window, np.ndarray] = LRUCache(CACHE_BYTES, lambda a: a.nbytes)
        self._lock = threading.Lock()

    def derived(self, compute: Callable[[Slide], Result]) -> Result:
        return self._slide.derived(compute)

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.window()
        with self._lock:
            for kept in self._recent:
                if kept.downsample == window.downsample and window.clipped(kept) == window:
                    return self._recent[kept][window.slices_in(kept)]
        wider = window.padded(self._MARGIN).clipped(self.window())
        pixels = self._slide.read(wider)
        if pixels.nbytes < CACHE_BYTES:
            with self._lock:
                self._recent[wider] = pixels
        return pixels[window.slices_in(wider)]


class Rendering:
    """One operation on one slide: a ready overview, and finer tiles as they are asked for."""

    def __init__(
        self, slide: Slide, operation: TileOperation, on_problem: Callable[[str], None]
    ) -> None:
        self.slide = slide
        self._operation = operation
        self._on_problem = on_problem
        self._tiles: LRUCache[Window, np.ndarray] = LRUCache(CACHE_BYTES, lambda a: a.nbytes)
        self._lock = threading.Lock()
        halvings = math.ceil(math.log2(max(slide.shape) / OVERVIEW_SIDE))
        small = math.prod(slide.shape) <= MAX_WHOLE_PIXELS
        self.windows = [slide.window(2**level) for level in range(1 if small else halvings + 1)]
        self.channels = operation.function(np.zeros((8, 8, 3), np.uint8), 1).shape[2]
        self.overview = self._compute(self.windows[-1])

    def missing(self, window: Window) -> list[Window]:
        """The tiles of `window` that are not computed yet."""
        if window.downsample == self.windows[-1].downsample:
            return []
        with self._lock:
            return [tile for tile in self._tiles_of(window) if tile not in self._tiles]

    def prepare(self, window: Window, progress: Progress = no_progress) -> None:
        """Compute what `window` lacks, a row of tiles at a time."""
        rows = [list(row) for _, row in groupby(self.missing(window), lambda tile: tile.top)]
        for done, _ in enumerate(thread_map(self._prepare_row, rows), 1):
            progress(done / len(rows), "Drawing")

    def draft(self, window: Window, channel: int | slice) -> np.ndarray:
        """`window` at once, with the enlarged overview standing in for missing tiles."""
        picture = np.empty((*window.shape, *self.overview[..., channel].shape[2:]), np.uint8)
        for tile in self._tiles_of(window):
            with self._lock:
                pixels = self._tiles.get(tile)
            part = tile.clipped(window)
            picture[part.slices_in(window)] = (
                self._enlarged(part, channel)
                if pixels is None
                else pixels[(*part.slices_in(tile), channel)]
            )
        return picture

    def exact(self, window: Window, channel: int | slice) -> np.ndarray:
        """The exact pixels of `window`, computed in the calling thread."""
        return self._compute(window)[..., channel]

    def _tiles_of(self, window: Window) -> list[Window]:
        grid = window.at(window.downsample * TILE).at(window.downsample)
        return list(grid.clipped(self.slide.window()).tiles(TILE))

    def _prepare_row(self, row: list[Window]) -> None:
        strip = Window(row[0].top, row[0].left, row[0].bottom, row[-1].right, row[0].downsample)
        pixels = self._compute(strip)
        with self._lock:
            self._tiles.update({tile: pixels[tile.slices_in(strip)] for tile in row})

    def _compute(self, window: Window) -> np.ndarray:
        try:
            return self.slide.apply(self._operation, window)
        except HistoLensError as error:
            pixels = np.full((*window.shape, self.channels), UNREADABLE, np.uint8)
            tiles = list(window.tiles(TILE))
            if len(tiles) == 1:
                self._on_problem(f"{error} That area is shown in flat grey.")
            else:
                for tile in tiles:
                    pixels[tile.slices_in(window)] = self._compute(tile)
            return pixels

    def _enlarged(self, window: Window, channel: int | slice) -> np.ndarray:
        coarse = window.at(self.windows[-1].downsample)
        return cv2.resize(self.overview[(*coarse.slices, channel)], window.shape[::-1])
