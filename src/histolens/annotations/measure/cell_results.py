"""The cells of an image, as figures for a study's tables."""

from collections.abc import Collection, Sequence
from typing import Any

from histolens.annotations.counts.cell_classes import CellClasses
from histolens.annotations.labels.annotation import Annotation
from histolens.cells.cell_scores import CellScore
from histolens.cells.counted_cells import Cells
from histolens.cells.hot_spots import HOT_SPOT_CELLS
from histolens.common.stored import Frozen
from histolens.slides import Window

CELL_COLUMNS = ("cells", "cells_per_mm2", "counted_mm2")
POSITIVE_COLUMNS = (
    *("positive_cells", "percent_positive", "percent_positive_low", "percent_positive_high"),
    *("h_score", "hot_spot_percent_positive", "positive_threshold_od"),
)


class ClassCells(Frozen):
    """The cells of one class in one image."""

    score: CellScore
    counted_px: float
    hot_spot: float | None = None
    """The index in the hottest circle of 500 cells, if there are so many."""


class ImageCells(Frozen):
    """The cells of one image."""

    classes: dict[int, ClassCells]
    """By id. Id 0 is all tissue, and a class in which nothing was counted is missing."""
    threshold: float | None
    """None if the cells are not called positive or negative."""
    is_automatic: bool
    is_imported: bool
    is_stale: bool
    """Whether they were found at another pixel size than the image now has."""
    by_hand: int
    notes: tuple[str, ...]


def measure_cells(
    cells: Cells, labels: Annotation, within: Sequence[Window] | None, absent: Collection[int]
) -> ImageCells:
    """Score each class. Those in `absent` were looked for, but the image has none of them."""
    classes = CellClasses.of(cells, labels, within)
    found = {key: ClassCells(score=CellScore(), counted_px=0) for key in absent}
    for key, score in classes.scores(cells).items():
        spot = cells.hot_spot(chosen=classes.chosen([key])) if score.graded else None
        index = spot.percent_positive if spot and spot.count >= HOT_SPOT_CELLS else None
        found[key] = ClassCells(score=score, counted_px=classes.areas_px[key], hot_spot=index)
    return ImageCells(
        classes=found,
        threshold=cells.threshold if cells.is_scored else None,
        is_automatic=cells.fixed_threshold is None,
        is_imported=cells.is_imported,
        is_stale=cells.is_stale,
        by_hand=len(cells.by_hand),
        notes=cells.notes,
    )


def cell_row(images: Sequence[ImageCells], class_id: int) -> dict[str, Any]:
    """The figures of one class, pooled over the cells of these images."""
    parts = [image.classes[class_id] for image in images]
    score = sum((part.score for part in parts), CellScore())
    row = dict(zip(CELL_COLUMNS, (score.count, score.per_mm2, score.area_mm2), strict=True))
    if score.interval is None:
        return row
    thresholds = {image.threshold for image in images} - {None}
    hottest = max((part.hot_spot for part in parts if part.hot_spot is not None), default=None)
    values = (score.positive, score.percent_positive, *score.interval, score.h_score, hottest)
    shared = None if len(thresholds) > 1 else thresholds.pop()
    return row | dict(zip(POSITIVE_COLUMNS, (*values, shared), strict=True))
