"""The panel that imports annotations into the current image, and exports its ROIs."""

from __future__ import annotations

import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

import histolens.annotations
from histolens.annotations import exchange
from histolens.annotations.exchange.annotation_files import MASK_SUFFIXES, READ_SUFFIXES
from histolens.annotations.exchange.outlines import ROI_CLASS
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.wording import counted, listed
from histolens.plugin.annotation_io import OPENED_KEY
from histolens.plugin.controls.basic import button, column, row, set_available, stack, text_label
from histolens.plugin.controls.dialogs import ask_file, ask_folder, ask_save_path
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.export.class_chooser import ClassChooser
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.annotations import Outlines
    from histolens.annotations.project.document import Document

_READ_FILTER = f"Annotations and masks ({' '.join('*' + suffix for suffix in READ_SUFFIXES)})"
_SLIDE_FILTER = (
    "GeoJSON for QuPath (*.geojson *.json);;XML for ImageScope (*.xml);;TIFF mask (*.tif *.tiff)"
)
_FIELD_FILTER = f"{_SLIDE_FILTER};;PNG mask (*.png)"


class ExchangePanel(QWidget):
    """Export buttons, and a choice of classes for a file read here or from napari's File menu."""

    offered = Signal()
    """Classes are waiting to be ticked, so the panel should come into sight."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._waiting: tuple[str, Outlines] | None = None
        self._preview: Any = None

        self.status = StatusLine()
        self._importer = self.status.watch(Runner(self))
        self._writes = self.status.watch(WriteQueue(self))
        self.import_button = button(
            "Import ROIs…", self._read, "From QuPath, ASAP or ImageScope, or from a mask."
        )
        self.export_button = button(
            "Export ROIs…", self._export, "For QuPath, or as a mask.", main=True
        )
        self._export_all = button(
            "Export project…", self._export_project, "A file for QuPath for each labelled image."
        )
        self._question = text_label()
        self.classes = ClassChooser()
        tip = "Give all ticked regions the class in use. You can undo this in one step."
        self.add_button = button("Add as ROI", partial(self._add, keep_classes=False), tip)
        tip = "Keep the names and colours of the ticked classes. You can undo this in one step."
        self.keep_button = button(
            "Add with their classes", partial(self._add, keep_classes=True), tip
        )
        self._choice = column(
            self._question,
            self.classes,
            self.keep_button,
            row(self.add_button, button("Dismiss", self._dismiss)),
        )
        others = row(self._export_all, self.import_button)
        stack(self, self.export_button, others, self._choice, self.status)

        session.project.changed.connect(self._refresh)
        self._editor.brush.changed.connect(self._refresh)
        self.classes.itemChanged.connect(self._refresh)
        session.image_changing.connect(self._dismiss)
        session.image_changed.connect(self._dismiss)
        session.viewer.layers.events.inserted.connect(self._on_inserted)
        self._dismiss()

    def _read(self) -> None:
        slide = self._session.slide
        path = ask_file(self, "Import ROIs", _READ_FILTER)
        if path is None or slide is None or slide is not self._session.slide:
            return

        def read(progress: Progress) -> Outlines:
            outlines = exchange.read_annotations(path, progress)
            if outlines.shape and path.suffix.lower() in MASK_SUFFIXES:
                exchange.check_mask_size(path, outlines.shape, slide.shape)
            return outlines.on(slide)

        self._dismiss()
        self._importer.submit(read, lambda outlines: self._offer(path.name, outlines))

    def _on_inserted(self, event: Any) -> None:
        layer, slide = event.value, self._session.slide
        opened = layer.metadata.get(OPENED_KEY)
        if opened is not None and slide is not None:
            self._dismiss()
            self._preview = layer
            layer.events.paint.connect(self._keep_preview)
            self._importer.submit(
                lambda _: opened.outlines.on(slide), lambda placed: self._offer(opened.name, placed)
            )

    def _keep_preview(self) -> None:
        """Keep the file's layer after the import, since the user has painted on it."""
        self._preview = None

    def _offer(self, name: str, outlines: Outlines) -> None:
        if not len(outlines):
            self.status.warn(" ".join([f"{name} has no regions.", *outlines.notes]))
            return
        self._waiting = name, outlines
        self._question.setText(f"Which classes of {name} do you want?")
        self.classes.show_classes(outlines)
        self.status.warn(" ".join(outlines.notes))
        self._refresh()
        self.offered.emit()

    def _add(self, *, keep_classes: bool) -> None:
        assert self._waiting is not None and self._editor.annotation is not None
        waiting, classes, before = (
            self._waiting,
            self.classes.chosen(),
            self._editor.annotation.copy(),
        )
        name, outlines = waiting
        into = None if keep_classes else self._editor.brush.in_use.id

        def add(document: Document, progress: Progress) -> bool:
            after = exchange.with_outlines(before, outlines, classes, name, progress, into)
            return document.annotation.take_edits(before, after)

        def finish() -> None:
            if self._waiting is waiting:
                if self._preview is not None:
                    self._session.layers.discard(self._preview)
                self._session.viewer.layers.selection.active = self._editor.layer
                self._dismiss()
            counts = outlines.counts()
            added = counted(sum(counts[chosen] for chosen in classes), "region")
            self.status.say(" ".join([f"Added {added} ({listed(classes)}).", *outlines.notes]))

        self._editor.edit_in_background(self._writes, add, finish)

    def _dismiss(self) -> None:
        self._importer.cancel()
        self._waiting = self._preview = None
        self.status.say()
        self._refresh()

    def _export(self) -> None:
        slide = self._session.slide
        assert slide is not None and self._editor.annotation is not None
        annotation = self._editor.annotation.copy()
        filters = _FIELD_FILTER if slide.is_field else _SLIDE_FILTER
        path = ask_save_path(self, "Export ROIs", f"{Path(slide.name).stem} ROIs.geojson", filters)
        if path is None:
            return

        def write(progress: Progress) -> int:
            if slide.path is not None and path.exists() and path.samefile(slide.path):
                raise HistoLensError(f"{path.name} is the image itself. Choose another name.")
            size = slide.pixel_size_um
            exchange.write_annotations(path, annotation, pixel_size_um=size, progress=progress)
            return len(annotation)

        self._writes.submit(
            write, lambda count: self.status.say(f"Saved {counted(count, 'ROI')} to {path.name}.")
        )

    def _export_project(self) -> None:
        project = self._session.project.value
        if folder := ask_folder(self, "Where should the folder of ROIs go?"):

            def write(progress: Progress) -> list[str]:
                self._editor.wait_for_saves(progress)
                return histolens.annotations.export_project(project, folder, progress)

            self._writes.submit(write, lambda notes: self.status.say(" ".join(notes)))

    def _refresh(self) -> None:
        problem = self._session.problem
        set_available(self.import_button, problem)
        set_available(self.export_button, problem)
        set_available(self._export_all, "" if self._session.project.value else "Open a project.")
        self._choice.setVisible(self._waiting is not None)
        if self._waiting is not None:
            name = textwrap.shorten(self._editor.brush.in_use.name, 30, placeholder="…")
            self.add_button.setText(f"Add as {name.replace('&', '&&')}")
            self.keep_button.setVisible(self._waiting[1].classes != (ROI_CLASS,))
            for control in self.add_button, self.keep_button:
                set_available(control, "" if self.classes.chosen() else "Tick a class first.")
