"""Stain speed.

Median wall times, with HistoLens and each peer taking turns on the same cores. Images are real
tissue, mirrored out to each size. References are fitted beforehand, and every call fits its
source image again. Peers get their input ready converted: float32 for macenko-pca, a tensor for
torchstain, which is asked for no separated images. Reinhard runs in OpenCV throughout, in the usual
float32 Lab and in 8-bit Lab, the quickest form we know. A peer that is not installed is left out.

The default fit reads a sample of the pixels, while the peers fit all of them. The literal algorithm
is compared with `method="published"`, which like it fits every pixel and gives the same result.
"""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np
import psutil
from skimage.color import rgb2hed

from histolens import fit_stains, normalize, open_image
from histolens.stains import StainSettings, gather_evidence, plan_normalization
from histolens.stains.stain_parameters import ALPHA
from tests.benchmarks.harness import duration, median_times, table, verdict
from tests.benchmarks.peers.stain_baselines import reinhard_normalizer
from tests.data import DATA
from tests.stains.algorithm_one import algorithm_one

TILE, FIELD, LARGE = (224, 224), (1024, 1280), (4096, 4096)
SHAPES = ((256, 256), FIELD, (1021, 1279), LARGE)
HEADER = ["Size", "Peer", "Peer's time", "HistoLens", "Faster by", "Target"]


def tissue(shape):
    rgb = open_image(DATA / "scanner-pairs" / "mitos" / "case07_aperio.png").read()
    return np.pad(rgb, ((0, 3072), (0, 3072), (0, 0)), "symmetric")[: shape[0], : shape[1]].copy()


def reference():
    return open_image(DATA / "fields" / "he_vahadane_he.png").read().copy()


def macenko_pca(rgb):
    from macenko_pca import rgb_color_deconvolution, rgb_separate_stains_macenko_pca

    pixels = rgb.astype(np.float32)
    return lambda: rgb_color_deconvolution(pixels, rgb_separate_stains_macenko_pca(pixels))


def torchstain(rgb):
    import torch
    from torchstain import normalizers

    target, source = (torch.from_numpy(each).permute(2, 0, 1) for each in (reference(), rgb))
    normalizer = normalizers.MacenkoNormalizer(backend="torch")
    normalizer.fit(target)
    return lambda: normalizer.normalize(source, stains=False)


def reinhard(rgb, exact=True):
    normalizer = reinhard_normalizer(reference(), exact)
    return lambda: normalizer(rgb)


def histomicstk_reinhard(rgb):
    from histomicstk.preprocessing import color_conversion, color_normalization

    mean, spread = color_conversion.lab_mean_std(reference())
    return lambda: color_normalization.reinhard(rgb, mean, spread)


def our_separation(rgb):
    return lambda: fit_stains(rgb).separate(rgb)


def our_normalization(rgb):
    model = fit_stains(reference())
    return lambda: normalize(rgb, model)


def size(shape):
    return f"{shape[1]}×{shape[0]}"


def compared(shape, name, theirs, ours, target):
    met = f"{target}x: {verdict(theirs / ours >= target)}" if target else ""
    return [size(shape), name, duration(theirs), duration(ours), f"{theirs / ours:.1f}x", met]


def races(ours, peers, shapes):
    """`peers` holds each one's name, module, job and targets by shape."""
    for shape in shapes:
        rgb = tissue(shape)
        repeats = 3 if shape == LARGE else 9 if rgb.size > 10**6 else 101
        for name, module, peer, targets in peers:
            if find_spec(module):
                times = median_times(peer(rgb), ours(rgb), repeats=repeats)
                yield compared(shape, name, *times, targets.get(shape))


def against_the_literal_algorithm():
    rgb = tissue(FIELD)
    start = time.perf_counter()
    algorithm_one(rgb)
    literal = time.perf_counter() - start
    (ours,) = median_times(lambda: fit_stains(rgb, method="published").separate(rgb))
    return compared(FIELD, "Algorithm 1 pixel by pixel, against `published`", literal, ours, 50)


def slider_moves():
    rgb, automatic = tissue(FIELD), StainSettings()
    evidence = gather_evidence(rgb, automatic)
    for label, settings in [
        ("γ", automatic.changed(gamma=1)),
        ("α at the middle", automatic.changed(alpha=ALPHA.value_at(0.5))),
        ("α at its highest", automatic.changed(alpha=ALPHA.high)),
    ]:
        times = median_times(
            lambda: rgb2hed(rgb),
            lambda settings=settings: evidence.fit(settings).display().function(rgb, 1),
        )
        yield [label, *compared(FIELD, "rgb2hed", *times, 1)[1:]]


def extra_memory(job):
    """The peak rise in resident memory during one call, in a process of its own."""
    job(tissue(TILE))()
    call, process, done = job(tissue(LARGE)), psutil.Process(), threading.Event()
    readings = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            readings.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    result = call()
    readings.append(process.memory_info().rss)
    done.set()
    watcher.join()
    del result
    return max(readings) - readings[0]


def memory():
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        theirs, ours = pool.map(extra_memory, (torchstain, our_normalization))
    row = [f"{theirs / 1e6:.0f} MB", f"{ours / 1e6:.0f} MB", verdict(ours <= theirs / 4)]
    header = ["torchstain", "HistoLens", "A quarter or less"]
    return table(f"Extra memory to normalize {size(LARGE)}, result included", header, [row])


def passes():
    for shape in (FIELD, LARGE):
        rgb = tissue(shape)
        model = fit_stains(rgb)
        plan = partial(plan_normalization, model, fit_stains(reference()))
        # Each run makes its operation anew, since a normalization remembers its colours.
        for name, operation in [
            ("Normalize", lambda plan=plan: plan().operation),
            ("Separate to float32", model.separation),
            ("Separate for display", model.display),
            ("One stain in colour", partial(model.stain_picture, 0)),
        ]:
            result = operation().function(rgb, 1)
            ours, copy = median_times(
                lambda operation=operation, rgb=rgb: operation().function(rgb, 1),
                lambda result=result, rgb=rgb: (rgb.copy(), result.copy("K")),
            )
            yield [size(shape), name, duration(ours), duration(copy), f"{ours / copy:.1f}x"]


def run():
    separators = [("macenko-pca", "macenko_pca", macenko_pca, {FIELD: 10, LARGE: 30})]
    rows = [*races(our_separation, separators, SHAPES), against_the_literal_algorithm()]
    yield table("Fit and separate", HEADER, rows)
    normalizers = [
        ("torchstain", "torchstain", torchstain, {TILE: 3, FIELD: 10, LARGE: 50}),
        ("Reinhard, float32", "cv2", reinhard, {FIELD: 2, LARGE: 2}),
        ("Reinhard, 8-bit", "cv2", partial(reinhard, exact=False), {FIELD: 2, LARGE: 2}),
        ("Reinhard in HistomicsTK", "histomicstk", histomicstk_reinhard, {FIELD: 2, LARGE: 2}),
    ]
    rows = races(our_normalization, normalizers, (TILE, *SHAPES))
    yield table("Normalize, with the fit of the source", HEADER, rows)
    yield table(f"A slider move at {size(FIELD)}", ["Slider", *HEADER[1:]], slider_moves())
    if find_spec("torchstain"):
        yield memory()
    header = ["Size", "Pass", "Time", "Copy of its input and output", "Ratio"]
    yield table("Distance from memory bandwidth", header, passes())
