"""Whole slides.

The slides are JPEG pyramids put together from the tiles of real scanner frames, half tissue and
half glass. The baseline for export reads tiles with OpenSlide and writes them as one JPEG level
with tifffile, on all cores, with colour at half resolution. HistoLens also fits the stains,
normalizes, keeps colour at full resolution and builds the pyramid.
Each memory figure is the peak resident size of a fresh process. The slide with ten times the area
is 15% tissue, which is three times as much.

The real slide is a breast biopsy of 29,382 × 13,812 pixels, nine tenths glass. OpenSlide reads all
of it in tiles of 512 pixels. The command's time includes starting Python and writing its results.
In the window, each row is a fresh process that has only opened the slide, and the time runs from
the click until ROIs are in the labels of the view.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import openslide
import psutil
import tifffile

import histolens as hl
from histolens.common.threads import core_count, thread_map
from histolens.rois import tiling
from histolens.slides import Window
from histolens.slides.writers.tiff_writing import JPEG_QUALITY, TILE
from histolens.stains import plan_normalization
from tests.benchmarks.harness import cpu_time, duration, median_times, table, verdict
from tests.benchmarks.large_slides import large_slide, real_fields
from tests.data import DATA

SIDE = 10_240
TEN_TIMES = 32_382
REAL = DATA / "slides" / "breast-lobular-carcinoma.tiff"
TUMOUR = 4000, 6900
ZOOMS = {"Whole slide": None, "Low power": 4000, "High power": 400}
"""How many pixels the view shows above and below `TUMOUR`."""
REFERENCE = DATA / "scanner-pairs" / "mitos" / "case03_hamamatsu.png"


def normalization(slide):
    return plan_normalization(hl.fit_stains(slide), hl.fit_stains(REFERENCE)).operation


def export(path):
    slide = hl.open_image(path)
    hl.write_image(path.with_name("normalized.tif"), slide, normalization(slide))


def detect(path):
    hl.detect_rois(path)


def detect_trained(path):
    hl.Detector.load(path.with_name("detector.json")).detect(path)


def trained_detector():
    """Its accuracy does not matter here, so it learns the built-in detector's opinion."""
    fields = real_fields()[:2]
    return hl.train_detector(fields, [hl.detect_rois(field).mask for field in fields])


def openslide_tile(handle, window):
    region = handle.read_region((window.left, window.top), 0, window.shape[::-1])
    return cv2.cvtColor(np.asarray(region), cv2.COLOR_RGBA2RGB)


def recode(path):
    handle = openslide.OpenSlide(path)
    whole = Window.whole(handle.dimensions[::-1])
    tifffile.imwrite(
        path.with_name("recoded.tif"),
        thread_map(lambda window: openslide_tile(handle, window), whole.tiles(TILE)),
        shape=(*whole.shape, 3),
        dtype="uint8",
        tile=(TILE, TILE),
        compression="jpeg",
        compressionargs={"level": JPEG_QUALITY},
        maxworkers=core_count(),
    )


def peak_after(job, path):
    job(path)
    status = Path("/proc/self/status")
    if status.exists():
        # Unlike ru_maxrss, this does not start from the size of the parent process.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    memory = psutil.Process().memory_info()
    return getattr(memory, "peak_wset", memory.rss)


