"""Stain accuracy.

Angles are in degrees, for hematoxylin / eosin. The baselines are written from their papers in
`tests/benchmarks/peers/stain_baselines.py`, and take pure white for the light, as they usually do.

Restained fields take the concentrations of real fields (by Macenko's vectors, clipped at zero)
and stain them with random known vectors, under one of five lamps, with noise. Some also get
JPEG compression, a pen stroke or a black margin. The default method's constants were chosen on
other draws from the same generator, and with the other tables' files in view, so none of these
figures is a blind test.
"""

import csv
import json

import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from histolens import fit_stains, normalize, open_image
from tests.benchmarks.harness import table, verdict
from tests.benchmarks.peers import stain_baselines as baselines
from tests.data import DATA
from tests.stains import restaining as make

ESTIMATORS = {
    "HistoLens": lambda rgb: fit_stains(rgb).vectors,
    "As published": lambda rgb: fit_stains(rgb, method="published").vectors,
    "Ruifrok": baselines.ruifrok,
    "Macenko": baselines.macenko,
    "Vahadane": baselines.vahadane,
}
UNDER_PURE_WHITE = "HistoLens's vectors, white at 255"
NORMALIZERS = {
    "HistoLens": lambda reference: lambda rgb: normalize(rgb, reference),
    "Macenko": lambda reference: baselines.stain_normalizer(baselines.macenko, reference),
    "Vahadane": lambda reference: baselines.stain_normalizer(baselines.vahadane, reference),
    "Reinhard": baselines.reinhard_normalizer,
}


def read(path):
    return open_image(path).read()


def tissue_fields():
    paths = sorted(DATA.glob("roi/*/images/*"))[4::12]
    paths += [
        DATA / "fields" / f"he_{name}" for name in ("breast_veta_example1.tif", "vahadane_he.png")
    ]
    paths += sorted(DATA.glob("scanner-pairs/mitos/case0[47]*.png"))
    return [np.ascontiguousarray(read(path)[:640, :768]) for path in paths]


def reference_field():
    return read(DATA / "fields" / "he_torchstain_source.png")


def pair(angles):
    return " / ".join(f"{angle:.1f}" for angle in angles)


def restained(rgb, rng, marked):
    amounts = baselines.concentrations(rgb, baselines.macenko(rgb)).clip(0)
    vectors = make.random_vectors(rng)
    lamp, noise = rng.choice(make.LAMPS), rng.uniform(1, 4)
    image = make.stained(amounts.reshape(*rgb.shape[:2], 2), vectors, lamp, noise)
    if rng.random() < 0.4 and marked:
        image = make.with_pen(image, rng.choice(list(make.PENS.values())), rng, rng.random() < 0.5)
    if rng.random() < 0.6:
        image = make.as_jpeg(image, int(rng.integers(70, 96)))
    return (make.with_margin(image) if rng.random() < 0.3 and marked else image), vectors


def restaining_errors(fields, marked):
    rng = np.random.default_rng(7)
    cases = [restained(rgb, rng, marked) for rgb in fields * 2]
    errors = {
        name: np.mean([make.degrees(estimate(rgb), vectors) for rgb, vectors in cases], axis=0)
        for name, estimate in ESTIMATORS.items()
    }
    ratio = errors["HistoLens"].mean() / min(errors[name].mean() for name in list(errors)[1:])
    rows = [[name, pair(error), f"{error.mean():.1f}"] for name, error in errors.items()]
    title = f"{len(cases)} restained fields, {'some with' if marked else 'without'} pen and margins"
    section = table(title, ["Method", "Vector error", "Mean"], rows)
    met = verdict(ratio <= 0.5)
    return f"{section}\n\n{ratio:.2f} of the best baseline's error. At most half: {met}."


def stain_pictures(name, rgb, vectors):
    if name in ("HistoLens", "As published"):
        amounts = fit_stains(rgb, method="bayes" if name == "HistoLens" else "published").separate(
            rgb
        )
    else:
        amounts = baselines.concentrations(rgb, vectors).reshape(*rgb.shape[:2], 2)
    return [make.stained(amounts.clip(0) * only, vectors) for only in np.eye(2)]


