"""The results of a detector: the maps of an area, and the ROIs that settings make of them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from histolens.common.errors import HistoLensError
from histolens.rois.decision import Decider, Decision
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.map_grids import CELL, bounds_of, present_labels, regrid
from histolens.slides import Window
from histolens.slides.geometry import cells_under, resampled_mask

_DOUBT = 0.25
"""Saliency this far from the threshold has an uncertainty of 1/e."""


@dataclass(frozen=True)
class Analysis:
    """The maps of an area. Making them is the slow part, and is done once."""

    decider: Decider
    """Its maps reach beyond `window`, as far as a decision looks."""
    window: Window
    """The area, on the grid of the maps."""
    mask_window: Window
    """The area, on the grid of its masks."""
    image_shape: tuple[int, int]
    detector_identity: str
    warnings: tuple[str, ...] = ()

    @property
    def exact(self) -> bool:
        """False for an area so large that only an overview of its maps is kept."""
        return self.decider.cell == CELL

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """Each map over `window`, from 0 to 1."""
        return self.decider.maps.cropped(self.window).values

    def decide(self, settings: DetectionSettings) -> "Detection":
        """The ROIs under `settings`. Unless `exact`, they are a preview at the overview's size."""
        if absent := settings.weights.keys() - self.decider.maps.values.keys():
            raise HistoLensError(f"This detector has no {min(absent)} map to give a weight to.")
        decision = self.decider.decide(settings)
        window = self.mask_window if self.exact else self.window
        return Detection(decision.labels(window), window, SaliencyMaps(self, settings, decision))


@dataclass(frozen=True)
class SaliencyMaps:
    """The saliency, feature maps and regions behind a mask, on the small grid of the maps."""

    analysis: Analysis
    settings: DetectionSettings
    decision: Decision

    @property
    def window(self) -> Window:
        """The area and grid of these arrays."""
        return self.analysis.window

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """Each map by name, from 0 to 1."""
        return self.analysis.maps

    @property
    def saliency(self) -> np.ndarray:
        """What the threshold applies to, from 0 to 1."""
        return self._crop(self.decision.saliency)

    @property
    def regions(self) -> np.ndarray:
        """The number of each cell's region, from 1."""
        return self._crop(self.analysis.decider.regions(self.settings).labels).astype(np.int32) + 1

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """1 where saliency is at the threshold or two classes tie: there a stroke teaches most."""
        distance = self.saliency - self.settings.threshold
        if self.decision.lead is not None:
            distance = np.minimum(distance, self._crop(self.decision.lead) / 2)
        doubt = np.exp(-np.square(distance / _DOUBT))
        return doubt * self._crop(self.analysis.decider.maps.eligible)

    def _crop(self, values: np.ndarray) -> np.ndarray:
        return values[self.window.slices_in(self.analysis.decider.maps.window)]


@dataclass(frozen=True)
class Detection:
    """ROIs, and why they were marked.

    The maps have the size of the mask, except on a whole slide, where they are those of `small`.
    """

    labels: np.ndarray
    """uint8: 0 is none of the classes, and k is `classes[k - 1]`."""
    window: Window
    """The area and grid of the mask. For a field, that is full resolution."""
    small: SaliencyMaps

    @cached_property
    def mask(self) -> np.ndarray:
        """Boolean: the pixel has a class."""
        return self.labels > 0

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the labels from 1."""
        return self.analysis.decider.classes

    @property
    def analysis(self) -> Analysis:
        """The maps, to try other settings on."""
        return self.small.analysis

    @property
    def settings(self) -> DetectionSettings:
        """The settings that gave this mask."""
        return self.small.settings

    @property
    def image_shape(self) -> tuple[int, int]:
        """The rows and columns of the whole image, at full resolution."""
        return self.analysis.image_shape

    @property
    def detector_identity(self) -> str:
        """The `identity` of the detector that made the maps."""
        return self.analysis.detector_identity

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to doubt that the detector suits the image."""
        return self.analysis.warnings

    @cached_property
    def saliency(self) -> np.ndarray:
        """What the threshold applies to, from 0 to 1."""
        return self._enlarged(self.small.saliency)

    @cached_property
    def maps(self) -> dict[str, np.ndarray]:
        """ "itti" and its three parts, "entropy" and, unless as published, "learned"."""
        return {name: self._enlarged(values) for name, values in self.small.maps.items()}

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """From 0 to 1: where a stroke would teach the most."""
        return self._enlarged(self.small.uncertainty)

    @cached_property
    def regions(self) -> np.ndarray:
        """The number of each pixel's region, from 1."""
        grid = self.small.window
        rows, columns = cells_under(self._map_window, grid.downsample)
        band = self.small.regions.take(rows - grid.top, axis=0, mode="clip")
        return band.take(columns - grid.left, axis=1, mode="clip")

    def covers(self, window: Window) -> bool:
        """Whether there are maps for all of `window`."""
        return window.clipped(self.small.window) == window

    def region_at(self, row: float, column: float) -> tuple[Window, np.ndarray]:
        """The region under a full-resolution point: its bounds on the mask's grid, and its mask."""
        grid, regions = self.small.window, self.small.regions
        down = int(row // grid.downsample) - grid.top
        across = int(column // grid.downsample) - grid.left
        if not (0 <= down < grid.shape[0] and 0 <= across < grid.shape[1]):
            raise HistoLensError("That point is outside the area in which ROIs were detected.")
        region = regions == regions[down, across]
        bounds = bounds_of(region.view(np.uint8), grid).at(self.window.downsample)
        bounds = bounds.clipped(self.window)
        return bounds, resampled_mask(region, grid, bounds)

    def ranked(self) -> list[Window]:
        """The full-resolution bounds of each ROI, ordered by area times mean saliency."""
        rois = []
        for number in present_labels(self.labels):
            outlines, links = cv2.findContours(
                (self.labels == number).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
            )
            rois += [outline for at, outline in enumerate(outlines) if links[0, at, 3] < 0]
        rois.sort(key=self._total_saliency, reverse=True)
        return [bounds_of(outline, self.window).at(1.0) for outline in rois]

    def _total_saliency(self, outline: np.ndarray) -> float:
        box = bounds_of(outline, self.window).at(self.small.window.downsample)
        box = box.clipped(self.small.window)
        saliency = self.small.saliency[box.slices_in(self.small.window)]
        strong = saliency[saliency > self.settings.threshold]
        return cv2.contourArea(outline) * (
            strong.mean() if strong.size else self.settings.threshold
        )

    @property
    def _map_window(self) -> Window:
        return (
            self.window if self.analysis.exact or self.window.downsample == 1 else self.small.window
        )

    def _enlarged(self, values: np.ndarray) -> np.ndarray:
        return regrid(values, self.small.window, self._map_window)