def in_fresh_process(job, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def peak_megabytes(job, path):
    return in_fresh_process(peak_after, job, path) / 1e6


def read_all(path):
    handle = openslide.OpenSlide(path)
    for window in Window.whole(handle.dimensions[::-1]).tiles(512):
        handle.read_region((window.left, window.top), 0, window.shape[::-1])


def command_time(*arguments):
    before = os.times()
    subprocess.run([sys.executable, "-m", "histolens", *arguments], check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def real_slide(folder):
    theirs, rows = cpu_time(read_all, REAL)[0], []
    saved = folder / "detector.json"
    for name, detector, options, most in (
        ("Built in", hl.Detector.builtin(), [], 1),
        ("Trained", hl.Detector.load(saved), ["--detector", saved], 3),
    ):
        times = {
            "Python": cpu_time(detector.detect, REAL)[0],
            "Command": command_time("detect", REAL, "--out", folder / name, *options),
        }
        for way, ours in times.items():
            target = f"at most {most}: {verdict(ours <= most * theirs)}"
            rows.append(
                [name, way, duration(ours), duration(theirs), f"{ours / theirs:.2f}", target]
            )
    header = ["Detector", "Through", "CPU time", "OpenSlide", "Ratio", "Target"]
    return table("Detection of a real slide", header, rows)


def waits(detector, reach, teaches):
    """The seconds until the view changes and until all is done, after Detect and a stroke."""
    # Here, so that the processes whose memory is measured do not import Qt.
    from qtpy.QtWidgets import QApplication

    from histolens.annotations import State
    from histolens.plugin.detection.detection_widget import DetectionWidget
    from histolens.plugin.labels.editor import LabelsEditor
    from tests.benchmarks.window import idle, real_window

    def until_shown(action):
        view = user.session.visible_window().at(32)
        changes.clear()
        start = time.perf_counter()
        action()
        before = editor.annotation.roi(view)
        while not (changes and (editor.annotation.roi(view) != before).any()):
            changes.clear()
            QApplication.processEvents()
            time.sleep(0.002)
        return time.perf_counter() - start, idle(0.2) - start

    def paint(state, column):
        stroke = Window(TUMOUR[0], column, TUMOUR[0] + 16, column + 200).at(4)
        editor.mark(stroke, np.ones(stroke.shape, bool), state)

    with real_window() as (user, _):
        widget, editor, changes = user.dock(DetectionWidget), LabelsEditor.of(user.session), []
        if detector:
            user.session.detector.use(hl.Detector.load(detector))
        user.session.open(REAL, temporary=True)
        idle(0.2)
        if reach:
            user.session.go_to(Window(*TUMOUR, *TUMOUR).padded(reach), fill=1)
            idle(0.2)
        editor.changed.connect(lambda: changes.append(True))
        times = [until_shown(lambda: user.click(widget, "Detect ROIs", wait=False))]
        if teaches:
            paint(State.NOT_ROI, TUMOUR[1])
            idle(0.2)
            times.append(until_shown(lambda: paint(State.ROI, TUMOUR[1] + 2000)))
        return times


def in_the_window(folder):
    rows = []
    for name, detector in ("Built in", None), ("Trained", folder / "detector.json"):
        for zoom, reach in ZOOMS.items():
            times = in_fresh_process(waits, detector, reach, zoom == "Low power")
            actions = "Detect ROIs", "The first stroke that teaches all of it"
            for action, (shown, done) in zip(actions, times, strict=False):
                target = f"1 s: {verdict(shown <= 1)}" if action == actions[0] else ""
                rows.append([name, zoom, action, duration(shown), duration(done), target])
    header = ["Detector", "View", "Action", "Shows", "Done everywhere", "Target"]
    return table("The real slide in the window", header, rows)


def speed(folder, path):
    huge = large_slide(folder / "huge.tif", 100_000)
    view, field = Window(50_000, 50_000, 51_080, 51_920), real_fields()[0]
    hl.write_image(folder / "field.png", field)
    comparisons = [
        (
            f"Normalize and export {SIDE:,}² pixels",
            "OpenSlide decode, tifffile encode",
            lambda: export(path),
            lambda: recode(path),
            1.5,
        ),
        (
            "Open a 100,000² slide and read 1920 × 1080",
            "OpenSlide",
            lambda: hl.open_image(huge).read(view),
            lambda: openslide_tile(openslide.OpenSlide(huge), view),
            None,
        ),
        (
            "Read a PNG field",
            "OpenCV",
            lambda: hl.open_image(folder / "field.png").read(),
            lambda: cv2.imread(str(folder / "field.png")),
            None,
        ),
        (
            "Write a PNG field",
            "OpenCV",
            lambda: hl.write_image(folder / "ours.png", field, durable=False),
            lambda: cv2.imwrite(str(folder / "theirs.png"), field),
            None,
        ),
    ]
    rows = []
    for name, baseline, ours, theirs, target in comparisons:
        our_time, their_time = median_times(ours, theirs, repeats=3 if target else 9)
        ratio = our_time / their_time
        judged = f"at most {target}: {verdict(ratio <= target)}" if target else "none"
        rows.append(
            [name, duration(our_time), baseline, duration(their_time), f"{ratio:.2f}", judged]
        )
    return table("Speed", ["Job", "HistoLens", "Baseline", "Its time", "Ratio", "Target"], rows)


def memory(folder, path):
    larger = large_slide(folder / "larger.tif", TEN_TIMES, tissue=0.15)
    rows = []
    jobs = {
        "Normalize and export": export,
        "`standard` detection, built in": detect,
        "`standard` detection, trained": detect_trained,
    }
    for name, job in jobs.items():
        small, large = (peak_megabytes(job, slide) for slide in (path, larger))
        met = max(small, large) < 1000 and large < 1.2 * small
        rows.append([name, f"{small:.0f} MB", f"{large:.0f} MB", verdict(met)])
    header = ["Job", f"{SIDE:,}²", f"{TEN_TIMES:,}²", "Under 1 GB, and within 20% at 10× the area"]
    return table("Peak memory", header, rows)


def in_tiles(slide, operation):
    rows = [[] for _ in range(0, slide.shape[0], 700)]
    for tile in slide.window().tiles(700):
        rows[tile.top // 700].append(slide.apply(operation, tile))
    return np.vstack([np.hstack(row) for row in rows])


def seams(folder, trained):
    slide = hl.open_image(large_slide(folder / "small.tif", (3000, 4000), tissue=0.7))
    model, normalize = hl.fit_stains(slide), normalization(slide)
    hl.write_image(folder / "exported.tif", slide, normalize)
    results = {
        "Normalized, exported and read back": (
            normalize,
            hl.open_image(folder / "exported.tif").read(),
        ),
        "Haematoxylin picture": (picture := model.stain_picture(0), in_tiles(slide, picture)),
        "Stain layers": (display := model.display(), in_tiles(slide, display)),
    }
    rows = []
    for name, (operation, tiled) in results.items():
        worst = np.abs(tiled.astype(np.int16) - operation.function(slide.read(), 1.0)).max()
        rows.append([name, f"largest difference {worst}", f"one grey level: {verdict(worst <= 1)}"])
    for name, detector in [("built-in", hl.Detector.builtin()), ("trained", trained)]:
        with mock.patch.object(tiling, "TILE", max(slide.shape)):
            whole = detector.detect(slide).mask
        with mock.patch.multiple(tiling, TILE=256, MAX_WHOLE_CELLS=0):
            agreement = (detector.detect(slide).mask == whole).mean()
        measured = f"{agreement:.3%} agree; {whole.mean():.0%} is ROI"
        rows.append([f"Mask, {name} detector", measured, f"99.9%: {verdict(agreement >= 0.999)}"])
    return table("Tiled against whole", ["Result", "Measured", "Target"], rows)


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = large_slide(folder / "slide.tif", SIDE)
        trained = trained_detector()
        trained.save(folder / "detector.json")
        yield real_slide(folder)
        yield in_the_window(folder)
        yield speed(folder, path)
        yield memory(folder, path)
        yield seams(folder, trained)
