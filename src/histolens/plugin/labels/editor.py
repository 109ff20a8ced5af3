"""Editing the labels of the current image. Every change is autosaved."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication

from histolens.annotations import Annotation, ClassList, Project, State, load_labels
from histolens.annotations.labels.history import Gesture
from histolens.annotations.labels.proposal import Proposal
from histolens.annotations.labels.stamps import login_name
from histolens.annotations.project import importing
from histolens.annotations.project.document import QUICK_CELLS, Document
from histolens.annotations.project.entries import Entry
from histolens.annotations.study.basis import label_downsample
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.plugin.controls.dialogs import ask_project_folder
from histolens.plugin.jobs import Runner, WriteQueue, call_soon
from histolens.plugin.labels.canvas import LabelsCanvas
from histolens.plugin.labels.layer import Labels
from histolens.plugin.labels.saving import Saving
from histolens.plugin.preferences import recall, remember
from histolens.plugin.session import Session, SessionPart
from histolens.slides import Slide, Window


class LabelsEditor(SessionPart):
    """Connects the current image's `Document` to the canvas and to autosave."""

    edited = Signal()
    """The user has made a new hand edit. Undo and redo bring their proposal back themselves."""
    changed = Signal()
    """The labels, or the image that they belong to, have changed in any way."""
    synced = Signal()
    """A save has ended, so the project's list may have changed."""
    labels_replaced = Signal()
    """The image stays, but now has the labels of another project or reader."""
    said = Signal(str)
    warned = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.document: Document | None = None
        self.canvas, self.saving = LabelsCanvas(session), Saving(session)
        self.brush = self.canvas.brush
        self.writes = WriteQueue(self)
        self.annotator: str = recall("annotator", login_name())
        self._proposer = Runner(self)
        self._announced: tuple[object, object] = None, None
        self._last_source: object = None
        self._was_shown = self._is_loading = False
        self._proposer.failed.connect(self.warned)
        self.canvas.painted.connect(self._on_painted)
        self.canvas.undo_pressed.connect(self.undo)
        self.canvas.redo_pressed.connect(self.redo)
        self.canvas.complained.connect(self.warned)
        self.saving.synced.connect(self._on_synced)
        self.saving.window_activated.connect(self.sync)
        session.image_changing.connect(self._on_image_changing)
        session.image_changed.connect(self._open_document)
        session.project.changed.connect(self._on_project_changed)
        self._open_document()

    @property
    def annotation(self) -> Annotation | None:
        """The labels of the current image. A worker takes a `copy()`."""
        return self.document.annotation if self.document else None

    @property
    def entry(self) -> Entry | None:
        """The current image in the project's list, if it is there."""
        return self.document.entry if self.document else None

    @property
    def is_loading(self) -> bool:
        """Whether the current image's saved labels have yet to be shown."""
        return self._is_loading

    @property
    def layer(self) -> Labels | None:
        return self.canvas.layer

    def show(self) -> Labels | None:
        """The labels layer, which is added or unhidden if need be. None without an image."""
        if self.document is not None:
            self.canvas.display.reveal()
        return self._attach()

    def _attach(self) -> Labels | None:
        if self.document is not None and self.layer is None:
            self.canvas.attach(self.document.annotation)
        return self.layer

    def set_annotator(self, name: str) -> None:
        """Sign later edits with this name."""
        self.annotator = name.strip() or login_name()
        remember("annotator", self.annotator)
        self._sign()

    def propose(
        self,
        detection: Proposal,
        detector: str = "",
        amend: bool = False,
        gesture: Gesture | None = None,
        in_use: int | None = None,
    ) -> None:
        """Show a detection wherever the user has not decided. See `Annotation.propose`."""
        if (document := self.document) is None:
            return
        annotation, in_use = document.annotation, in_use or self.brush.in_use.id

        def apply(_: object = None) -> None:
            annotation.propose(detection, detector, in_use=in_use, amend=amend, gesture=gesture)
            self.saving.request(document)

        self.show()
        if detection.window.at(annotation.downsample).size > QUICK_CELLS:
            self._proposer.submit(apply, lambda _: self._announce(), interrupt=False)
        else:
            apply()
            self._announce()

    def mark(self, window: Window, mask: np.ndarray, state: State) -> None:
        """Set cells by hand, with the class in use. See `Annotation.mark`."""
        class_id = self.brush.in_use.id
        if self._edit(lambda document: document.annotation.mark(window, mask, state, class_id)):
            self.edited.emit()

    def settle(self, class_ids: Iterable[int] | None = None) -> bool:
        """State that this image lacks no labels of classes added later. See `Annotation.settle`."""
        return self._edit(lambda document: document.annotation.confirm_classes(class_ids))

    def edit_classes(
        self, edit: Callable[[ClassList], ClassList], on_done: Callable[[ClassList], None]
    ) -> None:
        """Change the classes of the project, asking for one if need be."""
        if not self._ensure_project():
            return
        self.canvas.commit()
        project: Project = self._session.project.value
        annotation = self.annotation

        def write(_: Progress) -> ClassList:
            if annotation is not None:
                project.edit_classes(lambda classes: classes.including(annotation.classes)[0])
            project.edit_classes(edit)
            return project.classes

        def finish(classes: ClassList) -> None:
            if project is self._session.project.value:
                if self.annotation is not None:
                    self.annotation.use_classes(project.classes)
                self.sync()
                self._announce()
                on_done(classes)

        self.writes.submit(write, finish)

    def undo(self) -> None:
        self._edit(lambda document: document.annotation.undo())

    def redo(self) -> None:
        self._edit(lambda document: document.annotation.redo())

    def review_view(self) -> None:
        """Mark the part of a slide that is on screen as reviewed."""
        if self._edit(lambda document: document.annotation.review(self._session.visible_window())):
            self.said.emit("This area is reviewed. “Save as ground truth” accepts what it shows.")

    def reopen(self) -> None:
        """Let detection change a finished field, or the reviewed areas in view, again."""
        if self._edit(lambda document: document.reopen(self._session.visible_window())):
            self.changed.emit()
            self.said.emit("Reopened. Until it is saved again, only your own strokes train here.")
        elif (project := self._session.project.value) and project.is_consensus:
            self.warned.emit("What a reader has finished is reopened in that reader's labels.")
        else:
            self.warned.emit("No reviewed area is in view.")

    def save_ground_truth(self) -> None:
        """Accept what is shown and add the image to the project, asking for one if need be."""
        if self.document is None or not self._ensure_project() or self.document is None:
            return
        document, is_field = self.document, self.document.slide.is_field
        self._edit(Document.save_as_ground_truth)
        self.changed.emit()
        if not is_field and document.slide.path is None:
            self.writes.submit(partial(self._store_slide, document))
        if not (is_field or document.annotation.snapshot.areas):
            self.warned.emit(
                "Only your strokes on this slide will train. To accept what is shown, zoom to an "
                "area that you have checked and click “Mark view as reviewed”, then save again."
            )

    def restore(self, version: Path) -> None:
        """Go back to an earlier version of the labels, as one undoable step."""
        said = "The earlier version is back. Undo returns to the later one."
        self.edit_in_background(
            self.writes,
            lambda document, _: document.restore(load_labels(version)),
            lambda: self.said.emit(said),
        )

    def edit_in_background(
        self,
        queue: WriteQueue,
        edit: Callable[[Document, Progress], bool | None],
        on_done: Callable[[], None] = lambda: None,
    ) -> None:
        """Queue a slow edit, which is made and saved even if the user moves to another image.

        `edit` returns True if it changed cells by hand, so that the proposal learns from them.
        """
        if (document := self.document) is None:
            return
        self.canvas.commit()

        def job(progress: Progress) -> bool | None:
            by_hand = edit(document, progress)
            self.saving.request(document)
            return by_hand

        def finish(by_hand: bool | None) -> None:
            # The same image may have been opened again meanwhile.
            self.sync()
            if document is self.document:
                self.show()
                self._announce()
                if by_hand:
                    self.edited.emit()
            on_done()

        queue.submit(job, finish)

    def sync(self) -> None:
        """Save soon, and take in whatever another window or an import has saved."""
        if self.document is not None:
            self.saving.request(self.document)

    def flush(self) -> None:
        """Wait until every edit has been saved, or has failed to be. Any thread may call this."""
        self.saving.flush()

    def wait_for_saves(self, progress: Progress) -> None:
        """Block a job until the project's files hold all changes to its list, cells and labels."""
        for queue in (self._session.project_writes, self._session.cell_writes):
            queue.wait(progress)
        self.flush()

    def _edit(self, edit: Callable[[Document], object]) -> bool:
        if self.document is None:
            return False
        self.show()
        self.canvas.commit()
        changed = bool(edit(self.document))
        self.sync()
        self._announce()
        return changed

    def _announce(self) -> None:
        """Redraw the layers and emit `changed`, if the labels have changed."""
        document = self.document
        snapshot = document.annotation.snapshot if document else None
        project = self._session.project.value
        classes = document.annotation.classes if document else project and project.classes
        if snapshot is not self._announced[0] or classes != self._announced[1]:
            self._announced = snapshot, classes
            self.canvas.redraw()
            if self.layer is None:
                self.brush.set_classes(classes or ClassList())
            self.canvas.frame_areas(None if document and document.slide.is_field else snapshot)
            self.changed.emit()

    def _store_slide(self, document: Document, progress: Progress) -> None:
        self.flush()
        if document.project is not None and (entry := document.entry) and not entry.paths:
            importing.store_pixels(document.project, entry, document.slide, progress)

    def _ensure_project(self) -> bool:
        project, window = self._session.project, QApplication.activeWindow()
        if project.value is None and (folder := ask_project_folder(window, is_new=True)):
            try:
                project.value = Project.create(folder)
            except HistoLensError as error:
                self.warned.emit(str(error))
        return project.value is not None

    def _open_document(self) -> None:
        last_source, self._last_source = self._last_source, None
        if (slide := self._session.slide) is None or self.document is not None:
            return
        self.document = Document(slide, self._session.project.value, self._downsample_for(slide))
        self._sign()
        # Only a new pixel size brings the same layer straight back.
        self.document.size_was_typed = self._session.source is last_source
        self._is_loading = True
        if not slide.is_field:
            # The first drag on a slide is to look around, and would paint millimetres.
            self.canvas.put_down_tool()
        self.sync()
        self._announce()
        # Later, since napari may be part-way through adding the image's own layer.
        call_soon(self._show_if_in_use)

    def _sign(self) -> None:
        if (document := self.document) is not None:
            reader = document.project.reader if document.project else None
            document.annotation.annotator = reader.name if reader else self.annotator

    def _show_if_in_use(self) -> None:
        if self._was_shown:
            self._attach()

    def _on_image_changing(self) -> None:
        self._last_source = self._session.source
        self._close_document()

    def _close_document(self) -> None:
        if self.document is not None:
            self._was_shown = self.layer is not None
            self.canvas.detach()
            if not self.document.is_saved:
                self.sync()
            self.document = None
            self._announce()

    def _downsample_for(self, slide: Slide) -> float:
        return label_downsample(slide, self._session.detector.value)

    def _on_painted(self, is_final: bool) -> None:
        self.sync()
        self._announce()
        if is_final:
            self.edited.emit()

    def _on_project_changed(self) -> None:
        document, project = self.document, self._session.project.value
        if document is not None and document.project is None:
            document.project, self._is_loading = project, True
            self._sign()
            self.sync()
        elif document is not None:
            self._close_document()
            self._open_document()
            self.labels_replaced.emit()
        self._announce()

    def _on_synced(self, document: Document, notices: list[str]) -> None:
        if document is self.document:
            snapshot = document.annotation.snapshot
            if (self._is_loading or notices) and (snapshot.tiles or snapshot.areas):
                self._attach()
            was_loading = self._is_loading
            # Labels that could not be read are shown once they have been repaired.
            self._is_loading &= bool(document.problem)
            self.canvas.follow_view()
            self._announce()
            if was_loading and (size := document.corrected_pixel_size):
                self._session.set_pixel_size(size)
        for notice in notices:
            self.warned.emit(f"{document.slide.name}: {notice}")
        self.synced.emit()
