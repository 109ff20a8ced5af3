"""Random use of every widget at once raises nothing and leaves no thread behind."""

import os
import random
import threading

import numpy as np
import pytest
from qtpy.QtCore import QPointF
from qtpy.QtGui import QColor, QDesktopServices
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QAbstractButton,
    QApplication,
    QColorDialog,
    QComboBox,
    QDialog,
    QFileDialog,
    QInputDialog,
    QMenu,
    QMessageBox,
    QSlider,
    QTabBar,
)

import histolens as hl
from histolens.annotations import add_reader
from histolens.plugin.detection.detect.class_menu import ClassMenu
from histolens.plugin.launch import PLUGIN, WIDGETS, dock_widgets
from histolens.slides.phantom import he_phantom
from tests.plugin.driving import drag
from tests.plugin.test_package import MANIFEST

SEEDS = [int(seed) for seed in os.environ.get("HISTOLENS_STRESS_SEEDS", "0").split()]
STEPS = 200
NAMES = ["0.5", "0.5", "Tumor", "Stroma", "<b>R&D", "Not ROI", ""]


class Monkey:
    def __init__(self, user, folder, seed):
        self.user, self.viewer, self.random = user, user.viewer, random.Random(seed)
        self.images = [folder / f"field {number}.png" for number in range(3)]
        for number, path in enumerate(self.images):
            hl.write_image(path, he_phantom((200 + 40 * number, 260), number).image)
        (folder / "broken.png").write_bytes(b"not a picture")
        self.folders = [folder / name for name in ("one", "two")]
        for path in self.folders:
            path.mkdir()
        self.files = [*self.images, *self.images, folder / "broken.png", folder / "saved.json"]
        self.saved = [folder / name for name in ("saved", "saved.json", "saved.geojson")]
        self.widgets = dock_widgets(self.viewer)
        self.front = WIDGETS[0]
        self.answer_dialogs()

    def answer_dialogs(self):
        def one_of(paths):
            return str(self.random.choice([*paths, ""]))

        for owner, name, answer in [
            (QFileDialog, "getOpenFileName", lambda: (one_of(self.files), "")),
            (QFileDialog, "getOpenFileNames", lambda: (self.random.sample(self.images, 2), "")),
            (QFileDialog, "getSaveFileName", lambda: (one_of(self.saved), "")),
            (QFileDialog, "getExistingDirectory", lambda: one_of(self.folders)),
            (QInputDialog, "getText", lambda: (self.random.choice(NAMES), True)),
            (QColorDialog, "getColor", lambda: QColor(self.random.choice(["red", ""]))),
            (QInputDialog, "getItem", lambda: ("Consensus", True)),
            (QMessageBox, "question", lambda: QMessageBox.StandardButton.Yes),
            (QMessageBox, "warning", lambda: QMessageBox.StandardButton.Discard),
            (QDialog, "exec", lambda: 0),
            (QDesktopServices, "openUrl", lambda: True),
        ]:
            self.user.monkeypatch.setattr(owner, name, lambda *_, answer=answer, **__: answer())

    def control(self, kind):
        found = self.widgets[self.front].findChildren(kind)
        usable = [control for control in found if control.isVisible() and control.isEnabled()]
        return self.random.choice(usable) if usable else None

    def click(self):
        control = self.control(QAbstractButton)
        menu = control.menu() if hasattr(control, "menu") else None
        if isinstance(menu, QMenu):
            self.choose_a_line(menu)
        elif control:
            self.user.click(control, wait=False)

    def choose_a_line(self, menu):
        menu.aboutToShow.emit()
        if menu.actions():
            self.random.choice(menu.actions()).trigger()

    def change_classes(self):
        menu = self.widgets["ROI detection"].findChild(ClassMenu).menu()
        self.choose_a_line(menu)

    def change_reader(self):
        widget, project = self.widgets["ROI detection"], self.user.session.project.value
        if project is not None and not project.readers:
            add_reader(project, "Reader B", first_reader="Reader A")
        elif project is not None and (box := widget.reader_bar.choice).count():
            box.activated.emit(self.random.randrange(box.count()))

    def press_a_key(self):
        QTest.keyClick(self.user.canvas, self.random.choice("0123=-mxngrshdwtpe,."))

    def slide(self):
        if slider := self.control(QSlider):
            xs = [self.random.uniform(0, slider.width()) for _ in range(3)]
            drag(slider, [QPointF(x, slider.height() / 2) for x in xs])

    def choose(self):
        # Deep features would download a model.
        if (box := self.control(QComboBox)) and box.count():
            index = self.random.randrange(box.count())
            if "deep" not in box.itemText(index).lower():
                box.setCurrentIndex(index)
                box.activated.emit(index)

    def change_tab(self):
        self.front = self.random.choices(WIDGETS, (2, 1, 5, 3, 1))[0]
        self.widgets[self.front].parent().raise_()
        if tabs := self.control(QTabBar):
            tabs.setCurrentIndex(self.random.randrange(tabs.count()))

    def stroke(self):
        canvas = self.user.canvas
        spots = [
            np.multiply((canvas.width(), canvas.height()), self.random.random()) for _ in "abc"
        ]
        drag(canvas, [QPointF(*spot) for spot in spots[: self.random.choice((1, 3))]])

    def meddle_with_a_layer(self):
        if self.viewer.layers:
            layer = self.random.choice(list(self.viewer.layers))
            self.random.choice(
                [
                    lambda: self.viewer.layers.remove(layer),
                    lambda: setattr(layer, "name", self.random.choice(["Eosin", "<i>", "ROIs"])),
                    lambda: setattr(layer, "visible", not layer.visible),
                    lambda: setattr(self.viewer.layers.selection, "active", layer),
                ]
            )()

    def open_image(self):
        self.user.session.open(
            self.random.choice(self.images), temporary=self.random.random() < 0.7
        )

    def reopen_widget(self):
        widget = self.widgets[self.front]
        self.viewer.window.remove_dock_widget(widget)
        widget.deleteLater()
        window = self.viewer.window
        self.widgets[self.front] = window.add_plugin_dock_widget(PLUGIN, self.front, tabify=True)[1]

    def step(self):
        weights = {
            self.click: 40,
            self.slide: 8,
            self.choose: 6,
            self.change_tab: 12,
            self.stroke: 12,
            self.change_classes: 6,
            self.press_a_key: 6,
            self.change_reader: 5,
            self.meddle_with_a_layer: 8,
            self.open_image: 2 if self.user.session.slide else 40,
            self.reopen_widget: 1,
            self.user.settle: 10,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()
        QApplication.processEvents()
        for window in QApplication.topLevelWidgets():
            if isinstance(window, QDialog) and window.isVisible() and window.isModal():
                window.reject()


def own_threads():
    """All but the idle array pool, which is shared by the whole process."""
    names = [thread.name for thread in threading.enumerate()]
    return [name for name in names if name.startswith("histolens") and "pool" not in name]


@pytest.mark.window
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_use(viewer, npe2pm, user, tmp_path, caplog, seed):
    npe2pm.register(MANIFEST)
    monkey = Monkey(user, tmp_path, seed)
    originals = [path.read_bytes() for path in monkey.images]
    for _ in range(STEPS):
        monkey.step()
    viewer.layers.clear()
    user.settle()
    user.qtbot.waitUntil(lambda: not own_threads(), timeout=20_000)
    assert [record.exc_text for record in caplog.records if record.exc_info] == []
    assert [path.read_bytes() for path in monkey.images] == originals
