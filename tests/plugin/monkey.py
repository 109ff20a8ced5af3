"""A user who does anything that the window offers, and rarely waits for it."""

import random
import shutil
from collections import Counter

import numpy as np
from qtpy.QtCore import QEvent, QPointF
from qtpy.QtGui import QColor, QDesktopServices
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QColorDialog,
    QComboBox,
    QDialog,
    QFileDialog,
    QHeaderView,
    QInputDialog,
    QMenu,
    QMessageBox,
    QSlider,
    QTabBar,
)

import histolens as hl
from histolens.annotations import Project, State
from histolens.annotations.counts.cell_work import CellWork
from histolens.annotations.labels.states import BY_HAND
from histolens.annotations.measure.ruler_files import sync_rulers
from histolens.annotations.project.document import Document
from histolens.annotations.readers.roster import change_reader
from histolens.annotations.rulers import Rulers
from histolens.desktop import launchers
from histolens.plugin.controls.pick_button import PickButton
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.launch import PLUGIN, WIDGETS, dock_widgets
from histolens.plugin.start.ways_back import add_start_page
from histolens.slides.phantom import he_phantom
from tests.annotations.readers.readings import two_readers
from tests.benchmarks.large_slides import large_slide
from tests.cells.immunostain import immunostain
from tests.plugin.driving import drag

NAMES = ["0.5", "0.5", "Tumor", "Necrosis", "Fat", "<b>R&D", "Not ROI", ""]
ROIS, CELLS = "ROI detection", "Cells"


