"""The white point: the colour of bare glass under this image's light."""

import math

import cv2
import numpy as np

from histolens.tissue.density import BLACK_LEVEL, PURE_WHITE, White

_BRIGHTEST_SHARE = 0.003
_DROPS = np.arange(24.0)
_NEAR_TOP = np.interp(_DROPS, (10, 24), (1, 0))
"""Sharpening leaves halos brighter than glass, but by only so many levels."""
_SMALLEST_PEAK = 0.002
_MIN_GLASS_LEVEL, _MIN_SCANNED_GLASS = 140, 200

_PEAK = np.convolve(np.array([1, 2, 3, 2, 1]) / 9, [-0.75, *[0] * 7, 1, *[0] * 7, -0.75])
"""The smoothed count at a level, less one and a half times that 8 levels to either side."""
_REACH = len(_PEAK) // 2
_PEAKS = np.array([np.convolve(row, _PEAK) for row in np.diag(_NEAR_TOP)])

# Lamps tint from blue to yellow, but H&E absorbs more green than the mean of red and blue.
_LAMP_MAGENTA = 0.012
_STAIN_PER_MAGENTA = (0.62, 1.75, 0.88)
_USUAL_GLASS_DENSITY = math.log10(255 / 235)


def estimate_white(rgb: np.ndarray) -> White:
    """The commonest of the brightest colours, less any stain that it still carries.

    Pure white is left out, since it may be a transparent margin. Glass that is really that
    bright has neighbours just below it.
    """
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    counts = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()
    *nearly_white, saturated = counts[252:].tolist()
    brightest = 255 if sum(nearly_white) > 0.1 * saturated else 254
    pure_white = saturated / grey.size if brightest < 255 else 0
    counts[brightest + 1 :] = counts[: BLACK_LEVEL + 1] = 0
    brighter = counts[::-1].cumsum()
    top = 255 - int(brighter.searchsorted(_BRIGHTEST_SHARE * brighter[-1], "right"))
    if top < _MIN_GLASS_LEVEL:
        return PURE_WHITE
    level = _plateau(counts, top, float(brighter[-1]))
    chosen = cv2.inRange(grey, level - 2, min(level + 2, brightest))
    colour = cv2.mean(rgb, chosen)[:3]
    # Only scanners leave wide white margins, and their glass is bright and grey.
    dim, tinted = level < _MIN_SCANNED_GLASS, min(colour) < 0.9 * max(colour)
    if (dim and pure_white > 0.05) or (tinted and pure_white > 0.3):
        return PURE_WHITE
    return _unstained(colour, cv2.countNonZero(chosen) / float(brighter[-1]))


def _plateau(counts: np.ndarray, top: int, total: float) -> int:
    """The grey level of glass: a narrow peak a little below `top`, or else `top` itself."""
    downwards = np.zeros(_PEAKS.shape[1])
    near = counts[top + _REACH :: -1][: len(downwards) - max(top + _REACH - 255, 0)]
    downwards[len(downwards) - len(near) :] = near
    weights = np.square(np.maximum(_PEAKS @ downwards, 0))
    mean_drop = weights @ _DROPS / (weights.sum() + (_SMALLEST_PEAK * total) ** 2)
    return round(top - float(mean_drop))


def _unstained(colour: tuple[float, ...], share: float) -> White:
    """The light behind the brightest `colour`, which covers `share` of the image.

    A wide area is glass if a lamp could give its colour. A few pixels are more likely thin
    tissue. Each judgement is gradual, so that similar fields get similar white points.
    """
    red, green, blue = densities = [math.log10(255 / max(level, 1)) for level in colour]
    magenta = green - (red + blue) / 2
    stained = max(_ramp(magenta, 0.025, 0.05), _ramp(max(densities) - min(densities), 0.16, 0.26))
    tinge = max(magenta - _LAMP_MAGENTA, 0) * (1 - _ramp(share, 0.03, 0.08))
    densities = [own - tinge * per for own, per in zip(densities, _STAIN_PER_MAGENTA, strict=True)]
    veil = max(min(densities) - _USUAL_GLASS_DENSITY, 0) * (1 - _ramp(share, 0.01, 0.04))
    red, green, blue = (
        float(round(255 * 10 ** (-max(density - veil, 0) * (1 - stained)))) for density in densities
    )
    return red, green, blue


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0), 1)
