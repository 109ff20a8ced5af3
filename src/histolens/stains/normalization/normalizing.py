"""Colour normalization: give each stain of an image the colour and depth it has in a reference."""

from dataclasses import dataclass

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.slides import ImageLike, TileOperation
from histolens.stains.estimate.evidence import fit_colours
from histolens.stains.model import StainModel, open_field
from histolens.stains.normalization.colour_table import ColourTable
from histolens.stains.normalization.matching import match_stains
from histolens.stains.normalization.recolouring import Recolouring
from histolens.stains.normalization.reference import (
    check_reference,
    fit_reference,
    is_profile,
    load_reference,
)
from histolens.stains.sets import H_AEC, H_DAB, STANDARD_SETS, StainSet
from histolens.stains.stain_parameters import STRENGTH
from histolens.stains.stain_settings import StainSettings
from histolens.tissue.density import White
from histolens.tissue.operations import TissueOperation

_MAX_GLASS_STRETCH = 3
"""The levels between glass and pure white spread by no more than this, or glass would speckle."""
_MAX_GLASS_PINK = 3
_SETTINGS_FOR = {name: StainSettings(stains=name) for name in STANDARD_SETS}


@dataclass(frozen=True)
class Normalization:
    """How one image is normalized to one reference."""

    operation: TileOperation
    gains: tuple[float, ...]
    """The factor on the amount of each stain."""
    warnings: tuple[str, ...]


def plan_normalization(
    source: StainModel, reference: StainModel, strength: float = 1.0
) -> Normalization:
    """The colour map from an image's model to a reference's. `strength` 0 changes nothing.

    Its `operation` takes uint8 RGB (rows, columns, 3) to the same, on any tile of the image.

    >>> from histolens.slides.phantom import he_phantom
    >>> from histolens import fit_stains
    >>> image, other = (he_phantom((256, 256), seed).image for seed in (0, 1))
    >>> plan = plan_normalization(fit_stains(image), fit_stains(other))
    >>> plan.operation.function(image[:10, :20], 1).shape
    (10, 20, 3)
    """
    STRENGTH.check(strength)
    check_reference(reference)
    if source.names != reference.names:
        raise HistoLensError(
            f"The reference is stained with {' and '.join(reference.names)}, but this image is "
            f"set to {' and '.join(source.names)}. Choose a reference with the same stains."
        )
    if source.other_stain_set:
        raise HistoLensError(
            f"This image looks like {source.other_stain_set}, but the reference is "
            f"{reference.stain_set}. Choose a reference with the same stains."
        )
    if all(stain.typical_density is None for stain in source.stains):
        warning = "Little or no stained tissue was found, so the image is left as it is."
        unchanged = TileOperation(lambda rgb, _: rgb.copy())
        return Normalization(unchanged, (1.0,) * len(source.stains), (warning,))
    new_white = _new_white(source.white, reference)
    stain_map, warnings = match_stains(source, reference, np.log10(new_white / reference.white))
    is_immunostain = source.stain_set in (H_DAB.name, H_AEC.name)
    recolouring = Recolouring(stain_map, source.white, new_white, strength, is_immunostain)
    evens_light = source.method == "bayes" and strength > 0
    operation = TissueOperation(ColourTable(recolouring), evens_light=evens_light)
    gains = [*stain_map.gains.diagonal().tolist(), stain_map.third_gain][: len(source.stains)]
    return Normalization(operation, tuple(1 + strength * (gain - 1) for gain in gains), warnings)


def normalize(
    image: ImageLike, reference: StainModel | ImageLike, strength: float = 1.0
) -> np.ndarray:
    """A field in the colours of `reference`, as uint8 RGB (rows, columns, 3).

    `reference` is a model, the path of a profile, an image, or a list of images to pool.
    `strength` goes from 0, which changes nothing, to 1.

    >>> from histolens.slides.phantom import he_phantom
    >>> normalize(he_phantom((256, 256)).image, he_phantom((256, 256), seed=1).image).shape
    (256, 256, 3)
    """
    reference = reference_model(reference)
    slide = open_field(image)
    source = fit_colours(slide, settings_for(reference))
    return slide.apply(plan_normalization(source, reference, strength).operation, slide.window())


def settings_for(reference: StainModel) -> StainSettings:
    """Automatic settings for an image that has the same stains as `reference`."""
    standard = STANDARD_SETS.get(reference.stain_set)
    if standard and standard.names == reference.names:
        return _SETTINGS_FOR[standard.name]
    vectors = tuple(stain.vector for stain in reference.stains)
    return StainSettings(
        stains=StainSet(name=reference.stain_set, names=reference.names, vectors=vectors)
    )


def reference_model(reference: StainModel | ImageLike) -> StainModel:
    """The model of anything that `normalize` takes as a reference."""
    if isinstance(reference, StainModel):
        return reference
    if is_profile(reference):
        return load_reference(reference)  # type: ignore[arg-type]
    return fit_reference(reference)


def _new_white(white: White, reference: StainModel) -> np.ndarray:
    """The reference's glass, but no pinker than the source's: its gaps may all hold some eosin."""
    red, green, blue = reference.white
    own_pink = max((white[0] + white[2]) / 2 - white[1], _MAX_GLASS_PINK)
    glass = (red, max(green, (red + blue) / 2 - own_pink), blue)
    return np.maximum(glass, [255 - _MAX_GLASS_STRETCH * (255 - level) for level in white])
