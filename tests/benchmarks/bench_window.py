"""The widgets in a real window.

The window is 1366×768 under Xvfb, where OpenGL runs in software on the same cores, so painting is
far slower than on a desktop. Fields are mosaics of lung images, and the slide is a 100,000²
pyramid of real tiles. Times are medians.

- **Computed** is the refit and the new pixels of every layer in view.
- **In the layer** runs from the slider's move until the layers hold the result, less painting.
- **Longest hold** is the largest gap in a 1 ms timer on the GUI thread, less painting. The actions
  run in this order in a new process, so each is a first use, imports included.
"""

import statistics
import time

import numpy as np
from qtpy.QtWidgets import QApplication
from skimage.color import rgb2hed

import histolens as hl
from histolens.plugin.display.rendering import Rendering
from histolens.plugin.launch import PLUGIN, WIDGETS
from tests.benchmarks.harness import duration, median_times, table, verdict
from tests.benchmarks.large_slides import large_slide
from tests.benchmarks.window import Heartbeat, idle, real_window
from tests.data import DATA

LONGEST_HOLD = 0.05
SHAPES = [(256, 256), (1024, 1280), (1279, 1021), (4096, 4096)]


def field(shape):
    paths = sorted(DATA.glob("roi/wsss4luad/images/*"))
    image = hl.open_image(max(paths, key=lambda path: path.stat().st_size)).read()
    missing = [(0, max(0, want - have)) for want, have in zip(shape, image.shape, strict=False)]
    return np.pad(image, [*missing, (0, 0)], "symmetric")[: shape[0], : shape[1]].copy()


def run():
    with real_window() as (user, folder):
        hl.write_image(folder / "field.png", field((1024, 1280)))
        hl.write_image(folder / "next.png", field((1024, 1280))[::-1])
        slide = large_slide(folder / "slide.tif", 100_000)
        heart, widgets = Heartbeat(user), {}
        yield first_use(user, heart, widgets, folder, slide)
        yield sliders(user, heart, widgets, slide)
        yield on_a_slide(user, heart, widgets[WIDGETS[0]], slide)


def first_use(user, heart, widgets, folder, slide):
    def dock(name):
        widgets[name] = user.viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)[1]

    def click(widget, text):
        return lambda: user.click(widgets[WIDGETS[widget]], text, wait=False)

    def drag(slider):
        return lambda: user.drag_slider(slider(), 0.7, steps=20, wait=False)

    def stroke():
        user.stroke(*((500, 300 + 20 * step) for step in range(10)), wait=False)

    user.choose_in_dialog(DATA / "fields" / "he_vahadane_he.png")
    actions = {
        f"Open the {WIDGETS[0]} widget": lambda: dock(WIDGETS[0]),
        "Open a field": lambda: user.session.open(folder / "field.png", temporary=True),
        "Separate stains": click(0, "Separate stains"),
        "Drag α": drag(lambda: widgets[WIDGETS[0]].sliders.alpha[0]),
        "Switch to H": click(0, "H"),
        f"Open the {WIDGETS[1]} widget": lambda: dock(WIDGETS[1]),
        "Choose a reference": click(1, "From files…"),
        "Drag Strength": drag(lambda: widgets[WIDGETS[1]].strength),
        f"Open the {WIDGETS[2]} widget": lambda: dock(WIDGETS[2]),
        "Detect ROIs": click(2, "Detect ROIs"),
        "Drag Threshold": drag(lambda: widgets[WIDGETS[2]].detecting.sliders.settings["threshold"]),
        "Take the brush": click(2, "Not ROI"),
        "Paint a stroke, and learn from it": stroke,
        "Undo": click(2, "Undo"),
        "Open the next field": lambda: user.session.open(folder / "next.png", temporary=True),
        "Detect ROIs there": click(2, "Detect ROIs"),
        "Open the slide": lambda: user.session.open(slide, temporary=True),
        "For comparison, napari alone: add an 8×8 image": lambda: user.viewer.add_image(np.eye(8)),
        "For comparison, napari alone: remove it": user.viewer.layers.pop,
    }
    rows = []
    for name, action in actions.items():
        taken, hold = heart.watch(action)
        outcome = "" if "napari alone" in name else verdict(hold <= LONGEST_HOLD)
        rows.append([name, duration(taken), duration(hold), outcome])
    return table("First use", ["Action", "Until done", "Longest hold", "Hold under 50 ms"], rows)


def sliders(user, heart, widgets, slide):
    reference = field((1024, 1280))
    separation, session, rows = widgets[WIDGETS[0]], user.session, []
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
