"""Which series of a TIFF file are scenes, and which are its label, overview or coarser levels."""

import re
from typing import Any

from defusedxml import ElementTree

from histolens.slides import checks
from histolens.slides.levels import level_downsample

_ATTACHMENT = re.compile(
    r"(^|[-_#]\s*)(slide ?)?(label|macro|overview|thumbnail|preview)( ?image)?$", re.IGNORECASE
)


def area(series: Any) -> int:
    """The number of pixels in one plane."""
    return int(series.keyframe.imagelength * series.keyframe.imagewidth)


def scene_series(tiff: Any, name: str) -> list[Any]:
    """The series that are images in their own right, in the file's order."""
    if tiff.is_svs or tiff.is_qpi or len(tiff.series) == 1:
        return [tiff.series[0]]
    candidates = [each for each in tiff.series if not _is_named_attachment(each)] or tiff.series
    main = max(candidates, key=area)
    if tiff.is_ome:
        stated = {id(each): ome_pixels(tiff, each) for each in candidates}
        sizes = {key: None if it is None else it.get("PhysicalSizeX") for key, it in stated.items()}
        # A converter that flattens a pyramid gives its levels another pixel size, or none.
        return [
            each
            for each in candidates
            if not any(
                sizes[id(each)] != sizes[id(other)] and _is_smaller_copy(each, other)
                for other in candidates
            )
        ]
    if (alike := sum(series.shape == main.shape for series in tiff.series)) > 1:
        raise checks.stack(name, alike)
    scenes = [each for each in candidates if each is main or _is_stored_like(each, main)]
    return [each for each in scenes if not any(_is_smaller_copy(each, other) for other in scenes)]


def ome_pixels(tiff: Any, series: Any) -> Any:
    """The `Pixels` element that describes a series, or None."""
    try:
        elements = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")
    except ElementTree.ParseError:
        return None
    if len(elements) == len(tiff.series):
        return next(it for it, each in zip(elements, tiff.series, strict=True) if each is series)
    width = str(series.keyframe.imagewidth)
    return next((it for it in elements if it.get("SizeX") == width), None)


def is_reduction(other: Any, main: Any) -> bool:
    """Whether `other` has the form that `main` would have at another resolution."""
    if (other.axes, other.dtype, len(other)) != (main.axes, main.dtype, len(main)):
        return False
    full, small = (series.keyframe.shaped[2:4] for series in (main, other))
    downsample = level_downsample(full, small)
    return all(abs(full[axis] / downsample - small[axis]) <= 1 for axis in (0, 1))


def _is_smaller_copy(other: Any, main: Any) -> bool:
    return 2 * area(other) < area(main) and is_reduction(other, main)


def _is_named_attachment(series: Any) -> bool:
    names = series.name or "", series.keyframe.description[:100]
    return any(_ATTACHMENT.search(name.strip()) for name in names)


def _is_stored_like(other: Any, main: Any) -> bool:
    page, first = other.keyframe, main.keyframe
    form = page.is_tiled, page.samplesperpixel
    return not page.is_reduced and form == (first.is_tiled, first.samplesperpixel)
