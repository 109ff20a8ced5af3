"""Which staining an image has, from the colours of its tissue."""

import numpy as np

from histolens.slides import ImageLike, Slide, open_image
from histolens.slides.resampling import halved
from histolens.stains.sets import H_AEC, H_DAB, H_E, H_PAS, STANDARD_SETS, TRICHROME
from histolens.tissue.density import BLACK_LEVEL, optical_density
from histolens.tissue.hues import Hues
from histolens.tissue.sampling import sample_tissue

SILVER = "Silver"
"""Recognised so that it is never taken for another staining. Silver scatters, and has no vector."""

_LEAST_POINTS = 40
_REDDISH, _REDDER_THAN_HEMATOXYLIN = -0.015, -0.1


def recognise_staining(image: ImageLike) -> str | None:
    """The staining of a field or a slide: "H&E", "H-DAB", "H-AEC", "Trichrome" or "Silver".

    It is None where the colours do not tell, as on glass or with hematoxylin alone. PAS is too
    like H&E to be told from it.

    >>> from histolens.slides.phantom import he_phantom
    >>> recognise_staining(he_phantom((256, 256)).image)
    'H&E'
    """
    hues = open_image(image).derived(_hues)
    return None if hues is None else _recognised(hues)


def likely_staining(image: ImageLike) -> str:
    """The staining that an image is taken to have unless the user chooses one.

    If none is recognised it is H&E, or a negative immunostain where there is no eosin.

    >>> import numpy as np
    >>> likely_staining(np.full((64, 64, 3), 240, np.uint8))
    'H&E'
    """
    hues = open_image(image).derived(_hues)
    if hues is None:
        return H_E.name
    return _recognised(hues) or (H_E.name if _has_eosin(hues) else H_DAB.name)


def other_staining(image: ImageLike, stain_set: str) -> str | None:
    """The staining of an image, if it clearly is not this standard set. A custom set fits any."""
    if stain_set not in STANDARD_SETS:
        return None
    found = recognise_staining(image)
    return None if found == stain_set or (found, stain_set) == (H_E.name, H_PAS.name) else found


def _hues(slide: Slide) -> Hues | None:
    sample = sample_tissue(slide)
    points = halved(sample.patches).reshape(-1, 3)
    points = points.compress(np.maximum.reduce(points.T.copy()) > BLACK_LEVEL, axis=0)
    hues = Hues.of(optical_density(points, sample.white)) if len(points) else None
    return hues if hues and len(hues) >= _LEAST_POINTS else None


def _has_eosin(hues: Hues) -> bool:
    """Eosin, with or without saffron, is redder than the nuclei, or leaves no tissue clear."""
    pale, nuclei = (
        np.average(hues.blueness[part], weights=hues.depth[part])
        for part in (slice(len(hues) // 2), slice(-len(hues) // 20, None))
    )
    is_counterstained = nuclei - pale > 0.04 or hues.glass < 0.2
    return bool(pale < (_REDDISH if is_counterstained else _REDDER_THAN_HEMATOXYLIN))


def _recognised(hues: Hues) -> str | None:
    depth, blueness, yellowness = hues.depth, hues.blueness, hues.yellowness
    pink, brown = hues.pink, hues.brown
    if hues.share(brown & (depth > 0.3)) > max(0.25, 2 * pink):
        return H_DAB.name
    if hues.contrast > 1.9 or hues.glass > 0.2:
        dense_blueness, dense_yellowness = hues.densest
        nuclear = hues.share((blueness > -0.16) & (yellowness < -0.14) & (depth > 0.4))
        if hues.black > 0.07 and dense_yellowness > -0.11 and hues.share(brown) < 0.03:
            return SILVER
        # Pigment in H&E is brown too, but lies among eosin. Saffron is pale.
        if hues.share(brown & (depth > 0.7)) > 0.001 and pink < 0.25:
            return H_DAB.name
        # Under a dim lamp that was not measured, glass itself is a dense grey.
        is_lit = hues.glass > 0.01
        # Weak DAB over hematoxylin is only grey, which is enough where there is no eosin at all.
        if is_lit and pink < 0.02 and hues.share((yellowness > -0.03) & (depth > 0.7)) > 0.004:
            return H_DAB.name
        aniline = hues.share((blueness > 0.08) & (yellowness < -0.1) & (depth > 0.8))
        is_crimson = (
            dense_blueness < -0.26 and dense_yellowness > -0.18 and depth[-len(hues) // 10] > 1
        )
        # Even where a scanner shows nuclei as crimson, pale eosin is a purer red than they are.
        is_crimson &= bool(np.median(blueness[: len(hues) // 3]) > dense_blueness - 0.08)
        is_red_and_blue = aniline > 0.03 and pink > max(0.05, 0.4 - aniline)
        if is_red_and_blue or (is_crimson and nuclear < 0.03):
            return TRICHROME.name
        # Eosin is the palest thing in H&E. Beside a red chromogen, the counterstain is.
        pale = blueness[depth < 0.5]
        is_red = hues.share((blueness < -0.22) & (depth > 0.7)) > 0.02 and dense_blueness < -0.22
        if is_lit and is_red and len(pale) > 10 and np.mean(pale > -0.1) > 0.2:
            return H_AEC.name
    return H_E.name if pink > 0.3 else None
