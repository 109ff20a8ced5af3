"""Reading and writing annotation files. The suffix picks the format."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from histolens.annotations.exchange.geojson import format_geojson, parse_geojson
from histolens.annotations.exchange.mask_files import Filler, read_mask, write_filled, write_mask
from histolens.annotations.exchange.mask_labels import JPEG_SUFFIXES
from histolens.annotations.exchange.outlines import ROI_CLASS, Outlines, is_binary
from histolens.annotations.exchange.roi_grid import Rois, checked_mask, is_detection
from histolens.annotations.exchange.xml_formats import format_imagescope, parse_xml
from histolens.annotations.labels.annotation import Annotation
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, atomic_path, read_bytes
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.wording import counted, listed
from histolens.rois.roi_parameters import check_classes

GEOJSON_SUFFIXES = (".geojson", ".json")
PACKED_SUFFIXES = (".gz", ".zip")
WRITE_SUFFIXES = (*GEOJSON_SUFFIXES, ".xml", ".png", ".tif", ".tiff")
MASK_SUFFIXES = (".png", ".tif", ".tiff", *JPEG_SUFFIXES)
READ_SUFFIXES = (*GEOJSON_SUFFIXES, *PACKED_SUFFIXES, ".xml", *MASK_SUFFIXES)
MAX_GEOJSON_BYTES = 1_000_000_000
MAX_XML_BYTES = 100_000_000


def read_annotations(
    path: PathLike, progress: Progress = no_progress, *, nuclei: bool = False
) -> Outlines:
    """Read QuPath GeoJSON (also as .gz or .zip), ASAP or ImageScope XML, or a mask image.

    Returns `Outlines`, with (x, y) coordinates in full-resolution pixels. Their `notes` report
    whatever was left out, such as points and lines. With `nuclei`, each of QuPath's cells gives
    the outline of its nucleus.

    >>> import numpy as np
    >>> import histolens as hl
    >>> mask = np.zeros((40, 60), bool)
    >>> mask[10:20, 10:30] = True
    >>> hl.write_annotations("rois.png", mask)
    >>> outlines = hl.read_annotations("rois.png")
    >>> len(outlines), outlines.classes, outlines.shape
    (1, ('ROI',), (40, 60))
    """
    path = Path(path)
    suffix = _suffix(path, READ_SUFFIXES, "read from")
    if suffix in MASK_SUFFIXES:
        return read_mask(path)
    content = read_bytes(path, MAX_XML_BYTES if suffix == ".xml" else MAX_GEOJSON_BYTES)
    try:
        if suffix in PACKED_SUFFIXES:
            content = _unpacked(content, suffix)
        return parse_xml(content) if suffix == ".xml" else parse_geojson(content, progress, nuclei)
    except HistoLensError as error:
        raise HistoLensError(f"{path.name} cannot be read: {error}.") from error


def _unpacked(content: bytes, suffix: str) -> bytes:
    """The GeoJSON in a compressed export of QuPath."""
    packed = io.BytesIO(content)
    try:
        with gzip.open(packed) if suffix == ".gz" else _only_geojson(ZipFile(packed)) as file:
            # Measured before it is kept, so that a file past the limit fills no memory.
            if file.seek(MAX_GEOJSON_BYTES + 1) > MAX_GEOJSON_BYTES:
                raise HistoLensError(f"it unpacks to over {MAX_GEOJSON_BYTES / 1e6:,.0f} MB")
            file.seek(0)
            return file.read()
    except (BadZipFile, EOFError, OSError, RuntimeError, zlib.error) as error:
        raise HistoLensError(
            f"it is cut short, protected by a password or not a {suffix} file"
        ) from error


def _only_geojson(archive: ZipFile) -> IO[bytes]:
    names = [
        name
        for name in archive.namelist()
        if name.lower().endswith(GEOJSON_SUFFIXES) and not Path(name).name.startswith("._")
    ]
    if len(names) != 1:
        advice = f". Unpack it and choose one of {listed(names)}" if names else ""
        raise HistoLensError(f"it holds {counted(len(names), 'GeoJSON file')}{advice}")
    return archive.open(names[0])


def write_annotations(
    path: PathLike,
    mask: Any,
    *,
    classes: Sequence[str] | None = None,
    pixel_size_um: float | None = None,
    progress: Progress = no_progress,
) -> None:
    """Write ROIs as GeoJSON, ImageScope XML, PNG or TIFF, as the suffix says. The write is atomic.

    `mask` is a (rows, columns) array of booleans or integer labels, an `Annotation`, a
    `Detection` or `Outlines`. GeoJSON follows the edges of the pixels, in full-resolution
    coordinates, so it fills to the same mask again. A PNG or TIFF has the size of the image, and
    a TIFF states `pixel_size_um`, the width of a pixel in µm.

    Every format keeps the names and colours of classes. In an array, 0 is no class and k is
    `classes[k - 1]`. A mask of `Outlines` has the `classes` that you name, in that order, and
    otherwise shows them all as ROI.

    >>> import numpy as np
    >>> import histolens as hl
    >>> mask = np.zeros((40, 60), bool)
    >>> mask[10:20, 10:30] = True
    >>> hl.write_annotations("rois.geojson", mask)
    >>> np.array_equal(hl.read_annotations("rois.geojson").to_mask(mask.shape), mask)
    True
    """
    path = Path(path)
    suffix = _suffix(path, WRITE_SUFFIXES, "written to")
    as_mask, is_grid = suffix in MASK_SUFFIXES, isinstance(mask, Annotation) or is_detection(mask)
    if classes is not None and (
        isinstance(mask, Annotation) or (isinstance(mask, Outlines) and not as_mask)
    ):
        raise HistoLensError("These ROIs are written with their own classes. Leave out `classes`.")
    if not (is_grid or isinstance(mask, Outlines) or classes is not None):
        mask = checked_mask(mask)
        if as_mask:
            write_mask(path, mask, pixel_size_um)
            return
        if not is_binary(mask):
            mask = Outlines.of_mask(mask)
    source = mask if isinstance(mask, Outlines) else Rois.of(mask, classes)
    if as_mask:
        _write_as_mask(path, source, classes, pixel_size_um, progress)
        return
    batches = _in_batches(source, progress)
    lines = format_imagescope(batches) if suffix == ".xml" else format_geojson(batches)
    with atomic_path(path) as part, part.open("w", encoding="utf-8", newline="") as file:
        file.writelines(lines)


def _write_as_mask(
    path: Path,
    source: Outlines | Rois,
    classes: Sequence[str] | None,
    pixel_size_um: float | None,
    progress: Progress,
) -> None:
    parts: list[Filler]
    if isinstance(source, Rois):
        traced = [
            rois.outlines(rois.runs(step))
            for rois, step in _classes(source, stage(progress, 0, 0.2))
        ]
        parts, colours = (
            [partial(each.runs, classes=each.classes) for each in traced],
            source.colours,
        )
    elif classes is None:
        parts, colours = [source.runs], {ROI_CLASS: None}
    else:
        parts = [partial(source.runs, classes=name) for name in check_classes(classes)]
        colours = {name: source.colours.get(name) for name in classes}
    write_filled(path, source.shape, parts, colours, pixel_size_um, stage(progress, 0.2, 1))


def _in_batches(source: Outlines | Rois, progress: Progress) -> Iterator[Outlines]:
    if isinstance(source, Outlines):
        yield source
    else:
        for rois, step in _classes(source, progress):
            yield from map(rois.outlines, rois.batches(step))


def _classes(source: Rois, progress: Progress) -> Iterator[tuple[Rois, Progress]]:
    count = len(source.colours)
    for done, rois in enumerate(source.by_class()):
        yield rois, stage(progress, done / count, (done + 1) / count)


def _suffix(path: Path, known: tuple[str, ...], verb: str) -> str:
    suffix = path.suffix.lower()
    if suffix in known:
        return suffix
    advice = " In QuPath, use File › Export objects as GeoJSON." if suffix == ".qpdata" else ""
    raise HistoLensError(
        f"Annotations cannot be {verb} {path.name}: its name must end in "
        f"{', '.join(known[:-1])} or {known[-1]}.{advice}"
    )
