"""How much chromogen each nucleus holds, and the threshold that suits the image."""

from dataclasses import dataclass

import numpy as np

from histolens.cells.nuclei import Nuclei
from histolens.stains.sets import TRICHROME, StainSet, has_counterstain
from histolens.stains.vectors import unit, unmixing

GRADES = (0.4, 0.6)
"""A positive nucleus is 2+ above the first density and 3+ above the second, as in QuPath."""

_FAINTEST = 0.1
"""The least chromogen, above that of the background, that the eye takes for staining."""
_BLUE = 0.75
"""A nucleus that absorbs less blue than this share of red has hardly any chromogen."""
_TINGE = 0.2
"""Strong staining spills onto negative nuclei, by up to this share of the usual positive one."""
_SPREADS = 4
_PRIOR_NUCLEI = 2
_SAMPLE = 50_000


@dataclass(frozen=True)
class Positivity:
    """What is fitted to the nuclei of one image."""

    vectors: np.ndarray
    """Unit optical densities, (stains, 3): hematoxylin, then the chromogen."""
    threshold: float

    def amounts(self, densities: np.ndarray) -> np.ndarray:
        """float32 (n, 2): the hematoxylin and the chromogen in (n, 3) optical densities."""
        return densities @ unmixing(self.vectors)[:2].T.astype(np.float32)


def is_immunostain(stains: StainSet) -> bool:
    """Whether the second stain marks some nuclei, so that they can be called positive."""
    return not has_counterstain(stains.name) and stains.name != TRICHROME.name


def fit_positivity(nuclei: Nuclei, stains: StainSet) -> Positivity:
    """Take hematoxylin's colour from the blue nuclei, and put the threshold just above them.

    The chromogen keeps its given vector. Its hue changes with its density, and a vector fitted to
    black nuclei cannot be told from hematoxylin. Nothing here splits the nuclei in two, so they
    can all be negative or all positive.
    """
    vectors, sample = np.array(stains.vectors), _sample(nuclei)
    densities = nuclei.densities[sample]
    if not len(densities):
        return Positivity(vectors, _FAINTEST)
    around = np.median(nuclei.surroundings[sample], axis=0)
    # Less the surroundings, so that a brown background does not hide that a nucleus is blue.
    own = densities - around
    is_blue = (own[:, 2] < _BLUE * own[:, 0]) & (own[:, 0] > 0.02)
    trust = is_blue.sum() / (is_blue.sum() + _PRIOR_NUCLEI + 0.02 * len(own))
    if is_blue.any():
        found = unit(np.median(unit(np.maximum(own[is_blue], 0)), axis=0))
        vectors[0] = unit(vectors[0] + trust * (found - vectors[0]))
    fit = Positivity(vectors, _FAINTEST)
    background, spread = float(fit.amounts(around)[1]), 0.0
    if is_blue.any():
        low, middle = np.percentile(fit.amounts(densities[is_blue])[:, 1], (16, 50))
        background, spread = background + trust * (middle - background), trust * (middle - low)
    threshold = max(background, 0) + max(_FAINTEST, _SPREADS * spread)
    chromogen = fit.amounts(densities)[:, 1]
    if (stained := chromogen[chromogen > threshold]).size:
        tinge = min(_TINGE * float(np.median(stained)), GRADES[0])
        threshold += trust * max(tinge - threshold, 0)
    return Positivity(vectors, round(float(threshold), 3))


def _sample(nuclei: Nuclei) -> slice:
    return slice(None, None, len(nuclei) // _SAMPLE + 1)
