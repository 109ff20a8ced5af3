"""Normalization.

Colour differences are CIEDE2000. For the first table, each H&E image with outlined nuclei is
normalized to four others drawn at random, and the mean colours of its nuclei and of its other
tissue are compared with the reference's. NuInsSeg is dim and seldom shows glass, so it is given
both ways. The baselines are those of [stain accuracy](stain_accuracy.md). The method was developed
with these images in view, so no figure is a blind test.
"""

import csv
from itertools import permutations

import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab

from histolens import normalize
from tests.benchmarks.bench_stain_accuracy import outlined, read, tissue_fields
from tests.benchmarks.harness import table, verdict
from tests.benchmarks.peers import stain_baselines as baselines
from tests.data import DATA
from tests.stains import restaining as make

NORMALIZERS = {
    "HistoLens": lambda reference: lambda rgb: normalize(rgb, reference),
    "Macenko": lambda reference: baselines.stain_normalizer(baselines.macenko, reference),
    "Vahadane": lambda reference: baselines.stain_normalizer(baselines.vahadane, reference),
    "Reinhard": baselines.reinhard_normalizer,
}


UNTOUCHED = {"Untouched": lambda reference: lambda rgb: rgb}


def reference_field():
    return read(DATA / "fields" / "he_torchstain_source.png")


def margin_changes(fields):
    rows = []
    for name, normalizer in NORMALIZERS.items():
        apply, changes = normalizer(reference_field()), []
        for rgb in fields[::3]:
            plain = apply(rgb).astype(int)
            framed = [read(make.with_margin(rgb, transparent)) for transparent in (False, True)]
            changes.append([abs(apply(each)[61:-23, 37:-150] - plain).mean() for each in framed])
        worst = np.max(changes, axis=0)
        rows.append([name, *(f"{change:.1f}" for change in worst), verdict(worst.max() < 2)])
    header = ["Method", "Black", "Transparent", "Under 2"]
    return table(
        "Change in normalized tissue when a margin is added (grey levels, worst field)",
        header,
        rows,
    )


def block_colours(rgb, window, scanner):
    top, left, side = (int(window[key]) for key in (f"{scanner}_y", f"{scanner}_x", "size"))
    tile = rgb[top : top + side, left : left + side]
    return rgb2lab(tile.reshape(side // 8, 8, side // 8, 8, 3).mean((1, 3)) / 255)


def against_the_best(scores):
    ours, *theirs = np.array(list(scores.values()))
    ratio, won = ours.mean() / np.mean(theirs, axis=1).min(), ours < np.min(theirs, axis=0)
    return (
        f"{ratio:.2f} of the best baseline's. At most 0.85: {verdict(ratio <= 0.85)}. "
        f"Below every baseline on {won.sum()} of {won.size} pairs: {verdict(won.all())}."
    )


def five_scanners():
    images = [
        read(path)[:232, :232].copy() for path in sorted(DATA.glob("scanner-pairs/canine*/*"))
    ]
    whole = {"size": 232, "any_x": 0, "any_y": 0}
    scores = {
        name: [
            deltaE_ciede2000(
                *(
                    block_colours(each, whole, "any")
                    for each in (normalizer(target)(source), target)
                )
            ).mean()
            for source, target in permutations(images, 2)
        ]
        for name, normalizer in (NORMALIZERS | UNTOUCHED).items()
    }
    rows = [[name, f"{np.mean(each):.2f}", f"{max(each):.2f}"] for name, each in scores.items()]
    section = table(
        "The same, for one small field on five scanners", ["Method", "Mean", "Worst"], rows
    )
    return f"{section}\n\n{against_the_best(scores)}"


def scanner_pairs():
    folder = DATA / "scanner-pairs" / "mitos"
    windows = list(csv.DictReader((folder / "matched_tiles.csv").read_text().splitlines()))
    cases = sorted({window["case"] for window in windows})
    normalizers = NORMALIZERS | UNTOUCHED
    scores = {name: [] for name in normalizers}
    for case in cases:
        source, target = (
            read(folder / f"case{case}_{each}.png") for each in ("aperio", "hamamatsu")
        )
        for name, normalizer in normalizers.items():
            result = normalizer(target)(source)
            differences = [
                deltaE_ciede2000(
                    block_colours(result, at, "aperio"), block_colours(target, at, "hamamatsu")
                )
                for at in windows
                if at["case"] == case
            ]
            scores[name].append(np.mean(differences))
    means = {name: np.mean(each) for name, each in scores.items()}
    rows = [
        [name, *(f"{score:.2f}" for score in [*each, means[name]])] for name, each in scores.items()
    ]
    title = "CIEDE2000 between 8×8 block means, Aperio normalized to Hamamatsu (MITOS-ATYPIA)"
    section = table(title, ["Method", *(f"Case {case}" for case in cases), "Mean"], rows)
    return f"{section}\n\n{against_the_best(scores)}"


def crop_disagreement(fields):
    means = {}
    for name, normalizer in NORMALIZERS.items():
        apply, gaps = normalizer(reference_field()), []
        for rgb in fields:
            third = rgb.shape[1] // 3
            left, right = apply(rgb[:, : 2 * third].copy()), apply(rgb[:, third : 3 * third].copy())
            gaps.append(abs(left[:, third:].astype(int) - right[:, :third]).mean())
        means[name] = np.mean(gaps), np.max(gaps)
    ratio = means["HistoLens"][0] / means["Macenko"][0]
    rows = [[name, *(f"{gap:.2f}" for gap in gaps)] for name, gaps in means.items()]
    title = "Disagreement between half-overlapping crops normalized separately (grey levels)"
    section = table(title, ["Method", "Mean", "Worst"], rows)
    return f"{section}\n\n{ratio:.2f} of Macenko's. At most 0.76: {verdict(ratio <= 0.76)}."


def compartments(title, sets):
    images, rng = [each for name in sets for each in outlined(name)], np.random.default_rng(0)
    others = [rng.choice(np.delete(range(len(images)), at), 4, False) for at in range(len(images))]

    def colours(rgb, *masks):
        return rgb2lab(np.array([rgb[mask].mean(0) for mask in masks]) / 255)

    errors = {}
    for name, normalizer in (NORMALIZERS | UNTOUCHED).items():
        found = []
        for (reference, *masks), sources in zip(images, others, strict=True):
            apply, wanted = normalizer(reference), colours(reference, *masks)
            for rgb, *own in (images[at] for at in sources):
                found.append(deltaE_ciede2000(colours(apply(rgb), *own), wanted))
        errors[name] = np.mean(found, axis=0)
    rows = [[name, *(f"{e:.1f}" for e in (*each, each.mean()))] for name, each in errors.items()]
    ratio = errors.pop("HistoLens").mean() / min(each.mean() for each in errors.values())
    section = table(
        f"{title}, {len(images)} images", ["Method", "Nuclei", "Other tissue", "Mean"], rows
    )
    return (
        f"{section}\n\n{ratio:.2f} of the best baseline's. At most half: {verdict(ratio <= 0.5)}."
    )


def run():
    fields = tissue_fields()
    yield compartments("MoNuSeg and TNBC", ["monuseg", "tnbc"])
    yield compartments("With NuInsSeg", ["monuseg", "tnbc", "nuinsseg"])
    yield scanner_pairs()
    yield five_scanners()
    yield crop_disagreement(fields)
    yield margin_changes(fields)
