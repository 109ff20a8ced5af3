"""The purest colour of each stain in an image, and whether each stain is present.

Smoothness hardly tells where two vectors lie within their plane. Non-negativity does: no tissue
lies beyond a pure stain. So these colours centre the prior of the default method.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.stains.estimate.compartments import nuclear_density
from histolens.stains.estimate.plane import StainPlane
from histolens.stains.sets import H_E, STANDARD_SETS, StainSet
from histolens.stains.vectors import quantile, unit, unmixing

_MIN_PATCHES, _CLEARLY_STAINED = 10, 0.2
"""Tissue has at least so many patches of this total density. Less is a speck or a haze."""
_PALEST_TOTAL, _SATURATED = 0.06, 1.6

# Nuclei are few and dense. Pure counterstain is common, but pale and so noisy in colour.
_FIRST_QUANTILE, _FIRST_NOISE_ALLOWANCE = 0.997, 1.0
_FIRST_MIN_DEPTH = 0.3
"""Points paler than this share of the densest tissue are too faint to be nuclei."""
_SECOND_QUANTILE, _SECOND_NOISE_ALLOWANCE = 0.01, 1.45
_NOISE_FLOOR = 0.004
"""About two grey levels, by which the white point may be off."""

_STANDARD_SPREAD = 0.17
"""How far real stain vectors lie from the standard ones, in radians."""
_IMPLAUSIBLE = 0.08
_MIN_HEMATOXYLIN_RED, _MAX_EOSIN_RED = 0.40, 0.33
_SAME_COLOUR = math.cos(math.radians(5))
_SINGLE_STAIN_TRUST = 0.95
_HIDES_EOSIN = (0.6, 1.0)
"""Over this range of hematoxylin, Beer-Lambert fails and any eosin in a nucleus is illusory."""
_CUSTOM_TRUST = 0.9


@dataclass(frozen=True)
class Extremes:
    """For each stain: its purest colour, the trust in that from 0 to 1, and its typical density."""

    vectors: np.ndarray
    trust: np.ndarray
    typical: tuple[np.ndarray | None, ...]
    """The mean density of the tissue that is rich in the stain, or None if there is none."""


def find_extremes(patches: np.ndarray, stains: StainSet) -> Extremes:
    """The extremes of clean tissue, from the (3, 4, count) optical densities of its patches."""
    standard = np.array(stains.vectors)
    means = patches.sum(1) / 4
    if np.count_nonzero(means.sum(0) > _CLEARLY_STAINED) < _MIN_PATCHES:
        return Extremes(standard, np.zeros(len(standard)), (None,) * len(standard))
    tissue = patches.reshape(3, -1)
    h_and_e = stains == H_E
    if stains not in STANDARD_SETS.values():
        return _near_given(tissue, standard)

    stained = patches.sum(0) > _PALEST_TOTAL
    unsaturated = patches.max(0) < _SATURATED
    usable = stained & unsaturated
    enough = np.count_nonzero(usable) >= _MIN_PATCHES
    points = tissue.compress((usable if enough else stained).ravel(), axis=1)
    plane = StainPlane.fitted(points, standard)
    if not _shows_two_stains(means, plane, h_and_e and _is_purple(plane, standard)):
        return _single(tissue, plane, standard)

    # Noise scatters pale points furthest, so each is first drawn in by its own uncertainty.
    depth, along, off = plane.axes @ points
    noise = 1.48 * quantile(abs(off), 0.5) + _NOISE_FLOOR
    dense = np.maximum(depth, _FIRST_MIN_DEPTH * quantile(depth, 0.98))
    first = quantile((along - _FIRST_NOISE_ALLOWANCE * noise) / dense, _FIRST_QUANTILE)
    second = quantile((along + _SECOND_NOISE_ALLOWANCE * noise) / depth, _SECOND_QUANTILE)
    vectors = unit(np.maximum(np.array([[1, first], [1, second]]) @ plane.axes[:2], 1e-9))

    edges = np.array([[-min(second, -0.03), 1], [max(first, 0.03), -1]], np.float32)
    amounts = np.maximum(edges @ plane.axes[:2] @ tissue, 0)
    typical = _typical(tissue, amounts * unsaturated.ravel() if enough else amounts)
    doubt = (noise / _STANDARD_SPREAD) ** 2 / ((typical * typical).sum(1) + 1e-9)
    doubt += 3 / means.shape[1]
    if h_and_e:
        doubt += _implausibility(vectors) ** 2
        eosin = unit(vectors[1] + doubt[1] * standard[1])
        vectors[0] = _clear_of_eosin(np.array([vectors[0], eosin]), means)
    return Extremes(vectors, 1 / (1 + doubt), tuple(typical))


def _clear_of_eosin(vectors: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Hematoxylin, turned towards eosin until very dark nuclei hold none of it.

    They vary in hue, so their bluest point is not their stain.
    """
    hematoxylin, eosin, _ = unmixing(vectors) @ means
    nuclear = nuclear_density(means, hematoxylin)
    nuclei = nuclear >= quantile(nuclear, 0.85)
    depth = hematoxylin[nuclei].mean()
    excess = eosin[nuclei].mean() * np.interp(depth, _HIDES_EOSIN, (0, 1))
    lean = max(excess, 0) / max(depth, 0.01)
    # Not so far that it is too pink to be hematoxylin.
    room = (vectors[0, 0] - _MIN_HEMATOXYLIN_RED) / (_MIN_HEMATOXYLIN_RED - vectors[1, 0] + 1e-9)
    return unit(vectors[0] + min(lean, max(room, 0)) * vectors[1])


