"""From maps to saliency and ROIs: the paper's integration of V1, V2 and V4."""

from functools import lru_cache

import cv2
import numpy as np

from histolens.rois.attention.regions import Regions, felzenszwalb_regions
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.map_grids import CELL, blurred
from histolens.rois.maps import Maps
from histolens.rois.roi_parameters import LEARNED

_EDGE_CONTRAST = 0.06
"""Smoothing stops at steps in intensity that are larger than this share of white."""
_LEAST_MARGIN = 1e-3


def decision_halo(settings: DetectionSettings) -> int:
    """How many cells around a cell bear on whether it is marked."""
    small_parts = 4 * settings.region_size / CELL
    regions = 128 if settings.region_weight else 0
    return round(5 * settings.smoothing / CELL + max(min(small_parts, 128), regions))


class Decider:
    """Applies any settings to one set of maps, and keeps the regions between them."""

    def __init__(self, maps: Maps, means: dict[str, float], cell: float = CELL) -> None:
        """`means` are those of the whole image, and `cell` is in the detector's pixels."""
        self.maps = maps
        self.means = means
        self.cell = cell
        self._segment = lru_cache(2)(
            lambda scale, blur, area: felzenszwalb_regions(maps.grey, scale, blur, area)
        )

    def regions(self, settings: DetectionSettings) -> Regions:
        """The Felzenszwalb regions of intensity."""
        blur = settings.region_blur / self.cell
        return self._segment(settings.region_scale, blur, self._least_area(settings))

    def saliency(self, settings: DetectionSettings) -> np.ndarray:
        """The weighted mean of the maps, smoothed and averaged over regions: 0 to 1.

        Each of the paper's maps is scaled to a mean of ½. With only those, a threshold of ½ is
        the paper's threshold at the mean saliency.
        """
        saliency = np.zeros(self.maps.window.shape, np.float32)
        total = sum(settings.weights.values())
        for name, weight in settings.weights.items():
            if weight:
                gain = 1 if name == LEARNED else 0.5 / self.means[name]
                saliency = cv2.scaleAdd(self.maps.values[name], gain * weight / total, saliency)
        if settings.smoothing:
            saliency = guided_filter(saliency, self.maps.grey, settings.smoothing / self.cell)
        if settings.region_weight:
            regions = self.regions(settings)
            saliency += settings.region_weight * (regions.paint(regions.means(saliency)) - saliency)
        return np.clip(saliency, 0, 1, out=saliency) * self.maps.eligible

    def margin(self, saliency: np.ndarray, settings: DetectionSettings) -> np.ndarray:
        """Above 0 in ROIs. Interpolating this, and not the mask, gives smooth outlines."""
        margin = saliency - np.float32(settings.threshold)
        marked = margin > 0
        marked ^= _small_parts(marked, self._least_area(settings))
        marked |= _small_parts(~marked, self._least_area(settings)) & self.maps.eligible
        size = np.maximum(np.abs(margin), _LEAST_MARGIN)
        return np.copysign(size, marked - np.float32(0.5))

    def marked(self, settings: DetectionSettings) -> np.ndarray:
        """The ROIs, on the grid of the maps."""
        return self.margin(self.saliency(settings), settings) > 0

    def _least_area(self, settings: DetectionSettings) -> int:
        return round((settings.region_size / self.cell) ** 2)


def guided_filter(values: np.ndarray, grey: np.ndarray, sigma: float) -> np.ndarray:
    """He, Sun and Tang's edge-preserving smoothing, with Gaussian windows."""
    guide = grey * np.float32(1 / 255)
    mean_guide, mean = blurred(guide, sigma), blurred(values, sigma)
    covariance = blurred(guide * values, sigma) - mean_guide * mean
    variance = blurred(guide * guide, sigma) - mean_guide * mean_guide
    slope = covariance / (variance + _EDGE_CONTRAST**2)
    return blurred(slope, sigma) * guide + blurred(mean - slope * mean_guide, sigma)


def _small_parts(mask: np.ndarray, least_area: int) -> np.ndarray:
    _, parts = cv2.connectedComponents(mask.view(np.uint8))
    areas = np.bincount(parts.ravel())
    # A part that fills the image has no surroundings to join.
    return (areas < min(least_area, mask.size)).take(parts) & mask
