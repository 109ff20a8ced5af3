"""Opening a project and moving through its images."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QApplication, QInputDialog, QMessageBox

from histolens import rois
from histolens.annotations import Project, is_project
from histolens.annotations.project.entries import Entry, Position, Status
from histolens.annotations.project.project_folder import DamagedListError
from histolens.annotations.project.work_lists import CONSENSUS, FIRST_READER
from histolens.annotations.study.listing import Listing
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.common.wording import counted
from histolens.plugin.jobs import Runner, WriteQueue, call_soon
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.labels.recent_projects import ask_drive, last_project, note_project
from histolens.plugin.session import Session, SessionPart
from histolens.slides import Slide, Window

NEXT_KEY, PREVIOUS_KEY, SAVE_AND_NEXT_KEY = "N", "Shift-N", "G"
SCORED_PER_CLICK = 25
"""How many more images "most uncertain" looks at each time, so that it answers in seconds."""
_CAMERA_REST_MS = 700


class Navigator(SessionPart):
    """Opens the project's images. At first it resumes the last project. Its keys need no panel."""

    moved = Signal()
    said = Signal(str)
    listing_changed = Signal()

    def __init__(self, session: Session, *, resumes: bool = True) -> None:
        super().__init__(session)
        self._session, self._editor = session, LabelsEditor.of(session)
        self.runner = Runner(self)
        self.writes = WriteQueue(self)
        """Creating or opening a project, and noting the position in it."""
        self.listing = Listing()
        self._prefetcher = Runner(self)
        self._current_id: str | None = None
        self._bookmarked: str | None = None
        self._arriving: tuple[Slide, Window | None] | None = None
        self._prefetched: dict[Entry, Slide] = {}
        self._uncertainty: dict[tuple[str, str], float] = {}
        self._camera_rest = QTimer(self, singleShot=True, interval=_CAMERA_REST_MS)
        self._camera_rest.timeout.connect(self._bookmark)
        self._editor.synced.connect(self._follow_document)
        session.image_changed.connect(self._on_image_changed)
        session.project.changed.connect(self._on_project_changed)
        camera = session.viewer.scene.camera
        for event in (camera.events.center, camera.events.zoom):
            event.connect(self._on_camera_moved)
        for key, action in {
            NEXT_KEY: lambda _: self.step(1),
            PREVIOUS_KEY: lambda _: self.step(-1),
            SAVE_AND_NEXT_KEY: lambda _: self.save_and_next(),
        }.items():
            with suppress(ValueError):  # The user has a key of their own there.
                session.viewer.bind_key(key, action)
        if resumes and self.project is None and (last := last_project()):
            ask_drive(self, partial(_if_there, last), self._resume)

    @property
    def project(self) -> Project | None:
        return self._session.project.value

    @property
    def current(self) -> Entry | None:
        """The image that is shown, or was last asked for."""
        return self.project.find(self._current_id) if self.project and self._current_id else None

    def open_project(
        self,
        folder: Path,
        opener: Callable[[Path], Project],
        *,
        leave_image: bool = False,
        image: str = "",
    ) -> None:
        """Open or create a project in the background, and go to `image` or the last position."""

        def read(_: Progress) -> tuple[Project, Position | None] | None:
            try:
                project = opener(folder)
            except DamagedListError:
                if leave_image:
                    raise
                return None
            return project, Position(image=image) if image else project.position()

        def resume(result: tuple[Project, Position | None] | None) -> None:
            if result is None:
                if _ask_to_restore(folder):
                    self.open_project(folder, _restored, image=image)
                return
            (project, position), session = result, self._session
            if leave_image and self.project is not None:
                return
            # The first reader's labels must not be shown to, or painted on by, another.
            if project.readers and project.reader_id == FIRST_READER and not (leave_image or image):
                if (chosen := _ask_who_reads(project)) is None:
                    return
                project, position = chosen, chosen.position()
            self.runner.cancel()
            session.project.value = project
            is_occupied = session.source is not None or session.opener.busy
            if project.entries and not (leave_image and is_occupied):
                entry = project.find(position.image) if position else None
                view = Window(*position.view) if entry and position and position.view else None
                self.go_to(entry or project.entries[0], view)

        self.writes.submit(read, resume)

    def go_to(self, entry: Entry, view: Window | None = None) -> None:
        """Show an image of the project."""
        if (project := self.project) is None:
            return
        ready = self._prefetched.pop(entry, None)

        def show(slide: Slide) -> None:
            self._arriving = slide, view
            self._session.open(slide, temporary=True)

        self._current_id = entry.id
        self.runner.submit(lambda _: ready or project.open_image(entry), show)
        self.said.emit("")
        self.moved.emit()

    def step(self, offset: int) -> None:
        """Go to the next image (1) or the previous one (-1)."""
        if entry := self._neighbour(offset):
            self.go_to(entry)
        elif self.project is not None and self.project.entries:
            self.said.emit(f"This is the {'last' if offset > 0 else 'first'} image.")

    def save_and_next(self) -> None:
        """Save the labels that are shown as ground truth, and go to the next image."""
        document = self._editor.document
        # A second press must not accept an image whose labels nobody has seen yet.
        is_opening = self.runner.busy or self._session.opener.busy or self._editor.is_loading
        if document is None or is_opening:
            return
        # Saving can move the image in a list that is sorted by status.
        following = self._neighbour(1)
        self._editor.save_ground_truth()
        if self.project is None or not (
            document.slide.is_field or document.annotation.snapshot.areas
        ):
            return
        if following is None:
            self.said.emit("Saved. This is the last image.")
        else:
            self.go_to(following)

    def set_listing(self, listing: Listing) -> None:
        """Sort and filter the images that `step` goes through."""
        if listing != self.listing:
            self.listing = listing
            self.listing_changed.emit()

    def go_to_most_uncertain(self) -> None:
        """Go to the unfinished image on which the detector is least sure."""
        if (project := self.project) is None:
            return
        chosen, scores, current = self._session.detector.value, self._uncertainty, self._current_id
        open_ones = [e for e in project.entries if e.status != Status.FINISHED and e.id != current]

        def choose(progress: Progress) -> tuple[Entry, int]:
            detector = chosen or rois.Detector.builtin()
            identity = detector.identity
            for entry in open_ones:
                if (
                    entry.proposal
                    and entry.proposal.is_whole
                    and entry.proposal.detector == identity
                ):
                    scores[identity, entry.id] = entry.proposal.uncertainty
            unscored = [e for e in open_ones if (identity, e.id) not in scores][:SCORED_PER_CLICK]
            for done, entry in enumerate(unscored):
                progress(done / len(unscored), "Looking for the most uncertain image…")
                score = -1.0
                with suppress(HistoLensError), project.open_image(entry) as slide:
                    score = rois.mean_uncertainty(detector, slide)
                scores[identity, entry.id] = score
            scored = [entry for entry in open_ones if (identity, entry.id) in scores]
            return max(scored, key=lambda entry: scores[identity, entry.id]), len(scored)

        def go(result: tuple[Entry, int]) -> None:
            self.go_to(result[0])
            self.said.emit(f"The most uncertain of {counted(result[1], 'unfinished image')}.")

        if open_ones:
            self.runner.submit(choose, go)
        else:
            self.said.emit("No other image is unfinished.")

    def _resume(self, folder: Path | None) -> None:
        if folder is not None:
            self.open_project(folder, Project.open, leave_image=True)

    def _neighbour(self, offset: int) -> Entry | None:
        entries = self.project.entries if self.project else ()
        return self.listing.neighbour(entries, self._current_id, offset)

    def _prefetch(self) -> None:
        project, entry = self.project, self._neighbour(1)
        if project is None or entry is None or entry in self._prefetched:
            return

        def read(_: Progress) -> dict[Entry, Slide]:
            slide = project.open_image(entry)
            slide.read(slide.window() if slide.is_field else slide.overview(1024))
            return {entry: slide}

        self._prefetcher.submit(read, lambda slides: setattr(self, "_prefetched", slides))

    def _bookmark(self) -> None:
        document, project = self._editor.document, self.project
        if document is not None and project is not None and (entry := document.entry):
            view = self._session.visible_window()
            position = Position(image=entry.id, view=(view.top, view.left, view.bottom, view.right))
            self.writes.submit(lambda _: project.set_position(position))

    def _on_image_changed(self) -> None:
        if (slide := self._session.slide) is None:
            return
        (expected, view), self._arriving = self._arriving or (None, None), None
        if slide is not expected and not self.runner.busy:
            self._current_id = None
            self.moved.emit()
        elif slide is expected:
            self._prefetch()
            call_soon(lambda: self._arrive(slide, view))

    def _arrive(self, slide: Slide, view: Window | None) -> None:
        if self._session.slide is slide and view is not None and view.size:
            self._session.go_to(view, fill=1.0)

    def _follow_document(self) -> None:
        """Select and bookmark an image that was opened directly, or has just joined the project."""
        entry = self._editor.entry
        if entry is not None and self._current_id is None:
            self._current_id = entry.id
            self.moved.emit()
        if entry is not None and entry.id != self._bookmarked:
            self._bookmarked = entry.id
            self._bookmark()

    def _on_project_changed(self) -> None:
        self._current_id = self._bookmarked = None
        self._prefetched = {}
        note_project(self.project.labels_folder if self.project else None)

    def _on_camera_moved(self) -> None:
        if self.project is not None:
            self._camera_rest.start()


def _ask_to_restore(folder: Path) -> bool:
    question = (
        "This project's list of images is damaged, or was changed by another program. Restore the "
        "list as HistoLens last saved it? The labels stay as they are."
    )
    answer = QMessageBox.question(QApplication.activeWindow(), folder.name, question)
    return answer == QMessageBox.StandardButton.Yes


def _restored(folder: Path) -> Project:
    Project(folder).restore_list()
    return Project.open(folder)


def _if_there(folder: Path) -> Path | None:
    with suppress(OSError):
        return folder if is_project(folder) else None
    return None


def _ask_who_reads(project: Project) -> Project | None:
    ids = {each.name: each.id for each in project.readers} | {"Consensus": CONSENSUS}
    question = "This project has several readers. Whose labels do you want?"
    name, accepted = QInputDialog.getItem(
        QApplication.activeWindow(), "Who is reading?", question, list(ids), editable=False
    )
    return project.as_reader(ids[name]) if accepted else None
