"""Reading and writing annotation files. The suffix picks the format."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from histolens.annotations.exchange.geojson import format_geojson, parse_geojson
from histolens.annotations.exchange.mask_files import read_mask, write_filled, write_mask
from histolens.annotations.exchange.mask_labels import JPEG_SUFFIXES
from histolens.annotations.exchange.outlines import Outlines, is_binary
from histolens.annotations.exchange.roi_grid import Rois, checked_mask, is_detection
from histolens.annotations.exchange.xml_formats import parse_xml
from histolens.annotations.labels.annotation import Annotation
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, atomic_path, read_bytes
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.wording import counted, listed

GEOJSON_SUFFIXES = (".geojson", ".json")
PACKED_SUFFIXES = (".gz", ".zip")
WRITE_SUFFIXES = (*GEOJSON_SUFFIXES, ".png", ".tif", ".tiff")
MASK_SUFFIXES = (".png", ".tif", ".tiff", *JPEG_SUFFIXES)
READ_SUFFIXES = (*GEOJSON_SUFFIXES, *PACKED_SUFFIXES, ".xml", *MASK_SUFFIXES)
MAX_GEOJSON_BYTES = 1_000_000_000
MAX_XML_BYTES = 100_000_000


def read_annotations(path: PathLike, progress: Progress = no_progress) -> Outlines:
    """Read QuPath GeoJSON (also as .gz or .zip), ASAP or ImageScope XML, or a mask image.

    Returns `Outlines`, with (x, y) coordinates in full-resolution pixels. Their `notes` report
    whatever was left out, such as points and lines.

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
        return parse_xml(content) if suffix == ".xml" else parse_geojson(content, progress)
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
    pixel_size_um: float | None = None,
    progress: Progress = no_progress,
) -> None:
    """Write ROIs as GeoJSON, PNG or TIFF, as the suffix of `path` says. The write is atomic.

    `mask` is a (rows, columns) array of booleans or integer labels, an `Annotation`, a
    `Detection` or `Outlines`. GeoJSON follows the edges of the pixels, in full-resolution
    coordinates, so it fills to the same mask again. A PNG or TIFF has the size of the image, and
    a TIFF states `pixel_size_um`, the width of a pixel in µm.

    >>> import numpy as np
    >>> import histolens as hl
    >>> mask = np.zeros((40, 60), bool)
    >>> mask[10:20, 10:30] = True
    >>> hl.write_annotations("rois.geojson", mask)
    >>> np.array_equal(hl.read_annotations("rois.geojson").to_mask(mask.shape), mask)
    True
    """
    path = Path(path)
    as_geojson = _suffix(path, WRITE_SUFFIXES, "written to") in GEOJSON_SUFFIXES
    if not (isinstance(mask, Outlines | Annotation) or is_detection(mask)):
        mask = checked_mask(mask)
        if not as_geojson:
            write_mask(path, mask, pixel_size_um)
            return
        if not is_binary(mask):
            mask = Outlines.of_mask(mask)
    if as_geojson:
        with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(format_geojson(_in_batches(mask, progress)))
    else:
        if not isinstance(mask, Outlines):
            rois = Rois.of(mask)
            mask = Outlines.of_runs(rois.runs(stage(progress, 0, 0.2)), rois.downsample, rois.shape)
        write_filled(path, mask, pixel_size_um, stage(progress, 0.2, 1))


def _in_batches(source: Any, progress: Progress) -> Iterator[Outlines]:
    if isinstance(source, Outlines):
        yield source
    else:
        rois = Rois.of(source)
        for runs in rois.batches(progress):
            yield Outlines.of_runs(runs, rois.downsample, rois.shape)


def _suffix(path: Path, known: tuple[str, ...], verb: str) -> str:
    suffix = path.suffix.lower()
    if suffix in known:
        return suffix
    advice = " In QuPath, use File › Export objects as GeoJSON." if suffix == ".qpdata" else ""
    raise HistoLensError(
        f"Annotations cannot be {verb} {path.name}: its name must end in "
        f"{', '.join(known[:-1])} or {known[-1]}.{advice}"
    )
