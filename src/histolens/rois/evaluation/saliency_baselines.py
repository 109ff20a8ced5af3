"""The two general-purpose detectors that the paper compares itself with.

Both take a field at a quarter of its size, as uint8 RGB, and return a mask of that size.
"""

import cv2
import numpy as np

from histolens.rois.attention.itti import itti_maps
from histolens.rois.attention.regions import felzenszwalb_regions

MEAN_SHIFT_RADIUS, MEAN_SHIFT_COLOUR_RADIUS, MIN_SEGMENT = 7, 10, 20


def itti_baseline(rgb: np.ndarray) -> np.ndarray:
    """The pixels where Itti's saliency is above its mean."""
    saliency = itti_maps(rgb)["itti"]
    return saliency > saliency.mean()


def achanta_saliency(rgb: np.ndarray) -> np.ndarray:
    """The CIELAB distance from the slightly blurred image to its mean (Achanta et al., 2009)."""
    lab = cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab)
    mean = lab.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    return np.linalg.norm(cv2.GaussianBlur(lab, (5, 5), 0) - mean, axis=2)


def achanta_baseline(rgb: np.ndarray) -> np.ndarray:
    """The mean-shift segments whose mean saliency is above the image's."""
    modes = cv2.pyrMeanShiftFiltering(rgb, MEAN_SHIFT_RADIUS, MEAN_SHIFT_COLOUR_RADIUS, maxLevel=0)
    # OpenCV only moves each pixel to its mode. This joins neighbours that reached the same one.
    segments = felzenszwalb_regions(modes, MEAN_SHIFT_COLOUR_RADIUS, 0, MIN_SEGMENT)
    saliency = achanta_saliency(rgb)
    means = segments.means(saliency)
    return segments.paint(means > np.average(means, weights=segments.areas).astype(np.float32))
