"""Optical density (Beer-Lambert, eq. 1), and passes over pixels that stay in the cache."""

from collections.abc import Callable
from typing import Annotated, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from histolens.common.threads import core_count, thread_map

_Level: TypeAlias = Annotated[float, Field(ge=1, le=255)]
White: TypeAlias = tuple[_Level, _Level, _Level]
"""The red, green and blue level of bare glass."""
PURE_WHITE: White = (255.0, 255.0, 255.0)
BLACK_LEVEL = 10
"""Pixels no brighter than this show no colour."""
MIN_STAINED_DENSITY = 0.09
"""The sum of the three optical densities above which a colour is more than glass."""

STRIP_PIXELS = 32_768
_MIN_THREADED_STRIPS = 6

_LOG_LEVELS = np.log10(np.maximum(np.arange(256, dtype=np.float32), 1))


def density_table(white: ArrayLike, *, signed: bool = False) -> np.ndarray:
    """The optical density of each 8-bit level, as (256, 3) float32.

    As in QuPath, a level brighter than `white` has density 0, unless `signed`.
    """
    table = np.log10(np.asarray(white, np.float32)) - _LOG_LEVELS[:, None]
    return table if signed else np.maximum(table, 0)


def optical_density(rgb: np.ndarray, white: ArrayLike, *, signed: bool = False) -> np.ndarray:
    """−log10(rgb / white) of uint8 colours in the last axis, as float32."""
    pixels = rgb if rgb.ndim == 3 else rgb.reshape(1, -1, 3)
    return cv2.LUT(pixels, density_table(white, signed=signed)[None]).reshape(rgb.shape)


def transmitted(density: np.ndarray, white: ArrayLike = 255) -> np.ndarray:
    """The uint8 colour of light that has passed through `density` (eq. 20)."""
    return np.rint(np.asarray(white) * 10.0 ** -np.maximum(density, 0)).astype(np.uint8)


def total_density(density: np.ndarray) -> np.ndarray:
    """The sum over the last axis, which is many times faster this way."""
    return density[..., 0] + density[..., 1] + density[..., 2]


def is_stained(rgb: np.ndarray, white: White) -> np.ndarray:
    """Where a uint8 RGB image is darker than glass, and not black."""
    lit = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) > BLACK_LEVEL
    return lit & (total_density(optical_density(rgb, white)) > MIN_STAINED_DENSITY)


def for_each_strip(
    shape: tuple[int, ...], work: Callable[[slice], None], min_rows: int = 1
) -> None:
    """Call `work` on strips of rows that together cover an image, on all cores."""
    rows = max(STRIP_PIXELS // max(shape[1], 1), min_rows)
    strips = [slice(top, min(top + rows, shape[0])) for top in range(0, shape[0], rows)]

    def run(share: list[slice]) -> None:
        for strip in share:
            work(strip)

    if len(strips) < _MIN_THREADED_STRIPS:
        run(strips)
    else:
        each = -(-len(strips) // core_count())
        list(thread_map(run, (strips[at : at + each] for at in range(0, len(strips), each))))
