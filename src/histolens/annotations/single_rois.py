"""The labels of an image as separate ROIs: their order, and the one under a click."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.runs import Runs
from histolens.common.progress import Progress, no_progress
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.rois.detection import SaliencyMaps

SMALL_SIDE = 48
"""An ROI is small up to the area of a square with this many of a detector's cells each way."""


@dataclass(frozen=True)
class SingleRoi:
    """Cells of one class that touch."""

    runs: Runs
    downsample: float

    @property
    def window(self) -> Window:
        """Its bounds, on the grid of the labels."""
        return self.runs.bounds(self.downsample)

    def outline(self) -> np.ndarray:
        """Its outer border, as (n, 2) full-resolution rows and columns."""
        window = self.window
        mask = self.runs.mask(window).view(np.uint8)
        (points,), _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return (points[:, 0, ::-1] + np.add((window.top, window.left), 0.5)) * self.downsample


def ranked_rois(
    labels: Annotation, maps: SaliencyMaps | None = None, progress: Progress = no_progress
) -> list[SingleRoi]:
    """The `len(labels)` ROIs, ordered by area times saliency, or without `maps` by area."""

    def weight(runs: Runs) -> float:
        return float(np.sum((runs.stops - runs.starts) * _saliency(runs, labels.downsample, maps)))

    pieces = (piece for runs in labels.runs(progress) for piece in runs.pieces())
    return [
        SingleRoi(piece, labels.downsample) for piece in sorted(pieces, key=weight, reverse=True)
    ]


def small_roi_at(
    labels: Annotation, pixel: Window, cell: float
) -> tuple[Window, np.ndarray] | None:
    """The bounds and mask of the ROI at `pixel`, if it is small. `cell` is `Detector.grid`."""
    side, seed = SMALL_SIDE * cell / labels.downsample, pixel.at(labels.downsample)
    around = seed.padded(round(3 * side))
    window = around.clipped(labels.window)
    shown, at = labels.labels(window), (seed.top - window.top, seed.left - window.left)
    if not shown[at]:
        return None
    _, parts, sizes, _ = cv2.connectedComponentsWithStats((shown == shown[at]).view(np.uint8))
    left, top, width, height, area = sizes[parts[at]].tolist()
    top, left = top + window.top, left + window.left
    bounds = Window(top, left, top + height, left + width, window.downsample)
    if area > side**2 or bounds.clipped(around.padded(-1)) != bounds:
        return None
    return bounds, parts[bounds.slices_in(window)] == parts[at]


def _saliency(runs: Runs, downsample: float, maps: SaliencyMaps | None) -> np.ndarray | float:
    """The saliency in the middle of each run. What was drawn has at least the threshold's."""
    if maps is None:
        return 1.0
    grid = maps.window
    middles = np.array([runs.rows + 0.5, np.mean(runs.columns, axis=0)])
    cells = (middles * downsample / grid.downsample).astype(int) - [[grid.top], [grid.left]]
    rows, columns = np.clip(cells, 0, np.array(grid.shape)[:, None] - 1)
    return np.maximum(maps.saliency[rows, columns], max(maps.settings.threshold, 0.01))
