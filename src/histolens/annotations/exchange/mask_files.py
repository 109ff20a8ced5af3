"""Masks as PNG and TIFF files, always with the pixels of their image."""

import math
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from histolens.annotations.exchange.mask_classes import IGNORED, classes_of_mask, description_of
from histolens.annotations.exchange.mask_labels import read_labels
from histolens.annotations.exchange.outlines import (
    IGNORED_CLASS,
    ROI_CLASS,
    Colour,
    Outlines,
    is_binary,
    label_class,
    painted,
)
from histolens.annotations.labels.runs import Runs
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, atomic_path
from histolens.common.progress import Progress, stage
from histolens.common.threads import thread_map
from histolens.slides.geometry import Window
from histolens.slides.slide import MAX_FIELD_PIXELS

Filler: TypeAlias = Callable[[Window], Runs]
"""Gives the cells of one class in a window."""

_WHITE = 255
_MID_GREYS = frozenset({127, 128})
_FEW_LABELS = 50
_TILE = 512
_LEVEL_STEP = 4
_MAX_SLIDE_PIXELS = 10**12
_MAX_CLASSIC_PIXELS = 10**11
"""Deflate shrinks a mask some 200 times, so this fits classic TIFF with room to spare."""


def check_mask_size(path: PathLike, size: tuple[int, ...], image: tuple[int, ...]) -> None:
    """Refuse a mask that does not have the rows and columns of its image."""
    if tuple(size) != tuple(image[:2]):
        raise HistoLensError(
            f"The mask {Path(path).name} has {size[1]} × {size[0]} pixels, but its image has "
            f"{image[1]} × {image[0]}."
        )


def evident_ignore_value(labels: frozenset[int]) -> int | None:
    """The value that by convention means "ignore" in a mask with these labels, besides 0."""
    others = labels - {_WHITE}
    if not others or _WHITE not in labels:
        return None
    if len(others) == 1 and others <= _MID_GREYS:
        return min(others)
    # Labels count up from 1, so a lone 255 far above them is not one of them.
    return _WHITE if max(others) < max(_FEW_LABELS, min(2 * len(others), _WHITE - 1)) else None


def read_mask(path: Path) -> Outlines:
    """The outlines in a mask file: a class for each label, of which one may mean "ignore"."""
    if named := classes_of_mask(path):
        labels, colours = named.decode(path), dict(named.colours)
        if (ignored := labels == IGNORED).any():
            colours.setdefault(IGNORED_CLASS)
            labels[ignored] = list(colours).index(IGNORED_CLASS) + 1
        return Outlines.of_labels(labels, colours)
    labels = read_labels(path).labels
    outlines = Outlines.of_mask(labels)
    values = [value for value in np.unique(labels).tolist() if value]
    ignore = evident_ignore_value(frozenset(values))
    if ignore is None:
        return outlines
    names = [IGNORED_CLASS if value == ignore else label_class(value) for value in values]
    remark = f"The value {ignore} is read as the class {IGNORED_CLASS}."
    return replace(outlines, colours=dict.fromkeys(names), remarks=(remark,))


def write_mask(path: Path, mask: np.ndarray, pixel_size_um: float | None) -> None:
    """Write an array: 255 for ROI and 0 for the rest, or its own values if it has labels."""
    if is_binary(mask):
        pixels = (mask != 0) * np.uint8(255)
    else:
        pixels = mask.astype(np.result_type(*map(np.min_scalar_type, (mask.min(), mask.max()))))
    _write_pixels(path, pixels, pixel_size_um)


def _write_pixels(
    path: Path, pixels: np.ndarray, pixel_size_um: float | None, description: str | None = None
) -> None:
    is_png = path.suffix.lower() == ".png"
    if is_png and pixels.dtype not in (np.uint8, np.uint16):
        raise HistoLensError("A PNG holds labels from 0 to 65,535 only. Save these as TIFF.")
    with atomic_path(path) as partial_path:
        if is_png:
            from PIL import Image, PngImagePlugin

            texts = PngImagePlugin.PngInfo()
            if description:
                texts.add_text("Description", description)
            Image.fromarray(pixels).save(partial_path, "PNG", compress_level=3, pnginfo=texts)
        else:
            import tifffile

            tifffile.imwrite(
                partial_path, pixels, description=description, **_tiff_options(pixel_size_um, 1)
            )