def true_stains():
    folder = DATA / "stain-truth" / "wssb-from-figures"
    truths = json.loads((folder / "stain_vectors_recovered.json").read_text())
    estimators = {UNDER_PURE_WHITE: ESTIMATORS["HistoLens"]} | ESTIMATORS
    scores = {name: [] for name in estimators}
    for field, truth in truths.items():
        rgb, *expected = (read(folder / f"{field}_{kind}.png") for kind in ("HE", "Hgt", "Egt"))
        for name, estimate in estimators.items():
            vectors = estimate(rgb)
            pairs = list(zip(expected, stain_pictures(name, rgb, vectors), strict=True))
            psnr = [peak_signal_noise_ratio(*each) for each in pairs]
            ssim = [100 * structural_similarity(*each, channel_axis=2) for each in pairs]
            scores[name].append(
                [make.degrees(vectors, np.array([truth["H"], truth["E"]])), psnr, ssim]
            )
    means = {name: np.mean(each, axis=0) for name, each in scores.items()}
    rows = [[name, *map(pair, mean)] for name, mean in means.items()]
    header = ["Method", "Vector error", "PSNR (dB)", "SSIM (%)"]
    met = (means["HistoLens"][0] <= means["Macenko"][0]).all()
    section = table("Four fields of the Warwick Stain Separation Benchmark", header, rows)
    return (
        f"{section}\n\nVector error no worse than Macenko's: {verdict(met)}. The true pictures "
        "take white to be 255, so they show grey glass as hematoxylin. HistoLens shows glass as "
        "unstained, which lowers its PSNR. The first row unmixes as the true pictures do."
    )


def soundness():
    fields = [read(path) for path in sorted(DATA.glob("fields/[bhp]*"))]
    counts = {
        name: sum(make.is_sound(ESTIMATORS[name](rgb)) for rgb in fields)
        for name in ("HistoLens", "As published", "Macenko")
    }
    rows = [[name, f"{count} of {len(fields)}"] for name, count in counts.items()]
    section = table(
        "Real H&E and blank fields", ["Method", "Non-negative, in order, 5° apart"], rows
    )
    return f"{section}\n\nAll sound: {verdict(counts['HistoLens'] == len(fields))}."


def pen_shifts(fields):
    rng, rows = np.random.default_rng(8), []
    estimators = [ESTIMATORS["HistoLens"], ESTIMATORS["Macenko"]]
    clean = [[estimate(rgb) for estimate in estimators] for rgb in fields]
    for name, colour in make.PENS.items():
        shifts = []
        for rgb, before in zip(fields, clean, strict=True):
            marked = make.with_pen(rgb, colour, rng, opaque=rng.random() < 0.5)
            after = [estimate(marked) for estimate in estimators]
            shifts.append(make.degrees(np.array(before), np.array(after)).max(1))
        ours, theirs = np.transpose(shifts)
        rows.append(
            [
                name,
                f"{ours.mean():.1f}",
                f"{ours.max():.1f}",
                f"{theirs.mean():.1f}",
                verdict(ours.max() < 2),
            ]
        )
    header = ["Pen", "HistoLens, mean", "HistoLens, worst", "Macenko, mean", "Always under 2°"]
    return table(f"Shift of the vectors when pen covers 8% of {len(fields)} fields", header, rows)


def blood_shifts(fields):
    rng, rows = np.random.default_rng(9), []
    bloody = [make.with_blood(rgb, rng, fit_stains(rgb).white) for rgb in fields]
    for name in ("HistoLens", "Macenko"):
        vectors = [np.array([ESTIMATORS[name](rgb) for rgb in each]) for each in (fields, bloody)]
        shifts = make.degrees(*vectors)
        rows.append([name, pair(shifts.mean(0)), pair(shifts.max(0))])
    title = "Shift of the vectors when red cells cover 5% of a field"
    return table(title, ["Method", "Mean", "Worst"], rows)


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


def scanner_pairs():
    folder = DATA / "scanner-pairs" / "mitos"
    windows = list(csv.DictReader((folder / "matched_tiles.csv").read_text().splitlines()))
    cases = sorted({window["case"] for window in windows})
    normalizers = NORMALIZERS | {"Untouched": lambda reference: lambda rgb: rgb}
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
    met = means["HistoLens"] < min(means["Macenko"], means["Reinhard"])
    title = "CIEDE2000 between 8×8 block means, Aperio normalized to Hamamatsu (MITOS-ATYPIA)"
    section = table(title, ["Method", *(f"Case {case}" for case in cases), "Mean"], rows)
    return f"{section}\n\nMean below Macenko's and Reinhard's: {verdict(met)}."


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
    return f"{section}\n\n{ratio:.2f} of Macenko's. At most half: {verdict(ratio <= 0.5)}."


def run():
    fields = tissue_fields()
    yield restaining_errors(fields, marked=True)
    yield restaining_errors(fields, marked=False)
    yield true_stains()
    yield soundness()
    yield pen_shifts(fields)
    yield blood_shifts(fields)
    yield margin_changes(fields)
    yield scanner_pairs()
    yield crop_disagreement(fields)
