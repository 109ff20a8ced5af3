"""Cross-validation by patient or slide, beside the paper's baselines."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat

import numpy as np

from histolens.common.errors import HistoLensError
from histolens.common.pages import picture_uri
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.threads import thread_map
from histolens.rois.detector import Detector
from histolens.rois.evaluation.evaluation_report import Evaluation, agreement_overlay
from histolens.rois.evaluation.saliency_baselines import achanta_baseline, itti_baseline
from histolens.rois.evaluation.scores import (
    ACHANTA,
    EVERYTHING,
    ITTI,
    OURS,
    ImageScore,
)
from histolens.rois.examples import MIN_GROUPS, Example, grouped_folds
from histolens.rois.learn.training import TrainingSet
from histolens.rois.metrics import ClassAgreement, class_masks, confusion_matrix
from histolens.slides.geometry import resampled_labels, resampled_mask

BASELINE_DOWNSAMPLE = 4


def evaluate(
    examples: Sequence[Example],
    features: str = "standard",
    progress: Progress = no_progress,
    *,
    model: str | None = None,
) -> Evaluation:
    """Score each example with a detector that was trained and tuned without its patient or slide.

    The examples come from `Project.examples`, `load_examples` or `examples_from_arrays`, and must
    cover three patients or more. Areas are counted in full-resolution pixels.

    >>> from histolens.rois.examples import examples_from_arrays
    >>> from histolens.slides.phantom import he_phantom
    >>> fields = [he_phantom((128, 128), seed) for seed in range(3)]
    >>> examples = examples_from_arrays([f.image for f in fields], [f.roi for f in fields])
    >>> evaluate(examples, "published").folds
    3
    """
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
    return Evaluation(features, training_set.classes, [scores[index] for index in sorted(scores)])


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
    truth = example.read()
    window = truth.window
    found = detector.detect(truth.slide, window)
    coarse = window.at(max(BASELINE_DOWNSAMPLE, window.downsample))
    rgb = truth.slide.read(coarse)
    labels, classes = resampled_labels(found.labels, found.window, window), len(found.classes)
    baselines = {
        ITTI: resampled_mask(itti_baseline(rgb), coarse, window),
        ACHANTA: resampled_mask(achanta_baseline(rgb), coarse, window),
        EVERYTHING: np.ones(window.shape, bool),
    }
    # The baselines know no classes, so each class is compared with all that they mark.
    masks = {OURS: class_masks(labels, classes)} | {
        method: repeat(mask, classes) for method, mask in baselines.items()
    }
    agreements = {
        method: ClassAgreement.of(each, truth.known_labels, window.downsample)
        for method, each in masks.items()
    }
    return ImageScore(
        example.name,
        example.group,
        truth.slide.magnification,
        fold,
        agreements,
        float(truth.known.mean()),
        picture_uri(agreement_overlay(truth, labels)),
        confusion_matrix(labels, truth.known_labels, classes) * window.downsample**2,
    )
