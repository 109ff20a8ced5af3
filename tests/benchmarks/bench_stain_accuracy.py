"""Stain accuracy.

Angles are in degrees, for hematoxylin / eosin. The baselines are written from their papers in
`tests/benchmarks/peers/stain_baselines.py`, and take pure white for the light, as they usually do.

Restained fields take the concentrations of real fields (by Macenko's vectors, clipped at zero)
and stain them with random known vectors, under one of five lamps, with noise. Some also get
JPEG compression, a pen stroke or a black margin. The default method's constants were chosen on
other draws from the same generator, and with the other tables' files in view, so none of these
figures is a blind test.
"""

import json

import cv2
import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.metrics import roc_auc_score

from histolens import fit_stains, open_image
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
NUCLEI_STEPS = {"monuseg": 1, "tnbc": 2, "nuinsseg": 24}
UNDER_PURE_WHITE = "HistoLens's vectors, white at 255"


def read(path):
    return open_image(path).read()


def tissue_fields():
    paths = sorted(DATA.glob("roi/*/images/*"))[4::12]
    paths += [
        DATA / "fields" / f"he_{name}" for name in ("breast_veta_example1.tif", "vahadane_he.png")
    ]
    paths += sorted(DATA.glob("scanner-pairs/mitos/case0[47]*.png"))
    return [np.ascontiguousarray(read(path)[:640, :768]) for path in paths]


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


def outlined(name):
    """Each image of an H&E set with the mask of its nuclei, and of its other tissue."""
    for path in sorted(DATA.glob(f"nuclei/{name}/images/*"))[:: NUCLEI_STEPS[name]]:
        rgb = np.ascontiguousarray(read(path)[:512, :512])
        nuclei = cv2.imread(path.parents[1] / "masks" / f"{path.stem}.png", -1)[:512, :512] > 0
        lightest = np.percentile(rgb, 99.5, axis=(0, 1))
        glass = (rgb > 0.92 * lightest).all(2) & (np.ptp(lightest) < 20)
        yield rgb, nuclei, ~nuclei & ~glass


def nuclei_told_apart():
    def hematoxylin(name, rgb):
        if name == "HistoLens":
            return fit_stains(rgb).separate(rgb)[..., 0]
        return baselines.concentrations(rgb, ESTIMATORS[name](rgb))[:, 0].reshape(rgb.shape[:2])

    def area_under_curve(name, rgb, nuclei, other):
        known = nuclei | other
        return roc_auc_score(nuclei[known][::7], hematoxylin(name, rgb)[known][::7])

    sets = [list(outlined(name)) for name in NUCLEI_STEPS]
    rows = [
        [
            name,
            *(
                f"{np.mean([area_under_curve(name, *each) for each in images]):.3f}"
                for images in sets
            ),
        ]
        for name in ("HistoLens", "Ruifrok", "Macenko", "Vahadane")
    ]
    title = (
        "How well hematoxylin tells outlined nuclei from other tissue (area under the ROC curve)"
    )
    return (
        table(title, ["Method", "MoNuSeg", "TNBC", "NuInsSeg"], rows)
        + "\n\nReinhard's method has no hematoxylin."
    )


def run():
    fields = tissue_fields()
    yield restaining_errors(fields, marked=True)
    yield restaining_errors(fields, marked=False)
    yield true_stains()
    yield soundness()
    yield pen_shifts(fields)
    yield blood_shifts(fields)
    yield nuclei_told_apart()
