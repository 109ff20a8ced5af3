"""The pixels of one level of a TIFF file, tiled or in strips."""

import math
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from histolens.common.errors import HistoLensError
from histolens.common.files import unreadable
from histolens.slides import checks
from histolens.slides.geometry import Window
from histolens.slides.levels import Level, TiledLevel, opacity_tiles, spread_tiles
from histolens.slides.pixels import WHITE, Encoding, full_scale, has_opacity, to_bytes
from histolens.slides.readers.jpeg import decode_jpeg
from histolens.slides.resampling import resample

_BAND_ROWS = 128
_JPEG_START = b"\xff\xd8"
_NOT_YCBCR = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


class TiffLevel(TiledLevel):
    """One colour page, or a page for each of red, green and blue."""

    def __init__(self, name: str, pages: Sequence[Any], as_stored: bool = False) -> None:
        self._name, self._first = name, pages[0].keyframe
        shape = self._first.imagelength, self._first.imagewidth
        checks.check_size(name, *shape, untiled=not self._first.is_tiled)
        tile_shape = self._first.rowsperstrip, shape[1]
        if self._first.is_tiled:
            tile_shape = self._first.tilelength, self._first.tilewidth
        checks.check_size(f"A tile of {name}", *tile_shape, untiled=True)
        checks.check_tiles(name, self._first.chunks, shape)
        self._stored_rows = tile_shape[0]
        # Strips can be a single row, so they are read in bands.
        together = 1 if self._first.is_tiled else math.ceil(_BAND_ROWS / self._stored_rows)
        super().__init__(shape, (together * tile_shape[0], tile_shape[1]))
        self._across = -(-shape[1] // tile_shape[1])
        count = -(-shape[0] // tile_shape[0]) * self._across
        self._pages = [_Page(name, page, count) for page in pages]
        # tifffile fetches long tags on demand, which it cannot do once the file is closed.
        self._profile = None if as_stored else self._first.iccprofile
        self._palette = self._first.colormap
        self.finer: TiffLevel | None = None
        self.coarser: TiffLevel | None = None

    def decode(self, tile: Window) -> np.ndarray:
        samples = self._samples(tile)
        if samples is not None:
            return self._encoding.to_rgb(samples)
        # Aperio scanners leave tiles out of coarse levels where the finer ones do have pixels.
        if self.finer and self._first.parent.is_svs:
            finer: list[Level] = [self.finer]
            return resample(
                finer, Window(tile.top, tile.left, tile.bottom, tile.right, self.downsample)
            )
        return np.full((*tile.shape, 3), WHITE, np.uint8)

    def _samples(self, tile: Window) -> np.ndarray | None:
        first = tile.top // self._stored_rows * self._across + tile.left // self.tile_shape[1]
        segments = np.arange(first, first + math.ceil(tile.shape[0] / self._stored_rows))
        with checks.decoding(self._name, tile.top * self.downsample, tile.left * self.downsample):
            planes = [plane for page in self._pages for plane in page.planes(segments)]
            stored = [plane for plane in planes if plane is not None]
            if not stored:
                return None
            samples = stored[0] if len(planes) == 1 else np.concatenate(stored, axis=2)
            samples = samples[: tile.shape[0], : tile.shape[1]]
            if samples.shape != (*tile.shape, self._first.samplesperpixel * len(self._pages)):
                raise ValueError("a tile is incomplete")
            return samples

    @cached_property
    def _encoding(self) -> Encoding:
        if self.finer:
            return self.finer._encoding
        page = self._first
        if page.photometric == PHOTOMETRIC.PALETTE:
            palette = to_bytes(self._palette.T, full_scale(self._palette))
            return Encoding(profile=self._profile, palette=palette)
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return Encoding("CMYK", 1 << page.bitspersample, self._profile)
        extra = page.extrasamples[0] if page.extrasamples else None
        if extra == EXTRASAMPLE.ASSOCALPHA and self._has_opacity():
            return Encoding("premultiplied", self._full_scale(), self._profile)
        has_alpha = extra == EXTRASAMPLE.UNASSALPHA and page.photometric == PHOTOMETRIC.RGB
        in_use = has_alpha and self._has_opacity()
        return Encoding("RGB" if in_use else "RGBX", self._full_scale(), self._profile)

    def _has_opacity(self) -> bool:
        if self.coarser:
            return self.coarser._has_opacity()
        tiles = map(self._samples, opacity_tiles(self.shape, self.tile_shape))
        return has_opacity(tile for tile in tiles if tile is not None)

    def _full_scale(self) -> int:
        if self._first.dtype == np.uint8:
            return 256
        if self.coarser:
            return self.coarser._full_scale()
        tiles = (self._samples(tile) for tile in spread_tiles(self.shape, self.tile_shape, 5))
        return max((full_scale(tile[..., :3]) for tile in tiles if tile is not None), default=256)


class _Page:
    """Holds no file open, so it is safe in any thread or fork and never locks the file."""

    def __init__(self, name: str, page: Any, tiles: int) -> None:
        self._name, self._layout, self._tiles = name, page.keyframe, tiles
        self._path = Path(page.parent.filehandle.path)
        self._offsets = np.array(page.dataoffsets, np.uint64)
        self._lengths = np.array(page.databytecounts, np.uint64)
        self._planes = self._layout.shaped[0]
        status = self._path.stat()
        self._version = status.st_size, status.st_mtime_ns
        if min(len(self._offsets), len(self._lengths)) < tiles * self._planes:
            rows, columns = self._layout.imagelength, self._layout.imagewidth
            raise checks.damaged(name, f"it claims {columns:,} × {rows:,} pixels but holds fewer")
        if (self._offsets + self._lengths).max() > status.st_size:
            raise checks.damaged(name, "the file ends before its pixels do")
        self._decode = self._layout.decode
        self._jpeg_start = _jpeg_start(self._layout)

    def planes(self, segments: np.ndarray) -> list[np.ndarray | None]:
        """The (rows, columns, samples) of each plane in one tile, or in adjoining strips."""
        return [self._plane(segments + plane * self._tiles) for plane in range(self._planes)]

    def _plane(self, segments: np.ndarray) -> np.ndarray | None:
        """None for a tile that was not scanned."""
        if not self._lengths[segments].all():
            if not self._layout.is_tiled:
                raise ValueError("a strip of pixels is missing")
            return None
        parts = list(map(self._segment, self._read(segments), segments.tolist()))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _segment(self, content: bytes, index: int) -> np.ndarray:
        if self._jpeg_start:
            return decode_jpeg(self._jpeg_start + content[2:], f"A tile of {self._name}")
        samples = self._decode(content, index, jpegtables=self._layout.jpegtables)[0][0]
        if _holds_raw_ycbcr(self._layout):
            return cv2.cvtColor(np.ascontiguousarray(samples[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        return samples

    def _read(self, segments: np.ndarray) -> list[bytes]:
        contents = []
        try:
            with self._path.open("rb") as file:
                status = os.fstat(file.fileno())
                for index in segments:
                    file.seek(int(self._offsets[index]))
                    contents.append(file.read(int(self._lengths[index])))
        except OSError as error:
            raise unreadable(self._path, error) from error
        if (status.st_size, status.st_mtime_ns) != self._version:
            raise HistoLensError(f"{self._name} has changed since it was opened. Open it again.")
        return contents


def _jpeg_start(page: Any) -> bytes | None:
    """The header and tables to put before a tile of ordinary 8-bit JPEG, or None for others."""
    if (
        page.compression != COMPRESSION.JPEG
        or page.bitspersample != 8
        or page.shaped[-1] not in (1, 3)
    ):
        return None
    # Aperio stores red, green and blue, where a decoder would assume luminance and chroma.
    marker = _NOT_YCBCR if page.photometric == PHOTOMETRIC.RGB else b""
    return _JPEG_START + marker + (page.jpegtables or b"")[2:-2]


def _holds_raw_ycbcr(page: Any) -> bool:
    is_jpeg = "JP" in getattr(page.compression, "name", "")
    return page.photometric == PHOTOMETRIC.YCBCR and not is_jpeg and page.shaped[-1] == 3
