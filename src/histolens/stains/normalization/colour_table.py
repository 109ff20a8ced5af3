"""Mapping each colour once. A slide has billions of pixels, but only about a million colours."""

from collections.abc import Callable

import cv2
import numpy as np

from histolens.tissue.density import STRIP_PIXELS, for_each_strip

MIN_TABLED_PIXELS = 600_000
"""Among fewer pixels, too few colours come twice to pay for the table."""

_COLOURS = 1 << 24
_LOOKED_UP_PIXELS = 4 * STRIP_PIXELS
_VECTOR = 64


class ColourTable:
    """Applies a function of single colours to uint8 RGB, and keeps the results. Any thread may."""

    def __init__(self, function: Callable[[np.ndarray], np.ndarray]) -> None:
        self._function = function
        self._pixels_seen = 0
        self._table: np.ndarray | None = None

    def __call__(self, rgb: np.ndarray, downsample: float = 1.0) -> np.ndarray:
        """The mapped uint8 RGB. No pixel depends on another, so every resolution is alike."""
        result = np.empty(rgb.shape, np.uint8)
        self._pixels_seen += rgb.size // 3
        if self._table is None and self._pixels_seen >= MIN_TABLED_PIXELS:
            self._table = np.zeros(_COLOURS, np.uint32)
        table = self._table

        def work(rows: slice) -> None:
            packed = _packed(rgb[rows])
            mapped = self._mapped(packed) if table is None else self._looked_up(packed, table)
            cv2.cvtColor(_rgba(mapped, rgb.shape[1]), cv2.COLOR_RGBA2RGB, result[rows])

        if rgb.size:
            for_each_strip(rgb.shape, work, _LOOKED_UP_PIXELS // rgb.shape[1])
        return result

    def _looked_up(self, packed: np.ndarray, table: np.ndarray) -> np.ndarray:
        # An entry is opaque RGBA, so 0 means that the colour is new.
        colours = np.bitwise_and(packed, _COLOURS - 1, dtype=np.intp)
        mapped = table.take(colours, mode="wrap")
        if len(new := np.flatnonzero(mapped == 0)):
            table[colours[new]] = mapped[new] = self._mapped(packed[new])
        return mapped

    def _mapped(self, packed: np.ndarray) -> np.ndarray:
        # Whole SIMD vectors, because what is left over may round otherwise.
        padded = np.concatenate([packed, np.zeros(-len(packed) % _VECTOR, np.uint32)])
        for start in range(0, len(padded), STRIP_PIXELS):
            part = padded[start : start + STRIP_PIXELS]
            rgb = cv2.cvtColor(_rgba(part, len(part)), cv2.COLOR_RGBA2RGB)
            part[:] = _packed(self._function(rgb))
        return padded[: len(packed)]


def _packed(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view(np.uint32).ravel()


def _rgba(packed: np.ndarray, width: int) -> np.ndarray:
    return packed.view(np.uint8).reshape(-1, width, 4)
