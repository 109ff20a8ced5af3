"""The shares of tissue and ink in an image, and the warnings about its fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from histolens.slides import Slide
from histolens.stains.estimate.extremes import Extremes
from histolens.stains.recognition import other_staining
from histolens.stains.sets import StainSet, spoken
from histolens.stains.stain_settings import StainSettings
from histolens.tissue.artefacts import Kind, find_artefacts
from histolens.tissue.sampling import TissueSample

NOTABLE_INK = 0.02


@dataclass(frozen=True)
class Findings:
    """How much of an image is tissue or ink, and whether it is the expected kind of image."""

    tissue_fraction: float
    ink_fraction: float
    other_stain_set: str | None
    greyscale: bool
    left_out: int = 0
    """How many images of a pool have another staining."""

    @classmethod
    def of(cls, slide: Slide, sample: TissueSample, stains: StainSet) -> "Findings":
        """The findings in one image."""
        greyscale = sample.stained_fraction > 0 and _is_grey(sample.patches)
        other = None if greyscale else other_staining(slide, stains.name)
        return cls(sample.stained_fraction, find_artefacts(slide).share(Kind.INK), other, greyscale)

    @classmethod
    def pooled(cls, each: Sequence["Findings"], left_out: int) -> "Findings":
        """The findings in several images."""
        return replace(
            each[0],
            tissue_fraction=sum(findings.tissue_fraction for findings in each) / len(each),
            ink_fraction=sum(findings.ink_fraction for findings in each) / len(each),
            greyscale=all(findings.greyscale for findings in each),
            left_out=left_out,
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
                f"Pen covers {self.ink_fraction:.0%} of the image, "
                "and was left out of the estimate."
            )
        if self.left_out:
            told.append(
                f"Left out of the estimate as not {stains.name}: {self.left_out} of the images."
            )
        if len(missing) == len(stains.names):
            ending = ", so the standard stain colours are used." if estimated else "."
            told.append(f"Little or no stained tissue was found{ending}")
        elif missing:
            ending = ", so its standard colour is used." if estimated else "."
            told.extend(f"Little or no {spoken(name)} was found{ending}" for name in missing)
        return tuple(told)


def _is_grey(rgb: np.ndarray) -> bool:
    first = rgb[0, 0].tolist()
    return max(first) - min(first) <= 2 and bool(
        abs(rgb - rgb[..., 1:2].astype(np.int16)).max() <= 1
    )
