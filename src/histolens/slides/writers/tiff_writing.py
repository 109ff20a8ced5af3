"""TIFF output: a plain file for a field, and a pyramid that is streamed for a scan."""

import hashlib
import io
import itertools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import imagecodecs
import numpy as np
import tifffile
from cachetools import LRUCache

from histolens.common.progress import Progress
from histolens.common.threads import thread_map
from histolens.slides.geometry import Window
from histolens.slides.slide import Slide, TileOperation
from histolens.slides.writers.encoders import encode_tile, is_rgb
from histolens.slides.writers.reduction import Reduction

TILE = 512
LEVEL_STEP = 4
JPEG_QUALITY = 90
MAX_LOSSLESS_SCAN_PIXELS = 4096 * 4096
"""Larger scans are stored as JPEG, as scanners store them: lossless is several times the size."""

MAX_CLASSIC_BYTES = 2**32 - 2**26
"""What classic TIFF can address, less room for the lists of tiles."""

_BLOCK = 2 * TILE
_MOST_REPEATED = 1024


@dataclass(frozen=True)
class TiffOutput:
    """A TIFF file to write, and all the metadata that goes into it."""

    path: Path
    pixel_size_um: float | None
    ome: bool
    channel_names: Sequence[str]
    description: str = ""

    def write_plain(self, result: np.ndarray) -> None:
        """Lossless strips, which any program opens."""
        with self._writer(self.path, result, bigtiff=False) as writer:
            writer.write(
                result if is_rgb(result) else np.moveaxis(np.atleast_3d(result), -1, 0),
                compressionargs={"level": 1},
                metadata=self._metadata(result),
                **self._tags(result, 1, lossy=False),
            )

    def write_pyramid(
        self,
        slide: Slide,
        operation: TileOperation,
        progress: Progress,
        reduction: Reduction | None = None,
    ) -> None:
        """Compute each block once, and build the coarser levels from the results as they pass.

        tifffile wants each level's tiles row by row, which would mean holding whole rows of the
        slide. So it writes only the directories; tiles are appended in any order and then listed.

        QuPath gives a BigTIFF to Bio-Formats, which sees levels only in OME-TIFF. So room is left
        for either form, and the size that the tiles come to decides.
        """
        progress(0, "Exporting")
        sample = slide.apply(operation, Window(0, 0, 16, 16).clipped(slide.window()))
        lossy = is_rgb(sample) and slide.window().size > MAX_LOSSLESS_SCAN_PIXELS
        levels = [slide.window()]
        while max(levels[-1].shape) > _BLOCK:
            levels.append(slide.window(levels[-1].downsample * LEVEL_STEP))
        classic = self._directories(sample, levels, lossy, bigtiff=False)
        big = replace(self, ome=True)._directories(sample, levels, lossy, bigtiff=True)
        blocks = sorted(levels[0].tiles(_BLOCK), key=_z_order)
        encode = partial(_encoded, lossy=lossy, reduction=reduction)

        def compute(block: Window) -> list[_EncodedTile]:
            result = slide.apply(operation, block)
            return [encode(tile, result[tile.slices_in(block)]) for tile in block.tiles(TILE)]

        with self.path.open("wb") as file:
            file.seek(max(len(classic), len(big)))
            stream = _TileStream(file, levels, encode, shares_tiles=reduction is not None)
            for done, tiles in enumerate(thread_map(compute, blocks), 1):
                for tile in tiles:
                    stream.add(tile)
                progress(done / len(blocks), "Exporting")
            fits = file.tell() <= MAX_CLASSIC_BYTES
            file.seek(0)
            file.write(classic if fits else big)
        stream.list_tiles_in(self.path, lossy)

    def _directories(
        self, sample: np.ndarray, levels: list[Window], lossy: bool, *, bigtiff: bool
    ) -> bytes:
        planes = 1 if is_rgb(sample) else np.atleast_3d(sample).shape[2]
        # OME-TIFF hangs levels below their page, where OpenSlide does not look for them.
        nested = len(levels) - 1 if self._metadata(sample) else 0
        content = io.BytesIO()
        with self._writer(content, sample, bigtiff) as writer:
            for index, level in enumerate(levels):
                writer.write(
                    itertools.repeat(b"", planes * _tile_count(level)),
                    shape=(*level.shape, 3) if is_rgb(sample) else (planes, *level.shape),
                    dtype=sample.dtype,
                    tile=(TILE, TILE),
                    subfiletype=1 if index else 0,
                    subifds=None if index else nested,
                    metadata=None if index else self._metadata(sample),
                    **self._tags(sample, level.downsample, lossy),
                )
        return content.getvalue()

    def _writer(self, target: Path | BinaryIO, sample: np.ndarray, bigtiff: bool) -> Any:
        return tifffile.TiffWriter(target, bigtiff=bigtiff, ome=bool(self._metadata(sample)))

    def _tags(self, sample: np.ndarray, downsample: float, lossy: bool) -> dict[str, Any]:
        tags: dict[str, Any] = {
            "photometric": "rgb" if is_rgb(sample) else "minisblack",
            "compression": "zlib",
            "predictor": is_rgb(sample) and not lossy,
            "software": "HistoLens",
        }
        if self.description and not self._metadata(sample):
            tags["description"] = self.description
        if self.pixel_size_um:
            per_centimetre = 1e4 / (self.pixel_size_um * downsample)
            tags |= {"resolution": (per_centimetre,) * 2, "resolutionunit": "centimeter"}
        return tags

    def _metadata(self, sample: np.ndarray) -> dict[str, Any] | None:
        if is_rgb(sample) and not self.ome:
            return None
        metadata: dict[str, Any] = {"axes": "YXS" if is_rgb(sample) else "CYX"}
        # tifffile's own identifier would give away this computer's network address.
        metadata |= {"UUID": uuid.uuid4().urn, "Creator": "HistoLens"}
        if self.description:
            metadata["Description"] = self.description
        if self.channel_names and not is_rgb(sample):
            metadata["Channel"] = {"Name": list(self.channel_names)}
        if self.pixel_size_um:
            metadata |= {"PhysicalSizeX": self.pixel_size_um, "PhysicalSizeY": self.pixel_size_um}
        return metadata


