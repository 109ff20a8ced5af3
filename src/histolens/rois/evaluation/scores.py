"""Held-out scores: each image's, and their summary per method and magnification."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histolens.rois.metrics import Agreement, ClassAgreement

OURS, ITTI, ACHANTA, EVERYTHING = METHODS = ("HistoLens", "Itti", "Achanta", "Marking everything")
ALL_IMAGES = "all"
MIN_GROUPS_FOR_TEST = 6
"""With fewer pairs, the Wilcoxon test cannot reach p < 0.05."""

MEASURES = {
    "dice": ("Dice", "{:.3f}"),
    "sensitivity": ("Sensitivity", "{:.3f}"),
    "specificity": ("Specificity", "{:.3f}"),
    "balanced_error": ("Balanced error", "{:.3f}"),
    "region_sensitivity": ("Region sensitivity", "{:.3f}"),
    "meaningless_regions": ("Meaningless regions", "{:,}"),
    "decibels": ("Villegas-Marichal (dB)", "{:.1f}"),
}
"""The properties of an `Agreement` that are reported, with their titles and formats."""
TESTED = ("dice", "decibels")
"""The measures that every patient has, with or without ROIs, so that they can be paired."""


@dataclass(frozen=True)
class ImageScore:
    """How each of the `METHODS` did on one image, with a detector that never saw its group."""

    name: str
    group: str | None
    magnification: float | None
    fold: int
    agreements: dict[str, ClassAgreement]
    known_share: float
    """How much of the image the user has marked or reviewed."""
    overlay: str
    """A small picture of where HistoLens agrees with the ground truth, as a data URI."""
    confusion: np.ndarray
    """The `confusion_matrix` of HistoLens."""


@dataclass(frozen=True)
class SummaryRow:
    """One method, pooled over the images of one magnification or over all."""

    magnification: str
    method: str
    groups: int
    agreement: ClassAgreement
    p_values: dict[str, float]
    """For each `TESTED` measure, the two-sided Wilcoxon test of this method against HistoLens."""


def summarize(scores: Sequence[ImageScore]) -> list[SummaryRow]:
    """Rows for all images, then for each magnification if there is more than one kind."""
    subsets = {ALL_IMAGES: list(scores)}
    magnifications = {score.magnification for score in scores}
    if len(magnifications) > 1:
        for power in sorted(magnifications, key=lambda power: power or math.inf):
            label = f"{power:g}×" if power else "unknown"
            subsets[label] = [score for score in scores if score.magnification == power]
    rows = []
    for label, subset in subsets.items():
        ours = per_group(subset, OURS)
        for method in METHODS:
            theirs = per_group(subset, method)
            tested = () if method == OURS else TESTED
            p_values = {measure: _wilcoxon(ours, theirs, measure) for measure in tested}
            rows.append(
                SummaryRow(label, method, len(ours), sum(theirs, ClassAgreement()), p_values)
            )
    return rows


def per_group(scores: Sequence[ImageScore], method: str) -> list[ClassAgreement]:
    """A method's results pooled by patient, because one patient's images are not independent."""
    pooled: dict[str | int, ClassAgreement] = defaultdict(ClassAgreement)
    for index, score in enumerate(scores):
        pooled[score.group or index] += score.agreements[method]
    return list(pooled.values())


def measured(agreement: Agreement | ClassAgreement, measure: str) -> float:
    """One of the `MEASURES`. A class that was neither there nor marked has none: NaN."""
    if isinstance(agreement, ClassAgreement):
        return agreement.measure(measure)
    return getattr(agreement, measure) if agreement.occurs else math.nan


def formatted(agreement: Agreement | ClassAgreement, measure: str) -> str:
    """One of the `MEASURES` as text."""
    value = measured(agreement, measure)
    return "–" if math.isnan(value) else MEASURES[measure][1].format(value)


def _wilcoxon(
    ours: Sequence[ClassAgreement], theirs: Sequence[ClassAgreement], measure: str
) -> float:
    from scipy.stats import wilcoxon

    differences = [
        a.measure(measure) - b.measure(measure) for a, b in zip(ours, theirs, strict=True)
    ]
    return float(wilcoxon(differences).pvalue) if np.count_nonzero(differences) > 1 else 1.0
