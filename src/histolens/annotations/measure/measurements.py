"""A row of measurements for each ROI, from the original pixels at full resolution."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from histolens.annotations.exchange.roi_grid import Rois
from histolens.annotations.labels.runs import ranges
from histolens.annotations.measure.measure_parameters import (
    DEFAULT_POSITIVE_THRESHOLD,
    POSITIVE_THRESHOLD,
)
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.tables import write_csv
from histolens.common.threads import thread_map
from histolens.rois.map_grids import regrid
from histolens.slides import ImageLike, Slide, Window, open_image
from histolens.stains import StainModel, fit_stains
from histolens.stains.stain_parameters import AUTOMATIC
from histolens.tissue.artefacts import NOT_CLEAN, find_artefacts

if TYPE_CHECKING:
    from histolens.rois import Detection

_TILE = 1024


@dataclass(frozen=True, eq=False)
class Measurements:
    """A table with a row for each ROI, class by class and from the top left."""

    image: str
    stains: tuple[str, ...]
    columns: tuple[str, ...]
    values: np.ndarray
    """(ROIs, columns). NaN where there is nothing to measure."""
    boxes: np.ndarray
    """The top, left, bottom and right of each ROI, in full-resolution pixels."""
    classes: tuple[str, ...]
    """The class of each ROI."""

    def __len__(self) -> int:
        return len(self.values)

    def window(self, row: int) -> Window:
        """Where the ROI of a row is."""
        return Window(*self.boxes[row].tolist())

    def write_csv(self, path: PathLike) -> None:
        """Write the table, with the image's name in each row so that tables can be pooled."""
        named = zip(self.values, self.classes, strict=True)
        rows = ((self.image, *row.tolist(), name) for row, name in named)
        write_csv(path, ("Image", *self.columns, "Class"), rows)


def measure_rois(
    image: ImageLike,
    rois: Any,
    model: StainModel | None = None,
    detection: Detection | None = None,
    *,
    threshold: float = DEFAULT_POSITIVE_THRESHOLD,
    progress: Progress = no_progress,
) -> Measurements:
    """Measure the area, position and stains of each class's connected ROIs, at full resolution.

    `rois` is a boolean mask with the (rows, columns) of `image`, an `Annotation` or a
    `Detection`. Areas are in µm², or in pixels if the pixel size is unknown. Concentrations are
    those of `model.separate`, in log10 optical density, as is `threshold`. They leave out ink,
    folds and unscanned areas. Without a `model`, the image's staining is recognised and fitted.
    Saliency, from 0 to 1, is averaged over the part of an ROI that `detection` covers.

    >>> from histolens.slides.phantom import he_phantom
    >>> import numpy as np
    >>> import histolens as hl
    >>> mask = np.zeros((40, 60), bool)
    >>> mask[10:20, 10:30] = True
    >>> slide = hl.open_image(he_phantom(mask.shape).image, pixel_size_um=0.5)
    >>> table = measure_rois(slide, mask, hl.fit_stains(slide))
    >>> table.columns[1], table.values[:, 1].tolist()
    ('Area (µm²)', [50.0])
    >>> table.write_csv("rois.csv")
    """
    POSITIVE_THRESHOLD.check(threshold)
    slide = open_image(image)
    source = Rois.of(rois)
    if (shape := source.shape) != slide.shape:
        raise HistoLensError(
            f"The ROIs are for an image of {shape[1]} × {shape[0]} pixels, but {slide.name} has "
            f"{slide.shape[1]} × {slide.shape[0]}."
        )
    model = model or fit_stains(slide, AUTOMATIC)
    by_class = dict(zip(source.colours, source.by_class(), strict=True))
    parts, names = [], []
    for done, (name, own) in enumerate(by_class.items()):
        step = stage(progress, done / len(by_class), (done + 1) / len(by_class))
        parts.append(_measure(slide, own, model, detection, threshold, step))
        names += [name] * len(parts[-1][1])
    tables, boxes = zip(*parts, strict=True)
    values = np.vstack([np.column_stack(list(table.values())) for table in tables])
    values = np.column_stack([np.arange(1, len(values) + 1), values])
    columns = ("ROI", *tables[0])
    return Measurements(slide.name, model.names, columns, values, np.vstack(boxes), tuple(names))


