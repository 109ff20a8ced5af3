"""The pixel size of an image that does not state it, from the size of its nuclei."""

import cv2
import numpy as np

from histolens.cells.nucleus_colours import under_white
from histolens.cells.nucleus_network import NETWORK_PIXEL_UM, nucleus_maps, split_nuclei
from histolens.slides import Slide, Window
from histolens.tissue import map_tissue

USUAL_DIAMETER_UM = 7.0
"""About that of the median nucleus in the training images."""

_TRIED_UM = (0.125, 0.25, 0.5, 1.0)
_RANGE_UM = (0.06, 1.5)
_PATCH = 192
_LEAST_NUCLEI = 5


def estimate_pixel_size(slide: Slide) -> float:
    """The µm a pixel at which the nuclei have their usual size. It is a rough guess."""
    return slide.derived(_estimate)


def _estimate(slide: Slide) -> float:
    places = _places(slide)
    trials = [_look(slide, places, size) for size in _TRIED_UM]
    size = max(trials)[1]
    for _ in range(2):
        size = _look(slide, places, size)[1]
    return round(size, 3)


def _places(slide: Slide) -> np.ndarray:
    """A few full-resolution points, spread over the tissue and away from its edge."""
    tissue = map_tissue(slide)
    depth = cv2.distanceTransform(np.pad(tissue.section, 1).view(np.uint8), cv2.DIST_L1, 3)
    inner = np.argwhere(depth[1:-1, 1:-1] >= 0.4 * depth.max())
    count = 3 if slide.is_field else 12
    return inner[((np.arange(count) + 0.37) / count * len(inner)).astype(int)] * (
        tissue.cells.downsample
    )


def _look(slide: Slide, places: np.ndarray, size: float) -> tuple[float, float]:
    """How much of the image is clearly nuclei at this pixel size, and the size that they imply."""
    whole = slide.window(NETWORK_PIXEL_UM / size)
    corners = np.rint(places / whole.downsample - _PATCH / 2).astype(int)
    corners = corners.clip(0, np.maximum(np.subtract(whole.shape, _PATCH), 0))
    areas, clear, seen = [], 0.0, 0
    for top, left in np.unique(corners, axis=0).tolist():
        window = Window(top, left, top + _PATCH, left + _PATCH, whole.downsample).clipped(whole)
        inside, depth = nucleus_maps(under_white(slide, window))
        labels = split_nuclei(inside, depth)
        counts = np.bincount(labels.ravel())
        counts[np.r_[0, labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = 0
        areas += counts[counts > 0].tolist()
        clear, seen = clear + np.count_nonzero(depth > 0.7), seen + window.size
    if len(areas) < _LEAST_NUCLEI:
        return 0, NETWORK_PIXEL_UM
    diameter = 2 * np.sqrt(np.median(areas) / np.pi) * whole.downsample
    return clear / seen, float(np.clip(USUAL_DIAMETER_UM / diameter, *_RANGE_UM))
