"""The two kinds of tissue whose colours normalization matches.

In H&E they are the nuclei and the rest. In an immunostain both kinds can be nuclei, so there they
are the tissue that mostly holds the first stain, and the tissue that mostly holds the second.
"""

import numpy as np

from histolens.stains.model import SHADES, Compartments
from histolens.stains.sets import has_counterstain
from histolens.stains.vectors import unmixing

_MOST_PATCHES = 7000
_NOISE_WIDTHS = 1.5
_LEAST_CHROMOGEN = 0.2
"""Less than this is the haze that a negative slide shows too."""


def find_compartments(
    patches: np.ndarray, vectors: np.ndarray, stain_set: str
) -> Compartments | None:
    """From the (3, 4, count) densities of stained patches. None if one kind is hardly there."""
    patches = patches[..., :: patches.shape[2] // _MOST_PATCHES + 1]
    if patches.shape[2] < 8:
        return None
    means = patches.sum(1) / 4
    rows = unmixing(vectors).astype(np.float32)
    first, second, _ = rows @ means
    if has_counterstain(stain_set):
        nuclear = nuclear_density(means, first)
        chosen = nuclear > _nuclear_threshold(np.sort(nuclear))
        rest = ~chosen
    else:
        chosen, rest = first > second, second > np.maximum(first, _LEAST_CHROMOGEN)
    # Pale points count less, or it would matter how many of them were taken for glass.
    depths = means.sum(0)
    weights = np.minimum(depths / (0.5 * depths.mean()), 1)
    if min(np.count_nonzero(chosen), np.count_nonzero(rest)) < 2:
        return None
    one, other = (
        _shades(patches.compress(each, 2), weights[each], rows[0]) for each in (chosen, rest)
    )
    return one, other


def nuclear_density(densities: np.ndarray, hematoxylin: np.ndarray) -> np.ndarray:
    """Mostly the red of (3, count) densities, which depends on no fitted vector."""
    return 0.75 * densities[0] + 0.25 * hematoxylin


def _nuclear_threshold(ordered: np.ndarray) -> float:
    """Otsu's threshold, but clear of the other tissue, which Otsu halves if nuclei are few."""
    count = len(ordered)
    palest, pale, dense, densest = ordered[(np.array([0.05, 0.3, 0.97, 0.995]) * count).astype(int)]
    sums, below = np.minimum(ordered, densest).cumsum(dtype=float), np.arange(1, count)
    spread = (sums[:-1] - below * sums[-1] / count) ** 2 / (below * (count - below))
    # The criterion's top is flat, so its middle is steadier than its highest point.
    otsu = np.average(ordered[:-1], weights=(spread / (spread.max() + 1e-12)) ** 32 + 1e-12)
    return float(max(otsu, min(pale + _NOISE_WIDTHS * (pale - palest), dense)))


def _shades(
    patches: np.ndarray, weights: np.ndarray, first_stain: np.ndarray
) -> tuple[tuple[float, float, float], ...]:
    """The mean density of equal parts: quarters by the first stain, each split by depth."""
    points, reached = patches.reshape(3, -1), np.tile(weights, 4).cumsum(dtype=float)
    count = (len(reached) // SHADES + 1) * SHADES
    # Each point is drawn as often as its weight says.
    drawn = np.diff((reached * (count / reached[-1]) + 0.5).astype(np.intp), prepend=0)
    points = points.repeat(drawn, axis=1)
    quarters = (first_stain @ points).argsort().reshape(4, -1)
    order = np.take_along_axis(quarters, points.sum(0).take(quarters).argsort(1), 1)
    means = points.take(order.reshape(SHADES, -1), axis=1).mean(2).T
    return tuple(map(tuple, means.astype(float).round(5).tolist()))
