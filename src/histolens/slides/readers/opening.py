"""Opening a path, an array or a list of levels as a `Slide`."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.slides import checks
from histolens.slides.pixel_size import PIXEL_SIZE
from histolens.slides.pyramid import Pyramid
from histolens.slides.readers.arrays import open_arrays
from histolens.slides.readers.finding import find_images
from histolens.slides.readers.formats import first_bytes, is_tiff
from histolens.slides.readers.pictures import open_picture, picture_kind
from histolens.slides.slide import Slide

ImageLike: TypeAlias = Any
"""A path, a Slide, an RGB(A) array (NumPy, dask, zarr) or a list of such arrays as levels."""


def open_image(image: ImageLike, *, pixel_size_um: float | None = None) -> Slide:
    """Open a field or a whole slide. Slides are read lazily, and no input is ever modified.

    `image` is a path, a `Slide`, an array of (rows, columns, 3 or 4), or a list of such arrays as
    levels, the largest first. `pixel_size_um`, the width of a pixel in µm, overrides the file's.

    >>> import numpy as np
    >>> open_image(np.full((600, 800, 4), 255, np.uint8)).read().shape
    (600, 800, 3)
    """
    if pixel_size_um is not None:
        pixel_size_um = PIXEL_SIZE.check(pixel_size_um)
    if isinstance(image, Slide):
        slide = image if pixel_size_um is None else copy.copy(image)
    elif isinstance(image, str | os.PathLike):
        slide = _open_file(Path(image))
    elif isinstance(image, Sequence) and len(image):
        slide = open_arrays(list(image))
    else:
        slide = open_arrays([image])
    if pixel_size_um is not None:
        slide.pixel_size_um = pixel_size_um
    return slide


def image_shape(path: PathLike) -> tuple[int, int]:
    """The (rows, columns) of an image file at full resolution, from its header alone.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> hl.write_image("field.png", he_phantom((192, 256)).image)
    >>> image_shape("field.png")
    (192, 256)
    """
    with _read_header(Path(path)) as slide:
        return slide.shape


def _open_file(path: Path) -> Slide:
    slide = _read_header(path)
    with checks.decoding(slide.name):
        checks.check_brightfield(slide.name, slide.glimpse())
    return slide


def _read_header(path: Path) -> Pyramid:
    path = path.absolute()
    if path.is_dir():
        path = _slide_in(path)
    start = first_bytes(path)
    with checks.decoding(path.name):
        # A MIRAX slide starts as a JPEG of its thumbnail, and DICOM may start as a TIFF.
        kind = None if path.suffix.lower() in (".mrxs", ".dcm") else picture_kind(start)
        if kind:
            slide = open_picture(path, kind)
        elif is_tiff(start) and path.suffix.lower() != ".dcm":
            from histolens.slides.readers.tiff import open_tiff

            slide = open_tiff(path)
        else:
            from histolens.slides.readers.scanners import open_scan

            slide = open_scan(path)
    slide.path = path
    return slide


def _slide_in(folder: Path) -> Path:
    """A DICOM or MIRAX slide is a folder of files, and users pick the folder."""
    mirax = folder.parent / f"{folder.name}.mrxs"
    if mirax.is_file():
        return mirax
    if any(path.suffix.lower() == ".dcm" for path in folder.iterdir()):
        found = find_images([folder])
        if len(found) == 1:
            return found[0][0]
    raise HistoLensError(f"{folder} is a folder. Choose one image in it.")
