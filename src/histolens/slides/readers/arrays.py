"""Arrays as slides: NumPy, dask, zarr or anything else that can be sliced."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.slides import checks
from histolens.slides.geometry import Window
from histolens.slides.levels import Level, MemoryLevel, TiledLevel, opacity_tiles, spread_tiles
from histolens.slides.pixels import Encoding, encoding_of, has_opacity
from histolens.slides.pyramid import Pyramid
from histolens.slides.slide import MAX_FIELD_PIXELS

NAME = "The image"
_TILE = 512
_LARGEST_CHUNK = 4096


def open_arrays(arrays: Sequence[Any]) -> Pyramid:
    """A slide from its levels, the largest first."""
    first = arrays[0]
    if len(arrays) == 1 and _is_plain_rgb(first):
        checks.check_size(NAME, *first.shape[:2])
        return Pyramid(NAME, [MemoryLevel(first)])
    views = [_Samples(array) for array in arrays]
    sizes = [math.prod(view.shape) for view in views]
    if sizes != sorted(set(sizes), reverse=True):
        raise checks.stack(NAME, len(arrays))
    if len(arrays) == 1 and isinstance(first, np.ndarray) and sizes[0] <= MAX_FIELD_PIXELS:
        sample = views[0].read(Window.whole(views[0].shape))
        levels: list[Level] = [MemoryLevel(encoding_of(sample).to_rgb(sample))]
    else:
        coarsest = views[-1]
        encoding = Encoding()
        if coarsest.array.dtype != np.uint8:
            tiles = spread_tiles(coarsest.shape, coarsest.tile_shape, 5)
            encoding = Encoding(scale=max(encoding_of(coarsest.read(t)).scale for t in tiles))
        everywhere = map(coarsest.read, opacity_tiles(coarsest.shape, coarsest.tile_shape))
        if coarsest.array.shape[-1] == 4 and not has_opacity(everywhere):
            encoding = Encoding("RGBX", encoding.scale)
        levels = [_ArrayLevel(view, encoding) for view in views]
    slide = Pyramid(NAME, levels)
    if views[0].channels_first:
        checks.check_brightfield(NAME, slide.glimpse())
    return slide


def _is_plain_rgb(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == np.uint8 and array.shape[2:] == (3,)


class _Samples:
    """An array seen as (rows, columns, samples), whatever other axes of length one it has."""

    def __init__(self, array: Any) -> None:
        if not all(hasattr(array, needed) for needed in ("shape", "dtype", "__getitem__")):
            raise HistoLensError(
                f"An image must be an array, a path or a Slide, not {type(array).__name__}."
            )
        shape = tuple(array.shape)
        if len(shape) < 2 or 0 in shape:
            raise HistoLensError(f"{NAME} is empty or is not a picture: its shape is {shape}.")
        self.array = array
        self._axes = [axis for axis, size in enumerate(shape) if size > 1]
        if len(shape) > 2 and shape[-1] in (3, 4) and math.prod(shape[:-3]) == 1:
            self._axes = list(range(len(shape)))[-3:]
        sizes = [shape[axis] for axis in self._axes]
        if len(sizes) < 3 or sizes[2:] == [2]:
            raise checks.greyscale(NAME)
        self.channels_first = sizes[-1] not in (3, 4)
        if len(sizes) > 3 or (self.channels_first and sizes[0] != 3):
            if len(sizes) == 3 and sizes[2] < min(sizes[:2]):
                raise checks.fluorescence(NAME, f"it has {sizes[2]} channels")
            raise checks.stack(NAME, math.prod(sizes[: -2 if self.channels_first else -3]))
        if not isinstance(array.dtype, np.dtype) or array.dtype.kind not in "uif":
            raise HistoLensError(f"{NAME} holds {array.dtype} values, which are not colours.")
        self._rows, self._columns = self._axes[1:] if self.channels_first else self._axes[:2]
        self.shape = shape[self._rows], shape[self._columns]
        checks.check_size(NAME, *self.shape)
        self.tile_shape = self._tile_side(self._rows), self._tile_side(self._columns)

    def _tile_side(self, axis: int) -> int:
        """Whole chunks, so that none is computed twice."""
        chunks = getattr(self.array, "chunksize", None) or getattr(self.array, "chunks", None)
        side = chunks[axis] if chunks else _TILE
        if not isinstance(side, int) or side > _LARGEST_CHUNK:
            return _LARGEST_CHUNK // 2
        return side * math.ceil(_TILE / side)

    def read(self, window: Window) -> np.ndarray:
        index: list[int | slice] = [
            slice(None) if axis in self._axes else 0 for axis in range(len(self.array.shape))
        ]
        index[self._rows], index[self._columns] = window.slices
        with checks.decoding(NAME):
            samples = np.asarray(self.array[tuple(index)])
        return np.moveaxis(samples, 0, -1) if self.channels_first else samples


class _ArrayLevel(TiledLevel):
    def __init__(self, samples: _Samples, encoding: Encoding) -> None:
        super().__init__(samples.shape, samples.tile_shape)
        self._samples, self._encoding = samples, encoding

    def decode(self, tile: Window) -> np.ndarray:
        return np.array(self._encoding.to_rgb(self._samples.read(tile)), order="C")
