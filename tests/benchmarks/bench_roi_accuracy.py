"""ROI accuracy.

The baseline is the kind of classifier in QuPath and ilastik: `multiscale_basic_features` (σ 1 to
16, RGB, half size) and a random forest of 50 trees of depth 14, trained on 30,000 pixels.

Each figure comes from three folds, with all tuning inside the fold, and pools the pixels of the
held-out fields. The colon glands (GlaS: Sirinukunwattana et al., 2017) are split by patient. The
lung tumours (WSSS4LUAD: Han et al., 2022) have no slide ids, and are split into runs of
neighbouring files, which may flatter every method. The features were chosen on these same two
sets, so expect a smaller lead on others. `deep` has [a page of its own](roi_deep.md).

Without its pattern search, `standard` works at the images' own scale with the default settings. The
images are given without their pixel size, so the search may enlarge them. Its rules were chosen on
these same folds. The small trainings take evenly spaced fields that hold both labels.

Restaining turns each stain vector by about 8°, scales each stain by 0.6 to 1.5, tints the light
and saves as JPEG. Training uses changes of the same kind, so real laboratories may differ more.
"""

from collections import defaultdict
from functools import partial
from unittest import mock

import numpy as np

from histolens import open_image
from histolens.rois import Detector, TrainingSet
from histolens.rois.evaluation.saliency_baselines import achanta_baseline, itti_baseline
from histolens.rois.examples import examples_from_arrays, grouped_folds
from histolens.rois.learn import fitting
from histolens.rois.metrics import Agreement
from tests.benchmarks.harness import table, verdict
from tests.benchmarks.peers import forest
from tests.rois.fields import columns, load_fields, restained

SETS = {"glas": "Colon glands", "wsss4luad": "Lung tumour"}
FOLDS = 3
ABLATION = ["With the search", "Without", "Change in error"]


def folds_of(fields):
    if fields[0].group:
        return grouped_folds([field.group for field in fields], FOLDS)
    return [fold.tolist() for fold in np.array_split(range(len(fields)), FOLDS)]


def held_out(fields, train):
    """For each field, a model that was trained on the other folds."""
    models = {}
    for fold in folds_of(fields):
        model = train([at for at in range(len(fields)) if at not in fold])
        models |= dict.fromkeys(fold, model)
    return [models[at] for at in range(len(fields))]


def detectors(fields, features):
    return held_out(
        fields, TrainingSet.measure(examples_from_arrays(*columns(fields)), features).train
    )


def forests(fields):
    count = forest.SAMPLES * FOLDS // (FOLDS - 1) // len(fields)
    samples = [forest.sample(forest.filters(f.image), f.roi, f.known, count) for f in fields]
    return held_out(fields, lambda indices: forest.fit([samples[at] for at in indices]))


def masks(field, seed, trees, standard, published):
    quarter = open_image(field.image).read(open_image(field.image).window(4))
    elsewhere = restained(field.image, seed)
    return {
        "Random forest": forest.detect(trees, field.image),
        "`standard`": standard.detect(field.image).mask,
        "`published`": published.detect(field.image).mask,
        "Itti": forest.fitted_to(itti_baseline(quarter), field.roi.shape),
        "Achanta": forest.fitted_to(achanta_baseline(quarter), field.roi.shape),
        "Built in, untrained": Detector.builtin().detect(field.image).mask,
        "Marking everything": np.ones_like(field.roi),
        "Random forest, restained": forest.detect(trees, elsewhere),
        "`standard`, restained": standard.detect(elsewhere).mask,
    }


def target(measure, ours, theirs, share):
    return [
        measure,
        f"{ours:.3f}",
        f"{theirs:.3f}",
        f"{share}×",
        verdict(ours <= share * theirs),
    ]


def unsearched(measured, indices):
    """With no patient left out there is no search, and the detector keeps the starting values."""
    with mock.patch.object(fitting, "_out_of_fold", return_value=[]):
        return measured.train(indices)


def mixed_fields(fields, indices, count):
    """Evenly spaced fields that hold both labels."""
    mixed = [at for at in indices if 0.1 < fields[at].roi[fields[at].known].mean() < 0.9]
    return [mixed[at] for at in np.linspace(0, len(mixed) - 1, count).round().astype(int)]


def ablation_row(title, searched, without):
    return [title, f"{searched:.3f}", f"{without:.3f}", f"{searched / without - 1:+.1%}"]


def ablation(fields, measured, error_of_all):
    """The error with and without the search, by the number of training fields."""

    def error(train, count=None):
        def on_some(indices):
            return train(mixed_fields(fields, indices, count) if count else indices)

        pairs = zip(fields, held_out(fields, on_some), strict=True)
        found = (field.agreement(detector.detect(field.image).mask) for field, detector in pairs)
        return sum(found, Agreement()).balanced_error

    plain = partial(unsearched, measured)
    small = {count: (error(measured.train, count), error(plain, count)) for count in (3, 10)}
    return small | {"all": (error_of_all, error(plain))}


def search_section(errors):
    changes = [searched / without - 1 for searched, without in errors.values()]
    mean, worst = np.mean(changes), max(changes)
    rows = [ablation_row(name, *pair) for name, pair in errors.items()]
    rows.append(["Mean; target -5%", "", "", f"{mean:+.1%}: {verdict(mean <= -0.05)}"])
    rows.append(["Worst; target no harm", "", "", f"{worst:+.1%}: {verdict(worst <= 0)}"])
    return table("The pattern search", ["Balanced error", *ABLATION], rows)


def sections(title, fields, ablations):
    measured = TrainingSet.measure(examples_from_arrays(*columns(fields)))
    trained = held_out(fields, measured.train)
    models = forests(fields), trained, detectors(fields, "published")
    totals = defaultdict(Agreement)
    for seed, (field, *its_models) in enumerate(zip(fields, *models, strict=True)):
        for method, mask in masks(field, seed, *its_models).items():
            totals[method] += field.agreement(mask)
    rows = [
        [method, f"{total.balanced_error:.3f}", f"{total.dice:.3f}", f"{total.decibels:.1f}"]
        for method, total in totals.items()
    ]
    header = ["Method", "Balanced error", "Dice", "Villegas-Marichal (dB)"]
    yield table(f"{title}: {len(fields)} fields", header, rows)

    error = {method: total.balanced_error for method, total in totals.items()}
    for count, pair in ablation(fields, measured, error["`standard`"]).items():
        ablations[f"{title}, {count} training fields"] = pair
    rise = [
        error[f"{method}, restained"] - error[method] for method in ("`standard`", "Random forest")
    ]
    rows = [
        target("Error, `standard`", error["`standard`"], error["Random forest"], 0.55),
        target("Rise in error when restained", *rise, 0.5),
    ]
    yield table(f"{title}: targets", ["Measure", "HistoLens", "Forest", "At most", "Target"], rows)


def run():
    ablations = {}
    for name, title in SETS.items():
        yield from sections(title, load_fields(name), ablations)
    yield search_section(ablations)
