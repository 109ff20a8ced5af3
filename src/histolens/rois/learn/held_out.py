"""How well a new detector, and the one before it, do on patients that they have not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from histolens.common.progress import Progress, stage
from histolens.rois.detector import Detector
from histolens.rois.examples import MIN_GROUPS
from histolens.rois.learn.fitting import Fitted, search_reporter
from histolens.rois.learn.samples import ValidationCrop
from histolens.rois.map_grids import CELL
from histolens.rois.metrics import ClassAgreement, HeldOut, dice_by_class
from histolens.slides.geometry import resampled_labels


def with_held_out(
    detector: Detector,
    fitted: Fitted,
    previous: Detector | None,
    progress: Progress,
) -> Detector:
    """`detector` with its held-out figures, or with the reason that there are none.

    Each fold is tested with the searches repeated on the other folds.
    """
    folds = fitted.folds
    tests = [[crop for crop in fold if crop.example.finished] for fold in folds]
    tested = [crop for test in tests for crop in test]
    patients = {crop.example.patient_key for crop in tested}
    classes, everything = detector.classes, ClassAgreement()
    for crop in tested:
        everything += ClassAgreement.of([crop.truth.known] * len(classes), crop.truth, CELL)
    if len(patients) < MIN_GROUPS or len(folds) < 2 or np.isnan(everything.balanced_error):
        note = (
            "Quality on new patients is unknown: that takes finished images of "
            f"{MIN_GROUPS} or more patients or slides, with ROI and other tissue in several."
        )
        return detector.model_copy(update={"held_out_note": note})
    ours = []
    for done, fold in enumerate(folds):
        others = [crop for other in folds if other is not fold for crop in other]
        step = stage(progress, 0.7 * done / len(folds), 0.7 * (done + 1) / len(folds))
        votes, settings = fitted.retune(others, search_reporter(step, None))
        ours += [
            crop.agreement(crop.mixed(votes).decider.decide(settings).labels())
            for crop in tests[done]
        ]
    pooled = sum(ours, ClassAgreement())
    held_out = HeldOut(
        groups=len(patients),
        grouped=all(crop.example.group for crop in tested),
        dice=pooled.dice,
        class_dice=dice_by_class(pooled, classes),
        balanced_error=pooled.balanced_error,
        dice_of_everything=everything.dice,
    )
    # Means over different classes cannot be compared.
    if previous and (len(classes) == len(previous.classes) == 1 or previous.classes == classes):
        figures = _comparison(previous, tested, ours, stage(progress, 0.7, 1))
        held_out = held_out.model_copy(update=figures)
    return detector.model_copy(update={"held_out": held_out, "held_out_note": ""})


def _comparison(
    previous: Detector, crops: list[ValidationCrop], ours: list[ClassAgreement], progress: Progress
) -> dict[str, object]:
    """The fields of `HeldOut` about `previous`, from labels that owe nothing to any detector."""
    # It may have trained on these images before they were given their patients.
    examples = [
        each for crop in crops for each in (crop.example, replace(crop.example, group=None))
    ]
    if previous.may_have_seen(example.patient_key for example in examples):
        own = previous.held_out
        return {
            "previous_dice": own and own.dice,
            "previous_balanced_error": own and own.balanced_error,
            "previous_on_same_images": False,
        }
    fair = [at for at, crop in enumerate(crops) if not crop.example.from_proposal]
    new = sum((ours[at] for at in fair), ClassAgreement())
    patients = {crops[at].example.patient_key for at in fair}
    if len(patients) < MIN_GROUPS or np.isnan(new.balanced_error):
        return {"can_compare": False}
    old = _test(previous, [crops[at] for at in fair], progress)
    return {
        "previous_dice": old.dice,
        "previous_balanced_error": old.balanced_error,
        "compared_dice": new.dice if len(fair) < len(crops) else None,
    }


def _test(
    detector: Detector, crops: Sequence[ValidationCrop], progress: Progress
) -> ClassAgreement:
    total = ClassAgreement()
    for done, crop in enumerate(crops):
        progress(done / len(crops), "Trying the previous detector")
        window = crop.decider.maps.window
        found = detector.detect(crop.example.read().slide, window)
        total += crop.agreement(resampled_labels(found.labels, found.window, window))
    return total