class Monkey:
    def __init__(self, user, folder, seed):
        self.user, self.viewer, self.session = user, user.viewer, user.session
        self.random, self.tried = random.Random(seed), Counter()
        self.write_files(folder)
        self.widgets = dock_widgets(self.viewer)
        self.front = WIDGETS[0]
        self.editor, self.desk = LabelsEditor.of(self.session), desk_of(self.session)
        self.page = add_start_page(self.widgets[ROIS])
        self.answer_dialogs()

    def write_files(self, folder):
        study, second = two_readers(folder)
        change_reader(study, second.reader_id, is_blind=False)
        hl.write_image(ki67 := folder / "ki67.tif", immunostain().slide)
        study.add([ki67])
        hl.write_image(loose := folder / "loose.png", he_phantom((240, 260), 5).image)
        tissue = [he_phantom((256, 256), 6).image]
        slide = large_slide(folder / "slide.tif", (8192, 8448), tissue, tissue=0.01)
        self.study = study.folder
        self.images = [*sorted((folder / "fields").iterdir()), ki67, loose, slide]
        (folder / "broken.png").write_bytes(b"not a picture")
        self.folders = [folder / name for name in ("one", "two")]
        for path in self.folders:
            path.mkdir()
        self.saved = [folder / name for name in ("saved", "saved.json", "saved.geojson")]
        self.files = [*self.images, folder / "broken.png", *self.saved[1:]]

    def answer_dialogs(self):
        def one_of(paths):
            return str(self.random.choice([*paths, ""]))

        folders = [*self.folders, self.study, self.study]
        for owner, name, answer in [
            (QFileDialog, "getOpenFileName", lambda: (one_of(self.files), "")),
            (QFileDialog, "getOpenFileNames", lambda: (self.random.sample(self.images, 2), "")),
            (QFileDialog, "getSaveFileName", lambda: (one_of(self.saved), "")),
            (QFileDialog, "getExistingDirectory", lambda: one_of(folders)),
            (QInputDialog, "getText", lambda: (self.random.choice(NAMES), True)),
            (QColorDialog, "getColor", lambda: QColor(self.random.choice(["red", ""]))),
            (QMessageBox, "question", lambda: QMessageBox.StandardButton.Yes),
            (QMessageBox, "warning", lambda: QMessageBox.StandardButton.Discard),
            (QDialog, "exec", lambda: 0),
            (QDesktopServices, "openUrl", lambda: True),
            (launchers, "add_launcher", lambda: "Added."),
        ]:
            self.user.monkeypatch.setattr(owner, name, lambda *_, answer=answer, **__: answer())
        self.user.monkeypatch.setattr(
            QInputDialog, "getItem", lambda *asked, **_: (self.random.choice(asked[3]), True)
        )

    def pick(self, choices, name):
        """Mostly one that has not been tried, so that few steps reach many controls."""
        if not choices:
            return None
        weights = [0.1 ** self.tried[name(each)] for each in choices]
        chosen = self.random.choices(choices, weights)[0]
        self.tried[name(chosen)] += 1
        print(f"“{name(chosen)}”", end=" ")
        return chosen

    def control(self, kind, owner=None):
        found = (owner or self.widgets[self.front]).findChildren(kind)
        usable = [control for control in found if control.isVisible() and control.isEnabled()]
        return self.pick(usable, lambda c: c.text() if hasattr(c, "text") else c.accessibleName())

    def bring_to_front(self, name):
        self.front = name
        self.widgets[name].parent().raise_()
        QApplication.processEvents()
        return self.widgets[name]

    def click(self, owner=None):
        control = self.control(QAbstractButton, owner)
        menu = control.menu() if hasattr(control, "menu") else None
        if isinstance(menu, QMenu):
            self.choose_a_line(menu)
        elif control:
            self.user.click(control, wait=False)

    def click_on_the_view_bar(self):
        """With Ruler, Compare and Start."""
        self.click(self.desk.bar)

    def use_the_start_page(self):
        if self.page.isHidden():
            self.page.present()
        self.user.settle()
        self.click(self.page)

    def choose_a_line(self, menu):
        menu.aboutToShow.emit()
        if line := self.pick(menu.actions(), lambda line: line.text().split()[0]):
            line.trigger()

    def click_a_row(self):
        if isinstance(view := self.control(QAbstractItemView), QHeaderView):
            self.drag_across(view.viewport(), 1)
        elif view and (rows := view.model().rowCount()):
            row = view.model().index(self.random.randrange(rows), 0)
            drag(view.viewport(), [view.visualRect(row).center()])

    def change_classes(self):
        self.choose_a_line(self.widgets[ROIS].detecting.tools.class_menu.menu())

    def change_reader(self):
        if not (bar := self.widgets[ROIS].reader_bar).isHidden():
            bar.choice.activated.emit(self.random.randrange(bar.choice.count()))

    def press_a_key(self, keys="0123=-mxngrshdwtpeaf,."):
        QTest.keyClick(self.user.canvas, self.random.choice(keys))

    def drag_across(self, widget, points=3):
        size = widget.width(), widget.height()
        spots = [np.multiply(size, self.random.uniform(0.1, 0.9)) for _ in range(points)]
        drag(widget, [QPointF(*spot) for spot in spots])

    def slide(self):
        if slider := self.control(QSlider):
            self.drag_across(slider)

    def drag_the_line_or_the_map(self):
        for part in (self.desk.swipe, self.desk.overview):
            if part.isVisible():
                self.drag_across(part)

    def choose(self):
        # Deep features would download a model.
        if (box := self.control(QComboBox)) and box.count():
            index = self.random.randrange(box.count())
            if "deep" not in box.itemText(index).lower():
                box.setCurrentIndex(index)
                box.activated.emit(index)

    def change_tab(self):
        self.bring_to_front(self.random.choices(WIDGETS, (2, 1, 9, 3, 1))[0])
        if tabs := self.control(QTabBar):
            shown = [at for at in range(tabs.count()) if tabs.isTabVisible(at)]
            tabs.setCurrentIndex(self.pick(shown, tabs.tabText))

    def stroke(self):
        self.drag_across(self.user.canvas, self.random.choice((1, 3)))

    def click_with_a_tool(self):
        """On a region, a dispute, a cell or a stain."""
        if tool := self.control(PickButton):
            tool.setChecked(True)
            self.drag_across(self.user.canvas, 1)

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
        self.session.open(self.random.choice(self.images), temporary=self.random.random() < 0.7)

    def open_study(self):
        Navigator.of(self.session).open_project(self.study, Project.open)

    def repair_a_conflict(self):
        """A synchronised folder leaves a copy of the labels, which another program has changed."""
        if (project := self.session.project.value) and project.entries:
            self.user.settle()
            self.editor.flush()
            path = project.labels_path(self.random.choice(project.entries).id)
            if path.exists():
                shutil.move(path, path.with_stem(f"{path.stem} (1)"))
                widget = self.bring_to_front(ROIS)
                widget.repairs.check_all()
                self.user.settle()
                self.click(widget.repairs)

    def reopen_widget(self):
        widget, window = self.widgets[self.front], self.viewer.window
        window.remove_dock_widget(widget)
        widget.deleteLater()
        self.widgets[self.front] = window.add_plugin_dock_widget(PLUGIN, self.front, tabify=True)[1]

    def look_at_an_image(self, widget):
        """Wait for one, with all of it in view. Returns a pixel, and the image's document."""
        self.user.settle()
        while self.session.slide is None or not self.session.slide.is_field:
            self.session.open(self.random.choice(self.images[:-1]), temporary=True)
            self.user.settle()
        self.page.hide()
        self.bring_to_front(widget)
        self.session.go_to(self.session.slide.window(), fill=0.8)
        self.editor.flush()
        self.user.settle()
        pixel = [self.random.randrange(size // 4, size // 2) for size in self.session.slide.shape]
        return pixel, self.editor.document

    def hurry_on(self):
        """Do things that take no edit back, and then wait for all to be saved."""
        moves = [self.open_image, self.change_reader, self.change_tab, self.meddle_with_a_layer]
        moves += [self.reopen_widget, self.slide, lambda: self.press_a_key("nd")]
        if self.session.project.value:
            moves += [self.change_classes, lambda: self.press_a_key("g")]
        for move in self.random.sample(moves, 3):
            self.do(move)
        self.user.settle()
        self.editor.flush()

    def keep_a_stroke(self):
        self.widgets[ROIS].tabs.setCurrentIndex(0)
        pixel, document = self.look_at_an_image(ROIS)
        self.user.click(self.widgets[ROIS].detecting.tools.tools["Not ROI"])
        self.user.stroke(pixel, wait=False)
        assert document.annotation.provenance(*pixel)[0] == State.NOT_ROI
        self.hurry_on()
        (saved := Document(document.slide, document.project)).sync()
        assert document.problem or saved.annotation.provenance(*pixel)[0] in BY_HAND

    def keep_a_cell(self):
        pixel, document = self.look_at_an_image(CELLS)
        widget = self.widgets[CELLS]
        if widget.counter.cells is None:
            widget.region.setCurrentIndex(0)
            self.user.click(widget.count_button)
        work, cells = widget.counter.work, widget.counter.cells
        before = work.decided.edits
        if len(cells):
            pixel = cells.centres[np.hypot(*(cells.centres - pixel).T).argmin()]
        widget.tools["Remove" if len(cells) else "Add"].setChecked(True)
        self.user.stroke(pixel, wait=False)
        [added] = set(work.decided.edits) - set(before)
        self.hurry_on()
        (saved := CellWork(work.slide, work.content, document.project)).sync()
        assert added in saved.decided.edits

    def keep_a_ruler(self):
        (row, column), document = self.look_at_an_image(self.front)
        self.session.stop_picking()
        self.user.click(self.desk.ruler_button)
        before = self.desk.ruler.lines
        self.user.stroke((row, column), (row + 20, column + 60), wait=False)
        [drawn] = set(self.desk.ruler.lines) - set(before)
        self.hurry_on()
        assert drawn in sync_rulers(Rulers(), document.identify(), document.project).lines

    def step(self):
        weights = {
            self.click: 40,
            self.click_on_the_view_bar: 5,
            self.use_the_start_page: 30 if self.page.isVisible() else 2,
            self.click_a_row: 4,
            self.click_with_a_tool: 5,
            self.slide: 5,
            self.drag_the_line_or_the_map: 2,
            self.choose: 6,
            self.change_tab: 14,
            self.stroke: 8,
            self.change_classes: 5,
            self.press_a_key: 6,
            self.change_reader: 4,
            self.meddle_with_a_layer: 5,
            self.open_image: 2 if self.session.slide else 40,
            self.open_study: 1,
            self.repair_a_conflict: 1,
            self.reopen_widget: 2,
            self.user.settle: 8,
        }
        self.do(self.random.choices(list(weights), list(weights.values()))[0])

    def do(self, move):
        print("\n", move.__name__, end=" ")  # pytest shows this after a failure.
        move()
        QApplication.processEvents()
        # Only a running event loop does this by itself.
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        for window in QApplication.topLevelWidgets():
            if isinstance(window, QDialog) and window.isVisible() and window.isModal():
                window.reject()
