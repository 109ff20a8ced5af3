"""The shares of tissue and ink in an image, and the warnings about its fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histolens.stains.estimate.extremes import Extremes
from histolens.stains.estimate.survey import Survey
from histolens.stains.sets import H_DAB, H_E, StainSet
from histolens.stains.stain_settings import StainSettings

NOTABLE_INK = 0.02


@dataclass(frozen=True)
class Findings:
    """How much of an image is tissue or ink, and whether it is the expected kind of image."""

    tissue_fraction: float
    ink_fraction: float
    other_stain_set: str | None
    greyscale: bool

    @classmethod
    def of(cls, survey: Survey, stains: StainSet) -> "Findings":
        """The findings in one image."""
        ink, tissue = _count(survey.screened.ink), _count(survey.screened.tissue)
        greyscale = ink + tissue > 0 and _is_grey(survey.patches)
        other = _other_stain_set(survey, stains) if ink > 0.1 * tissue and not greyscale else None
        return cls(survey.tissue_fraction, survey.ink_fraction, other, greyscale)

    @classmethod
    def pooled(cls, each: Sequence["Findings"]) -> "Findings":
        """The findings in several images."""
        if len(each) == 1:
            return each[0]
        return cls(
            sum(findings.tissue_fraction for findings in each) / len(each),
            sum(findings.ink_fraction for findings in each) / len(each),
            next(filter(None, (findings.other_stain_set for findings in each)), None),
            all(findings.greyscale for findings in each),
        )

    def warnings(self, extremes: Extremes, settings: StainSettings) -> tuple[str, ...]:
        """Sentences for the user."""
        stains = settings.stain_set
        pairs = zip(stains.names, extremes.typical, strict=True)
        missing = [name for name, typical in pairs if typical is None]
        estimated = settings.method == "bayes" and None in settings.per_stain("vectors")
        told = []
        if self.greyscale:
            told.append("This image is greyscale: it has no colour to tell stains apart by.")
        elif self.other_stain_set:
            told.append(f"This looks like {self.other_stain_set}, not {stains.name}.")
        elif self.ink_fraction > NOTABLE_INK and estimated:
            told.append(
                f"Pen or other foreign colour covers {self.ink_fraction:.0%} of the image, "
                "and was left out of the estimate."
            )
        if len(missing) == len(stains.names):
            ending = ", so the standard stain colours are used." if estimated else "."
            told.append(f"Little or no stained tissue was found{ending}")
        elif missing:
            ending = ", so its standard colour is used." if estimated else "."
            told.extend(f"Little or no {spoken(name)} was found{ending}" for name in missing)
        return tuple(told)


def spoken(name: str) -> str:
    """A stain's name inside a sentence."""
    return name.lower() if name in H_E.names else name


def _is_grey(rgb: np.ndarray) -> bool:
    first = rgb[0, 0].tolist()
    return max(first) - min(first) <= 2 and bool(
        abs(rgb - rgb[..., 1:2].astype(np.int16)).max() <= 1
    )


def _other_stain_set(survey: Survey, stains: StainSet) -> str | None:
    """The other standard set, if its counterstain is commoner here than the expected one."""
    if stains not in (H_E, H_DAB):
        return None
    screened = survey.screened
    red, green, blue = screened.means[screened.ink | screened.tissue].T
    brown = _count((blue > 1.05 * green) & (green > 1.1 * red) & (red > 0.2 * blue))
    pink = _count((green - 1.3 * red - 0.3 * blue > 0.03) & (blue < 0.85 * green))
    other, found, expected = (H_DAB, brown, pink) if stains == H_E else (H_E, pink, brown)
    return other.name if found > max(2 * expected, 0.02 * screened.ink.size) else None


def _count(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))
