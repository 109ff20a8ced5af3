"""TIFF files: ordinary ones, tiled pyramids, OME-TIFF, QPTIFF and Aperio SVS."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import tifffile
from defusedxml import ElementTree
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from histolens.common.errors import HistoLensError
from histolens.slides import checks
from histolens.slides.levels import DeferredLevel
from histolens.slides.pyramid import Pyramid
from histolens.slides.readers.formats import UNSUPPORTED
from histolens.slides.readers.tiff_scenes import area, is_reduction, ome_pixels, scene_series
from histolens.slides.readers.tiff_tiles import TiffLevel
from histolens.slides.reduction_parameters import REDUCED_MARK
from histolens.slides.slide import MAX_FIELD_PIXELS

_MICRONS = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "μm", "\\u00B5m", "um", "micron", "microns"), 1.0
)
_PER_INCH = {
    RESUNIT.INCH: 1,
    RESUNIT.CENTIMETER: 2.54,
    RESUNIT.MILLIMETER: 25.4,
    RESUNIT.MICROMETER: 25_400,
}
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
_NDPI_FILTER = 65434
_QPI_OBJECTIVE = re.compile(r"<Objective>(\d+)x", re.IGNORECASE)


def open_tiff(path: Path, scene: int | None, as_stored: bool) -> Pyramid:
    """Read the layout of a scene, or else of the largest, and no pixels yet."""
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise checks.damaged(path.name, "its list of images is missing")
        if "DNGVersion" in tiff.pages.first.tags:
            raise checks.unsupported(path.name, *UNSUPPORTED[".dng"])
        if _needs_openslide(tiff, path):
            from histolens.slides.readers.scanners import open_scan

            return open_scan(path, scene, as_stored)
        scenes = scene_series(tiff, path.name)
        checks.check_scene(path.name, scene, len(scenes))
        main = 1 + max(range(len(scenes)), key=lambda index: area(scenes[index]))
        series = scenes[(scene or main) - 1]
        _check_is_one_colour_image(series, path.name)
        slide = _pyramid(_stored_levels(tiff, series), path.name, as_stored)
        slide.pixel_size_um, slide.magnification = _calibration(tiff, series)
        slide.scene_count, slide.main_scene = len(scenes), main
        slide.profile = series.keyframe.iccprofile
        slide.is_reduced = REDUCED_MARK in tiff.pages.first.description
        return slide


def _needs_openslide(tiff: Any, path: Path) -> bool:
    """Most scanners overlap or place their tiles in ways that only OpenSlide knows."""
    page = tiff.pages.first
    if tiff.is_ndpi:
        if light_filter := str(page.tags.valueof(_NDPI_FILTER, "")).strip():
            raise checks.fluorescence(
                path.name, f"it was scanned through the filter {light_filter}"
            )
        return True
    if tiff.is_svs:
        return bool(page.compression == COMPRESSION.APERIO_JP2000_YCBC)
    if tiff.is_ome or not page.is_tiled:
        return bool(tiff.is_bif)
    from histolens.slides.readers.scanners import vendor_of

    return vendor_of(path) not in (None, "generic-tiff")


def _check_is_one_colour_image(series: Any, name: str) -> None:
    page = series.keyframe
    sizes = dict(zip(series.axes, series.shape, strict=True))
    channels = sizes.get("C", 1) * sizes.get("S", 1)
    planes = math.prod(
        size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXCS"
    )
    if page.photometric not in (*_GREY, *_COLOUR):
        kind = getattr(page.photometric, "name", page.photometric)
        raise HistoLensError(f"{name} holds {kind} colours, which cannot be read. Save it as RGB.")
    if planes > 1 or (page.samplesperpixel > 1 and len(series) > 1):
        raise checks.stack(name, max(planes, len(series)))
    if page.photometric in _GREY or len(series) > 1:
        if channels == 1 or (channels == 2 and any(page.extrasamples)):
            raise checks.greyscale(name)
        if channels != 3:
            raise checks.fluorescence(name, f"it has {channels} separate channels")
    elif page.photometric == PHOTOMETRIC.PALETTE and (page.colormap == page.colormap[0]).all():
        raise checks.greyscale(name)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        kind = getattr(page.compression, "name", page.compression)
        raise HistoLensError(f"{name} is compressed in a way that cannot be read ({kind}).")


def _stored_levels(tiff: Any, main: Any) -> list[Any]:
    """The series' own levels, and tiled reductions of it that tifffile did not link to it."""
    if tiff.is_ome:
        return list(main.levels)
    levels = {area(level): level for level in main.levels}
    for other in (level for series in tiff.series for level in series.levels):
        if other.keyframe.is_tiled and area(other) < area(main) and is_reduction(other, main):
            levels.setdefault(area(other), other)
    return [levels[size] for size in sorted(levels, reverse=True)]


def _pyramid(stored: list[Any], name: str, as_stored: bool) -> Pyramid:
    if any(page is None for series in stored for page in series):
        raise checks.damaged(name, "some of its planes are missing")
    levels = [TiffLevel(name, list(series), as_stored) for series in stored]
    page = stored[0].keyframe
    orientation = int(page.tags.valueof("Orientation", 1))
    # Every tile of a slide would cut across many strips, so those are decoded once, whole.
    if not page.is_tiled or (orientation != 1 and area(stored[0]) <= MAX_FIELD_PIXELS):
        return Pyramid(name, [DeferredLevel(levels[0].shape, levels[0].decode_all, orientation)])
    for finer, coarser in pairwise(levels):
        finer.coarser, coarser.finer = coarser, finer
    return Pyramid(name, levels)


def _calibration(tiff: Any, series: Any) -> tuple[float | None, float | None]:
    """The pixel size and the objective's magnification. Metadata that makes no sense is unknown."""
    page = series.keyframe
    try:
        size = power = None
        if tiff.is_svs:
            size, power = _from_aperio(page.description)
        elif tiff.is_ome:
            size, power = _from_ome(tiff, series)
        elif tiff.is_qpi and (stated := _QPI_OBJECTIVE.search(page.description)):
            power = float(stated[1])
        return size or _from_resolution(tiff, page), power
    except (ValueError, TypeError, ArithmeticError, ElementTree.ParseError):
        return None, None


def _from_aperio(description: str) -> tuple[float | None, float | None]:
    stated = dict(re.findall(r"\|(MPP|AppMag) = ([\d.,]+)", description))
    size, power = (float(stated.get(key, "0").replace(",", ".")) for key in ("MPP", "AppMag"))
    return checks.stated_pixel_size(size, size), power or None


def _from_ome(tiff: Any, series: Any) -> tuple[float | None, float | None]:
    root = ElementTree.fromstring(tiff.ome_metadata)
    objective = root.find(".//{*}Objective[@NominalMagnification]")
    power = None if objective is None else float(objective.get("NominalMagnification"))
    pixels = ome_pixels(tiff, series)
    if pixels is None:
        return None, power
    width, height = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return checks.stated_pixel_size(width, height or None), power


def _from_resolution(tiff: Any, page: Any) -> float | None:
    across, down = page.resolution
    if unit := _MICRONS.get((tiff.imagej_metadata or {}).get("unit", "")):
        return checks.stated_pixel_size(unit / across, unit / down)
    per_inch = _PER_INCH.get(page.resolutionunit, 0)
    return checks.pixel_size_from_dpi(across * per_inch, down * per_inch)
