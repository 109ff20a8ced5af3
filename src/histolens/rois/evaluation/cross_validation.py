"""Cross-validation by patient or slide, beside the paper's baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.pages import picture_uri
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.rois.detector import Detector
from histolens.rois.evaluation.evaluation_report import agreement_overlay, write_report
from histolens.rois.evaluation.saliency_baselines import achanta_baseline, itti_baseline
from histolens.rois.evaluation.scores import (
    ACHANTA,
    EVERYTHING,
    ITTI,
    OURS,
    ImageScore,
    SummaryRow,
    summarize,
)
from histolens.rois.examples import Example
from histolens.rois.learn.folds import MIN_GROUPS, grouped_folds
from histolens.rois.learn.training import MIN_KNOWN_SHARE, TrainingSet
from histolens.rois.metrics import Agreement
from histolens.slides.grids import resampled_mask

BASELINE_DOWNSAMPLE = 4
MIN_GROUPS_FOR_TEST = 6
"""With fewer pairs, the Wilcoxon test cannot reach p < 0.05."""


@dataclass(frozen=True)
class Evaluation:
    """The held-out scores of every image."""

    features: str
    scores: Sequence[ImageScore]

    @cached_property
    def summary(self) -> list[SummaryRow]:
        """A row for each method, over all images first and then by magnification."""
        return summarize(self.scores)

    @property
    def folds(self) -> int:
        """How many detectors were trained."""
        return max(score.fold for score in self.scores)

    @property
    def notes(self) -> list[str]:
        """What limits the trust that the figures deserve."""
        notes, total = [], len(self.scores)
        if ungrouped := sum(not score.group for score in self.scores):
            notes.append(
                f"No patient or slide is given for {ungrouped} of {total} images, so each counts "
                "as a patient of its own. If some share a patient, these figures are too good."
            )
        if sparse := sum(score.known_share < MIN_KNOWN_SHARE for score in self.scores):
            notes.append(
                f"Only a small part is marked in {sparse} of {total} images, and only that part "
                "is scored."
            )
        if self.summary[0].groups < MIN_GROUPS_FOR_TEST:
            notes.append(
                f"With fewer than {MIN_GROUPS_FOR_TEST} patients or slides the figures are rough, "
                "and no difference can be significant."
            )
        return notes

    def describe(self) -> str:
        """The main result, in a sentence."""
        dice = {row.method: row.agreement.dice for row in reversed(self.summary)}
        return (
            f"Dice {dice[OURS]:.2f} on {self.summary[0].groups} patients or slides not trained on. "
            f"Marking everything gives {dice[EVERYTHING]:.2f}, Itti {dice[ITTI]:.2f} and Achanta "
            f"{dice[ACHANTA]:.2f}."
        )

    def write_report(self, folder: PathLike) -> Path:
        """Write the HTML report and the CSV tables into `folder`, and return the report's path."""
        return write_report(self, Path(folder))


def evaluate(
    examples: Sequence[Example],
    features: str = "standard",
    progress: Progress = no_progress,
    *,
    model: str | None = None,
) -> Evaluation:
    """Score each example with a detector trained and tuned without its patient or slide."""
    _folds(examples, range(len(examples)))  # to refuse before the slow part
    training_set = TrainingSet.measure(examples, features, stage(progress, 0, 0.1), model=model)
    marked = [index for index, image in enumerate(training_set.images) if image]
    folds = _folds(examples, marked)
    scores: dict[int, ImageScore] = {}
    for number, held_out in enumerate(folds, 1):
        report = _fold_progress(progress, number, len(folds))
        others = sorted(set(marked) - set(held_out))
        try:
            detector = training_set.train(others, progress=stage(report, 0, 0.8))
        except HistoLensError as error:
            left_out = examples[held_out[0]].group or examples[held_out[0]].name
            raise HistoLensError(f"Without {left_out}, training fails. {error}") from error
        tested = [index for index in held_out if examples[index].finished]
        scored = thread_map(partial(_score, detector, number), [examples[i] for i in tested])
        for done, (index, score) in enumerate(zip(tested, scored, strict=True), 1):
            scores[index] = score
            report(0.8 + 0.2 * done / len(tested), "Testing")
    return Evaluation(features, [scores[index] for index in sorted(scores)])


def _folds(examples: Sequence[Example], indices: Sequence[int]) -> list[list[int]]:
    folds = grouped_folds([examples[index].group for index in indices])
    folds = [fold for fold in folds if any(examples[indices[place]].finished for place in fold)]
    if len(folds) < MIN_GROUPS:
        raise HistoLensError(
            f"An honest evaluation needs ground truth from at least {MIN_GROUPS} patients or "
            f"slides, and this has {len(folds)}. Images of one patient are too alike to test on."
        )
    return [[indices[place] for place in fold] for fold in folds]


def _fold_progress(progress: Progress, number: int, count: int) -> Progress:
    within = stage(stage(progress, 0.1, 1), (number - 1) / count, number / count)
    return lambda fraction, message: within(fraction, f"Fold {number} of {count}: {message}")


def _score(detector: Detector, fold: int, example: Example) -> ImageScore:
    truth = example.load()
    window = truth.window
    found = detector.detect(truth.slide, window)
    coarse = window.at(max(BASELINE_DOWNSAMPLE, window.downsample))
    rgb = truth.slide.read(coarse)
    masks = {
        OURS: resampled_mask(found.mask, found.window, window),
        ITTI: resampled_mask(itti_baseline(rgb), coarse, window),
        ACHANTA: resampled_mask(achanta_baseline(rgb), coarse, window),
        EVERYTHING: np.ones(window.shape, bool),
    }
    agreements = {
        method: Agreement.of(mask, truth.roi, truth.known, window.downsample)
        for method, mask in masks.items()
    }
    return ImageScore(
        example.name,
        example.group,
        example.magnification or truth.slide.magnification,
        fold,
        agreements,
        float(truth.known.mean()),
        picture_uri(agreement_overlay(truth, masks[OURS])),
    )
