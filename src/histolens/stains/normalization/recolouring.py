"""The per-pixel pass of normalization: one 3×3 matrix in optical density."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from histolens.stains.colour_masks import BLACK_LEVEL, INK_EXCESS, ink_excess
from histolens.stains.density import density_table, for_each_strip
from histolens.stains.ink_rules import InkRule
from histolens.stains.vectors import White

_DARK_LEVEL = 2.4 * BLACK_LEVEL
"""From here down to a margin's black, pixels keep more and more of their own colour."""
_GLASS_GRAIN = 0.025
_INK_RAMP = 0.08
_MIN_HEADROOM = 6
_LEVELS = np.arange(256, dtype=np.float32)[:, None]


class Recolouring:
    """Maps density y under `white` to `matrix` · y under `new_white`. Margins stay as they are.

    With `ink_of`, colours that this stain set cannot make stay as they are too, as do `pens`.
    """

    def __init__(
        self,
        matrix: np.ndarray,
        white: White,
        new_white: np.ndarray,
        ink_of: str | None,
        pens: Sequence[InkRule],
    ) -> None:
        self._ink_of = ink_of
        self._pens = [np.array([rule]) for rule in pens]
        self._table = density_table(white, signed=True)
        # The grain of the glass is not amplified along with the stains.
        amplification = max(math.hypot(*matrix.flat) / math.sqrt(3), 1)
        if amplification > 1:
            nearness = np.exp(self._table * self._table * -(_GLASS_GRAIN**-2))
            self._table *= 1 - (1 - 1 / amplification) * nearness
        # Levels above the glass bend so that pure white, a transparent margin, stays pure white.
        bend = cv2.invert(matrix)[1] @ np.log10(new_white / 255) - self._table[255]
        start = np.minimum(white, 255 - _MIN_HEADROOM)
        first = int(min(start))
        self._table[first:] += np.maximum(_LEVELS[first:] - start, 0) * (bend / (255 - start))
        self._to_log_light = np.empty((3, 4))
        self._to_log_light[:, :3] = -math.log(10) * matrix
        self._to_log_light[:, 3] = np.log(new_white)

    def __call__(self, rgb: np.ndarray, downsample: float = 1.0) -> np.ndarray:
        """The recoloured uint8 RGB. No pixel depends on another, so every resolution is alike."""
        result = np.empty(rgb.shape, np.uint8)

        def work(rows: slice) -> None:
            source, target = rgb[rows], result[rows]
            density = cv2.LUT(source, self._table[None])
            kept = self._kept_share(source, density)
            light = cv2.transform(density, self._to_log_light)
            cv2.convertScaleAbs(cv2.exp(light, light), target)
            if kept is not None:
                target[:] = cv2.blendLinear(source, target, kept, 1 - kept)

        if rgb.size:
            for_each_strip(rgb.shape, work)
        return result

    def _kept_share(self, rgb: np.ndarray, density: np.ndarray) -> np.ndarray | None:
        """How much of its own colour each pixel keeps, or None if no pixel keeps any."""
        kept = None
        if rgb.min() < _DARK_LEVEL:
            grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
            if grey.min() < _DARK_LEVEL:
                kept = cv2.LUT(grey, _DARK_SHARE)
        if self._ink_of:
            excess = ink_excess(density, self._ink_of)
            if excess.max() > INK_EXCESS:
                ink = ((excess - INK_EXCESS) / _INK_RAMP).clip(0, 1)
                kept = ink if kept is None else np.maximum(kept, ink)
        for rule in self._pens:
            pen = cv2.transform(density, rule)
            if pen.max() > 0:
                pen = pen.clip(0, 1)
                kept = pen if kept is None else np.maximum(kept, pen)
        return kept


_DARK_SHARE = ((_DARK_LEVEL - _LEVELS) / (_DARK_LEVEL - BLACK_LEVEL)).clip(0, 1)
