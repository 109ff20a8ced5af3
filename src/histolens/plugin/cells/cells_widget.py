"""The Cells widget."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from napari.components import ViewerModel
from qtpy.QtWidgets import QLabel

import histolens.annotations
from histolens.annotations.labels.classes import name_of_total
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.wording import listed
from histolens.plugin.cells.cell_counter import CellCounter
from histolens.plugin.cells.cell_figures import CellFigures
from histolens.plugin.cells.cell_layer import CELLS, CellLayer
from histolens.plugin.cells.cell_transfer import CellTransfer
from histolens.plugin.cells.hot_spot_panel import DENSITY, HotSpotPanel
from histolens.plugin.cells.positivity_panel import PositivityPanel
from histolens.plugin.controls.basic import (
    button,
    column,
    combo_box,
    fold,
    heading,
    row,
    set_available,
    set_tip,
)
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.icons import ABOVE_TEXT, IconButton
from histolens.plugin.controls.pick_button import PickButton
from histolens.plugin.desk.reading_desk import serve
from histolens.plugin.labels.layer import ROLE
from histolens.plugin.separation.stain_choice import StainChoice

if TYPE_CHECKING:
    from histolens.slides import Slide

ALL, VIEW, ANY_CLASS = "All tissue", "The view", "All classes"
_TOOLS = {
    "Add": ("addition", "plus_circle_outline", "A", "Click a nucleus that was missed."),
    "Remove": ("removal", "close_circle_outline", "E", "Click a cell that should not count."),
    "Flip": (
        "flip",
        "circle_half_full",
        "F",
        "Click a cell to call it positive instead of negative, or the other way.",
    ),
}


class CellsWidget(Dock):
    """Counts nuclei, and on an immunostain scores them."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self.counter = counter = CellCounter.of(session)
        self._layer = CellLayer.of(session)
        serve(self, overlays=(CELLS, DENSITY, ROLE))
        self._study_runner = self.new_runner()
        self.status.watch(counter.runner)
        self.region = combo_box()
        self.region.setAccessibleName("Count in")
        set_tip(self.region, "Each count adds to the earlier ones. Classes come from the ROIs tab.")
        self.count_button = button("Count cells", self.count, "Find the nuclei.", main=True)
        self.figures = CellFigures(counter, self.new_runner())
        self.positivity = PositivityPanel(counter)
        self.hot_spot = HotSpotPanel(self, self.figures, self._chosen_classes)
        self.tools = {
            name: PickButton(
                session, name, partial(self._click, make), tip, once=False, glyph=glyph, key=key
            )
            for name, (make, glyph, key, tip) in _TOOLS.items()
        }
        tip = "Take back the last correction."
        self._undo = IconButton("undo", "Undo", counter.undo, tip, key="Ctrl+Z", style=ABOVE_TEXT)
        self._redo = IconButton(
            "redo", "Redo", counter.redo, "Do it again.", key="Ctrl+Shift+Z", style=ABOVE_TEXT
        )
        self.transfer = CellTransfer(self, counter, self._layer.show)
        self._count_all = button(
            "Count on all images", self._count_on_all, "For the Results table in the ROIs tab."
        )
        self._clear = button("Clear", counter.clear, "Forget these nuclei. Corrections are kept.")
        self._with_cells = column(
            self.figures,
            self.positivity,
            heading("Correct"),
            row(*self.tools.values(), self._undo, self._redo),
            self.hot_spot,
        )
        self._with_image = column(
            StainChoice(session.stains),
            row(QLabel("Count in"), self.region),
            self.count_button,
            self._with_cells,
            row(self._count_all, self._clear),
            fold("Import and export", self.transfer),
        )
        self.add(self._with_image)
        self.region.activated.connect(self.hot_spot.refresh)
        session.picking_changed.connect(self._on_tool_chosen)
        self.front_changed.connect(self._put_down_tool)
        counter.warned.connect(self.status.warn)
        for signal in (counter.changed, counter.editor.changed, counter.editor.synced):
            signal.connect(self._refresh)
        for runner in (counter.runner, self._study_runner):
            runner.busy_changed.connect(self._refresh)
        self._study_runner.busy_changed.connect(self._take_in_counts)
        self._refresh()

    def count(self) -> None:
        """Find the nuclei in the chosen region."""
        annotation, ids = self.counter.editor.annotation, self.region.currentData()
        if annotation is None:
            return
        labels, name = annotation.copy(), self.region.currentText()
        view = self.session.visible_window() if name.startswith(VIEW) and not ids else None

        def choices(slide: Slide) -> dict[str, Any]:
            from histolens.annotations.counts.cell_classes import area_of_classes

            area = area_of_classes(slide, labels, ids) if ids else None
            if area is not None and not area.mask.any():
                raise HistoLensError(f"{name}: nothing is marked here. Detect or draw it first.")
            return {"within": area or view}

        self.status.say()
        self.counter.count(choices, self._layer.show)

    def _chosen_classes(self) -> tuple[str, tuple[int, ...]]:
        ids = self.region.currentData()
        return (self.region.currentText(), ids) if ids else ("all counted tissue", (0,))

    def _click(self, make: str, row: int, column: int) -> None:
        from histolens.cells import cell_edits

        self.status.say()
        self.counter.edit(getattr(cell_edits, make), float(row), float(column))

    def _on_tool_chosen(self) -> None:
        if self.session.picker in self.tools.values():
            self._layer.show()
            self._layer.take_keys()

    def _count_on_all(self) -> None:
        session, ids = self.session, self.region.currentData() or ()
        project, stains = session.project.value, session.stains.settings.stains

        def job(progress: Progress) -> list[str]:
            self.counter.editor.wait_for_saves(progress)
            names = [each.name for each in project.classes if each.id in ids]
            return histolens.annotations.count_on_all(project, names, stains, progress)

        def done(failures: list[str]) -> None:
            if failures:
                self.status.warn(f"Not counted: {listed(failures, 3)}")
            else:
                self.status.say("All images are counted. See Results, in the ROIs tab.")

        self.status.say()
        self._study_runner.submit(job, done)

    def _take_in_counts(self, is_busy: bool) -> None:
        if not is_busy:
            self.counter.save()

    def _refresh(self, *_: object) -> None:
        work, cells = self.counter.work, self.counter.cells
        is_busy = self.counter.runner.busy or self._study_runner.busy
        busy = "Cells are being counted." if is_busy else ""
        waiting = "Reading this image's cells…" if work is None else ""
        set_available(self._with_image, self.session.problem)
        for control in (self.count_button, self.transfer):
            set_available(control, waiting or busy)
        no_project = "" if self.session.project.value else "Open a project in the ROIs tab."
        set_available(self._count_all, no_project or busy)
        set_available(self._clear, "Nothing is counted." if cells is None else busy)
        set_available(self._undo, "" if work and work.decided.edits else "Nothing to undo.")
        set_available(self._redo, "" if work and work.can_redo else "Nothing to redo.")
        self._with_cells.setVisible(cells is not None)
        self.tools["Flip"].setVisible(cells is not None and cells.is_scored)
        self._list_regions()

    def _put_down_tool(self) -> None:
        selection, labels = self.session.viewer.layers.selection, self.counter.editor.layer
        if self.is_in_front and labels is not None and selection.active is labels:
            # Or the keys for Remove and Flip would take napari's eraser and bucket.
            labels.mode, selection.active = "pan_zoom", self.session.source
        if not self.is_in_front and self.session.picker in self.tools.values():
            self.session.stop_picking()

    def _list_regions(self) -> None:
        annotation, box = self.counter.editor.annotation, self.region
        if annotation is None and box.count():
            return
        classes = list(annotation.classes) if annotation is not None else []
        names = [each.name for each in classes]
        whole, view, every = (name_of_total(each, names) for each in (ALL, VIEW, ANY_CLASS))
        regions: list[tuple[str, tuple[int, ...] | None]] = [(whole, None), (view, None)]
        regions += [(each.name, (each.id,)) for each in classes]
        regions += [(every, tuple(each.id for each in classes))] * (len(classes) > 1)
        if regions != [(box.itemText(at), box.itemData(at)) for at in range(box.count())]:
            chosen, chosen_ids = box.currentText(), box.currentData()
            if not chosen_ids:
                # By its place, since a class may just have taken its name.
                chosen = regions[max(box.currentIndex(), 0)][0]
            box.clear()
            for name, ids in regions:
                box.addItem(name, ids)
            box.setCurrentText(next((n for n, ids in regions if ids and ids == chosen_ids), chosen))
