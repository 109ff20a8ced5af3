"""Label images, whose values are classes rather than colours."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.slides import checks
from histolens.slides.pixels import upright
from histolens.slides.readers.formats import first_bytes, is_tiff
from histolens.slides.readers.pictures import (
    colour_samples,
    orientation_of,
    picture_kind,
    read_header,
)

if TYPE_CHECKING:
    from PIL.Image import Image

TRANSPARENT = -1


class MaskImage(NamedTuple):
    """The labels of a mask file, and the colours that they are shown in."""

    labels: np.ndarray
    palette: np.ndarray | None
    """For a palette image, the colour 0xRRGGBB of each label, or `TRANSPARENT`."""
    is_colour: bool
    """The labels are themselves colours, as 0xRRGGBB."""


def read_mask_image(path: PathLike) -> np.ndarray:
    """The integer labels of a mask file, as (rows, columns).

    A palette image gives its indices. A colour image gives its grey values if it is grey, and
    otherwise 0xRRGGBB. Wholly transparent pixels are 0.

    >>> import histolens as hl
    >>> hl.write_annotations("mask.png", np.array([[0, 1, 2]]))
    >>> read_mask_image("mask.png").tolist()
    [[0, 1, 2]]
    """
    return open_mask_image(path).labels


def open_mask_image(path: PathLike) -> MaskImage:
    """The labels of `read_mask_image`, with their colours."""
    source = Path(path)
    start = first_bytes(source)
    with checks.decoding(source.name):
        if is_tiff(start):
            samples, orientation, palette = _read_tiff(source)
        elif kind := picture_kind(start):
            with read_header(source, kind) as picture:
                orientation = orientation_of(picture)
                is_colour = picture.mode in ("RGB", "RGBA")
                samples = colour_samples(picture, source) if is_colour else np.array(picture)
                palette = _palette(picture) if picture.mode == "P" else None
        else:
            raise HistoLensError(f"{source.name} is not an image. Save masks as PNG or TIFF.")
        labels = upright(_labels(_whole_numbers(samples, source.name)), orientation)
        # Only packing three channels widens the labels.
        return MaskImage(labels, palette, samples.dtype == np.uint8 and labels.dtype != np.uint8)


def read_description(path: PathLike) -> str:
    """The description that a PNG or TIFF file carries, if any. No pixels are read."""
    import tifffile

    source = Path(path)
    start = first_bytes(source)
    with checks.decoding(source.name):
        if is_tiff(start):
            with tifffile.TiffFile(source) as tiff:
                return tiff.pages.first.description
        if kind := picture_kind(start):
            with read_header(source, kind) as picture:
                return str(picture.info.get("Description", ""))
    return ""


def _palette(picture: "Image") -> np.ndarray:
    swatches = picture.crop((0, 0, 256, 1))
    swatches.frombytes(bytes(range(256)))
    colours = np.array(swatches.convert("RGBA"))[0]
    return np.where(colours[:, 3] > 0, _packed(colours), TRANSPARENT)


def _packed(colours: np.ndarray) -> np.ndarray:
    red, green, blue = (colours[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _read_tiff(path: Path) -> tuple[np.ndarray, int, np.ndarray | None]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        checks.check_size(path.name, page.imagelength, page.imagewidth, untiled=True)
        checks.check_tiles(path.name, page.chunks, (page.imagelength, page.imagewidth))
        if len(series) > 1 or page.samplesperpixel > 4:
            raise HistoLensError(f"{path.name} is a stack of images, and a mask must be one.")
        if max(page.databytecounts) > tiff.filehandle.size:
            raise checks.damaged(path.name, "the file ends before its pixels do")
        samples = page.asarray()
        if samples.shape != page.shape or not samples.size:
            raise checks.damaged(path.name, "its pixels are missing")
        if page.axes.startswith("S"):
            samples = np.moveaxis(samples, 0, -1)
        palette = None
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            # The standard asks for 16 bits a channel, but some programs store 8.
            palette = _packed(page.colormap.T >> (8 if page.colormap.max() > 255 else 0))
        return samples, int(page.tags.valueof("Orientation", 1)), palette


def _whole_numbers(samples: np.ndarray, name: str) -> np.ndarray:
    if samples.dtype.kind in "ui":
        return samples
    if samples.dtype.kind == "b":
        return samples.astype(np.uint8)
    if not ((samples == np.rint(samples)) & (np.abs(samples) < 2**31)).all():
        raise HistoLensError(f"{name} holds fractions, and a mask must hold whole-number labels.")
    return samples.astype(np.int32)


def _labels(samples: np.ndarray) -> np.ndarray:
    if samples.ndim == 2:
        return samples
    labels = samples[..., 0]
    if samples.shape[2] > 2:
        green, blue = samples[..., 1], samples[..., 2]
        if (labels != green).any() or (labels != blue).any():
            labels = _packed(samples)
    if samples.shape[2] in (2, 4):
        opacity = samples[..., -1]
        # Some programs leave the opacity zero throughout. An empty layer has one colour under it.
        if not opacity.any() and labels.min() < labels.max():
            return labels.copy()
        # Black strokes on a transparent layer are in the opacity alone.
        is_drawing = not labels.any() and not opacity.all()
        return opacity.copy() if is_drawing else np.where(opacity > 0, labels, 0)
    return labels.copy()
