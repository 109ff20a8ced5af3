"""Opening a path, an array or a list of levels as a `Slide`."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.slides import checks, icc
from histolens.slides.pixel_size import PIXEL_SIZE
from histolens.slides.pyramid import Pyramid
from histolens.slides.readers.arrays import open_arrays
from histolens.slides.readers.finding import slide_in
from histolens.slides.readers.formats import (
    first_bytes,
    is_czi,
    is_folder,
    is_tiff,
    unsupported_kind,
)
from histolens.slides.readers.pictures import open_picture, picture_kind
from histolens.slides.reduction_parameters import REDUCED_NOTE
from histolens.slides.scenes import scene_name, scene_path, split_scene
from histolens.slides.slide import Slide

ImageLike: TypeAlias = Any
"""A path, a Slide, an RGB(A) array (NumPy, dask, zarr) or a list of such arrays as levels."""

WITH_SCENES = (".btf", ".czi", ".scn", ".tf2", ".tf8", ".tif", ".tiff")


def open_image(
    image: ImageLike, *, scene: int | None = None, pixel_size_um: float | None = None
) -> Slide:
    """Open a field or a whole slide. Slides are read lazily, and no input is ever modified.

    `image` is a path, a `Slide`, an array of (rows, columns, 3 or 4), or a list of such arrays as
    levels, the largest first. `pixel_size_um`, the width of a pixel in µm, overrides the file's.
    `scene` picks one scene of a file that has several, counting from 1: see `open_scenes`.

    >>> import numpy as np
    >>> open_image(np.full((600, 800, 4), 255, np.uint8)).read().shape
    (600, 800, 3)
    """
    if pixel_size_um is not None:
        pixel_size_um = PIXEL_SIZE.check(pixel_size_um)
    if scene is not None and not isinstance(image, str | os.PathLike):
        raise HistoLensError("Only a file has scenes.")
    if isinstance(image, Slide):
        slide = image if pixel_size_um is None else copy.copy(image)
    elif isinstance(image, str | os.PathLike):
        slide = _open_file(scene_path(image, scene))
    elif isinstance(image, Sequence) and len(image):
        slide = open_arrays(list(image))
    else:
        slide = open_arrays([image])
    if pixel_size_um is not None:
        slide.pixel_size_um = pixel_size_um
    return slide


def open_scenes(path: PathLike) -> list[Slide]:
    """Each scene of a file as an image of its own. Most files have one.

    >>> import numpy as np, tifffile
    >>> with tifffile.TiffWriter("slide.ome.tif") as file:
    ...     for rows in (60, 70):
    ...         _ = file.write(np.full((rows, 80, 3), 200, np.uint8))
    >>> [(scene.name, scene.shape) for scene in open_scenes("slide.ome.tif")]
    [('slide (scene 1).ome.tif', (60, 80)), ('slide (scene 2).ome.tif', (70, 80))]
    """
    return [open_image(each) for each in scene_paths(path)]


def scene_paths(path: PathLike) -> list[Path]:
    """The path of each scene of a file. One that has a single scene, or fails, gives its own."""
    if Path(path).suffix.lower() in WITH_SCENES:
        with suppress(HistoLensError), read_header(Path(path)) as slide:
            if slide.scene_count > 1:
                return [scene_path(path, scene + 1) for scene in range(slide.scene_count)]
    return [Path(path)]


def without_profile(slide: Slide) -> Slide | None:
    """The image in the colours that its file stores. None if those are what `slide` reads."""
    return slide.derived(_without_profile)


def _without_profile(slide: Slide) -> Slide | None:
    if slide.address is None or not icc.changes_colours(slide.profile):
        return None
    stored = read_header(slide.address, as_stored=True)
    stored.pixel_size_um = slide.pixel_size_um
    return stored


def image_shape(path: PathLike) -> tuple[int, int]:
    """The (rows, columns) of an image file at full resolution, from its header alone.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> hl.write_image("field.png", he_phantom((192, 256)).image)
    >>> image_shape("field.png")
    (192, 256)
    """
    with read_header(Path(path)) as slide:
        return slide.shape


def _open_file(path: Path) -> Slide:
    slide = read_header(path)
    with checks.decoding(slide.name):
        checks.check_brightfield(slide.name, slide.glimpse())
    slide.notes = tuple(_notes(slide))
    return slide


def _notes(slide: Pyramid) -> Iterator[str]:
    if slide.is_reduced:
        yield REDUCED_NOTE
    if slide.scene is None and slide.scene_count > 1 and slide.main_scene:
        yield f"{slide.name} has {slide.scene_count} scenes, and this is scene {slide.main_scene}."
    if slide.profile is not None and icc.is_broken(slide.profile):
        yield f"The colour profile of {slide.name} is broken, so its colours are used as stored."


def read_header(address: Path, *, as_stored: bool = False) -> Pyramid:
    """The layout of a file, or of a scene of it, without a look at its pixels."""
    path, scene = split_scene(address.absolute())
    if is_folder(path):
        if (found := slide_in(path)) is None:
            raise HistoLensError(f"{path} is a folder. Choose one image in it.")
        path = found
    with checks.decoding(path.name):
        slide = _read_format(path, scene, as_stored)
    checks.check_scene(path.name, scene, slide.scene_count)
    slide.path = path
    if slide.scene_count > 1:
        slide.scene, slide.name = scene, scene_name(slide.name, scene)
    return slide


def _read_format(path: Path, scene: int | None, as_stored: bool) -> Pyramid:
    start = first_bytes(path)
    if refusal := unsupported_kind(path, start):
        raise checks.unsupported(path.name, *refusal)
    # A MIRAX slide starts as a JPEG of its thumbnail, and DICOM may start as a TIFF.
    if path.suffix.lower() not in (".mrxs", ".dcm"):
        if kind := picture_kind(start):
            return open_picture(path, kind, as_stored)
        if is_tiff(start):
            from histolens.slides.readers.tiff import open_tiff

            return open_tiff(path, scene, as_stored)
        if is_czi(start):
            from histolens.slides.readers.czi import open_czi

            return open_czi(path, scene)
    from histolens.slides.readers.scanners import open_scan

    return open_scan(path, scene, as_stored)
