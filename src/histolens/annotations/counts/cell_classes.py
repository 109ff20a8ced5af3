"""Cells sorted into the classes of the labels that they lie on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import MAX_ID, LabelClass
from histolens.annotations.labels.snapshot import covered
from histolens.cells.cell_scores import CellScore
from histolens.cells.counted_area import CountedArea
from histolens.cells.counted_cells import Cells
from histolens.cells.nuclei import indices_in
from histolens.slides import Slide, Window

ALL_TISSUE = LabelClass(0, "All tissue", "#808080")
"""Stands beside the classes in tables, for all the cells of an image."""


@dataclass(frozen=True, eq=False)
class CellClasses:
    """The class of each cell, and the area of each class. Neither depends on the threshold."""

    ids: np.ndarray
    """uint8 (n,): the id of each cell's class, or 0."""
    areas_px: dict[int, float]
    """By id, the tissue in which cells were counted. Id 0 is all of it."""

    @classmethod
    def of(
        cls, cells: Cells, labels: Annotation | None, within: Sequence[Window] | None = None
    ) -> "CellClasses":
        """A cell has the class under its centre. Labels count only `within` any given areas."""
        grid, tissue = cells.area.window, cells.counted_tissue()
        ids, areas = np.zeros(len(cells), np.uint8), np.zeros(MAX_ID + 1, np.intp)

        def class_map(window: Window) -> np.ndarray:
            assert labels is not None
            found = labels.class_map(window)
            return found if within is None else found * covered(within, window)

        tiles = labels.roi_windows() if labels is not None else []
        for tile in tiles:
            if len(inside := cells.nuclei.within(tile)):
                ids[inside] = class_map(tile)[indices_in(tile, cells.centres[inside])]
        if tiles:
            areas = np.bincount(class_map(grid)[tissue], minlength=MAX_ID + 1)
        areas[ALL_TISSUE.id] = np.count_nonzero(tissue)
        counted = {*np.flatnonzero(areas).tolist(), ALL_TISSUE.id}
        return cls(ids, {key: float(areas[key] * grid.downsample**2) for key in counted})

    def chosen(self, class_ids: Collection[int]) -> np.ndarray:
        """Whether each cell is in any of these classes."""
        if ALL_TISSUE.id in class_ids:
            return np.ones(len(self.ids), bool)
        return np.isin(np.arange(MAX_ID + 1), list(class_ids)).take(self.ids)

    def scores(self, cells: Cells) -> dict[int, CellScore]:
        """The figures of all cells, and of each class in which any were looked for."""
        return {key: cells.score(self.chosen([key]), area) for key, area in self.areas_px.items()}


def area_of_classes(slide: Slide, labels: Annotation, class_ids: Collection[int]) -> CountedArea:
    """Where these classes lie."""
    grid = CountedArea.grid(slide)
    return CountedArea(grid, np.isin(labels.class_map(grid), list(class_ids)))
