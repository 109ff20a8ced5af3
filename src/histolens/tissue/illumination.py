"""Uneven light, as through an eyepiece: a smooth surface fitted to the glass."""

import cv2
import numpy as np

from histolens.tissue.density import PURE_WHITE, optical_density

_SAMPLE_SIDE = 48
_GLASS_TINT = 0.025
"""Glass has the colour of the brightest cells to within this density, however dimly it is lit."""
_LEAST_GLASS = 0.1
_LEAST_RANGE = 0.025
"""Light that varies by less than this density, or 6%, is even."""
_TOLERANCES = (0.08, 0.05, 0.03, 0.02, 0.012, 0.01)
_SECTORS = 4


def light_gain(cells: np.ndarray, lit: np.ndarray) -> np.ndarray | None:
    """The float32 factor on each channel of each cell that evens the light. None if it is even.

    `cells` is a small uint8 RGB picture, and `lit` is false where it is unscanned. The surface
    stands only if glass all over the picture lies on it, so tissue is not mistaken for shade.
    """
    step = max(cells.shape) // _SAMPLE_SIDE + 1
    rows, columns = np.nonzero(lit[::step, ::step])
    if len(rows) < 200:
        return None
    brightest = cv2.dilate(cells, None)[::step, ::step][rows, columns]
    density = optical_density(brightest, PURE_WHITE).T.copy()
    shade = density.sum(0) / 3
    tint = density - shade
    lamp = tint[:, np.argpartition(shade, len(shade) // 30)[: len(shade) // 30]].mean(1)
    glass = np.flatnonzero(abs(tint - lamp[:, None]).max(0) < _GLASS_TINT)
    if len(glass) < _LEAST_GLASS * len(shade):
        return None
    ordered = np.sort(shade[glass])
    if ordered[len(glass) * 3 // 4] - ordered[len(glass) // 50] < _LEAST_RANGE / 2:
        return None
    places = np.array([rows, columns]) * step / np.array(lit.shape)[:, None]
    terms, near = _terms(*places), glass
    for tolerance in _TOLERANCES:
        chosen = terms.take(near, axis=0)
        weights = cv2.solve(
            chosen.T @ chosen, (density.take(near, axis=1) @ chosen).T, None, cv2.DECOMP_EIG
        )[1]
        near = glass[shade[glass] - (terms @ weights.mean(1))[glass] < tolerance]
    fitted = terms[near] @ weights
    sectors = (places * _SECTORS).astype(int).T @ (_SECTORS, 1)
    lit_in, glass_in = (
        np.bincount(each, minlength=_SECTORS**2) for each in (sectors, sectors[near])
    )
    covered = np.count_nonzero(glass_in > 0.1 * lit_in) / np.count_nonzero(lit_in)
    misfit = (shade[near] - fitted.mean(1)).std()
    spread = np.ptp(fitted.mean(1))
    # Where nearly all is pale, its grain scatters about the surface, but cannot have shaped it.
    clearly = 5 if len(near) > 0.75 * len(shade) else 12
    if (
        spread < max(_LEAST_RANGE, clearly * misfit)
        or covered < 0.7
        or len(near) < 0.6 * len(glass)
    ):
        return None
    # Shade dims all colours about alike. Thin tissue does not.
    if np.ptp(np.ptp(fitted, axis=0)) > 0.35 * spread:
        return None
    everywhere = _terms(*np.indices(lit.shape).reshape(2, -1) / np.array(lit.shape)[:, None])
    # A polynomial runs away beyond the glass that it was fitted to.
    surface = (everywhere @ weights).clip(fitted.min(0), fitted.max(0) + 0.25 * spread)
    return np.float32(10) ** (surface - fitted.min(0)).astype(np.float32).reshape(cells.shape)


def _terms(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A quadratic, and the steeper radial fall-off of a lens about a point near the centre."""
    y, x = rows - 0.5, columns - 0.5
    xx, yy = x * x, y * y
    radial = xx + yy
    terms = [
        np.ones_like(x),
        x,
        y,
        xx,
        x * y,
        yy,
        x * radial,
        y * radial,
        xx * xx,
        xx * yy,
        yy * yy,
    ]
    return np.array(terms).T
