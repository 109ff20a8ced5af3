"""The tissue map.

The network that finds ink and folds trained on synthetic pen over TNBC, NuInsSeg and the phantom,
and never on the images here. Its thresholds, and the rules that recognise stainings, were chosen
with these images in view. Painted pen and folds are drawn otherwise than in training.
"""

from collections import Counter

import cv2
import numpy as np

from histolens import detect_rois, map_tissue
from histolens.stains import recognise_staining
from tests.benchmarks.bench_stain_accuracy import read
from tests.benchmarks.harness import duration, median_times, table, verdict
from tests.data import DATA
from tests.stains import restaining as make
from tests.tissue.marking import dice, with_fold

CLEAN = {
    "Colon glands": "roi/glas/images/*",
    "Lung tumour": "roi/wsss4luad/images/*",
    "MoNuSeg": "nuclei/monuseg/images/*",
    "Many organs, some not H&E": "classes/adp/images/*",
    "Ki-67 (BCData)": "nuclei/bcdata/images/*",
    "Ki-67 (SHIDC)": "nuclei/shidc/images/*",
    "Ki-67 (camera)": "ki67-camera/*",
    "Kidney in four stainings": "special-stains/*",
}


def real_outlines():
    scores = [
        dice(
            map_tissue(path).inside_ink(),
            cv2.imread(path.parents[1] / "masks" / f"{path.stem}.png", 0) > 0,
        )
        for path in sorted(DATA.glob("pen/images/*"))
    ]
    row = [
        len(scores),
        f"{np.mean(scores):.3f}",
        f"{min(scores):.2f}",
        verdict(np.mean(scores) >= 0.9),
    ]
    return table("Tissue inside real pen outlines", ["Slides", "Mean Dice", "Worst", "0.9"], [row])


def painted():
    fields, rng = (
        [read(path) for path in sorted(DATA.glob("roi/*/images/*"))[::6]],
        np.random.default_rng(0),
    )
    marked = {
        f"{name.capitalize()} pen": [
            make.with_pen(rgb, colour, rng, at % 2) for at, rgb in enumerate(fields)
        ]
        for name, colour in make.PENS.items()
    }
    for layers in (2, 3):
        marked[f"Fold, {layers} layers"] = [with_fold(rgb, rng, layers)[0] for rgb in fields]
    rows = []
    for name, images in marked.items():
        covers = [
            abs(new.astype(int) - old).max(2) > 10 for new, old in zip(images, fields, strict=True)
        ]
        pairs = list(zip(images, covers, strict=True))
        missed = np.array([map_tissue(rgb).tissue[cover].mean() for rgb, cover in pairs])
        roi = np.mean([detect_rois(rgb).mask[cover].mean() for rgb, cover in pairs])
        rows.append(
            [name, f"{(missed < 0.1).sum()} of {len(images)}", f"{missed.mean():.1%}", f"{roi:.1%}"]
        )
    return table(
        "Painted across real fields", ["Artefact", "Found", "Left as tissue", "Marked as ROI"], rows
    )


def clean_fields():
    rows = []
    for name, pattern in CLEAN.items():
        paths = sorted(DATA.glob(pattern))
        wrong = sum(
            found.labels.max() > 1 or found.is_photograph for found in map(map_tissue, paths)
        )
        told = Counter(recognise_staining(path) or "undecided" for path in paths).most_common()
        rows.append(
            [name, f"{wrong} of {len(paths)}", ", ".join(f"{n} {what}" for what, n in told)]
        )
    return table(
        "Fields without artefacts", ["Set", "With any false artefact", "Recognised as"], rows
    )


def speed():
    field = read(DATA / "scanner-pairs" / "mitos" / "case07_aperio.png")
    images = {"224×224": field[:224, :224].copy(), "1024×1024": field[:1024, :1024].copy()}
    images["The breast slide, from its file"] = DATA / "slides" / "breast-lobular-carcinoma.tiff"
    rows = [
        [name, duration(*median_times(lambda image=image: map_tissue(image).tissue))]
        for name, image in images.items()
    ]
    return table("Time", ["Image", "Time"], rows)


def run():
    yield real_outlines()
    yield painted()
    yield clean_fields()
    yield speed()
