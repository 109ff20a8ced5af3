"""A small U-Net that tells ink and folds from tissue, by their shape as well as their colour.

Navy and purple pen have the colour of nuclei, and red pen that of blood, so no rule on single
pixels can. `tests/tissue/training` trains it.
"""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from histolens.common.onnx import run_network

WEIGHTS = Path(__file__).with_name("artefacts.onnx")

_STRIDE = 16
_ROOT_DENSITY = 2 * np.sqrt(np.log10(262 / (np.arange(256, dtype=np.float32) + 2))) - 1


def network_input(rgb: np.ndarray) -> np.ndarray:
    """float32 (1, 3, rows, columns) from uint8 RGB whose glass is white."""
    return np.array([[cv2.LUT(plane, _ROOT_DENSITY) for plane in cv2.split(rgb)]])


def run_on_colours(weights: Path, rgb: np.ndarray, stride: int) -> np.ndarray:
    """A network's output planes for uint8 RGB under white, padded to a multiple of `stride`."""
    below, right = (-size % stride for size in rgb.shape[:2])
    padded = cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_REPLICATE)
    return run_network(weights, network_input(padded))[0]


def probabilities(rgb: np.ndarray) -> np.ndarray:
    """The probabilities of ink and of a fold, as (2, rows, columns), in uint8 RGB under white."""
    rows, columns = rgb.shape[:2]
    halves = recent_outputs(rgb.tobytes(), columns)
    return np.array([cv2.resize(half, None, fx=2, fy=2)[:rows, :columns] for half in halves])


@lru_cache(2)
def recent_outputs(pixels: bytes, columns: int) -> np.ndarray:
    """Kept, since each call opens an array or a path anew: `fit_stains(rgb).separate(rgb)`."""
    rgb = np.frombuffer(pixels, np.uint8).reshape(-1, columns, 3)
    return run_on_colours(WEIGHTS, rgb, _STRIDE)[1:]
