"""The frequency table: all that variational Bayes needs to know about an image.

Every update of the paper is linear in the image and diagonal in the DCT, where it depends on a
frequency only through λ, its eigenvalue of FᵀF. So frequencies of like λ are summed once, and
the iterations never touch a pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histolens.stains.smoothing import laplacian_eigenvalues
from histolens.tissue.patches import PATCH

BINS = 256


@dataclass(frozen=True)
class Spectrum:
    """For each bin of DCT frequencies: their number, their mean λ, and their 3×3 sum of ŷŷᵀ."""

    counts: np.ndarray
    roughness: np.ndarray
    moments: np.ndarray

    @classmethod
    def pooled(cls, spectra: Sequence["Spectrum"]) -> "Spectrum":
        """One table for several images or tiles."""
        if len(spectra) == 1:
            return spectra[0]
        counts = np.sum([spectrum.counts for spectrum in spectra], axis=0)
        roughness = np.sum([spectrum.counts * spectrum.roughness for spectrum in spectra], axis=0)
        moments = np.sum([spectrum.moments for spectrum in spectra], axis=0)
        return cls(counts, roughness / np.maximum(counts, 1), moments)


def image_spectrum(density: np.ndarray) -> Spectrum:
    """The table of a whole (rows, columns, 3) image of optical densities."""
    from scipy.fft import dctn

    planes = [dctn(density[..., channel], norm="ortho").ravel() for channel in range(3)]
    eigenvalues = laplacian_eigenvalues(*density.shape[:2]).ravel()
    bins = (eigenvalues * (BINS / 2)).astype(np.intp)
    counts = np.bincount(bins, minlength=BINS)
    moments = np.empty((BINS, 3, 3))
    for first, second in zip(*np.triu_indices(3), strict=True):
        products = planes[first] * planes[second]
        moments[:, first, second] = moments[:, second, first] = np.bincount(bins, products, BINS)
    roughness = np.bincount(bins, eigenvalues**2, BINS) / np.maximum(counts, 1)
    return Spectrum(counts, roughness, moments)


def _patch_dct() -> np.ndarray:
    steps = np.arange(PATCH)
    basis = np.cos(np.pi * np.outer(steps, steps + 0.5) / PATCH)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    return np.kron(basis, basis).astype(np.float32)


_PATCH_DCT = _patch_dct()
_PATCH_ROUGHNESS = laplacian_eigenvalues(PATCH, PATCH).ravel() ** 2

NO_DETAIL = Spectrum(np.zeros(1), np.zeros(1), np.zeros((1, 3, 3)))
"""The table of no pixels, which leaves the vectors at their prior."""


def patch_spectrum(patches: np.ndarray) -> Spectrum:
    """The table of (count, PATCH, PATCH, 3) optical densities, with one bin a frequency."""
    count, size = len(patches), PATCH * PATCH
    # Channel by channel, each product is too small to wake the threads of BLAS, which then spin.
    by_channel = np.ascontiguousarray(patches.reshape(count, size, 3).T)
    coefficients = (_PATCH_DCT @ by_channel).transpose(1, 0, 2)
    moments = coefficients @ coefficients.transpose(0, 2, 1)
    return Spectrum(np.full(size, float(count)), _PATCH_ROUGHNESS, moments.astype(float))
