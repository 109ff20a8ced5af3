"""Variational Bayesian blind colour deconvolution, on the frequency table.

Hidalgo-Gavira, Mateos, Vega, Molina and Katsaggelos, "Blind color deconvolution of
histopathological images using a variational Bayesian approach", 2018. Equation numbers are theirs.

Concentrations are held as weights of shape (bins, stains, 3): ĉ_s(ω) = weights[bin of ω, s] · ŷ(ω).
"""

import math
from dataclasses import dataclass

import numpy as np

from histolens.stains.estimate.spectrum import Spectrum
from histolens.stains.vectors import unmixing

MAX_ITERATIONS = 1000
PUBLISHED_TOLERANCE = 1e-5
"""The paper stops at this relative squared change of the concentrations."""
CONVERGED_STEP = 5e-4
"""The default method stops when no vector moves further than this, about 0.03°."""
_ROUNDING_NOISE = 0.001
_LEAST_DETAIL = 0.01


@dataclass(frozen=True)
class Hyperparameters:
    """The precisions of the noise (eq. 3), concentrations (eq. 4) and vectors (eq. 5)."""

    beta: float
    alpha: np.ndarray
    gamma: np.ndarray
    prior_vectors: np.ndarray


def infer_as_published(spectrum: Spectrum, given: Hyperparameters) -> np.ndarray:
    """The vectors of Algorithm 1: one stain at a time, stopped early by the paper's rule."""
    vectors = given.prior_vectors.copy()
    squared_norms = np.ones(len(vectors))
    weights = np.tile(np.linalg.pinv(vectors.T), (len(spectrum.counts), 1, 1))
    for _ in range(MAX_ITERATIONS):
        before = weights.copy()
        variances = _concentration_variances(spectrum, given, squared_norms)
        for stain, vector in enumerate(vectors):
            overlaps = vectors @ vector
            overlaps[stain] = 0
            unexplained = vector - overlaps @ weights  # z⁻ˢ, eq. 10 and 11
            weights[:, stain] = given.beta * variances[:, stain, None] * unexplained  # eq. 15
        _update_vectors(spectrum, given, weights, variances, vectors, squared_norms)
        change = _energies(spectrum, weights - before)
        if (change <= PUBLISHED_TOLERANCE * _energies(spectrum, weights)).all():
            break
    return vectors


def infer_to_convergence(spectrum: Spectrum, given: Hyperparameters) -> np.ndarray:
    """The vectors at the fixed point of Algorithm 1.

    Eq. 15 is solved for all stains at once, which reaches the same point in far fewer rounds.
    """
    vectors = given.prior_vectors.copy()
    squared_norms = np.ones(len(vectors))
    smoothing = spectrum.roughness[:, None, None] * np.diag(given.alpha / given.beta)
    for _ in range(MAX_ITERATIONS):
        before = vectors.copy()
        overlaps = vectors @ vectors.T + np.diag(squared_norms - 1)
        weights = np.linalg.solve(overlaps + smoothing, vectors)
        variances = _concentration_variances(spectrum, given, squared_norms)
        _update_vectors(spectrum, given, weights, variances, vectors, squared_norms)
        if abs(vectors - before).max() < CONVERGED_STEP:
            break
    return vectors


def estimate_precisions(spectrum: Spectrum, vectors: np.ndarray) -> tuple[float, np.ndarray]:
    """β and each α, from the fine detail of the image.

    Noise is the detail that no stain explains. Three stains explain everything, so there it is
    that of 8-bit rounding. α is the inverse of a stain's mean squared Laplacian.
    """
    pixels = spectrum.counts.sum()
    detail = (spectrum.roughness @ spectrum.moments.reshape(-1, 9)).reshape(3, 3)
    rows = unmixing(vectors)
    roughness = (rows @ detail * rows).sum(1)
    noise = roughness[2] / (spectrum.counts @ spectrum.roughness) if len(vectors) == 2 else 0
    beta = 1 / max(noise, _ROUNDING_NOISE**2)
    return float(beta), 1 / np.maximum(roughness[: len(vectors)] / pixels, _LEAST_DETAIL**2)


def _concentration_variances(
    spectrum: Spectrum, given: Hyperparameters, squared_norms: np.ndarray
) -> np.ndarray:
    """The eigenvalues of each Σ_c (eq. 14), as (bins, stains)."""
    return 1 / (given.beta * squared_norms + spectrum.roughness[:, None] * given.alpha)


def _update_vectors(
    spectrum: Spectrum,
    given: Hyperparameters,
    weights: np.ndarray,
    variances: np.ndarray,
    vectors: np.ndarray,
    squared_norms: np.ndarray,
) -> None:
    """Replace each ⟨m_s⟩ and ⟨‖m_s‖²⟩ in turn (eq. 18 and 19). An infinite γ pins a vector."""
    weighted = weights @ spectrum.moments
    with_image = weighted.sum(0)  # Σ c_s y
    with_stains = (weighted @ weights.transpose(0, 2, 1)).sum(0)  # Σ c_s c_k
    expected_squares = with_stains.diagonal() + spectrum.counts @ variances  # Σ ⟨c_s²⟩
    for stain, gamma in enumerate(given.gamma.tolist()):
        if gamma == np.inf:
            continue
        with_stains[stain, stain] = 0
        unexplained = with_image[stain] - with_stains[stain] @ vectors
        variance = 1 / (given.beta * float(expected_squares[stain]) + gamma)
        mean = variance * given.beta * unexplained + variance * gamma * given.prior_vectors[stain]
        length = math.hypot(*mean.tolist())
        vectors[stain] = mean / length
        squared_norms[stain] = 1 + 3 * variance / length**2


def _energies(spectrum: Spectrum, weights: np.ndarray) -> np.ndarray:
    """‖c_s‖² of each stain."""
    return (weights @ spectrum.moments * weights).sum((0, 2))
