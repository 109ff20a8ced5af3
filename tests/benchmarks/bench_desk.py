"""What the outlines and the tools on the canvas add to a pan.

The breast slide is at 10× on its first ROI, in a window of 1366×768 under Xvfb. OpenGL runs in
software there, so all threads together include what a graphics card would do. Times are the
median processor time of one step.
"""

import time

import numpy as np
from qtpy.QtWidgets import QApplication

from histolens.plugin.desk.own_window import arrange_window
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.launch import dock_widgets
from tests.benchmarks.harness import duration, table
from tests.benchmarks.window import real_window
from tests.data import DATA


def pan(user):
    camera, times = user.viewer.scene.camera, []
    user.settle()
    for step in range(40):
        start = time.thread_time(), time.process_time()
        camera.center = np.add(camera.center, (0, 0, (8 if step % 8 < 4 else -8) / camera.zoom))
        QApplication.processEvents()
        QApplication.processEvents()
        times.append(np.subtract((time.thread_time(), time.process_time()), start))
    return [duration(each) for each in np.median(times, axis=0)]


def run():
    with real_window() as (user, _):
        widgets = dock_widgets(user.viewer, "ROI detection")
        arrange_window(list(widgets.values()))
        detection, bar = widgets["ROI detection"], desk_of(user.session).bar
        user.open(DATA / "slides" / "breast-lobular-carcinoma.tiff")
        user.click(detection, "Detect ROIs")
        user.click(detection, "Next ROI")
        for name in ("10×", "Outlines", "Overview"):
            user.click(bar, name)
        rows = [["The image alone", *pan(user)]]
        ours = user.session.layers.get("labels")
        placed = {name: getattr(ours, name) for name in ("scale", "translate", "units")}
        plain = user.viewer.add_labels(ours.data.copy(), **placed)
        rows.append(["For comparison, with napari's filled labels", *pan(user)])
        plain.visible = False
        for name, button in {
            "With outlines and a highlighted ROI": "Outlines",
            "And the overview": "Overview",
            "And Compare": "Compare",
        }.items():
            user.click(bar, button)
            rows.append([name, *pan(user)])
        yield table("One step of a pan", ["On show", "GUI thread", "All threads"], rows)
