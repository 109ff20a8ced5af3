"""The default method: variational Bayes with its precisions and prior set from the image."""

import math
from collections.abc import Sequence

import numpy as np

from histolens.stains.estimate.bayes import (
    Hyperparameters,
    estimate_precisions,
    infer_to_convergence,
)
from histolens.stains.estimate.extremes import Extremes
from histolens.stains.estimate.fit import Fit, or_automatic
from histolens.stains.estimate.spectrum import Spectrum
from histolens.stains.stain_parameters import ALPHA, BETA, GAMMA
from histolens.stains.stain_settings import StainSettings
from histolens.stains.vectors import are_distinct, unit

PRECISION_UNIT = 100
"""β and α count precision per (0.1 optical density)², which puts the paper's values in range."""

_MIN_LEAD = 0.12
"""Keeps two vectors about 7° apart or more."""
_MAX_AUTOMATIC_BETA = 100
_MAX_AUTOMATIC_SMOOTHING = 0.3
_IDLE_ALPHA = 1


def fit_bayes(spectrum: Spectrum, extremes: Extremes, settings: StainSettings) -> Fit:
    """Infer the vectors, with a prior between the image's extremes and the standard vectors."""
    standard = np.array(settings.stain_set.vectors)
    pinned = settings.per_stain("vectors")
    doubt = (1 - extremes.trust) / np.maximum(extremes.trust, 1e-9)
    automatic_gamma = np.array([GAMMA.clip(each) for each in doubt.tolist()])
    gamma = or_automatic(settings.per_stain("gamma"), automatic_gamma)
    prior = or_automatic(pinned, unit(extremes.vectors + gamma[:, None] * standard))
    prior = _sound(prior, standard, pinned)
    if not spectrum.counts[0] or not are_distinct(prior):
        alpha = or_automatic(settings.per_stain("alpha"), [_IDLE_ALPHA] * len(standard))
        return Fit(prior, prior, settings.beta or _MAX_AUTOMATIC_BETA, alpha, gamma)

    # From the image's own colours, so that one slider does not move the others.
    own = prior
    if any(pinned) or settings.gamma is not None:
        own = unit(extremes.vectors + automatic_gamma[:, None] * standard)
        own = _sound(own, standard, [None] * len(own))
    noise, smoothness = estimate_precisions(spectrum, own)
    # Only α/β smooths, so on a very clean image both come down to leave the sliders room.
    automatic_beta = min(BETA.clip(noise / PRECISION_UNIT), _MAX_AUTOMATIC_BETA)
    automatic_alpha = (smoothness / noise).clip(0, _MAX_AUTOMATIC_SMOOTHING) * automatic_beta
    beta = settings.beta or automatic_beta
    alpha = or_automatic(settings.per_stain("alpha"), map(ALPHA.clip, automatic_alpha))

    # The paper's γ is nothing beside a million pixels. This one is measured against them.
    data_weight = PRECISION_UNIT * beta * spectrum.moments.sum(0).trace()
    confidence = np.where([vector is None for vector in pinned], 1 + gamma, np.inf)
    given = Hyperparameters(
        PRECISION_UNIT * beta, PRECISION_UNIT * alpha, data_weight * confidence, prior
    )
    vectors = _sound(infer_to_convergence(spectrum, given), standard, pinned)
    return Fit(vectors, prior, beta, alpha, gamma)


def _sound(vectors: np.ndarray, standard: np.ndarray, pinned: Sequence[object]) -> np.ndarray:
    """Free vectors made non-negative, and moved apart until they are distinct and in order."""
    free = np.array([[vector is None] for vector in pinned])
    if vectors.min() < 0:
        vectors = np.where(free, unit(np.maximum(vectors, 1e-9)), vectors)
    if len(vectors) == 3:
        flat = np.linalg.det(vectors) / np.linalg.det(standard) < 0.5
        return np.where(free & flat, standard, vectors)
    # The order shows in the channels that the first stain absorbs more: red, for hematoxylin.
    lead = np.maximum(standard[0] - standard[1], 0) + 1e-9
    size = math.hypot(*lead.tolist())
    order, needed = lead / size, min(_MIN_LEAD, size / 2)
    for _ in range(50):
        shortfall = needed - (vectors[0] - vectors[1]) @ order
        if shortfall < 1e-3 or not free.any():
            break
        pushed = vectors + np.outer([shortfall, -shortfall], order) / free.sum()
        vectors = np.where(free, unit(np.maximum(pushed, 1e-9)), vectors)
    return vectors
