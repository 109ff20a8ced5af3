"""Local entropy of intensity: the paper's measure of disorder in the tissue."""

import cv2
import numpy as np

ENTROPY_HALO = 4
"""The window reaches this far from its pixel."""
GREY_LEVELS = 32
"""A window of 81 pixels cannot fill a finer histogram."""

_SIDE = 2 * ENTROPY_HALO + 1
_SHARES = np.arange(1, 256) / _SIDE**2
_ENTROPY_OF_COUNT = np.append(0, -_SHARES * np.log(_SHARES) / np.log(GREY_LEVELS)).astype("f4")


def intensity_of(rgb: np.ndarray) -> np.ndarray:
    """The mean of red, green and blue, as uint8."""
    return cv2.transform(rgb, np.full((1, 3), 1 / 3))


def local_entropy(intensity: np.ndarray) -> np.ndarray:
    """Shannon entropy in the 9×9 window around each uint8 pixel: float32, 0 (flat) to 1."""
    levels = intensity // (256 // GREY_LEVELS)
    entropy = np.zeros(levels.shape, np.float32)
    # One box filter per grey level gives that bin of every window's histogram.
    for level in range(levels.min(), levels.max() + 1):
        members = (levels == level).view(np.uint8)
        counts = cv2.boxFilter(
            members, -1, (_SIDE, _SIDE), normalize=False, borderType=cv2.BORDER_REFLECT
        )
        entropy += cv2.LUT(counts, _ENTROPY_OF_COUNT)
    return entropy
