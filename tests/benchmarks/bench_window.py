"""The widgets in a real window.

The window is 1366×768 under Xvfb, where OpenGL runs in software on the same cores, so painting is
far slower than on a desktop. Fields are mosaics of lung images, and the slide is a 100,000²
pyramid of real tiles. Times are medians.

- **Computed** is the refit and the new pixels of every layer in view.
- **In the layer** runs from the slider's move until the layers hold the result, less painting.
- **Longest hold** is the gap in a 1 ms timer on the GUI thread, less painting, that most exceeds
  napari's time. The actions run in this order in a new process, so each is a first use, imports
  included. The project has two readers and two classes, and its slide is a real one.
- **napari adding a layer** is the time in napari's own handlers for a layer that was added during
  that hold: the same layer, in the same window. Building the layer is not counted in it.
"""

import compileall
import multiprocessing
import statistics
import time
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QApplication

import histolens as hl
from tests.benchmarks.first_use import ROIS, STAINS, Day, field, write_inputs
from tests.benchmarks.harness import duration, median_times, table, verdict
from tests.benchmarks.window import Heartbeat, idle, real_window

LONGEST_HOLD = 0.1
SHAPES = [(256, 256), (1024, 1280), (1279, 1021), (4096, 4096)]


def run():
    # As pip does when it installs.
    compileall.compile_dir(Path(hl.__file__).parent, quiet=1)
    with real_window() as (user, folder):
        with multiprocessing.get_context("spawn").Pool(1) as elsewhere:
            alone = elsewhere.apply(largest_widget_first)
            elsewhere.apply(write_inputs, [folder])
        heart, day, slide = Heartbeat(user), Day(user, folder), folder / "slide.tif"
        yield first_use([*watched(heart, day.actions()), alone])
        user.session.project.value = None
        user.viewer.layers.clear()
        idle(0.3)
        yield sliders(user, heart, day.widgets[STAINS], slide)
        yield on_a_slide(user, heart, day.widgets[STAINS], slide)


def watched(heart, actions):
    return [(name, heart.watch(action)[0], heart.gaps[:]) for name, action in actions]


def largest_widget_first():
    with real_window() as (user, folder):
        name, action = Day(user, folder).dock(ROIS)
        idle(0.3)
        return watched(Heartbeat(user), [(f"In a new napari: {name}", action)])[0]


def first_use(actions):
    rows = []
    for name, taken, gaps in actions:
        hold, added = max(gaps, key=lambda gap: gap[0] - gap[1])
        napari = duration(added) if added else ""
        met = verdict(hold - added <= LONGEST_HOLD)
        rows.append([name, duration(taken), duration(hold), napari, met])
    header = ["Action", "Until done", "Longest hold", "napari adding a layer", "100 ms beyond that"]
    return table("First use", header, rows)


def sliders(user, heart, separation, slide):
    from skimage.color import rgb2hed

    from histolens.plugin.display.rendering import Rendering

    reference = field((1024, 1280))
    session, rows = user.session, []
    separation.parent().raise_()
    for image in [*map(field, SHAPES), slide]:
        session.layers.show_only()
        session.open(image, temporary=True)
        idle(0.2)
        if not session.slide.is_field:
            session.go_to(hl.Window(50_000, 50_000, 51_000, 51_000), fill=1)
        separation.separate()
        idle(0.3)
        layer = user.viewer.layers["Hematoxylin"]
        view = session.visible_window().at(2 ** int(layer.data_level))

        def compute(view=view):
            model = session.stains.evidence.fit(session.stains.settings.changed(beta=30))
            Rendering(session.display_slide, model.display(), print).prepare(view)

        computed, peer = median_times(compute, lambda: rgb2hed(reference), repeats=15)
        shown = time_to_layer(heart, separation.sliders.alpha[0], layer)
        size = "{1:,}×{0:,}".format(*session.slide.shape)
        met = verdict(max(computed, shown) <= peer)
        rows.append([f"α, {size}", duration(computed), duration(shown), duration(peer), met])
    header = ["Slider", "Computed", "In the layer", "`rgb2hed`, 1280×1024", "No slower"]
    return table("Sliders", header, rows)


def time_to_layer(heart, control, layer):
    arrivals, times = [], []

    def note():
        arrivals.append(time.perf_counter() - heart.painting)

    layer.events.set_data.connect(note)
    for step in range(15):
        idle(0.05)
        arrivals.clear()
        start = time.perf_counter() - heart.painting
        # Painting the slider itself would compete with the work for these two cores.
        control.window().setUpdatesEnabled(False)
        control.slider.setValue(350 + 20 * step)
        while not arrivals:
            QApplication.processEvents()
            time.sleep(0.0002)
        control.window().setUpdatesEnabled(True)
        times.append(arrivals[0] - start)
    layer.events.set_data.disconnect(note)
    return statistics.median(times)


def on_a_slide(user, heart, separation, slide):
    session, camera = user.session, user.viewer.scene.camera
    opening, panning = {False: [], True: []}, {False: [], True: []}
    for turn in range(6):
        separated = bool(turn % 2)
        user.viewer.layers.clear()
        session.layers.show_only()
        idle(0.3)

        def show(separated=separated):
            session.open(slide, temporary=True)
            if separated:
                separation.separate()

        opening[separated].append(heart.watch(show)[0])
        assert ("Hematoxylin" in user.viewer.layers) == separated
        top = 40_000 + 3000 * turn
        session.go_to(hl.Window(top, 40_000, top + 1000, 41_000), fill=1)
        idle(0.3)
        start = time.thread_time()
        for _ in range(40):
            camera.center = np.add(camera.center, (0, 0, 80 / camera.zoom))
            QApplication.processEvents()
            time.sleep(0.01)
        panning[separated].append((time.thread_time() - start) / 40)
    rows = []
    for name, times, target in (
        ("Open, fit and show", opening, 3),
        ("GUI thread for each step of a pan", panning, 1.5),
    ):
        plain, stained = (statistics.median(times[key]) for key in (False, True))
        outcome = f"at most {target}x: {verdict(stained <= target * plain)}"
        rows.append([name, duration(plain), duration(stained), f"{stained / plain:.2f}x", outcome])
    return table("A 100,000² slide", ["Measure", "RGB alone", "H and E", "Ratio", "Target"], rows)
