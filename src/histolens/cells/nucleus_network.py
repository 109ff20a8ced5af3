"""A small U-Net that finds nuclei in H&E and in nuclear immunostains.

It gives each pixel's chance of lying in a nucleus, and its depth there: 0 at the edge and 1 in the
middle. `tests/cells/training` trains it on two sets under CC BY 4.0: TNBC (Naylor et al.,
doi:10.5281/zenodo.1175282) and NuInsSeg (Mahbod et al., doi:10.1038/s41597-024-03117-2).
"""

from pathlib import Path

import cv2
import numpy as np

from histolens.tissue.ink_network import run_on_colours

WEIGHTS = Path(__file__).with_name("nuclei.onnx")
NETWORK_PIXEL_UM = 0.5
STRIDE = 8

_INSIDE = 0.5
_LEAST_DEPTH = 0.5
_LEAST_PEAK = 0.6
_NEAR_PEAK = 0.7
_PEAK_REACH = 9
_GROWTH = 6
_LEAST_AREA = 16


def nucleus_maps(rgb: np.ndarray) -> np.ndarray:
    """The chance of a nucleus and the depth in it, as (2, rows, columns), for RGB under white."""
    return run_on_colours(WEIGHTS, rgb, STRIDE)[:, : rgb.shape[0], : rgb.shape[1]]


def split_nuclei(inside: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """int32 labels: each peak of the depth grows until it meets another or the nucleus ends."""
    peaks = cv2.dilate(depth, np.ones((_PEAK_REACH, _PEAK_REACH), np.uint8))
    free = inside > _INSIDE
    cores = free & (depth > _LEAST_DEPTH) & (depth > _NEAR_PEAK * peaks)
    count, pieces = cv2.connectedComponents(cores.view(np.uint8))
    is_sure = np.bincount(pieces[depth > _LEAST_PEAK], minlength=count) > 0
    labels = (np.arange(count, dtype=np.float32) * is_sure).take(pieces)
    for step in range(_GROWTH):
        free &= labels == 0
        # A square and a cross in turn grow an octagon, which is near enough a circle.
        neighbours = cv2.getStructuringElement(step % 2, (3, 3))
        cv2.copyTo(cv2.dilate(labels, neighbours), free.view(np.uint8), labels)
    numbers = labels.astype(np.int32)
    return numbers * (np.bincount(numbers.ravel()) >= _LEAST_AREA).take(numbers)
