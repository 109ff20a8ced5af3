"""An open image, its labels, and where they are saved."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from histolens.annotations.labels import versions
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.label_files import SavedLabels
from histolens.annotations.labels.replica import Replica, includes
from histolens.annotations.labels.snapshot import Snapshot
from histolens.annotations.labels.tiles import SIDE
from histolens.annotations.project import importing, recovery
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project import Project
from histolens.annotations.project.project_view import LostLabelsError, ProjectView
from histolens.annotations.project.store import LabelStore, summary_of
from histolens.common.errors import HistoLensError, describe
from histolens.slides import Slide, Window

QUICK_CELLS = 3_000_000
"""An edit of more would hold up the window, so it is made in the background."""
MERGED = (
    "These labels were also changed in another window, or by an import. Both sets of edits are "
    "shown. Any that yours overlap are under “Earlier versions”."
)
RECOVERED = "Your earlier work on this image was recovered."
KEPT_APART = (
    "The project already has labels for this image, and they are shown. What you drew outside the "
    "project is kept apart until you choose to merge it."
)


class Document:
    """An open image and its labels, which can be edited before `sync` has read the saved ones.

    Labels go to the project if it lists the image, and otherwise to the recovery folder. If the
    project cannot be written, they are rescued for that project alone.
    `sync` runs in one thread at a time, and everything else in any.
    """

    def __init__(self, slide: Slide, project: Project | None = None, downsample: float = 1) -> None:
        self.slide = slide
        self.project = project
        """It may be set later, once."""
        self.annotation = Annotation(slide.shape, downsample, project.classes if project else None)
        self.size_was_typed = False
        """Whether the slide's pixel size replaces one that the project knows."""
        self.content: str | None = None
        """The image's fingerprint, once `identify` has run."""
        self.problem = ""
        """Why the last `sync` failed."""
        self.is_rescued = False
        """Whether, after that failure, the recovery folder took the labels."""
        self.saved_snapshot: Snapshot | None = None
        """The labels that were last known to be on disk."""
        self._replica = Replica(self.annotation)
        self._is_loose = project is None
        """Whether the labels were begun outside the project, and have not yet entered it."""
        self._home: LabelStore | None = None
        self._spare: LabelStore | None = None
        self._has_looked_for_loose = False
        self._recovery_folder = recovery.recovery_folder()
        self._joining = self._restoring = False
        self._deferred: deque[tuple[Annotation, Callable[[Annotation], object]]] = deque()

    @property
    def is_saved(self) -> bool:
        """Whether every edit so far is on disk."""
        return self.saved_snapshot is self.annotation.snapshot and not (
            self._joining or self._deferred
        )

    @property
    def is_settled(self) -> bool:
        """Whether it is a field saved as ground truth, which no proposal can change."""
        return self.slide.is_field and self.annotation.is_finished

    @property
    def entry(self) -> Entry | None:
        """The image in the project's list."""
        return self.project.find(self.content) if self.project and self.content else None

    @property
    def origin(self) -> Path | None:
        """The folder of the project to which the labels belong, if any."""
        belongs = not self._is_loose and (self._home or self.entry)
        return self.project.labels_folder if self.project and belongs else None

    @property
    def corrected_pixel_size(self) -> float | None:
        """The project's pixel size, if the file was opened directly and states another."""
        size = self.entry.pixel_size_um if self.entry and self.slide.path else None
        return None if self.size_was_typed or size == self.slide.pixel_size_um else size

    def join_project(self) -> None:
        """Have the next `sync` add the image to the project."""
        self._joining = True

    def save_as_ground_truth(self) -> None:
        """Accept what is shown, in a field or a slide's reviewed areas, and join the project."""
        self.join_project()
        self._edit(lambda labels: labels.finish(labels.window if self.slide.is_field else None))

    def reopen(self, view: Window) -> bool:
        """Withdraw a field's ground truth, or a slide's areas in `view`. False if there is none."""
        view = self.slide.window() if self.slide.is_field else view
        areas = self.annotation.own().snapshot.areas
        if not any(area.window.clipped(view).size for area in areas):
            return False
        self._edit(lambda labels: labels.reopen(view))
        return True

    def versions(self) -> list[versions.Version]:
        """The earlier versions of the labels, newest first."""
        store = self._home or self._spare
        return versions.list_versions(store.versions_folder) if store else []

    def restore(self, earlier: Annotation) -> None:
        """Go back to an earlier version. The present one becomes a version too."""
        self._restoring = True
        self.annotation.restore(earlier)

    def take_over(self, unsaved: "Document") -> bool:
        """Carry on with the work of an earlier document, if it is of this image and place."""
        if unsaved.content != self.identify() or unsaved.origin != self.origin:
            return False
        self._replica.merge(SavedLabels(unsaved._replica.to_save()[0], self.slide.name))
        self._is_loose = self.origin is None
        if (
            unsaved.project
            and self.project
            and unsaved.project.labels_folder == self.project.labels_folder
        ):
            self._joining |= unsaved._joining
        return True

    def identify(self) -> str:
        """The image's fingerprint. It is computed once, while the file is as it was opened."""
        self.content = self.content or importing.identify(self.slide)
        return self.content

    def sync(self) -> list[str]:
        """Read what is new on disk, then save. Returns notices; a failure sets `problem`."""
        notices: list[str] = []
        while self._deferred:
            before, edit = self._deferred[0]
            after = before.copy()
            try:
                edit(after)
                self.annotation.take_edits(before, after)
            finally:
                self._deferred.popleft()
        try:
            self._sync(notices)
            self.problem, self.is_rescued = "", False
        except (HistoLensError, OSError) as error:
            self.problem = error.cause if isinstance(error, LostLabelsError) else describe(error)
            self.is_rescued = False
            with suppress(HistoLensError, OSError):
                self._save_spare()
                self.is_rescued = True
        return notices

    def _edit(self, edit: Callable[[Annotation], object]) -> None:
        """Edit now or, if that is slow, have the next `sync` edit the labels as they are now."""
        if len(self.annotation.snapshot.tiles) * SIDE**2 > QUICK_CELLS:
            self._deferred.append((self.annotation.copy(), edit))
        else:
            edit(self.annotation)

    def _sync(self, notices: list[str]) -> None:
        content, project, is_first = self.identify(), self.project, self.saved_snapshot is None
        if project is not None:
            project.refresh()
            self.annotation.use_classes(project.classes)
        if self._home is None and self.entry is None:
            self._is_loose = True
            self._recover_loose(content, notices)
        if project is not None and self._joining:
            self._join(project, content)
        elif project is not None and is_first and self.entry is None:
            notices += _changed_file_notices(project, self.slide)
        entry = self.entry or (self._home.entry if self._home else None)
        if project is None or entry is None:
            self.saved_snapshot = self._save_spare()
            return
        if self._is_loose:
            self._enter(project, entry, notices)
        self._home = home = self._home or LabelStore(project, entry, self._replica)
        restoring, had_read = self._restoring, bool(home.content or self.saved_snapshot)
        home.has_taken_in_work = False
        if not restoring and home.holds(self.annotation.snapshot):
            home.pull()
        if restoring or not home.holds(self.annotation.snapshot):
            home.push(restoring=restoring)
            self._restoring &= not restoring
        if had_read and home.has_taken_in_work:
            notices.append(MERGED)
        self._deliver_rescue(home, notices)
        self._describe(project, self.entry or entry)
        self.saved_snapshot = self._snapshot_held_by(home)

    def _recover_loose(self, content: str, notices: list[str]) -> None:
        """Show earlier work from outside any project. Damage there only gives a notice."""
        if self._has_looked_for_loose:
            return
        self._has_looked_for_loose = True
        try:
            for spare in recovery.spares_of(self._recovery_folder, None, content):
                spare.read()
                self._spare = LabelStore(spare.kept, spare.entry, self._replica, is_spare=True)
                if self._spare.pull():
                    notices.append(RECOVERED)
        except (HistoLensError, OSError) as error:
            notices.append(f"Earlier work could not be recovered. {describe(error)}")

    def _enter(self, project: Project, entry: Entry, notices: list[str]) -> None:
        """Move into the project. Loose work comes along only if the image has no work there."""
        present = project.annotation(entry)
        if present is not None and present.has_work and self.annotation.has_work:
            # A stroke that is made meanwhile is saved too, before any is taken out.
            kept = None
            while kept is None or kept is not self.annotation.snapshot:
                kept = self._save_spare()
            self.annotation.withdraw(kept)
            self._replica, self._restoring = Replica(self.annotation), False
            notices.append(KEPT_APART)
        elif (loose := self._spare) is not None:
            home = LabelStore(project, entry, self._replica)
            home.push()
            self._home = home
            with suppress(HistoLensError, OSError):
                recovery.Spare(loose.project, loose.entry, None).discard(self._replica.lineage)
        self._spare, self._is_loose, self.saved_snapshot = None, False, None

    def _deliver_rescue(self, home: LabelStore, notices: list[str]) -> None:
        """Save what was rescued for this project, by any window, and then delete the spare."""
        self._spare, spares = None, []
        with suppress(HistoLensError):
            spares = recovery.spares_of(
                self._recovery_folder, home.project.labels_folder, home.entry.id
            )
        for spare in spares:
            saved = None
            with suppress(HistoLensError):
                saved = spare.read()
            if saved and not includes(self._replica.lineage, saved.lineage):
                if not recovery.belongs_with(saved, home.project.saved_labels(home.entry)):
                    return
                spare.merge_into(home)
                notices.append(RECOVERED)
            with suppress(HistoLensError):
                spare.discard(self._replica.lineage)

    def _join(self, project: Project, content: str) -> None:
        if project.find(content) is None:
            store = self._home or self._spare
            image_id = store.entry.id if store else content
            entry = importing.entry_for(project, self.slide, content).changed(id=image_id)
            # Writing out a whole slide would hold up autosave: see `importing.store_pixels`.
            if self.slide.is_field:
                entry = importing.with_own_copy(project, entry, self.slide)
            project.edit_entries(lambda entries: entries.setdefault(image_id, entry))
            self.content = image_id
        self._joining = False

    def _save_spare(self) -> Snapshot | None:
        """Save in the user's folder, unless there is only a proposal: it stores pixels too."""
        if self._spare is None and not self.annotation.own().has_work:
            return self.annotation.snapshot
        origin, home = self.origin, self._home
        self._is_loose = origin is None
        listed = home.entry if home else self.entry if origin else None
        image_id = listed.id if listed else None
        spare = recovery.spare_for(
            self._recovery_folder, origin, self.slide, self.identify(), image_id
        )
        kept, entry = spare.kept, spare.entry
        store = self._spare or LabelStore(kept, entry, self._replica, is_spare=True)
        if self._spare is None and home and home.content:
            # The ancestor from which a later window merges the rescue.
            now = datetime.now(UTC)
            versions.keep_version(store.versions_folder, home.content, versions.AUTOSAVE, now)
        self._spare = store
        restoring = self._restoring and home is None
        try:
            store.push(restoring=restoring)
        except LostLabelsError:
            spare.read()
            store.push(restoring=restoring)
        self._restoring &= not restoring
        if not entry.paths and self.slide.is_field:
            importing.store_pixels(kept, entry, self.slide)
        self._describe(kept, entry)
        return self._snapshot_held_by(store)

    def _snapshot_held_by(self, store: LabelStore) -> Snapshot | None:
        snapshot = self.annotation.snapshot
        return snapshot if store.holds(snapshot) else self.saved_snapshot

    def _describe(self, project: ProjectView, entry: Entry) -> None:
        values = summary_of(self.annotation)
        if self.slide.pixel_size_um and (self.size_was_typed or not entry.pixel_size_um):
            values["pixel_size_um"] = self.slide.pixel_size_um
        if entry.changed(**values) != entry:
            project.update({entry.id: values})


def _changed_file_notices(project: Project, slide: Slide) -> list[str]:
    name = slide.path.name if slide.path else None
    return [
        "This file has changed since it was added to the project, so its labels are not shown."
        for entry in project.entries
        if name
        and entry.paths
        and entry.paths[0].endswith(name)
        and slide.path in project.places(entry)
        and entry.scene == slide.scene
    ]
