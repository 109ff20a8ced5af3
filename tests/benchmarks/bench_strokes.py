"""Corrections with strokes.

A simulated user paints five strokes of 50 × 16 pixels on each field, and the proposal
[learns](../methods/live-learning.md) after each. A stroke goes through the deepest point of the
worst error or, in the rows marked "anywhere", through a random point of an error that is wide
enough. It is cut off where its class ends. Half of the runs start with a Not ROI stroke, and the
built-in detector gets both starts on each one-class field. A stroke harms if it lowers Dice by more
than 0.05. With several classes, Dice is their mean.

The fields are those of the [accuracy](roi_accuracy.md) and [class](roi_classes.md) benchmarks that
hold any ROI, and every second one for three classes. A trained detector is `standard`, from eight
fields of the other folds. The constants of live learning were chosen on these same fields, so
expect a little less on others. The forest learns from the strokes on one field alone, as it does in
QuPath.
"""

from functools import partial
from itertools import islice

import numpy as np

from histolens.rois import Detector
from tests.benchmarks.bench_roi_accuracy import SETS, held_out
from tests.benchmarks.harness import cpu_time, duration, table, verdict
from tests.benchmarks.peers import forest
from tests.rois.fields import (
    corrections,
    live,
    load_classes,
    load_fields,
    mean_dice,
    strokes_needed,
    train,
)

STROKES, HARM, MOST_HARMFUL, LEAST_DICE = 5, 0.05, 0.02, 0.88
TRAINING_FIELDS, FOREST_FIELDS, MOST_STROKES = 8, 4, 30
HEADER = [
    "Detector",
    "Fields",
    "Dice before",
    *map(str, range(1, STROKES + 1)),
    "Strokes that harm",
]


def with_detectors(fields, **options):
    """Each field that holds ROI, with a detector that has not seen it."""

    def trained(others):
        chosen = others[:: len(others) // TRAINING_FIELDS][:TRAINING_FIELDS]
        return train([fields[at] for at in chosen], **options)

    pairs = zip(fields, held_out(fields, trained), strict=True)
    return [(field, detector) for field, detector in pairs if field.roi[field.known].any()]


def curve(field, propose, first, random=None):
    steps = islice(corrections(field, propose, first, random), STROKES + 1)
    return [mean_dice(field, found) for found in steps]


def curves(pairs, classes=None):
    """The Dice of each run after each stroke, by detector and by where the strokes go."""
    found = {}
    for seed, (field, trained) in enumerate(pairs):
        for name, detector in ("Built-in", Detector.builtin()), ("Trained", trained):
            propose = live(detector, field.image, classes)
            if classes or detector.is_trained:
                runs = {name: [curve(field, propose, seed % 2)]}
            else:
                anywhere = curve(field, propose, seed % 2, np.random.default_rng(seed))
                worst = [curve(field, propose, first) for first in (0, 1)]
                runs = {name: worst, f"{name}, anywhere": [anywhere]}
            for key, more in runs.items():
                found.setdefault(key, []).extend(more)
    return found


def harmful(runs):
    return (np.diff(runs) < -HARM).mean()


def rows(title, found):
    return [
        [name, title, *(f"{dice:.3f}" for dice in np.mean(runs, axis=0)), f"{harmful(runs):.1%}"]
        for name, runs in found.items()
    ]


def targets(found):
    shares = {name: harmful(found[name]) for name in ("Built-in", "Trained")}
    lines = [
        [
            f"Strokes that harm, {name.lower()}",
            f"{share:.1%}",
            f"At most {MOST_HARMFUL:.0%}: {verdict(share <= MOST_HARMFUL)}",
        ]
        for name, share in shares.items()
    ]
    dice = np.mean(found["Built-in"], axis=0)[-1]
    lines.append(
        [
            "Dice after five, built-in",
            f"{dice:.3f}",
            f"At least {LEAST_DICE}: {verdict(dice >= LEAST_DICE)}",
        ]
    )
    return table("Targets, on all one-class fields", ["Measure", "Result", "Target"], lines)


def forest_from_strokes(field):
    features = forest.filters(field.image)

    def propose(marks):
        if not (known := marks >= 0).any():
            return known
        trees = forest.fit([forest.sample(features, field.roi, known, forest.SAMPLES)])
        return np.where(known, field.roi, forest.predict(trees, features, marks.shape))

    return propose


def against_forest(title, pairs):
    counts = [
        [
            strokes_needed(field, propose, MOST_STROKES)
            for propose in (
                live(Detector.builtin(), field.image),
                live(trained, field.image),
                forest_from_strokes(field),
            )
        ]
        for field, trained in pairs[:: len(pairs) // FOREST_FIELDS][:FOREST_FIELDS]
    ]
    *ours, theirs = np.mean(counts, axis=0)
    return [
        title,
        *(f"{count:.1f}: {verdict(count <= theirs / 2)}" for count in ours),
        f"{theirs:.1f}",
    ]


def speed(field, detector):
    image, truth = (np.tile(a, (2, 2, 1)[: a.ndim])[:1024, :1280] for a in (field.image, field.roi))
    propose, marks, lines = live(detector, image), np.full(truth.shape, -1), []
    propose(marks)
    for count in range(1, 31):
        stroke = np.s_[32 * count : 32 * count + 16, 40 * count : 40 * count + 50]
        marks[stroke] = truth[stroke]
        seconds, _ = cpu_time(partial(propose, marks))
        if count in (1, 5, 30):
            lines.append([count, duration(seconds), f"1 s: {verdict(seconds < 1)}"])
    return table("CPU time on 1280×1024, after detection", ["Stroke", "Time", "Target"], lines)


def run():
    sets = {title: with_detectors(load_fields(name)) for name, title in SETS.items()}
    found = {title: curves(pairs) for title, pairs in sets.items()}
    first, second = found.values()
    both = {name: runs + second[name] for name, runs in first.items()}
    yield targets(both)
    lines = [
        row for title, each in found.items() for row in rows(f"{title}: {len(sets[title])}", each)
    ]
    yield table("One class", HEADER, sorted(lines))

    fields, classes = load_classes("lung")
    pairs = with_detectors(fields[::2], classes=classes)
    yield table("Three classes", HEADER, rows(f"Lung: {len(pairs)}", curves(pairs, classes)))

    title = f"Strokes to Dice 0.9, on {FOREST_FIELDS} fields of each set"
    header = ["Fields", "Built-in", "Trained", "Forest"]
    yield (
        table(title, header, [against_forest(*each) for each in sets.items()])
        + f"\n\nThe target is half of the forest's strokes. Counts stop at {MOST_STROKES}."
    )
    yield speed(*sets[SETS["glas"]][0])
