"""Any resolution from the stored ones. A pixel's value never depends on the window asked for."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from histolens.slides.geometry import Window
from histolens.slides.levels import Level, assemble

_SAME = 1e-9
_BLOCK = 512
_LARGEST_STEP = 512


def resample(levels: Sequence[Level], window: Window) -> np.ndarray:
    """The pixels of a window within the slide, averaged from the nearest finer level."""
    finer = [level for level in levels if level.downsample <= window.downsample * 1.01]
    level = finer[-1] if finer else levels[0]
    while (factor := _box_factor(window.downsample / level.downsample)) > 1:
        level = level.shrunk(factor)
    ratio = window.downsample / level.downsample
    if abs(ratio - 1) < _SAME:
        return level.read_extended(window)
    return assemble(window, _BLOCK, lambda block: _interpolated(level, block, ratio))


def _box_factor(ratio: float) -> int:
    """How far to shrink by plain averaging: all the way if that is exact, else to within 3."""
    if abs(ratio - round(ratio)) < _SAME and ratio <= _LARGEST_STEP:
        return round(ratio)
    return min(1 << max(0, math.ceil(math.log2(ratio / 3))), _LARGEST_STEP)


def _interpolated(level: Level, window: Window, ratio: float) -> np.ndarray:
    rows = _centres(window.top, window.bottom, ratio)
    columns = _centres(window.left, window.right, ratio)
    source = Window(
        math.floor(rows[0]), math.floor(columns[0]), int(rows[-1]) + 2, int(columns[-1]) + 2
    ).padded(1)
    pixels = level.read_extended(source)
    # With this blur, linear interpolation spreads a pixel as widely as averaging by area does.
    # OpenCV's Gaussian, unlike its other filters, rounds alike wherever a pixel is in the block.
    if (side := min((ratio**2 - 1) / 24, 0.33)) > 0.002:
        sigma = (-2 * math.log(side / (1 - 2 * side))) ** -0.5
        pixels = cv2.GaussianBlur(pixels, (3, 3), sigma)
    across, down = np.meshgrid(
        (columns - source.left).astype(np.float32), (rows - source.top).astype(np.float32)
    )
    return cv2.remap(pixels, across, down, cv2.INTER_LINEAR)


def _centres(start: int, stop: int, ratio: float) -> np.ndarray:
    """Where cells lie on the level, in 32nds of a pixel, which float32 holds exactly."""
    return np.round(((np.arange(start, stop) + 0.5) * ratio - 0.5) * 32) / 32


def halved(values: np.ndarray, times: int = 1) -> np.ndarray:
    """The means of blocks of 2 × 2, `times` over."""
    for _ in range(times):
        values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return values