def _is_purple(plane: StainPlane, standard: np.ndarray) -> bool:
    """Whether the mean colour is too blue for eosin, and yet not that of hematoxylin."""
    colour = plane.axes[0]
    return bool(colour[0] > _MAX_EOSIN_RED and colour @ standard[0] < _SAME_COLOUR)


def _shows_two_stains(means: np.ndarray, plane: StainPlane, looks_mixed: bool) -> bool:
    """Whether colour varies beyond noise, and in a way that JPEG blur of one stain cannot.

    At low power JPEG can blur nearly all colour away, so a mixed colour needs less proof.
    """
    mean = means.sum(1, keepdims=True) / means.shape[1]
    centred = means - mean
    scatter = centred @ centred.T / means.shape[1]
    density, hue, noise = np.sqrt(abs(cv2.eigen(scatter)[1][:, 0])).tolist()
    if looks_mixed and hue > max(0.07 * density, 0.003):
        return True
    densest = means.compress(means[0] >= quantile(means[0], 0.99), axis=1)
    depth, lean, _ = abs(plane.axes @ densest.sum(1) / densest.shape[1]).tolist()
    above_noise = hue > 1.4 * noise or lean > 0.045
    blur = max(0.1 * density, 0.045 * float(plane.axes[0] @ mean[:, 0]))
    return above_noise and (lean > 0.045 * depth or hue > min(blur, 0.02))


def _implausibility(vectors: np.ndarray) -> np.ndarray:
    """How far hematoxylin is too pink, grey or cyan, and eosin too purple, to be a pure stain."""
    (red, green, blue), (eosin_red, _, _) = vectors.tolist()
    beyond = [
        max(_MIN_HEMATOXYLIN_RED - red, blue - 0.7 * green, red - 0.71, 0),
        max(eosin_red - _MAX_EOSIN_RED, 0),
    ]
    return np.array(beyond) / _IMPLAUSIBLE


def _typical(tissue: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """The mean of the tissue rich in each stain.

    Pure tissue counts most, because its colour changes least with what else is in the field.
    Nuclei are sparse, so the first stain weighs by its squared amount as well.
    """
    total = amounts.sum(0) + 1e-6
    shares = amounts / total
    # Pale points count less, or it would matter how many of them were taken for glass.
    weights = np.square(np.square(shares)) * np.minimum(total, total.sum() / len(total))
    weights[0] = np.square(amounts[0] * shares[0])
    return (weights @ tissue.T / (weights.sum(1, keepdims=True) + 1e-12)).astype(float)


def _single(tissue: np.ndarray, plane: StainPlane, standard: np.ndarray) -> Extremes:
    present = int((standard @ plane.axes[0]).argmax())
    vectors = standard.copy()
    vectors[present] = unit(np.maximum(plane.axes[0], 1e-9))
    typical = _typical(tissue, np.maximum(plane.axes[[0, 0]] @ tissue, 0))[present]
    trust = np.eye(2)[present] * _SINGLE_STAIN_TRUST
    return Extremes(vectors, trust, (None, typical) if present else (typical, None))


def _near_given(tissue: np.ndarray, given: np.ndarray) -> Extremes:
    """For a custom set: the mean colour of the tissue that is nearly pure in each given stain."""
    amounts = np.maximum(unmixing(given)[: len(given)] @ tissue, 0)
    total = amounts.sum(0)
    pure = amounts > np.maximum(0.9 * total, 0.1)
    present = (amounts > np.maximum(0.25 * total, 0.1)).mean(1) > 0.005
    pairs = zip(_typical(tissue, amounts), present, strict=True)
    return Extremes(
        unit(np.maximum(pure @ tissue.T, 0) + given),
        _CUSTOM_TRUST * present,
        tuple(density if there else None for density, there in pairs),
    )