def write_filled(
    path: Path,
    shape: tuple[int, int] | None,
    parts: Sequence[Filler],
    colours: Mapping[str, Colour | None],
    pixel_size_um: float | None,
    progress: Progress,
) -> None:
    """Write classes as a mask of `shape`. That of a whole slide is a streamed, tiled pyramid.

    The one class ROI is white. Other classes count from 1, and the file names them.
    """
    description = None if list(colours) == [ROI_CLASS] else description_of(colours)
    step = np.uint8(1 if description else _WHITE)
    if shape is None:
        raise HistoLensError(
            "A mask needs the size of its image. Write outlines.on(slide) or "
            "outlines.to_mask(shape) instead."
        )
    if math.prod(shape) <= MAX_FIELD_PIXELS:
        window = Window.whole(shape)
        pixels = painted([fill(window) for fill in parts], window) * step
        _write_pixels(path, pixels, pixel_size_um, description)
        return
    if math.prod(shape) > _MAX_SLIDE_PIXELS:
        raise HistoLensError(f"A mask of {shape[1]:,} × {shape[0]:,} pixels is too large to write.")
    if path.suffix.lower() == ".png":
        raise HistoLensError("A whole slide is too large for a PNG mask. Choose TIFF or GeoJSON.")

    import tifffile

    levels = math.ceil(math.log(max(shape) / _TILE, _LEVEL_STEP))
    # QuPath sees the levels of a BigTIFF only in OME form.
    big = math.prod(shape) > _MAX_CLASSIC_PIXELS
    # tifffile's own identifier would give away this computer's network address.
    metadata = {"UUID": uuid.uuid4().urn} | ({"Description": description} if description else {})
    first = {"subifds": levels - 1, "metadata": metadata} if big else {"description": description}
    with atomic_path(path) as part, tifffile.TiffWriter(part, bigtiff=big, ome=big) as tiff:
        for level in range(levels):
            window = Window.whole(shape, _LEVEL_STEP**level)
            done = (1 - _LEVEL_STEP ** (-2 * finished) for finished in (level, level + 1))
            tiff.write(
                _packed_tiles(
                    [fill(window) for fill in parts], step, window, stage(progress, *done)
                ),
                shape=window.shape,
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                subfiletype=min(level, 1),
                **_tiff_options(pixel_size_um, window.downsample) | ({} if level else first),
            )


def _tiff_options(pixel_size_um: float | None, downsample: float) -> dict[str, Any]:
    options: dict[str, Any] = {"photometric": "minisblack", "compression": "zlib", "metadata": None}
    if pixel_size_um:
        per_centimetre = 1e4 / pixel_size_um / downsample
        options |= {"resolution": (per_centimetre,) * 2, "resolutionunit": "centimeter"}
    return options


def _packed_tiles(
    classes: Sequence[Runs], step: np.uint8, window: Window, progress: Progress
) -> Iterator[bytes]:
    """Each tile, compressed. Most are the same throughout, and those are packed once."""
    pack = partial(zlib.compress, level=1)
    plain = cache(lambda value: pack(bytes([value]) * _TILE**2))
    occupied = {tile for runs in classes for tile in runs.tiles(window, _TILE)}

    def pack_tile(tile: Window) -> bytes:
        if tile not in occupied:
            return plain(0)
        whole = Window(tile.top, tile.left, tile.top + _TILE, tile.left + _TILE)
        pixels = painted(classes, whole) * step
        return plain(pixels[0, 0]) if pixels.min() == pixels.max() else pack(pixels.tobytes())

    def pack_row(top: int) -> list[bytes]:
        row = replace(window, top=top, bottom=top + _TILE).clipped(window)
        return [pack_tile(tile) for tile in row.tiles(_TILE)]

    tops = range(0, window.bottom, _TILE)
    for top, row in zip(tops, thread_map(pack_row, tops), strict=True):
        progress(top / window.bottom, "Writing the mask")
        yield from row