@dataclass(frozen=True)
class _EncodedTile:
    window: Window
    planes: list[bytes]
    shrunk: np.ndarray
    """Its part of the next level."""


def _encoded(
    window: Window, pixels: np.ndarray, lossy: bool, reduction: Reduction | None
) -> _EncodedTile:
    rows, columns = window.shape
    # Repeating the edge keeps JPEG from ringing there, and black out of the coarser levels.
    tile = cv2.copyMakeBorder(
        pixels, 0, TILE - rows, 0, TILE - columns, cv2.BORDER_REPLICATE | cv2.BORDER_ISOLATED
    )
    if lossy:
        encode = partial(reduction.jpeg, window) if reduction else encode_tile
        planes = [encode(tile, JPEG_QUALITY)]
    elif is_rgb(tile):
        whole = replace(window, bottom=window.top + TILE, right=window.left + TILE)
        stored = reduction.lossless(whole, tile) if reduction else tile
        planes = [_deflate(imagecodecs.delta_encode(stored, axis=1))]
    else:
        planes = [_deflate(plane) for plane in cv2.split(tile)]
    side = TILE // LEVEL_STEP
    return _EncodedTile(
        window, planes, cv2.resize(tile, (side, side), interpolation=cv2.INTER_AREA)
    )


def _deflate(samples: np.ndarray) -> bytes:
    # Higher levels take twice as long and gain next to nothing on the noise of a camera.
    return imagecodecs.deflate_encode(samples, level=1)  # type: ignore[arg-type, return-value]


class _TileStream:
    """Appends tiles, and each tile of a coarser level as soon as all its parts have passed."""

    def __init__(
        self,
        file: BinaryIO,
        levels: list[Window],
        encode: Callable[[Window, np.ndarray], _EncodedTile],
        shares_tiles: bool,
    ) -> None:
        self._file, self._encode = file, encode
        self._written: LRUCache[bytes, int] | None = (
            LRUCache(_MOST_REPEATED) if shares_tiles else None
        )
        """The offsets of recent tiles by their hash, so that equal tiles are stored once."""
        self._levels = {level.downsample: level for level in levels}
        self._places: dict[tuple[int, float], np.ndarray] = {}
        """Offsets and lengths of the tiles, by plane and downsample."""
        self._unfinished: dict[Window, tuple[np.ndarray, int]] = {}

    def add(self, tile: _EncodedTile) -> None:
        window = tile.window
        level = self._levels[window.downsample]
        index = window.top // TILE * level.at(level.downsample * TILE).right + window.left // TILE
        for plane, content in enumerate(tile.planes):
            key = plane, level.downsample
            if key not in self._places:
                self._places[key] = np.zeros((2, _tile_count(level)), np.int64)
            self._places[key][:, index] = self._append(content), len(content)
        if coarser := self._levels.get(window.downsample * LEVEL_STEP):
            self._gather(window.at(coarser.downsample), tile.shrunk, coarser)

    def _append(self, content: bytes) -> int:
        end = offset = self._file.tell()
        if self._written is not None:
            offset = self._written.setdefault(hashlib.sha256(content).digest(), end)
        if offset == end:
            self._file.write(content)
        return offset

    def _gather(self, part: Window, pixels: np.ndarray, level: Window) -> None:
        top, left = part.top // TILE * TILE, part.left // TILE * TILE
        window = replace(level, top=top, left=left, bottom=top + TILE, right=left + TILE).clipped(
            level
        )
        gathered, missing = self._unfinished.pop(window, None) or (
            np.empty(window.shape + pixels.shape[2:], pixels.dtype),
            window.size,
        )
        gathered[part.slices_in(window)] = pixels[part.slices_in(part)]
        if missing > part.size:
            self._unfinished[window] = gathered, missing - part.size
        else:
            self.add(self._encode(window, gathered))

    def list_tiles_in(self, path: Path, lossy: bool) -> None:
        """Tell the directories where their tiles went."""
        with tifffile.TiffFile(path, mode="r+b") as tiff:
            pages = [
                level.aspage()
                for page in tiff.pages
                for level in (page, *(page.aspage().pages or ()))
            ]
            for page, key in zip(pages, sorted(self._places), strict=True):
                for name, values in zip(
                    ("TileOffsets", "TileByteCounts"), self._places[key], strict=True
                ):
                    page.tags[name].overwrite(
                        values.tolist(), dtype="Q" if tiff.is_bigtiff else "I"
                    )
                if lossy:
                    # Stated only now, so that tifffile adds no YCbCrSubSampling tag: given 1, 1,
                    # Bio-Formats converts to RGB twice. Decoders take it from the tiles instead.
                    page.tags["Compression"].overwrite(tifffile.COMPRESSION.JPEG)
                    page.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.YCBCR)


def _tile_count(level: Window) -> int:
    return Window.whole(level.shape, TILE).size


def _z_order(block: Window) -> int:
    """Neighbours come together, so their source tiles are cached and coarse tiles finish soon."""
    # Reading binary digits in base 4 spreads them out, ready to be interleaved.
    return 2 * int(f"{block.top // _BLOCK:b}", 4) + int(f"{block.left // _BLOCK:b}", 4)