def _measure(
    slide: Slide,
    source: Rois,
    model: StainModel,
    detection: Detection | None,
    threshold: float,
    progress: Progress,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns and the boxes of the ROIs of one class."""
    runs, downsample = source.runs(stage(progress, 0, 0.05)), source.downsample
    count, roi_of_run = runs.components(diagonal=True)
    separation, artefacts = model.separation(), find_artefacts(slide)
    stains = len(model.names)

    def pixels_under(top: Any, left: Any, bottom: Any, right: Any) -> np.ndarray:
        """The edges of the pixels whose centres lie within these edges of cells."""
        edges = np.ceil(np.array([top, left, bottom, right]).T * downsample - 0.5)
        return np.minimum(edges.astype(np.int32), slide.shape * 2).T

    (left, right), rows = runs.columns, runs.rows
    strips = pixels_under(rows, left, rows + 1, right)

    def measure(cells: Window) -> tuple[np.ndarray, np.ndarray]:
        """For each row of pixels of each run in these cells: its ROI, and sums over its pixels."""
        tile = Window(*pixels_under(cells.top, cells.left, cells.bottom, cells.right).tolist())
        inside, _ = runs.within(cells)
        strip_of_cut, cuts = _cuts(strips[:, inside], tile)
        if not len(cuts):
            return strip_of_cut, np.empty((0, 0))
        amounts = slide.apply(separation, tile)
        planes = [amounts[..., stain] for stain in range(stains)]
        planes += [plane > threshold for plane in planes]
        hidden = artefacts.covered(tile, NOT_CLEAN)
        if hidden is None:
            planes.append(np.ones(tile.shape, bool))
        else:
            planes = [*(plane * ~hidden for plane in planes), ~hidden]
        planes += _saliency_in(tile, detection)
        sums = np.column_stack([_sums(plane, cuts) for plane in planes])
        return roi_of_run[inside[strip_of_cut]], sums

    totals = np.zeros((count, 2 * stains + 3))
    tiles = list(runs.tiles(slide.window(downsample), math.ceil(_TILE / downsample)))
    for done, (owners, sums) in enumerate(thread_map(measure, tiles)):
        progress(0.05 + 0.95 * done / len(tiles), "Measuring the ROIs")
        np.add.at(totals[:, : sums.shape[1]], owners, sums)

    pixels, centres, boxes = _geometry(strips, roi_of_run, count)
    size, clean = slide.pixel_size_um, totals[:, 2 * stains]
    table: dict[str, np.ndarray] = {}
    table["Area (µm²)" if size else "Area (pixels)"] = pixels * (size or 1) ** 2
    with np.errstate(invalid="ignore"):
        table["Mean saliency (0–1)"] = totals[:, -2] / totals[:, -1]
        for index, name in enumerate(model.names):
            table[f"{name} mean (OD)"] = totals[:, index] / clean
            table[f"{name} above {threshold:g} OD (fraction)"] = totals[:, stains + index] / clean
    table["Centre x (pixels)"], table["Centre y (pixels)"] = centres
    return table, boxes


def _cuts(strips: np.ndarray, tile: Window) -> tuple[np.ndarray, np.ndarray]:
    """For each row of each strip, in order: the strip, and its ends in the flattened tile."""
    top, left, bottom, right = strips
    width = tile.shape[1]
    ends = (np.column_stack([left, right]) - tile.left).clip(0, width)
    heights = (bottom - top) * (ends[:, 0] < ends[:, 1])
    rows = ranges(top - tile.top, heights)
    order = np.argsort(rows, stable=True)
    strip = np.repeat(np.arange(len(top)), heights)[order]
    return strip, ends[strip] + rows[order, None] * width


def _sums(plane: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The sum of the pixels between each pair of cuts."""
    flat = np.append(plane, np.float32(0))
    return np.add.reduceat(flat, cuts.ravel())[::2]


def _saliency_in(tile: Window, detection: Detection | None) -> list[np.ndarray]:
    """The saliency of each pixel, and whether it has one."""
    if detection is None:
        return []
    area = tile.clipped(detection.window)
    saliency, covered = np.zeros((2, *tile.shape), np.float32)
    if area.size:
        inside, small = area.slices_in(tile), detection.small
        saliency[inside], covered[inside] = regrid(small.saliency, small.window, area), 1
    return [saliency, covered]


def _geometry(
    strips: np.ndarray, roi_of_strip: np.ndarray, count: int
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """The number of pixels, the centre (x, then y) and the box of each ROI."""
    top, left, bottom, right = strips
    areas = (bottom - top) * (right - left)
    pixels = np.bincount(roi_of_strip, areas, count)
    centres = [
        np.bincount(roi_of_strip, areas * middle, count) / np.maximum(pixels, 1)
        for middle in ((left + right) / 2, (top + bottom) / 2)
    ]
    boxes = np.zeros((4, count), strips.dtype)
    boxes[:2] = np.iinfo(strips.dtype).max
    extremes = (np.minimum, np.minimum, np.maximum, np.maximum)
    for side, extreme, edges in zip(boxes, extremes, strips, strict=True):
        extreme.at(side, roi_of_strip, edges)
    return pixels, centres, boxes.T
