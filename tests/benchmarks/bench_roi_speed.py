"""ROI speed.

Images are mosaics of real colon fields. Nothing is kept from an earlier call on an image. The
forest is the baseline of the [accuracy benchmark](roi_accuracy.md), with its filters and trees on
all cores. The peer of `published` is scikit-image's rank entropy plus its Felzenszwalb regions,
without Itti's maps. The target is against that at full size. Most of the lead comes from working on
a quarter-size grid, as the row beneath shows. Training includes both pattern searches and the
held-out figures. Whole slides are in the [slide benchmark](slides.md).
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from skimage.color import rgb2hed
from skimage.filters.rank import entropy
from skimage.segmentation import felzenszwalb

from histolens import open_image
from histolens.rois import Detector, TrainingCache
from histolens.rois.attention.entropy import intensity_of
from histolens.slides.resampling import halved
from tests.benchmarks.bench_slides import peak_megabytes
from tests.benchmarks.harness import duration, median_times, table, verdict
from tests.benchmarks.peers import forest
from tests.rois.fields import load_fields, train

FIELD = (1024, 1280)
SHAPES = ((256, 256), FIELD, (1021, 1279), (4096, 4096))
HEADER = ["Job", "HistoLens", "Peer", "Peer's time", "Ratio", "Target"]


def mosaic(values, shape):
    pad = [(0, max(size - own, 0)) for size, own in zip(shape, values.shape, strict=False)]
    padded = np.pad(values, pad + [(0, 0)] * (values.ndim - 2), "symmetric")
    return np.ascontiguousarray(padded[: shape[0], : shape[1]])


def once(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def row(job, ours, peer, theirs, factor=None):
    target = f"{factor:.2g}×: {verdict(theirs >= factor * ours)}" if factor else ""
    return [job, duration(ours), peer, duration(theirs), f"{theirs / ours:.1f}×", target]


def entropy_and_regions(image, halvings):
    grey = intensity_of(halved(image, halvings))
    return entropy(grey, np.ones((9, 9), bool)), felzenszwalb(grey, scale=100, min_size=50)


def detection(field, detector, trees):
    rows = []
    for shape in SHAPES:
        image, size = mosaic(field.image, shape), f"{shape[1]}×{shape[0]}"
        repeats, targeted = 1 if shape[0] > 2000 else 3, shape[0] > 1000
        jobs = [partial(each.detect, image) for each in (detector, Detector.builtin())]
        jobs.append(partial(Detector.builtin("published").detect, image))
        standard, builtin, published = median_times(*jobs, repeats=2 * repeats + 1)
        theirs = min(once(partial(forest.detect, trees, image))[1] for _ in range(repeats))
        rows.append(row(f"`standard`, {size}", standard, "forest", theirs, 7 if targeted else None))
        rows.append(row(f"Built in, {size}", builtin, "forest", theirs))
        if shape == FIELD:
            for peer, halvings, factor in ("scikit-image", 0, 20), ("at quarter size", 2, None):
                _, theirs = once(partial(entropy_and_regions, image, halvings))
                rows.append(row(f"`published`, {size}", published, peer, theirs, factor))
    scales = " and ".join(f"{1 / each.source.zoom:g}" for each in detector.networks)
    return table("Detection", HEADER, rows) + f"\n\nThe search gave `standard` the scales {scales}."


def interaction(field, detector):
    slide = open_image(image := mosaic(field.image, FIELD))
    rows = []
    for name, each in ("standard", detector), ("published", Detector.builtin("published")):
        moved = each.settings.changed(
            threshold=0.45, weights=each.settings.weights | {"entropy": 0.2}
        )
        times = median_times(partial(each.analyze(slide).decide, moved), partial(rgb2hed, image))
        rows.append(row(f"Threshold or weight, `{name}`", times[0], "`rgb2hed`", times[1], 1))
    return table("Interaction on 1280×1024", HEADER, rows)


def cold(field, detector):
    program = (
        "import sys, numpy, histolens;"
        "histolens.Detector.load(sys.argv[1]).detect(numpy.load(sys.argv[2]))"
    )
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "detector.json"), Path(folder, "field.npy")
        detector.save(files[0])
        np.save(files[1], mosaic(field.image, FIELD))
        command = [sys.executable, "-c", program, *files]
        (seconds,) = median_times(partial(subprocess.check_call, command), repeats=3)
    rows = [["Start Python, load a detector and detect on 1280×1024", duration(seconds)]]
    return table("Cold", ["Job", "Time"], rows)


def train_on_copies(count):
    fields = load_fields("glas")
    train([replace(fields[at % len(fields)], group=f"patient {at % 50}") for at in range(count)])


def training(ours, theirs, again):
    peak = peak_megabytes(train_on_copies, 500)
    rows = [
        [
            "50 fields",
            duration(ours),
            duration(theirs),
            f"2× the time: {verdict(ours <= 2 * theirs)}",
        ],
        [
            "Again with one more",
            duration(again),
            "",
            f"A quarter of the first: {verdict(again <= ours / 4)}",
        ],
        ["Peak memory, 500 fields", f"{peak:.0f} MB", "", f"2 GB: {verdict(peak < 2000)}"],
    ]
    return table("Training, `standard`", ["Job", "HistoLens", "Forest", "Target"], rows)


def run():
    fields, cache = load_fields("glas"), TrainingCache()
    detector, ours = once(partial(train, fields[:50], cache=cache))
    _, again = once(partial(train, fields[:51], cache=cache))
    del cache
    trees, theirs = once(partial(forest.train, fields[:50]))
    yield detection(fields[-1], detector, trees)
    yield interaction(fields[-1], detector)
    yield cold(fields[-1], detector)
    yield training(ours, theirs, again)
