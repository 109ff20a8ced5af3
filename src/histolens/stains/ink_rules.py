"""Rules that tell one image's ink lines from its tissue, pixel by pixel.

Blue, red and purple pen have colours that stains make on other slides, so no fixed rule can.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from histolens.stains.vectors import degrees_between, quantile

InkRule: TypeAlias = tuple[float, float, float, float]
"""Weights of red, green and blue density, and a constant. The sum is 0 or less for tissue."""

MAX_INK_RULES = 4
_FOLD_DEGREES = 5
"""A line this near the tissue's own colour is a fold, and is normalized with it."""
_TISSUE_QUANTILE = 0.999
_RAMP = (0.1, 0.4)
"""Where a rule rises from 0 to 1, on the way from the last tissue to the middle of the pen."""
_NOISE = 0.02


def ink_rules(lines: Sequence[np.ndarray], tissue: np.ndarray) -> tuple[InkRule, ...]:
    """A rule for each line that lies beyond all the tissue. All are (3, count) densities."""
    if not lines or tissue.shape[1] < 2:
        return ()
    centre, scatter = tissue.mean(1), np.cov(tissue) + _NOISE**2 * np.eye(3)
    rules = []
    for line in lines:
        colour = np.median(line, axis=1)
        weights = np.linalg.solve(scatter, colour - centre)  # Fisher's discriminant
        noise = _NOISE * float(np.linalg.norm(weights))
        last_tissue = max(quantile(weights @ tissue, _TISSUE_QUANTILE), noise)  # Glass is at 0.
        gap = weights @ colour - last_tissue
        if gap > noise and degrees_between(colour, centre) > _FOLD_DEGREES:
            start, end = last_tissue + gap * np.array(_RAMP)
            rules.append(tuple((np.append(weights, -start) / (end - start)).tolist()))
    return tuple(rules[:MAX_INK_RULES])
