"""Cells as a table and as QuPath's detections, and nuclei from QuPath."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from histolens.annotations.counts.cell_classes import CellClasses
from histolens.annotations.exchange.annotation_files import GEOJSON_SUFFIXES, read_annotations
from histolens.annotations.exchange.geojson import FORMAT_VERSION
from histolens.annotations.exchange.outlines import object_type
from histolens.annotations.labels.annotation import Annotation
from histolens.cells.counted_cells import Cells
from histolens.cells.nuclei import CORNERS
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, atomic_path
from histolens.common.progress import Progress, no_progress
from histolens.common.tables import write_csv
from histolens.slides import Slide

NEGATIVE, POSITIVE = (0, 90, 255), (235, 20, 20)
UNSCORED = (0, 200, 60)

_AT_ONCE = 10_000
_RING = ",".join(["[%.2f,%.2f]"] * (CORNERS + 1))


def write_cells(
    path: PathLike, cells: Cells, labels: Annotation | None = None, progress: Progress = no_progress
) -> None:
    """Write a .csv table with a row for each cell, or .geojson detections for QuPath, atomically.

    Each cell gets the class of the `labels` under its centre. Coordinates are (x, y) in
    full-resolution pixels, from the image's corner.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> cells = hl.detect_cells(he_phantom((192, 256)).image, pixel_size_um=0.5)
    >>> write_cells("cells.csv", cells)
    >>> write_cells("cells.geojson", cells)
    >>> len(read_nuclei("cells.geojson")) == len(cells)
    True
    """
    path = Path(path)
    if path.suffix.lower() not in (".csv", *GEOJSON_SUFFIXES):
        raise HistoLensError(f"Cells are written as .csv or .geojson, and not as {path.name}.")
    ids = CellClasses.of(cells, labels).ids if labels is not None else np.zeros(len(cells), int)
    names = {0: ""} | {each.id: each.name for each in (labels.classes if labels else ())}
    if path.suffix.lower() == ".csv":
        columns = _columns(cells)
        header = ("image", "cell", "class", *columns)
        rows = (
            (cells.slide.name, number, names[key], *values)
            for part in _parts(cells, progress)
            for number, key, *values in zip(
                range(part.start + 1, part.stop + 1),
                ids[part].tolist(),
                *(_rounded(column[part]) for column in columns.values()),
                strict=True,
            )
        )
        write_csv(path, header, rows)
    else:
        with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(_detections(cells, ids, names, progress))


def read_nuclei(
    path: PathLike, slide: Slide | None = None, progress: Progress = no_progress
) -> np.ndarray:
    """The cells and detections in QuPath's GeoJSON, as shapely polygons for `detect_cells`.

    A cell gives its nucleus, and annotations around the cells are left out. With `slide`, the
    polygons allow for its scanner's offset. See `write_cells` for an example.
    """
    outlines = read_annotations(path, progress, nuclei=True)
    if not len(outlines):
        raise HistoLensError(" ".join([f"{Path(path).name} has no outlines.", *outlines.notes]))
    if slide is not None and outlines.shape and outlines.shape != slide.shape:
        raise HistoLensError(f"{Path(path).name} is for an image of another size.")
    outlines = outlines.on(slide) if slide else outlines
    is_cell = np.array([object_type(name) in ("cell", "detection") for name in outlines.classes])
    chosen = is_cell[outlines.class_of_region] | (not is_cell.any())
    return outlines.polygons.select(np.flatnonzero(chosen)).to_shapely()


def stain_column(stain: str) -> str:
    """The column of a stain's mean optical density, such as "hematoxylin_mean_od"."""
    return f"{'_'.join(stain.casefold().split())}_mean_od"


def _columns(cells: Cells) -> dict[str, np.ndarray]:
    rows, across = (cells.centres + np.float32(0.5)).T
    columns = {"x_px": across, "y_px": rows, "area_px": cells.nuclei.areas}
    if size := cells.slide.pixel_size_um:
        columns["area_um2"] = cells.nuclei.areas * size**2
    for name, amounts in zip(cells.stains.names, cells.amounts.T, strict=False):
        columns[stain_column(name)] = amounts
    if cells.is_scored:
        columns |= {"positive": cells.positive.view(np.uint8), "grade": cells.grades}
    return columns | {"by_hand": np.isin(np.arange(len(cells)), cells.by_hand).view(np.uint8)}


def _rounded(column: np.ndarray) -> list[Any]:
    return (column.astype(float).round(3) if column.dtype.kind == "f" else column).tolist()


def _parts(cells: Cells, progress: Progress) -> Iterator[slice]:
    for start in range(0, len(cells), _AT_ONCE):
        progress(start / len(cells), "Writing cells")
        yield slice(start, min(start + _AT_ONCE, len(cells)))


def _detections(
    cells: Cells, ids: np.ndarray, names: dict[int, str], progress: Progress
) -> Iterator[str]:
    size = cells.slide.pixel_size_um
    measurements = {
        f"Nucleus: Area {'µm' if size else 'px'}^2": cells.nuclei.areas * (size or 1) ** 2
    }
    for name, amounts in zip(cells.stains.names, cells.amounts.T, strict=False):
        measurements[f"Nucleus: {name} OD mean"] = amounts
    if cells.is_scored:
        measurements["Grade"] = cells.grades
    listed = ",".join(f"{json.dumps(name).replace('%', '%%')}:%.5g" for name in measurements)
    template = (
        f'%s\n{{"type":"Feature","geometry":{{"type":"Polygon","coordinates":[[{_RING}]]}},'
        f'"properties":{{"objectType":"detection",%s"measurements":{{{listed}}}}}}}'
    )
    classes = {
        (key, positive): _classification(name, positive if cells.is_scored else None)
        for key, name in names.items()
        for positive in (False, True)
    }
    yield '{"type":"FeatureCollection","features":['
    comma = ""
    for part in _parts(cells, progress):
        nuclei = cells.nuclei[part]
        corners = nuclei.centres[:, None].astype(float) + nuclei.corners + 0.5
        rings = corners[:, np.arange(CORNERS + 1) % CORNERS, ::-1].reshape(len(nuclei), -1)
        kinds = zip(ids[part].tolist(), cells.positive[part].tolist(), strict=True)
        values = np.stack([column[part] for column in measurements.values()], 1)
        for ring, kind, numbers in zip(rings.tolist(), kinds, values.tolist(), strict=True):
            yield template % (comma, *ring, classes[kind], *numbers)
            comma = ","
    height, width = map(int, cells.slide.shape)
    header = {"format_version": FORMAT_VERSION, "width": width, "height": height}
    yield f'\n],"histolens":{json.dumps(header)}}}\n'


def _classification(name: str, positive: bool | None) -> str:
    """Such as "Tumor: Positive", from which QuPath works out the positive share of a class."""
    call = [] if positive is None else ["Positive" if positive else "Negative"]
    names = [*filter(None, map(str.strip, name.split(":"))), *call]
    if not names:
        return ""
    colour = UNSCORED if positive is None else POSITIVE if positive else NEGATIVE
    stated = {"names": names} if names[1:] else {"name": names[0]}
    return f'"classification":{json.dumps(stated | {"color": colour}, separators=(",", ":"))},'
