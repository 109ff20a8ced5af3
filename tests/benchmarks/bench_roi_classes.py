"""Several classes.

The forest is that of the [accuracy benchmark](roi_accuracy.md). The error is one minus the mean
Dice of the classes, over the pooled pixels of three held-out folds, with all tuning inside each.
The organs (Atlas of Digital Pathology: Chan et al., 2019) are split by slide, so bone, which
is in one slide, can never be learnt. The lung fields
(WSSS4LUAD: Han et al., 2022) have no slide ids, and are split into runs of neighbouring files.

Times are CPU seconds on six fields of the phantom, whose tissue is cut into five classes or taken
as one, and on a field of 2,048² pixels.
"""

from functools import partial

import cv2
import numpy as np

from histolens import train_detector
from histolens.rois import TrainingSet
from histolens.rois.examples import KnownLabels, examples_from_arrays
from histolens.rois.metrics import ClassAgreement, class_masks
from histolens.slides.phantom import he_phantom
from tests.benchmarks.bench_roi_accuracy import (
    ABLATION,
    ablation_row,
    forests,
    held_out,
    unsearched,
)
from tests.benchmarks.harness import cpu_time, table, verdict
from tests.benchmarks.peers import forest
from tests.rois.fields import columns, load_classes

SETS = {"lung": "Lung", "adp": "Many organs"}
MOST_ERROR, MOST_TIME = 0.6, 1.3


def pooled(fields, classes, found):
    total = ClassAgreement()
    for field, labels in zip(fields, found, strict=True):
        masks = class_masks(labels, len(classes))
        total += ClassAgreement.of(masks, KnownLabels(field.roi, field.known))
    return total


def accuracy(title, fields, classes):
    images = [field.image for field in fields]
    measured = TrainingSet.measure(examples_from_arrays(*columns(fields), classes))

    def tested(train):
        pairs = zip(held_out(fields, train), images, strict=True)
        return pooled(fields, classes, [detector.detect(image).labels for detector, image in pairs])

    ours, plain = tested(measured.train), tested(partial(unsearched, measured))
    theirs = pooled(fields, classes, map(forest.detect, forests(fields), images))
    rows = [
        [f"Dice, {name}", f"{mine.dice:.3f}", f"{other.dice:.3f}", ""]
        for name, mine, other in zip(classes, ours.classes, theirs.classes, strict=True)
    ]
    share = (1 - ours.dice) / (1 - theirs.dice)
    target = f"{share:.2f}×; at most {MOST_ERROR}×: {verdict(share <= MOST_ERROR)}"
    rows.append(["Error", f"{1 - ours.dice:.3f}", f"{1 - theirs.dice:.3f}", target])
    yield table(f"{title}: {len(fields)} fields", ["", "`standard`", "Forest", "Target"], rows)
    rows = [ablation_row("Error", 1 - ours.dice, 1 - plain.dice)]
    yield table(f"{title}: the pattern search", ["", *ABLATION], rows)


def five_classes(field):
    """Nests, and the rest by its amount of eosin."""
    eosin = cv2.GaussianBlur(field.concentrations[..., 1], (0, 0), 12)
    rest = np.digitize(eosin, np.quantile(eosin[~field.roi], (0.2, 0.4, 0.6, 0.8)))
    return np.where(field.roi, 5, rest)


def speed():
    fields, large = [he_phantom((512, 512), seed) for seed in range(6)], he_phantom((2048, 2048))
    images, times = [field.image for field in fields], {"Training": [], "Detection": []}
    scales = []
    for masks, classes in (
        ([field.roi for field in fields], ["ROI"]),
        (list(map(five_classes, fields)), list("abcde")),
    ):
        taken, detector = cpu_time(train_detector, images, masks, classes=classes)
        scales.append(" and ".join(f"{1 / each.source.zoom:g}" for each in detector.networks))
        times["Training"].append(taken)
        times["Detection"].append(min(cpu_time(detector.detect, large.image)[0] for _ in range(3)))
    rows = [
        [job, f"{one:.2f}", f"{five:.2f}", f"{five / one:.2f}×", verdict(five <= MOST_TIME * one)]
        for job, (one, five) in times.items()
    ]
    rows.append(["Scales that the search chose", *scales, "", ""])
    return table("Time", ["", "One class", "Five", "Ratio", f"At most {MOST_TIME}×"], rows)


def run():
    for name, title in SETS.items():
        yield from accuracy(title, *load_classes(name))
    yield speed()
