"""Ink lines, folds and pools of blood, found by their size as well as their colour.

Blue and purple pen have nearly the colour of hematoxylin, and red pen nearly that of eosin. But
nuclei are small and scattered, while these are wide.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from histolens.stains.colour_masks import total_density
from histolens.stains.estimate.plane import StainPlane
from histolens.stains.vectors import quantile

_MIN_SHARE = 0.012
_UNUSUAL_SPREADS = 2.5
_RARE_QUANTILE = 0.86
_INKY_SHARE = 0.15
_EXTREME_QUANTILE = 0.97

# The first four traits are leans of colour, the first of them towards hematoxylin.
_DENSITY, _EVENNESS = 4, 5
_MARGINS = (0.05, 0.05, 0.03, 0.03, 0.2)
"""How far an area lies beyond the other tissue: in radians, or as a share of the density."""
_LINE_LENGTH, _COMPACT_MARGINS = 0.7, 3
"""An area shorter than this share of the field may be a nest of nuclei, and must lie further."""

_EVEN_STEP = 0.16
"""Neighbouring cells of opaque ink differ by less than this share of their density."""
_EVEN_DENSITY = 1.25
_MIN_SLENDERNESS = 5
_SPREAD_A_SLENDERNESS, _MAX_SPREAD = 0.025, 0.4
"""How far a line's quartiles of density may differ. A broad one may be crowded nuclei."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def find_ink_areas(
    means: np.ndarray, tissue: np.ndarray, ink: np.ndarray, standard: np.ndarray
) -> np.ndarray:
    """The cells of wide areas that hold ink, or whose colour is extreme or even.

    `means` is a grid of optical densities, with masks of what their colours alone say.
    """
    stained = tissue | ink
    centre = np.array(cv2.mean(means, tissue.view(np.uint8))[:3])
    plane = StainPlane.through(centre, standard[0] - standard[1])
    blurred = cv2.blur(cv2.copyTo(means, stained.view(np.uint8)), (3, 3))
    local, sharp = both = _traits(np.array([blurred, means]), plane)
    ranked_local, ranked_sharp = ranked = both.reshape(2, 5, -1).compress(tissue.ravel(), axis=2)
    ranked.sort()
    count = ranked.shape[2]
    low, usual = ranked_local[:, count // 6], ranked_local[:, count // 2]
    # Nests within stroma widen the spread, but an area still averages less than its rarest cells.
    rare = ranked_sharp[:, int(count * _RARE_QUANTILE)]
    limits = np.minimum(usual + _UNUSUAL_SPREADS * (usual - low), rare) + 0.01
    unusual = (local > limits[:, None, None]) & (local[_DENSITY] > 0.7 * usual[_DENSITY])
    like_nuclei = (sharp[0] > usual[0]) & (sharp[_DENSITY] > _EVEN_DENSITY * usual[_DENSITY])
    even = _even(means, sharp[_DENSITY]) & like_nuclei

    least = _MIN_SHARE * np.count_nonzero(stained) + 4
    found = np.zeros(tissue.shape, bool)
    if np.count_nonzero(ink) >= least:
        found = ink | (grown(ink) & (sharp[0] > ranked_sharp[0, int(count * _EXTREME_QUANTILE)]))
    for trait, areas in _wide_areas(np.concatenate([unusual, even[None]]) & stained, least):
        if trait == _EVENNESS:
            for area in areas:
                if _is_line(area) and _is_even(area, sharp[_DENSITY]):
                    found |= area
            continue
        values = sharp[trait]
        rest = values[tissue & ~grown(areas.any(0) | found)]
        if len(rest) < count / 4:
            continue
        extreme = quantile(rest, _EXTREME_QUANTILE)
        margin = _MARGINS[trait] * (extreme if trait == _DENSITY else 1)
        for area in areas:
            inside = values[area]
            beyond = extreme + margin * (1 if _is_long(area) else _COMPACT_MARGINS)
            inky = np.count_nonzero(ink & area) > _INKY_SHARE * len(inside)
            if inky or np.count_nonzero(inside > beyond) > len(inside) / 2:
                found |= area if trait == _DENSITY else area & (values > extreme + margin)
    return found


def drawn_lines(areas: np.ndarray) -> list[np.ndarray]:
    """The connected areas of `areas` that have the shape of a line drawn with a pen."""
    found = _wide_areas(areas[None], _MIN_SHARE * areas.size)
    return [area for _, areas in found for area in areas if _is_line(area)]


def _traits(grids: np.ndarray, plane: StainPlane) -> np.ndarray:
    """How far each cell's colour leans in four directions, and its density: (grids, 5, …)."""
    count, rows, columns, _ = grids.shape
    axes = _TRAIT_AXES @ plane.axes
    traits = axes @ grids.reshape(count, -1, 3).swapaxes(1, 2)
    traits[:, :_DENSITY] /= np.maximum(traits[:, _DENSITY:], 0.01)
    return traits.reshape(count, -1, rows, columns)


_TRAIT_AXES = np.array([(0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1), (1, 0, 0)], np.float32)


def _even(means: np.ndarray, density: np.ndarray) -> np.ndarray:
    """The cells that have the colour of a neighbour, as under opaque ink, which hides texture."""
    even, step = np.zeros(density.shape, bool), _EVEN_STEP * density
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        alike = total_density(abs(means[first] - means[second])) < step[first]
        even[first] |= alike
        even[second] |= alike
    return even


def _is_even(area: np.ndarray, density: np.ndarray) -> bool:
    spread = min(_SPREAD_A_SLENDERNESS * _slenderness(area), _MAX_SPREAD)
    return quantile(density[area], 0.75) < (1 + spread) * quantile(density[area], 0.25)


def _is_line(area: np.ndarray) -> bool:
    return _is_long(area) and _slenderness(area) >= _MIN_SLENDERNESS


def _slenderness(area: np.ndarray) -> float:
    """Length over width."""
    return _length(area) ** 2 / int(np.count_nonzero(area))


def _is_long(area: np.ndarray) -> bool:
    return _length(area) >= _LINE_LENGTH * min(area.shape)


def _length(area: np.ndarray) -> float:
    return math.hypot(*cv2.boundingRect(area.view(np.uint8))[2:])


def _wide_areas(masks: np.ndarray, least: float) -> Iterator[tuple[int, np.ndarray]]:
    """The index of each mask that has connected areas of `least` cells, with those areas."""
    for index, mask in enumerate(masks.view(np.uint8)):
        if cv2.countNonZero(mask) >= least:
            labels = cv2.connectedComponents(mask)[1]
            wide = (np.bincount(labels.ravel())[1:] >= least).nonzero()[0]
            if len(wide):
                yield index, labels == wide[:, None, None] + 1


def grown(mask: np.ndarray) -> np.ndarray:
    """A mask with its neighbours."""
    return cv2.dilate(mask.view(np.uint8), _NEIGHBOURS).view(bool)
