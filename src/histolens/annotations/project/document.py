"""An open image, its labels, and where they are saved."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.snapshot import Snapshot
from histolens.annotations.labels.tiles import SIDE
from histolens.annotations.project import importing, recovery
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project import Project
from histolens.annotations.project.store import LabelStore, summary_of
from histolens.annotations.project.versions import Version, list_versions
from histolens.common.errors import HistoLensError, describe
from histolens.slides import Slide, Window

QUICK_CELLS = 3_000_000
"""An edit of more would hold up the window, so it is made in the background."""
MERGED = (
    "These labels were also changed in another window, or by an import. Both sets of edits are "
    "shown. Any that yours overlap are under “Earlier versions”."
)


class Document:
    """The annotation can be edited at once: `sync` merges the saved labels into it later.

    Labels go to the project if it lists the image, and otherwise to the recovery folder.
    `sync` runs in one thread at a time, and everything else in any.
    """

    def __init__(self, slide: Slide, project: Project | None = None, downsample: float = 1) -> None:
        self.slide = slide
        self.project = project
        """It may be set later, once."""
        self.annotation = Annotation(slide.shape, downsample)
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
        self._home: LabelStore | None = None
        self._spare: LabelStore | None = None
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
        if not any(area.window.clipped(view).size for area in self.annotation.snapshot.areas):
            return False
        self._edit(lambda labels: labels.reopen(view))
        return True

    def versions(self) -> list[Version]:
        """The earlier versions of the labels, newest first."""
        store = self._home or self._spare
        return list_versions(store.project.versions_folder(store.image_id)) if store else []

    def restore(self, earlier: Annotation) -> None:
        """Go back to an earlier version. The present one becomes a version too."""
        self._restoring = True
        self.annotation.restore(earlier)

    def take_over(self, unsaved: "Document") -> None:
        """Carry on with the work of an earlier document of this image."""
        self.annotation.merge(unsaved.annotation)
        self._joining |= unsaved._joining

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
            self.problem, self.is_rescued = describe(error), False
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
        if is_first and self._spare is None and self._home is None:
            self._recover(content, notices)
        if project is not None:
            project.refresh()
            if self._joining:
                self._join(project, content)
            elif is_first and self.entry is None:
                notices += _changed_file_notices(project, self.slide)
        entry = self.entry
        if project is None or entry is None:
            self.saved_snapshot = self._save_spare()
            return
        is_new = self._home is None
        self._home = home = self._home or LabelStore(project, entry.id, self.annotation)
        restoring = self._restoring
        if is_new and not restoring:
            home.pull()
        snapshot = self.annotation.snapshot
        if restoring or not home.holds(snapshot):
            merged = home.push(restoring=restoring)
            self._restoring &= not restoring
        else:
            merged = home.pull()
        if merged:
            notices.append(MERGED)
        self._describe(project, entry)
        if self._spare and (spare_entry := self._spare.project.find(self._spare.image_id)):
            recovery.discard(self._spare.project, spare_entry)
        self._spare = None
        self.saved_snapshot = self._snapshot_held_by(home)

    def _recover(self, content: str, notices: list[str]) -> None:
        """Merge labels from the recovery folder. Damage there only gives a notice."""
        try:
            kept = recovery.open_recovery(self._recovery_folder)
            if kept is not None and (entry := kept.find(content)):
                spare = LabelStore(kept, entry.id, self.annotation)
                if spare.pull():
                    notices.append("Your earlier work on this image was recovered.")
                self._spare = spare
        except HistoLensError as error:
            notices.append(f"Earlier work could not be recovered. {error}")

    def _join(self, project: Project, content: str) -> None:
        if project.find(content) is None:
            image_id = self._spare.image_id if self._spare else content
            entry = importing.entry_for(project, self.slide, content).changed(id=image_id)
            # Writing out a whole slide would hold up autosave: see `importing.store_pixels`.
            if self.slide.is_field:
                entry = importing.with_own_copy(project, entry, self.slide)
            project.edit_entries(lambda entries: entries.setdefault(image_id, entry))
            self.content = image_id
        self._joining = False

    def _save_spare(self) -> Snapshot | None:
        """Save to the recovery folder, unless there is only a proposal: it stores pixels too."""
        if self._spare is None and not self.annotation.has_work:
            return self.annotation.snapshot
        content, kept = self.identify(), Project.create(self._recovery_folder)
        entry = kept.find(content) or importing.entry_for(kept, self.slide, content)
        self._spare = self._spare or LabelStore(kept, entry.id, self.annotation)
        self._spare.project.edit_entries(lambda entries: entries.setdefault(entry.id, entry))
        restoring = self._restoring and self._home is None
        self._spare.push(restoring=restoring)
        self._restoring &= not restoring
        if not entry.paths and self.slide.is_field:
            importing.store_pixels(kept, entry, self.slide)
        self._describe(kept, entry)
        return self._snapshot_held_by(self._spare)

    def _snapshot_held_by(self, store: LabelStore) -> Snapshot | None:
        snapshot = self.annotation.snapshot
        return snapshot if store.holds(snapshot) else self.saved_snapshot

    def _describe(self, project: Project, entry: Entry) -> None:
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
