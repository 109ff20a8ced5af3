"""The slide that every reader returns: stored levels, and what is known about them."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.slides.geometry import Window
from histolens.slides.levels import Level, Overview, TiledLevel, level_downsample, spread_tiles
from histolens.slides.pixels import WHITE
from histolens.slides.resampling import resample
from histolens.slides.slide import MAX_FIELD_PIXELS, OVERVIEW_SIDE, Slide

MAX_READ_PIXELS = 1_000_000_000


class Pyramid(Slide):
    """One or more levels, the finest first."""

    main_scene: int | None = None
    """The scene that the file gives if none is asked for. None if it then gives all in one."""

    def __init__(
        self, name: str, levels: Sequence[Level], release: Callable[[], None] | None = None
    ) -> None:
        self.name, self.shape = name, levels[0].shape
        self._levels, self._coarsest, self._release = levels, levels[-1], release
        for level in levels[1:]:
            if level.downsample == 1:
                level.downsample = level_downsample(self.shape, level.shape)
        self.downsamples = tuple(level.downsample for level in levels)
        if math.prod(self._coarsest.shape) > MAX_FIELD_PIXELS:
            factor = 2 ** math.ceil(math.log2(max(self._coarsest.shape) / OVERVIEW_SIDE))
            self._levels = [*levels, Overview(self._coarsest, factor)]
        self.is_tiled = isinstance(levels[0], TiledLevel)

    def read(self, window: Window | None = None) -> np.ndarray:
        window = self.window() if window is None else window
        if window.size > MAX_READ_PIXELS:
            raise HistoLensError(
                f"{window.shape[1]:,} × {window.shape[0]:,} pixels of {self.name} are too many to "
                "hold in memory at once. Use a smaller area or a lower resolution, or export it."
            )
        inside = window.clipped(self.window())
        if inside.size and inside == window:
            return resample(self._levels, window)
        result = np.full((*window.shape, 3), WHITE, np.uint8)
        if inside.size:
            result[inside.slices_in(window)] = resample(self._levels, inside)
        return result

    def glimpse(self) -> np.ndarray:
        """A small sample of RGB pixels from all over the image, from its coarsest level."""
        level = self._coarsest
        if not isinstance(level, TiledLevel):
            return level.read(Window.whole(level.shape))
        seen = [np.full((1, 1, 3), WHITE, np.uint8)]
        for tile in spread_tiles(level.shape, level.tile_shape, 2):
            # A corrupt tile is reported when it is looked at, and leaves the others usable.
            with suppress(HistoLensError):
                seen.append(level.read(tile)[::8, ::8].reshape(-1, 1, 3))
        return np.concatenate(seen)

    def close(self) -> None:
        if self._release:
            self._release()
