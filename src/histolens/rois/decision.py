"""From maps to saliency and ROIs: the paper's integration of V1, V2 and V4."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from histolens.rois.attention.regions import Regions, felzenszwalb_regions
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.map_grids import CELL, blurred, interpolated_labels, present_labels, regrid
from histolens.rois.maps import Maps, learned_saliency, with_gains
from histolens.rois.roi_parameters import LEARNED, ONE_CLASS
from histolens.slides import Window

_EDGE_CONTRAST = 0.06
"""Smoothing stops at steps in intensity that are larger than this share of white."""
_LEAST_MARGIN = 1e-3


def decision_halo(settings: DetectionSettings) -> int:
    """How many cells around a cell bear on whether it is marked."""
    small_parts = 4 * settings.region_size / CELL
    regions = 128 if settings.region_weight else 0
    return round(5 * settings.smoothing / CELL + max(min(small_parts, 128), regions))


@dataclass(frozen=True)
class Decision:
    """What settings make of the maps in `window`."""

    window: Window
    saliency: np.ndarray
    """Of the best class, from 0 to 1."""
    margin: np.ndarray
    """Above 0 in ROIs. Interpolating this, and not the mask, gives smooth outlines."""
    winner: np.ndarray
    """uint8: the class that each cell has if it is marked."""
    lead: np.ndarray | None
    """How far the winner is ahead of the next class, if there is more than one."""

    def labels(self, window: Window | None = None) -> np.ndarray:
        """uint8 labels on any grid, or on that of the maps."""
        if window is None or window == self.window:
            return self.winner * (self.margin > 0)
        marked = (regrid(self.margin, self.window, window) > 0).view(np.uint8)
        if self.lead is None:
            return marked
        return marked * interpolated_labels(self.winner, self.lead, self.window, window)


class Decider:
    """Applies any settings to one set of maps, and keeps the regions between them."""

    def __init__(
        self,
        maps: Maps,
        means: dict[str, float],
        classes: tuple[str, ...] = ONE_CLASS,
        cell: float = CELL,
        is_corrected: bool = False,
    ) -> None:
        """`means` are those of the whole image, and `cell` is in the detector's pixels.

        Probabilities that strokes have corrected already allow for the classes' thresholds.
        """
        self.is_corrected = is_corrected
        self.maps = maps
        self.means = means
        self.classes = classes
        self.cell = cell
        self._segment = lru_cache(2)(
            lambda scale, blur, area: felzenszwalb_regions(maps.grey, scale, blur, area)
        )

    def regions(self, settings: DetectionSettings) -> Regions:
        """The Felzenszwalb regions of intensity."""
        blur = settings.region_blur / self.cell
        return self._segment(settings.region_scale, blur, self._least_area(settings))

    def class_maps(self, settings: DetectionSettings) -> np.ndarray:
        """The weighted mean of the maps for each class, as (classes, rows, columns).

        Each of the paper's maps is scaled to a mean of ½. With only those, a threshold of ½ is
        the paper's threshold at the mean saliency.
        """
        planes = np.zeros((len(self.classes), *self.maps.window.shape), np.float32)
        if self.maps.probabilities is not None:
            gains = None if self.is_corrected else settings.gains(self.classes)
            learned = learned_saliency(with_gains(self.maps.probabilities, gains))
        for at, plane in enumerate(planes):
            weights = settings.weights_of(self.classes[at])
            for name, weight in weights.items():
                if weight:
                    values = learned[at] if name == LEARNED else self.maps.values[name]
                    gain = 1 if name == LEARNED else 0.5 / self.means[name]
                    cv2.scaleAdd(values, gain * weight / sum(weights.values()), plane, plane)
        return planes

    def decide(self, settings: DetectionSettings) -> Decision:
        """Mark where the best class is salient enough, and then give each mark its class."""
        planes, least_area = self.class_maps(settings), self._least_area(settings)
        rivals = list(planes) if len(planes) > 1 else []
        saliency, *rivals = self._spread([planes.max(axis=0), *rivals], settings)
        if rivals and self.maps.probabilities is None:
            # Probabilities share what is salient between them. The paper's maps each stand alone.
            saliency = np.max(rivals, axis=0)
        saliency = np.clip(saliency, 0, 1, out=saliency) * self.maps.eligible
        margin = saliency - np.float32(settings.threshold)
        marked = margin > 0
        marked ^= _small_parts(marked, least_area)
        marked |= _small_parts(~marked, least_area) & self.maps.eligible
        margin = np.copysign(np.maximum(np.abs(margin), _LEAST_MARGIN), marked - np.float32(0.5))
        if not rivals:
            return Decision(self.maps.window, saliency, margin, np.ones(marked.shape, "u1"), None)
        best, lead = _best(rivals)
        winner = _without_islands(best, marked, least_area)
        lead = np.maximum(lead * (winner == best), _LEAST_MARGIN)
        return Decision(self.maps.window, saliency, margin, winner, lead)

    def _spread(self, planes: list[np.ndarray], settings: DetectionSettings) -> list[np.ndarray]:
        """Smoothed, and averaged over regions."""
        if settings.smoothing:
            planes = guided_filter(planes, self.maps.grey, settings.smoothing / self.cell)
        if settings.region_weight:
            regions = self.regions(settings)
            for plane in planes:
                plane += settings.region_weight * (regions.paint(regions.means(plane)) - plane)
        return planes

    def _least_area(self, settings: DetectionSettings) -> int:
        return round((settings.region_size / self.cell) ** 2)


def guided_filter(planes: list[np.ndarray], grey: np.ndarray, sigma: float) -> list[np.ndarray]:
    """He, Sun and Tang's edge-preserving smoothing of each plane, with Gaussian windows."""
    guide = grey * np.float32(1 / 255)
    mean_guide = blurred(guide, sigma)
    variance = blurred(guide * guide, sigma) - mean_guide * mean_guide + _EDGE_CONTRAST**2

    def filtered(values: np.ndarray) -> np.ndarray:
        mean = blurred(values, sigma)
        slope = (blurred(guide * values, sigma) - mean_guide * mean) / variance
        return blurred(slope, sigma) * guide + blurred(mean - slope * mean_guide, sigma)

    return [filtered(values) for values in planes]


def _best(planes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The number of the highest plane, from 1, and its lead over the next."""
    best, first, second = np.ones(planes[0].shape, np.uint8), planes[0], np.float32(-np.inf)
    for number, plane in enumerate(planes[1:], 2):
        best = np.maximum(best, (plane > first) * np.uint8(number))
        first, second = np.maximum(first, plane), np.maximum(second, np.minimum(first, plane))
    return best, first - second


def _without_islands(best: np.ndarray, marked: np.ndarray, least_area: int) -> np.ndarray:
    """Larger parts of each class grow into the small ones, and one cell beyond the marks."""
    winner = best * marked
    for number in present_labels(winner):
        winner[_small_parts(winner == number, least_area)] = 0
    for _ in range(math.isqrt(least_area) + 1):
        grown = cv2.dilate(winner, None) * (marked & (winner == 0))
        if not grown.any():
            break
        winner += grown
    winner += best * (marked & (winner == 0))
    winner += cv2.dilate(winner, None) * ~marked
    return winner + best * (winner == 0)


def _small_parts(mask: np.ndarray, least_area: int) -> np.ndarray:
    _, parts = cv2.connectedComponents(mask.view(np.uint8))
    areas = np.bincount(parts.ravel())
    # A part that fills the image has no surroundings to join.
    return (areas < min(least_area, mask.size)).take(parts) & mask
