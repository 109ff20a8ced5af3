"""Projects and autosave.

The images are synthetic. A project is opened in a viewer without a window, with its list, until its
first image shows. Stepping uses the Next button's code on 1280×1024 JPEG fields and paints a stroke
on each. The autosave delay runs from the end of a stroke to the report that it is on disk. The
slide is 100,000 pixels a side, with labels at an eighth of that and a proposal over all of it.
The table of results is reopened in a new panel, on small fields that each have a stored proposal.
"""

import gc
import os
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from histolens.annotations import Project, State, detect_on_all, measure_project
from histolens.annotations.labels.proposal import ProposedPart
from histolens.annotations.project.autosave import Autosaver
from histolens.annotations.project.document import Document
from histolens.slides import Window, open_image
from histolens.slides.phantom import he_phantom
from tests.benchmarks.harness import duration, table, verdict

LISTED, STEPPED, MEASURED = 5000, 200, 500


def project_of(folder, count, shape):
    (folder / "fields").mkdir(parents=True)
    image = he_phantom(shape).image[..., ::-1]
    for number in range(count):
        numbered = cv2.putText(image.copy(), str(number), (0, 40), 0, 0.7, (90, 20, 60), 2)
        cv2.imwrite(str(folder / "fields" / f"{number:04}.jpg"), numbered)
    project = Project.create(folder / "project")
    project.add([folder / "fields"])
    assert len(project.entries) == count
    return project


def seconds_until(condition):
    from qtpy.QtWidgets import QApplication

    start = time.perf_counter()
    while not condition():
        QApplication.processEvents()
        time.sleep(0.001)
    return time.perf_counter() - start


def blobs(shape):
    noise = np.random.default_rng(0).random((shape[0] // 60, shape[1] // 60), np.float32)
    return cv2.resize((noise * 255).astype(np.uint8), shape[::-1]) > 150


def slide_autosave_delays(folder):
    slide = open_image(np.broadcast_to(np.uint8(220), (100_000, 100_000, 3)))
    slide.path = folder / "scan.svs"
    slide.path.write_text("stands in for the file")
    document, saver = Document(slide, Project.create(folder / "slide"), 8), Autosaver(lambda *_: 0)
    labels = document.annotation
    labels.propose(ProposedPart(window=labels.window, labels=blobs(labels.window.shape)))
    document.join_project()
    for row in range(10):
        labels.mark(Window(row, 0, row + 1, 99, 8), np.ones((1, 99), bool), State.ROI)
        start = time.perf_counter()
        saver.request(document)
        saver.flush()
        assert document.is_saved
        yield time.perf_counter() - start


def results_reopening(folder, session):
    """Seconds from opening the project to a full table, once every image has been measured."""
    from histolens.plugin.detection.results.results_panel import ResultsPanel

    project = project_of(folder, MEASURED, (64, 80))
    project.update({e.id: {"group": f"P{n // 5}"} for n, e in enumerate(project.entries)})
    detect_on_all(project)
    measure_project(project)
    start = time.perf_counter()
    session.project.value = Project.open(project.folder)
    panel = ResultsPanel(session)
    panel.show()
    seconds_until(lambda: panel.table.model().rowCount() == MEASURED // 5)
    assert len(panel.results.measured) == MEASURED
    return time.perf_counter() - start


def measure(folder):
    from napari.components import ViewerModel

    from histolens.plugin.detection.project.project_panel import ProjectPanel
    from histolens.plugin.labels.editor import LabelsEditor
    from histolens.plugin.labels.navigator import Navigator
    from histolens.plugin.session import Session
    from tests.plugin.driving import settle

    stepped = project_of(folder / "stepped", STEPPED + 20, (1024, 1280))
    listed = project_of(folder / "listed", LISTED, (64, 80))
    viewer = ViewerModel()
    session = Session.of(viewer)
    panel, editor, navigator = (
        ProjectPanel(session),
        LabelsEditor.of(session),
        Navigator.of(session),
    )
    panel.show()

    session.project.value = stepped
    steps, delays, memory, layers = [], [], [], set()
    for entry in stepped.entries:
        navigator.step(1)
        steps.append(seconds_until(lambda e=entry: session.slide and session.slide.name == e.name))
        editor.show().paint((500, 500), 1)
        delays.append(seconds_until(lambda: editor.document.is_saved))
        settle()
        layers.add(len(viewer.layers))
        if len(steps) in (20, STEPPED + 20):
            gc.collect()
            memory.append(psutil.Process().memory_info().rss / 1e6)

    navigator.open_project(listed.folder, Project.open)
    opening = seconds_until(lambda: session.slide and session.slide.shape == (64, 80))
    assert panel.list.model().rowCount() == LISTED
    settle()

    reopening = results_reopening(folder / "measured", session)
    settle()

    def within(seconds, limit):
        return duration(seconds), f"{limit} s", verdict(seconds <= limit)

    before, after = memory
    return [
        (f"Open a project of {LISTED:,} images", *within(opening, 1)),
        (f"Reopen the results of {MEASURED} images", *within(reopening, 1)),
        ("Next image, median", duration(statistics.median(steps)), "", ""),
        (
            f"Memory before and after {STEPPED} images",
            f"{before:.0f} MB, {after:.0f} MB",
            "flat (within 10%)",
            verdict(after <= 1.1 * before),
        ),
        ("Layers while stepping", ", ".join(map(str, layers)), "flat", verdict(len(layers) == 1)),
        ("Autosave delay on a field, worst", *within(max(delays), 2)),
        ("Autosave delay on a slide, worst", *within(max(slide_autosave_delays(folder)), 2)),
    ]


def run():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from qtpy.QtWidgets import QApplication

    application = QApplication([])
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HISTOLENS_HOME"] = str(Path(folder) / "home")
        rows = measure(Path(folder))
    application.quit()
    yield table("Results", ("Measure", "Result", "Target", ""), rows)
