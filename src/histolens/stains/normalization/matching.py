"""The gains that give an image's two compartments the mean colours of a reference's."""

from dataclasses import replace

import numpy as np

from histolens.stains.model import StainModel
from histolens.stains.normalization.recolouring import StainMap
from histolens.stains.sets import has_counterstain, spoken
from histolens.stains.vectors import completed, degrees_between, unmixing

GAIN_RANGE = (1 / 12, 12.0)
MILD_GAINS = (1 / 1.5, 1.5)
"""For a field with one stain, such as colloid, which says little about how its slide is stained.

Also for a chromogen, whose depth is a finding: weak staining must not come out strong.
"""
MAX_BALANCE_CHANGE = 2.1
"""The largest ratio of the two gains in H&E: a pixel that is ¾ one stain stays mostly that.

In an immunostain the balance is the evidence, and does not change at all.
"""
_MAX_CONTRAST_GAIN = 2.5
"""How much more nuclei are darkened than the rest. At low power they are not resolved."""
_OTHER_PLANE, _LEAST_RESIDUAL = 12, 0.4
_ROUNDS = 3
_TRACE, _SLIGHT = 0.01, 0.1


def match_stains(
    source: StainModel, reference: StainModel, offset: np.ndarray
) -> tuple[StainMap, tuple[str, ...]]:
    """The map from `source` to `reference`, and warnings.

    `offset` is the extra density that tissue needs under glass brighter than the reference's.
    """
    own, basis = _basis(source), _basis(reference)
    # What lies off the plane is partly blood and partly the scanner's own bend, which must go.
    kept = max(1 - float(degrees_between(own[2], basis[2])) / _OTHER_PLANE, _LEAST_RESIDUAL)
    plain = StainMap(unmixing(own), basis, np.ones((2, 2)), np.zeros(2), kept, None)
    missing = [spoken(stain.name) for stain in source.stains if stain.typical_density is None]
    if source.compartments is None:
        warnings = tuple(f"Little or no {name} was found, and none is added." for name in missing)
        limits = GAIN_RANGE if len(source.stains) == 3 and not missing else MILD_GAINS
        return _stain_by_stain(plain, source, reference, offset, limits), warnings
    # A version 1 profile has no compartments, but has the typical colour of each stain.
    both = reference.compartments is not None
    have, wanted = (
        np.array(model.compartments if both else [[s.typical_density] for s in model.stains], "f4")
        for model in (source, reference)
    )
    found = _by_compartment(plain, have, _mean(wanted) + offset, has_counterstain(source.stain_set))
    return found, tuple(
        f"The {spoken(name)} is far {'weaker' if gain > 1 else 'stronger'} than the reference's, "
        "and is only partly matched."
        for name, gain in zip(source.names, found.gains.diagonal(), strict=True)
        if not GAIN_RANGE[0] < gain < GAIN_RANGE[1]
    )


def _basis(model: StainModel) -> np.ndarray:
    # Inference moves the default method's vectors by a fraction of a degree, and with α and β.
    # Its prior holds the image's colours, γ and any pinned vector, and is quicker to find.
    return completed(model.prior_vectors if model.method == "bayes" else model.vectors)


def _mean(shades: np.ndarray) -> np.ndarray:
    """The density of the mean colour of each compartment, as the eye averages it."""
    return -np.log10((10.0**-shades).mean(1))


def _by_compartment(
    stain_map: StainMap, have: np.ndarray, wanted: np.ndarray, is_nuclear: bool
) -> StainMap:
    """Correct the gains by what is still missing, a few times, since the map is not linear."""
    if is_nuclear:
        nuclei, other = np.maximum(_mean(have) @ stain_map.unmixing[0], _TRACE).tolist()
        low = min(max(other, 0.25 * nuclei), 0.9 * nuclei)
        stain_map = replace(stain_map, nuclear_range=(low, nuclei))
    to_amounts = unmixing(stain_map.basis).T
    target = wanted @ to_amounts
    aim = np.maximum(target[:, :2], _TRACE)
    ratio = MAX_BALANCE_CHANGE if is_nuclear else 1
    for _ in range(_ROUNDS):
        got = _mean(stain_map.amounts(have) @ stain_map.basis) @ to_amounts
        own = np.maximum(got[:, :2], _TRACE) / stain_map.gains
        # The gain on a trace of stain is uncertain, so it leans on that stain's overall gain.
        gains = (aim + _SLIGHT * aim.sum(0) / own.sum(0)) / (own + _SLIGHT)
        gains[:, 0] = gains[:, 0].clip(gains[:, 1] / ratio, gains[:, 1] * ratio)
        gains *= (aim.sum(1) / (own * gains).sum(1))[:, None]
        if is_nuclear:
            nuclear_gain, other_gain = (own * gains).sum(1) / own.sum(1)
            gains[0] *= min(_MAX_CONTRAST_GAIN * other_gain / nuclear_gain, 1)
        else:
            gains[1] = gains[1].clip(*MILD_GAINS)
        tilts = stain_map.tilts + (target[:, 2] - got[:, 2]) / aim.sum(1)
        stain_map = replace(stain_map, gains=gains.clip(*GAIN_RANGE), tilts=tilts)
    return stain_map


def _stain_by_stain(
    stain_map: StainMap,
    source: StainModel,
    reference: StainModel,
    offset: np.ndarray,
    limits: tuple[float, float],
) -> StainMap:
    """One gain for each stain that is there, from the tissue that is rich in it."""
    gains = [1.0, 1.0, stain_map.third_gain if len(source.stains) == 2 else 1.0]
    for at, (own, theirs) in enumerate(zip(source.stains, reference.stains, strict=True)):
        if own.typical_density and theirs.typical_density:
            wanted = unmixing(stain_map.basis)[at] @ (theirs.typical_density + offset)
            have = stain_map.unmixing[at] @ own.typical_density
            gains[at] = float(np.clip(max(wanted, _TRACE) / max(have, _TRACE), *limits))
    both = np.array([gains[:2]] * 2)
    # Of two stains, a pixel takes the gain of its main one, so that its balance stays as it is.
    return replace(
        stain_map, gains=both if len(source.stains) == 3 else both.T, third_gain=gains[2]
    )
