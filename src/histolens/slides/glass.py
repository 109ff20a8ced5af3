"""Where a slide is certainly bare glass, so that long jobs can pass over it."""

import cv2
import numpy as np

_DARKEST_GLASS = 200
_GLASS_NOISE = 8
_GLASS_TINT = 14


def maybe_tissue(overview: np.ndarray) -> np.ndarray:
    """False only for cells that are, with their neighbours, as bright and grey as the glass."""
    red, green, blue = cv2.split(overview)
    dimmest = cv2.min(cv2.min(red, green), blue)
    tinted = cv2.max(cv2.max(red, green), blue) - dimmest > _GLASS_TINT
    # Pure white is left out: it is usually unscanned, and brighter than the glass.
    counts = np.bincount(dimmest[~tinted], minlength=256)[_DARKEST_GLASS:255]
    glass = _DARKEST_GLASS + counts.argmax() if counts.sum() > 0.02 * dimmest.size else 255
    found = tinted | (dimmest < glass - _GLASS_NOISE)
    return cv2.dilate(found.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
