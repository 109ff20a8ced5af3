"""The matrix in optical density that gives an image's stains the look of a reference's."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from histolens.stains.estimate.findings import spoken
from histolens.stains.model import Stain, StainModel
from histolens.stains.vectors import completed, unmixing

MAX_GAIN = 4.0
MAX_SINGLE_STAIN_GAIN = 1.5
"""A field with one stain, such as colloid, says little about how deeply its slide is stained."""

_MAX_STRETCH = 5.0
_MAX_CONTRAST_GAIN = 1.4
_RESOLVED_CONTRAST = 0.18
"""Nuclei and stroma differ by at least this share of their density, where both can be seen."""
_LOOSENESS = 0.1
"""How much of the gap between typical colours is left rather than bend the stain swap."""


@dataclass(frozen=True)
class _Colours:
    """What matching uses of a model."""

    stains: tuple[Stain, ...]
    basis: np.ndarray
    """Each stain's vector as a row, and then any residual direction."""
    unmixing: np.ndarray

    @classmethod
    def of(cls, model: StainModel) -> "_Colours":
        # Inference moves the default method's vectors by a fraction of a degree, and with α and β.
        # Its prior holds the image's colours, γ and any pinned vector, and is quicker to find.
        basis = completed(model.prior_vectors if model.method == "bayes" else model.vectors)
        return cls(model.stains, basis, unmixing(basis))

    def typical(self) -> np.ndarray:
        return np.array([stain.typical_density for stain in self.stains])


def match_stains(
    source_model: StainModel, reference_model: StainModel, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The matrix, the gain of each stain, and warnings.

    `offset` is the extra density that tissue needs under glass brighter than the reference's.
    """
    source, reference = _Colours.of(source_model), _Colours.of(reference_model)
    wanted = reference.typical() + offset
    if all(stain.typical_density for stain in source.stains):
        wanted = _within_contrast(wanted, source)
        gains, warnings = _gains(source, reference, wanted, MAX_GAIN)
        matrix = _matching_typical_colours(_stain_swap(source, reference, gains), source, wanted)
    else:
        gains, warnings = _gains(source, reference, wanted, MAX_SINGLE_STAIN_GAIN)
        matrix = _stain_swap(source, reference, gains)
    stretches, left, right = cv2.SVDecomp(matrix)
    bounded = [min(max(each, 0.5 / _MAX_STRETCH), _MAX_STRETCH) for (each,) in stretches.tolist()]
    return left * bounded @ right, gains, warnings


def _within_contrast(wanted: np.ndarray, source: _Colours) -> np.ndarray:
    """`wanted` drawn together at the source's own mix, if its typical colours differ much less.

    Where nuclei are not resolved, both are the colour of the tissue as a whole. Matched to the
    reference's nuclei, all of it would turn dark blue.
    """
    have = source.typical()
    own = _contrast(have)
    both_clear = min(stain.evidence for stain in source.stains) ** 4
    allowed = max(
        _MAX_CONTRAST_GAIN * own / _contrast(wanted), (own / _RESOLVED_CONTRAST) ** 2, both_clear
    )
    if allowed >= 1:
        return wanted
    mix = np.maximum(source.unmixing[: len(have)] @ have.sum(0), 1e-9)
    centre = mix @ wanted / mix.sum()
    return centre + allowed * (wanted - centre)


def _contrast(colours: np.ndarray) -> float:
    """How far colours lie from their mean, as a share of their sum."""
    rows = colours.tolist()
    total = [sum(channel) for channel in zip(*rows, strict=True)]
    mean = [channel / len(rows) for channel in total]
    return math.hypot(*(math.dist(row, mean) for row in rows)) / (math.hypot(*total) + 1e-9) + 1e-9


def _gains(
    source: _Colours, reference: _Colours, wanted: np.ndarray, limit: float
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The factor on each stain. It is 1 for an absent stain, and nearer 1 for a doubtful one."""
    gains, warnings = np.ones(len(source.stains)), []
    for index, stain in enumerate(source.stains):
        name = spoken(stain.name)
        if stain.typical_density is None:
            warnings.append(f"Little or no {name} was found, and none is added.")
            continue
        amount = max(source.unmixing[index] @ stain.typical_density, 1e-3)
        needed = max(reference.unmixing[index] @ wanted[index], 1e-3) / amount
        gains[index] = min(max(needed, 1 / limit), limit) ** stain.evidence
        if not 1 / MAX_GAIN <= needed <= MAX_GAIN:
            side = "weaker" if needed > 1 else "stronger"
            warnings.append(
                f"The {name} is far {side} than the reference's, and is only partly matched."
            )
    return gains, tuple(warnings)


def _stain_swap(source: _Colours, reference: _Colours, gains: np.ndarray) -> np.ndarray:
    """Unmix, scale each stain, and mix with the reference's vectors. The residual is kept."""
    return reference.basis.T * [*gains.tolist(), 1][:3] @ source.unmixing


def _matching_typical_colours(swap: np.ndarray, source: _Colours, wanted: np.ndarray) -> np.ndarray:
    """The smallest change to `swap` that brings typical nuclei and stroma to the `wanted` colours.

    Vectors come from the rarest colours of an image. These are means, which vary far less.
    """
    have = source.typical()
    limit = MAX_GAIN ** max(stain.evidence for stain in source.stains)
    bounds, slack = [], []
    for stain, own, theirs in zip(source.stains, have.tolist(), wanted.tolist(), strict=True):
        size = math.hypot(*own) + 1e-9
        excess = math.hypot(*theirs) / size + 1e-9
        bounds.append(min(max(excess, 1 / limit), limit) / excess)
        # The more a vector was taken from elsewhere than the image, the more the plain swap stands.
        own_share = 1 / (1 + stain.gamma) if stain.gamma else 0.01
        slack.append((size * _LOOSENESS / min(max(stain.evidence, 1e-3), own_share)) ** 2)
    gap = wanted.T * bounds - swap @ have.T
    return swap + gap @ cv2.solve(have @ have.T + np.diag(slack), have)[1]
