"""How well a new detector, and the one before it, do on patients that they have not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from histolens.common.progress import Progress, stage
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector import Detector
from histolens.rois.examples import MIN_GROUPS
from histolens.rois.learn.samples import ValidationCrop
from histolens.rois.learn.tuning import search_reporter, tune_weights
from histolens.rois.map_grids import CELL
from histolens.rois.metrics import ClassAgreement, HeldOut, dice_by_class
from histolens.slides.geometry import resampled_labels


def with_held_out(
    detector: Detector,
    folds: list[list[ValidationCrop]],
    untuned: DetectionSettings,
    previous: Detector | None,
    progress: Progress,
) -> Detector:
    """`detector` with its held-out figures, or with the reason that there are none.

    Each fold is tested under weights that were tuned, from `untuned`, on the other folds.
    """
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
    ours = ClassAgreement()
    for done, fold in enumerate(folds):
        others = [crop for other in folds if other is not fold for crop in other]
        step = stage(progress, 0.7 * done / len(folds), 0.7 * (done + 1) / len(folds))
        settings = tune_weights(others, untuned, search_reporter(step, None))
        for crop in tests[done]:
            ours += crop.agreement(crop.decider.decide(settings).labels())
    before: HeldOut | ClassAgreement | None = None
    # It may have trained on these images before they were given their patients.
    ungrouped = {replace(crop.example, group=None).patient_key for crop in tested}
    seen = previous is not None and previous.may_have_seen(patients | ungrouped)
    # Means over different classes cannot be compared.
    if previous is not None and (
        len(classes) == len(previous.classes) == 1 or previous.classes == classes
    ):
        before = previous.held_out if seen else _test(previous, tested, stage(progress, 0.7, 1))
    held_out = HeldOut(
        groups=len(patients),
        grouped=all(crop.example.group for crop in tested),
        dice=ours.dice,
        class_dice=dice_by_class(ours, classes),
        balanced_error=ours.balanced_error,
        dice_of_everything=everything.dice,
        previous_dice=before.dice if before else None,
        previous_balanced_error=before.balanced_error if before else None,
        previous_on_same_images=not seen,
    )
    return detector.model_copy(update={"held_out": held_out, "held_out_note": ""})


def _test(
    detector: Detector, crops: Sequence[ValidationCrop], progress: Progress
) -> ClassAgreement:
    total = ClassAgreement()
    for done, crop in enumerate(crops):
        progress(done / len(crops), "Trying the previous detector")
        window = crop.decider.maps.window
        found = detector.detect(crop.example.load().slide, window)
        total += crop.agreement(resampled_labels(found.labels, found.window, window))
    return total
