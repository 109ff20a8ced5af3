"""The deep detector, and small trainings.

To keep the run short there is one split of each set of the [accuracy benchmark](roi_accuracy.md).
It tests on four GlaS patients, and on the last third of the lung fields. With so few, the figures
are rough. The U-Net was developed without those fields, but its steps and its vote were raised once
after a first run on them, and they helped to choose the rules of the pattern search. The
trainings on 3 and 10 fields are run on the colon glands alone.

The plain U-Net has the same layers and augmentation as that of `deep`. It works at half scale and
trains for 600 steps of twelve crops, with no other network and no search. Times are CPU seconds,
on a processor with bfloat16, and training excludes measuring the fields. The time for 50 fields
includes that, and is scaled from the number that trained. The target allows two cores.
"""

from dataclasses import replace
from functools import partial

from histolens.rois import TrainingSet
from histolens.rois.examples import examples_from_arrays
from histolens.rois.metrics import Agreement
from tests.benchmarks.bench_roi_accuracy import SETS, mixed_fields
from tests.benchmarks.harness import cpu_time, table, verdict
from tests.benchmarks.peers import forest, plain_unet
from tests.rois.fields import columns, load_fields

KEPT_OUT = ("patient03", "patient05", "patient14", "patient15")
SMALL = {"glas": (3, 10), "wsss4luad": ()}
STANDARD, DEEP, PLAIN, FOREST = "`standard`", "`deep`", "Plain U-Net", "Random forest"


def split(fields):
    if not fields[0].group:
        return fields[: -(len(fields) // 3)], fields[-(len(fields) // 3) :]
    return [[f for f in fields if (f.group in KEPT_OUT) == is_test] for is_test in (False, True)]


def tested(detect, fields):
    """The balanced error, and the CPU seconds for a megapixel."""
    detect(fields[0].image)
    taken, masks = cpu_time(lambda: [detect(field.image) for field in fields])
    total = sum((f.agreement(mask) for f, mask in zip(fields, masks, strict=True)), Agreement())
    return total.balanced_error, 1e6 * taken / sum(field.roi.size for field in fields)


def methods(measured, fields, indices):
    """Each method's name, its time to train and its way to detect."""
    taken, trees = cpu_time(forest.train, [fields[at] for at in indices])
    yield FOREST, taken, partial(forest.detect, trees)
    standard = replace(
        measured, features="standard", plan=replace(measured.plan, keeps_pictures=False)
    )
    for name, training_set in (STANDARD, standard), (DEEP, measured):
        taken, detector = cpu_time(training_set.train, indices)
        yield name, taken, lambda image, detector=detector: detector.detect(image).mask
    if len(indices) == len(fields):
        pictures = [picture for image in measured.images for picture in image.pictures]
        taken, unet = cpu_time(plain_unet.train, pictures)
        yield PLAIN, taken, partial(plain_unet.detect, unet)


def sections(title, fields, test, small):
    measuring, measured = cpu_time(
        TrainingSet.measure, examples_from_arrays(*columns(fields)), "deep"
    )
    rows, error, speed, training = [], {}, {}, {}
    every = range(len(fields))
    for indices in *(mixed_fields(fields, every, count) for count in small), every:
        for name, taken, detect in methods(measured, fields, indices):
            error[name], speed[name] = tested(detect, test)
            training[name] = taken
            share = error[name] / error[FOREST]
            figures = f"{error[name]:.3f}", f"{share:.2f}", f"{taken:.0f}", f"{speed[name]:.2f}"
            rows.append([len(indices), name, *figures])
    header = ["Fields", "Method", "Balanced error", "Of the forest's", "Training", "A megapixel"]
    yield table(f"{title}: tested on {len(test)} fields", header, rows) + (
        f"\n\nMeasuring the {len(fields)} training fields took {measuring:.0f} CPU seconds."
    )
    fifty = (measuring + training[DEEP]) * 50 / len(fields)
    targets = [
        ("Error of `standard`, of the forest's", error[STANDARD] / error[FOREST], 0.55),
        ("Error of `deep`, of the forest's", error[DEEP] / error[FOREST], 0.42),
        ("Error of `deep`, of the plain U-Net's", error[DEEP] / error[PLAIN], 1),
        ("Detection time of `deep`, of `standard`'s", speed[DEEP] / speed[STANDARD], 2),
        ("CPU minutes to train `deep` on 50 fields", fifty / 60, 5),
    ]
    rows = [[name, f"{value:.2f}", most, verdict(value <= most)] for name, value, most in targets]
    yield table(f"{title}: targets", ["With all fields", "Value", "At most", "Target"], rows)


def run():
    for name, title in SETS.items():
        yield from sections(title, *split(load_fields(name)), SMALL[name])
