"""The stains that a slide is expected to carry."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from histolens.common.stored import Frozen
from histolens.stains.vectors import Vector, are_distinct, unit


class StainSet(Frozen):
    """Two or three named stains with their standard vectors."""

    name: str = "Custom"
    names: tuple[str, ...] = Field(min_length=2, max_length=3)
    vectors: tuple[Vector, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.vectors) != len(self.names):
            raise ValueError("each stain needs one name and one vector")
        if len({name.strip().casefold() for name in self.names} - {""}) != len(self.names):
            raise ValueError("each stain needs a name of its own")
        if not are_distinct(np.array(self.vectors)):
            raise ValueError("these stains are too alike in colour to be separated")
        return self


# QuPath's defaults, which are nearer most scanned slides than Ruifrok and Johnston's eosin.
_HEMATOXYLIN = (0.65111, 0.70119, 0.29049)
H_E = StainSet(
    name="H&E", names=("Hematoxylin", "Eosin"), vectors=(_HEMATOXYLIN, (0.2159, 0.8012, 0.5581))
)
H_DAB = StainSet(
    name="H-DAB", names=("Hematoxylin", "DAB"), vectors=(_HEMATOXYLIN, (0.26917, 0.56824, 0.77759))
)
# These three are close to the vectors of ImageJ's Colour Deconvolution plugin.
H_AEC = StainSet(
    name="H-AEC", names=("Hematoxylin", "AEC"), vectors=(_HEMATOXYLIN, (0.274, 0.680, 0.680))
)
H_PAS = StainSet(
    name="H-PAS", names=("Hematoxylin", "PAS"), vectors=(_HEMATOXYLIN, (0.175, 0.972, 0.155))
)
TRICHROME = StainSet(
    name="Trichrome",
    names=("Aniline blue", "Fuchsin"),
    vectors=((0.800, 0.591, 0.105), (0.100, 0.737, 0.668)),
)
STANDARD_SETS = {stains.name: stains for stains in (H_E, H_DAB, H_AEC, H_PAS, TRICHROME)}

_RUIFROK_H_E = ((0.644211, 0.716556, 0.266844), (0.092789, 0.954111, 0.283111))


def ruifrok_vectors(stains: StainSet) -> np.ndarray:
    """The fixed vectors of Ruifrok and Johnston, which are also the paper's reference."""
    return unit(_RUIFROK_H_E if stains == H_E else stains.vectors)


def has_counterstain(stain_set: str) -> bool:
    """Whether the second stain colours all tissue, as eosin does, and not a target, as DAB does."""
    return stain_set in (H_E.name, H_PAS.name)


def spoken(name: str) -> str:
    """A stain's name inside a sentence."""
    return name.lower() if name in (*H_E.names, *TRICHROME.names) else name
