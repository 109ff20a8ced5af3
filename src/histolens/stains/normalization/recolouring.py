"""The map of colours in normalization: unmix, scale each stain, and mix in other colours."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.tissue.density import BLACK_LEVEL, White, density_table

_DARK_LEVELS = (BLACK_LEVEL / 2, BLACK_LEVEL)
"""Between these grey levels, the darker a pixel is, the more of its own colour it keeps."""
_DARK_IMMUNOSTAIN_LEVELS = (55, 110)
"""The hue of dense DAB moves with its depth, and would be unmixed as hematoxylin."""
_GLASS_GRAIN, _GAIN_A_DENSITY = 0.025, 70
"""Gains above 1 start only beyond this amount of stain, so that glass does not speckle."""
_PALEST = 0.05
"""No gain leaves tissue with less stain than this, or than most of what it had."""
_DEEPEST = 1.9
"""No gain takes a pixel beyond this amount of stain, where 8 bits would lose its colour."""
_LEVELS = np.arange(256, dtype=np.float32)[:, None]


@dataclass(frozen=True)
class StainMap:
    """A map of optical densities whose gains pass from one compartment's to the other's.

    Amounts stay positive, so no stain is taken away, and a pixel's balance of the two changes by
    no more than the ratio of two gains.
    """

    unmixing: np.ndarray
    """From density to the first stain, the second, and a third stain or the residual."""
    basis: np.ndarray
    """The rows that mix those three again."""
    gains: np.ndarray
    """(compartment, stain)."""
    tilts: np.ndarray
    """For each compartment: how far its colour leaves the plane, for each unit of stain."""
    third_gain: float
    nuclear_range: tuple[float, float] | None
    """The hematoxylin of the other tissue and of nuclei. None goes by a pixel's main stain."""

    def amounts(self, density: np.ndarray) -> np.ndarray:
        """The new amounts along `basis`, for a float32 (rows, columns, 3) density."""
        first, second, third = cv2.split(cv2.transform(density, self.unmixing))
        stains = [cv2.threshold(each, 0, 0, cv2.THRESH_TOZERO)[1] for each in (first, second)]
        before = stains[0] + stains[1]
        if self.nuclear_range:
            # Linear in 1/hematoxylin, so that more hematoxylin always comes out as more.
            low, high = self.nuclear_range
            weight = high / (high - low) - low * high / (high - low) / (stains[0] + 1e-6)
        else:
            weight = 2.5 * stains[0] / (before + 1e-6) - 0.75
        weight.clip(0, 1, out=weight)
        most = ((first + second - _GLASS_GRAIN) * _GAIN_A_DENSITY + 1).clip(1, np.inf)
        least = (_PALEST / (before + 1e-6)).clip(0, 0.6)
        scaled = [
            stain * np.minimum(np.maximum(weight * (near - far) + far, least), most)
            for stain, (near, far) in zip(stains, self.gains.T.tolist(), strict=True)
        ]
        after = scaled[0] + scaled[1]
        if self.gains.max() > 1 and after.max() > _DEEPEST:
            room = (before.clip(_DEEPEST, np.inf) / (after + 1e-6)).clip(0, 1)
            scaled, after = [each * room for each in scaled], after * room
        # What lies beyond a pure stain is noise or a foreign colour, and is not amplified.
        for new, own, stain, gain in zip(
            scaled, (first, second), stains, self.gains.T, strict=True
        ):
            cv2.scaleAdd(own - stain, min(*gain.tolist(), (1 + self.third_gain) / 2, 1), new, new)
        near, far = self.tilts.tolist()
        tilted = cv2.scaleAdd(third, self.third_gain, after * (weight * (near - far) + far))
        return cv2.merge([*scaled, tilted])


class Recolouring:
    """Applies a `StainMap` to uint8 RGB under `white`, and shows the result under `new_white`."""

    def __init__(
        self,
        stain_map: StainMap,
        white: White,
        new_white: np.ndarray,
        strength: float,
        is_immunostain: bool,
    ) -> None:
        self._map = stain_map
        density = density_table(white, signed=True)
        self._table = density[None]
        self._to_log_light = np.column_stack([-math.log(10) * stain_map.basis.T, np.log(new_white)])
        # Each channel keeps some density too, or a colour off the plane could outshine the glass.
        least = np.minimum(np.minimum(density, 0.25 * density), 0.01 + 0.015 * density)
        self._brightest = np.rint(new_white * 10.0**-least).clip(0, 255).astype(np.uint8)[None]
        # Pure white is an unscanned margin, and stays white.
        glass = min(float(np.dot(white, (0.299, 0.587, 0.114))) + 4, 255)
        black, dim = _DARK_IMMUNOSTAIN_LEVELS if is_immunostain else _DARK_LEVELS
        dark = (dim - _LEVELS) / (dim - black)
        kept = np.maximum(dark, (_LEVELS - glass) / max(255 - glass, 1)).clip(0, 1)
        self._kept = np.rint(255 * (1 - strength * (1 - kept))).astype(np.uint8)

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """The recoloured uint8 RGB."""
        light = cv2.transform(self._map.amounts(cv2.LUT(rgb, self._table)), self._to_log_light)
        result = cv2.min(cv2.convertScaleAbs(cv2.exp(light)), cv2.LUT(rgb, self._brightest))
        kept = cv2.merge([cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), self._kept)] * 3)
        # In 8 bits, which is several times faster than `blendLinear`.
        gained, lost = (
            cv2.multiply(cv2.subtract(*pair), kept, scale=1 / 255)
            for pair in ((rgb, result), (result, rgb))
        )
        return result + gained - lost
