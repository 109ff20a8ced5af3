"""The methods that are offered for comparison, as their authors describe them."""

import numpy as np

from histolens.stains.estimate.bayes import Hyperparameters, infer_as_published
from histolens.stains.estimate.fit import Fit, or_automatic
from histolens.stains.estimate.spectrum import Spectrum
from histolens.stains.sets import ruifrok_vectors
from histolens.stains.stain_settings import StainSettings
from histolens.stains.vectors import degrees_between, unit

PUBLISHED_BETA = 10.0
PUBLISHED_ALPHA = (8.0, 18.0, 18.0)
PUBLISHED_GAMMA = 10.0

_MACENKO_MIN_DENSITY = 0.15 / np.log(10)
"""The customary 0.15, which implementations apply to natural logarithms."""
_MACENKO_PERCENTILES = (1, 99)


def fit_ruifrok(settings: StainSettings) -> Fit:
    """Fixed vectors."""
    vectors = or_automatic(settings.per_stain("vectors"), ruifrok_vectors(settings.stain_set))
    return Fit(vectors, vectors)


def fit_macenko(densities: np.ndarray, settings: StainSettings) -> Fit:
    """The extreme angles of (count, 3) optical densities in their principal plane."""
    standard = ruifrok_vectors(settings.stain_set)
    stained = densities[(densities > _MACENKO_MIN_DENSITY).all(1)]
    if len(stained) < 3:
        return fit_ruifrok(settings)
    plane = np.linalg.eigh(np.cov(stained.T))[1].T[[2, 1]]
    plane[0] *= np.sign(plane[0].sum()) or 1
    depth, along = plane @ stained.T
    angles = np.percentile(np.arctan2(along, depth), _MACENKO_PERCENTILES)
    vectors = unit(np.column_stack([np.cos(angles), np.sin(angles)]) @ plane)
    if degrees_between(vectors, standard).sum() > degrees_between(vectors[::-1], standard).sum():
        vectors = vectors[::-1]
    return Fit(or_automatic(settings.per_stain("vectors"), vectors), standard)


def fit_published(spectrum: Spectrum, settings: StainSettings) -> Fit:
    """Algorithm 1 with the paper's reference vectors, settings and units."""
    reference = fit_ruifrok(settings).vectors
    beta = settings.beta or PUBLISHED_BETA
    alpha = or_automatic(settings.per_stain("alpha"), PUBLISHED_ALPHA[: len(reference)])
    gamma = or_automatic(settings.per_stain("gamma"), [PUBLISHED_GAMMA] * len(reference))
    pinned = [vector is not None for vector in settings.per_stain("vectors")]
    given = Hyperparameters(beta, alpha, np.where(pinned, np.inf, gamma), reference)
    return Fit(infer_as_published(spectrum, given), reference, beta, alpha, gamma)
