"""Cells.

The network is the one that ships. It trained on TNBC and NuInsSeg, less the two patients and five
organs that are scored here, and on none of the other sets. The rule that splits its output into
nuclei was tuned on the training images, and the automatic threshold was set on drawn images, SHIDC
and unlabelled fields. One of its rules, that for strong staining, was added after a look at the
errors on BCData, which were 8.8 points without it, so that figure is not wholly independent.
Everything runs with default settings and the stated pixel size. An F1 pools the nuclei of a set.

The watershed is our own, after QuPath's positive cell detection with its defaults, and is given
HistoLens's white point. HistomicsTK runs its Kofahi pipeline with Otsu's threshold, from the
Python that `HISTOMICSTK_PYTHON` names. Neither is tuned, and both call DAB above 0.2 positive.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

import histolens as hl
from histolens.cells import counting
from histolens.common.threads import single_threaded
from tests.benchmarks.harness import duration, table, verdict
from tests.benchmarks.large_slides import large_slide
from tests.benchmarks.peers.watershed import watershed_cells
from tests.cells.matching import f1, outline_matches, point_matches
from tests.cells.nuclei_sets import annotated_fields
from tests.data import DATA

OUTLINED = {"MoNuSeg": "monuseg", "TNBC": "tnbc", "NuInsSeg": "nuinsseg"}
KI67 = {"BCData": "bcdata", "SHIDC": "shidc"}
REACH_UM = 4
MAPPED = "HistoLens, tissue already mapped"


def timed(find):
    def on_all(fields, immunostain):
        for each in fields:
            rgb, start = each.rgb, time.process_time()
            yield *find(rgb, each.pixel_size_um, immunostain), time.process_time() - start

    return on_all


def histolens(rgb, pixel_size_um, immunostain):
    cells = hl.detect_cells(rgb, "H-DAB" if immunostain else "H&E", pixel_size_um=pixel_size_um)
    return cells.labels, cells.centres, cells.positive


def once_mapped(field):
    slide = hl.open_image(field.rgb, pixel_size_um=field.pixel_size_um)
    hl.map_tissue(slide)
    start = time.process_time()
    hl.detect_cells(slide, "H&E")
    return time.process_time() - start


def histomics(fields, immunostain):
    script = Path(__file__).parent / "peers" / "histomics.py"
    with tempfile.TemporaryDirectory() as name:
        for at, each in enumerate(fields):
            size = each.pixel_size_um
            np.savez(f"{name}/{at}.npz", rgb=each.rgb, pixel_size_um=size, immunostain=immunostain)
        subprocess.run([os.environ["HISTOMICSTK_PYTHON"], "-Wignore", script, name], check=True)
        return [tuple(np.load(f"{name}/{at}.found.npz").values()) for at in range(len(fields))]


METHODS = {
    "HistoLens": timed(histolens),
    "HistoLens, pixel size not given": timed(lambda rgb, _, ihc: histolens(rgb, None, ihc)),
    "Watershed": timed(watershed_cells),
} | ({"HistomicsTK": histomics} if "HISTOMICSTK_PYTHON" in os.environ else {})


def outlines():
    sets = [annotated_fields(source) for source in OUTLINED.values()]
    scores, seconds = {}, {}
    for name, method in METHODS.items():
        results = [list(method(fields, False)) for fields in sets]
        scores[name] = [
            f1([outline_matches(a[0], b.labels) for a, b in zip(found, fields, strict=True)])
            for found, fields in zip(results, sets, strict=True)
        ]
        seconds[name] = [np.median([each[-1] for each in found]) for found in results]
    header = [f"{name} ({len(fields)})" for name, fields in zip(OUTLINED, sets, strict=True)]
    rows = [[name, *(f"{x:.3f}" for x in (*own, np.mean(own)))] for name, own in scores.items()]
    met = verdict(np.mean(scores["HistoLens"]) >= 0.78)
    yield table("F1 at IoU 0.5", ["Method", *header, "Mean"], rows) + f"\n\nTarget of 0.78: {met}."
    seconds[MAPPED] = [np.median([once_mapped(each) for each in fields[:13]]) for fields in sets]
    rows = [[name, *map(duration, own)] for name, own in seconds.items()]
    for name in ("HistoLens", MAPPED):
        ratios = np.divide(seconds[name], seconds["Watershed"])
        shares = (f"{ratio:.2f}, {verdict(ratio <= 0.5)}" for ratio in ratios)
        rows.append([f"{name}, over the watershed (target 0.5)", *shares])
    yield table("Processor time for a field", ["Method", "1000²", "512²", "256²"], rows) + (
        "\n\nThat of HistoLens includes its tissue map, the stain in each nucleus and the labels. "
        "In the window, an image is mapped when it is opened."
    )


def ki67():
    rows = []
    for title, source in KI67.items():
        fields = annotated_fields(source)
        for name, method in METHODS.items():
            errors, matches = [], []
            for each, (_, centres, positive, _) in zip(fields, method(fields, True), strict=True):
                places, kinds = each.points
                true = np.mean(kinds[kinds != "lymphocyte"] == "positive")
                errors.append(100 * (positive.sum() / max(len(positive), 1) - true))
                matches.append(point_matches(centres, places, REACH_UM / each.pixel_size_um))
            error, (matched, found, marked) = np.abs(errors).mean(), np.sum(matches, 0)
            shares = (f"{x:.3f}" for x in (f1(matches), matched / found, matched / marked))
            rows.append([title, name, f"{error:.1f}", f"{np.mean(errors):+.1f}", *shares])
    header = ["Set", "Method", "Mean error, points", "Bias", "Detection F1", "Precision", "Recall"]
    return table("Ki-67 index", header, rows) + (
        f"\n\nA centre matches a marked cell within {REACH_UM} µm. Both sets leave most stromal "
        "cells unmarked, and no ROI keeps them out here. Targets on BCData: 5 points, "
        f"{verdict(float(rows[0][2]) <= 5)}; F1 of 0.78, {verdict(float(rows[0][4]) >= 0.78)}."
    )


def shift_in_proposal(field):
    mask = hl.detect_rois(hl.open_image(field.rgb, pixel_size_um=field.pixel_size_um)).mask
    places, kinds = field.points
    inside = mask[*places.astype(int).clip(0, np.subtract(mask.shape, 1)).T]
    tumour, positive = kinds != "lymphocyte", kinds == "positive"
    share = positive[tumour & inside].sum() / max(np.count_nonzero(tumour & inside), 1)
    return 100 * (share - positive[tumour].mean())


def proposals():
    rows = []
    for title, source in KI67.items():
        shifts = [shift_in_proposal(each) for each in annotated_fields(source)]
        rows.append([title, *(f"{of(shifts):+.1f}" for of in (np.mean, min, max))])
    title = "Index of the marked cells inside the built-in ROIs, less that of the field (points)"
    return table(title, ["Set", "Mean", "Lowest", "Highest"], rows)


def dense_fields():
    """The most crowded Ki-67 fields, at 0.5 µm and repeated to 1024²."""
    fields = [
        cv2.resize(each.rgb, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
        for each in annotated_fields("shidc")[:4]
    ]
    return [np.tile(field, (3, 3, 1)) for field in fields]


def tiling():
    slide = hl.open_image(DATA / "fields" / "ihc_hdab_ki67_hamamatsu.ome.tif")
    counts, usual = {}, counting.TILE
    for counting.TILE in (8192, usual, 128):
        counts[counting.TILE] = len(hl.detect_cells(slide))
    counting.TILE, whole = usual, counts.pop(8192)
    rows = [
        [side, count, whole, verdict(abs(count / whole - 1) <= 0.005)]
        for side, count in counts.items()
    ]
    return table("Tiles", ["Side of a tile", "Cells", "In one piece", "Within 0.5%"], rows)


def million():
    import resource

    from histolens.cells.cell_edits import flip
    from histolens.plugin.cells.cells_widget import CellsWidget
    from tests.benchmarks.window import Heartbeat, idle, real_window

    with real_window() as (user, folder):
        widget, session = user.dock(CellsWidget), user.session
        user.open(large_slide(folder / "slide.tif", 23_552, dense_fields(), tissue=0.8))
        heart, counter = Heartbeat(user), widget.counter

        def pan(side):
            for step in range(10):
                top = 11_000 - side // 2 + step * side // 20
                session.go_to(hl.Window(top, top, top + side, top + side), fill=1)
                idle(0.02)

        def recolour():
            user.drag_slider(widget.positivity.slider, 0.6, wait=False)

        actions = {
            "Count cells": widget.count,
            "Drag the threshold, with all in view": recolour,
            "Pan ten steps, over half the slide": lambda: pan(12_000),
            "Pan ten steps, at 20×": lambda: pan(800),
            "Flip a cell": lambda: counter.edit(flip, *counter.cells.centres[500_000].tolist()),
            "Go to the hot spot": lambda: user.click(widget, "Go to hot spot", wait=False),
        }
        rows = [[name, *map(duration, heart.watch(action))] for name, action in actions.items()]
        count = len(counter.cells)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 1e9 if sys.platform == "darwin" else 1e9 / 1024
    header = ["Action", "Until done", "Longest hold of the window"]
    return table(f"A slide with {count:,} cells, in the window", header, rows) + (
        f"\n\nThese are wall times. Peak memory, with napari: {peak:.2f} GB. "
        f"Target of 1.5 GB: {verdict(peak < 1.5)}."
    )


def run():
    cv2.setNumThreads(1)
    with single_threaded():
        yield from outlines()
        yield ki67()
        yield proposals()
        yield tiling()
    # In a process of its own, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool.submit(million).result()
