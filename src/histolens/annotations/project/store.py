"""Keeping one annotation in step with its file, which another window may also write."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path

from histolens.annotations.labels import versions
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.consensus import start_from_agreement
from histolens.annotations.labels.label_files import Lineage, SavedLabels
from histolens.annotations.labels.replica import Replica, includes
from histolens.annotations.labels.snapshot import Snapshot, differ_in_work
from histolens.annotations.project.entries import Entry, Status
from histolens.annotations.project.project_view import LostLabelsError, ProjectView
from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.files import delete_file, patiently, write_bytes
from histolens.common.progress import Progress, no_progress
from histolens.common.stored import MAX_STORED_BYTES

SECONDS_BETWEEN_VERSIONS = 300


class LabelStore:
    """The labels file of one image. It is never overwritten before its content is merged."""

    def __init__(
        self, project: ProjectView, entry: Entry, replica: Replica, *, is_spare: bool = False
    ) -> None:
        """A spare copy keeps its own classes. Any other shares those of `project`."""
        self._is_spare = is_spare
        self.project, self.entry, self.replica = project, entry, replica
        self._unlisted = entry.changed(status=Status.NEW)
        self.path = project.labels_path(entry.id)
        self.versions_folder = project.versions_folder(entry.id)
        self.content: bytes | None = None
        """The file as it was last seen."""
        self.has_taken_in_work = False
        """Set when a pull meets another's work in the file, even if ours overrules it all."""
        self._held: Snapshot | None = None
        self._lineage: Lineage = {}
        self._version_due = 0.0
        self._rested_on: object = None

    def pull(self) -> bool:
        """Merge the file into the annotation. True if it held anything new."""
        is_new = self._pull_file()
        if self.project.is_consensus:
            self._follow_readers()
        return is_new

    def _follow_readers(self) -> None:
        self._follow_classes()
        labels = self.replica.annotation
        state = self.project.sources_hash(self.entry), labels.classes
        if (state, labels.window) != self._rested_on:
            start_from_agreement(labels, [each for _, each in self.project.readings(self.entry)])
            self._rested_on = state, labels.window

    def _pull_file(self) -> bool:
        with suppress(FileNotFoundError):
            if self.content and patiently(self.path.read_bytes) == self.content:
                return False
        if (saved := self._read()) is None:
            self.content, self._held, self._lineage = None, None, {}
            return False
        self._follow_classes()
        is_new = not includes(self.replica.lineage, saved.lineage)
        before, self._held = self._held, self.replica.merge(saved, self.earlier())
        before = (before or Snapshot(self._held.grid)).regridded(self._held.grid)
        self.has_taken_in_work |= is_new and differ_in_work(before, self._held)
        self.content, self._lineage = saved.content, saved.lineage
        return is_new

    def earlier(self) -> Iterator[SavedLabels]:
        """The sound versions of the file."""
        for _, saved in versions.good_versions(self.versions_folder):
            yield saved

    def holds(self, snapshot: Snapshot) -> bool:
        """Whether the file, as last seen, has just this content and the replica's lineage."""
        snapshot = self.replica.annotation.own(snapshot).snapshot
        held = self._held or Snapshot(snapshot.grid)
        same_content = held.areas == snapshot.areas and not held.differing_keys(snapshot)
        return same_content and self._lineage == self.replica.lineage

    def push(self, *, restoring: bool = False) -> None:
        """Save the annotation, after taking in the edits of any other window.

        While `restoring` a version, a file that cannot be read is set aside, not refused.
        """
        with self.project.locked():
            if restoring:
                self.keep(versions.BEFORE_RESTORING)
            try:
                merged = self.pull()
            except HistoLensError:
                if not restoring:
                    raise
                merged, self._held = False, None
            self._share_classes()
            if restoring or not self.holds(self.replica.annotation.snapshot):
                self._write(merged)

    def take_in(self, other: SavedLabels, time: datetime, more_versions: Path) -> None:
        """Merge labels that were saved elsewhere at `time`. Both sides become versions first."""
        with self.project.locked():
            self.keep(versions.BEFORE_MERGING)
            versions.keep_version(self.versions_folder, other.content, versions.MERGED_IN, time)
            more = (saved for _, saved in versions.good_versions(more_versions))
            self.replica.merge(other, chain(self.earlier(), more))
            self.push()

    def keep(self, kind: str) -> None:
        """Make the file a version."""
        if self.path.exists():
            versions.keep_file(self.versions_folder, self.path, kind)
        self._version_due = time.monotonic() + SECONDS_BETWEEN_VERSIONS

    def _follow_classes(self) -> None:
        if not self._is_spare:
            self.project.refresh()
            self.replica.annotation.use_classes(self.project.classes)

    def _share_classes(self) -> None:
        """Give the project the classes that a detector or an import has brought."""
        if not self._is_spare:
            own = self.replica.annotation.classes
            self.project.edit_classes(lambda classes: classes.including(own)[0])
            self._follow_classes()

    def _read(self) -> SavedLabels | None:
        # Whether a file is missing depends on the list, which another window may have changed.
        self.project.refresh()
        try:
            return self.project.saved_labels(self.project.find(self.entry.id) or self._unlisted)
        except LostLabelsError:
            # A file that has gone is simply written again, if we have all that it held.
            good = None if self.path.exists() else versions.last_good_version(self.versions_folder)
            if good and includes(self.replica.lineage, good[1].lineage):
                return None
            raise

    def _write(self, merged: bool) -> None:
        if merged:
            self.keep(versions.OTHER_WINDOW)
        elif time.monotonic() >= self._version_due:
            self.keep(versions.AUTOSAVE)
        earlier = self._held.areas if self._held else frozenset()
        content, snapshot = self.replica.to_save()
        if len(content) > MAX_STORED_BYTES:
            raise HistoLensError("The labels of this image are too intricate to be saved.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(self.path, content)
        self.content, self._held, self._lineage = content, snapshot, self.replica.lineage
        self.versions_folder.mkdir(parents=True, exist_ok=True)
        write_bytes(self.versions_folder / versions.LAST_SAVE, content, durable=False)
        if any(area.is_finished for area in snapshot.areas - earlier):
            self.keep(versions.GROUND_TRUTH)


def restore_last_good(project: ProjectView, entry: Entry) -> None:
    """If an image's labels are lost, put their last good version in their place, or none."""
    with project.locked():
        project.refresh()
        with suppress(DamagedFileError):
            project.saved_labels(project.find(entry.id) or entry)
            return
        store = LabelStore(project, entry, Replica(Annotation(entry.shape)))
        store.keep(versions.BEFORE_RESTORING)
        if good := versions.last_good_version(store.versions_folder):
            store.path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(store.path, good[1].content)
        else:
            delete_file(store.path)
        labels = good[1].annotation if good else store.replica.annotation
        project.update({entry.id: summary_of(labels)})


def confirm_everywhere(
    project: ProjectView, class_id: int, progress: Progress = no_progress
) -> int:
    """State that every finished area shows all there is of a class. Returns how many changed."""
    project.refresh()
    entries, count = [entry for entry in project.entries if entry.status != Status.NEW], 0
    for done, entry in enumerate(entries):
        progress(done / len(entries), "Confirming the class…")
        labels = Annotation(entry.shape)
        store = LabelStore(project, entry, Replica(labels))
        store.pull()
        if any(each.id == class_id for each in labels.unknown_classes()):
            count += labels.confirm_classes([class_id])
            store.push()
    return count


def summary_of(annotation: Annotation) -> dict[str, object]:
    """The status and annotator that the project's list shows for these labels."""
    if not (annotation.has_work or annotation.has_disputes):
        return {"status": Status.NEW, "annotator": ""}
    signed = [stamp for stamp in reversed(annotation.stamps.all()) if stamp.time]
    latest = max(
        signed, key=lambda stamp: stamp.time.timestamp() if stamp.time else 0, default=None
    )
    is_finished = annotation.is_finished and not annotation.has_disputes
    return {
        "status": Status.FINISHED if is_finished else Status.IN_PROGRESS,
        "annotator": latest.annotator if latest else annotation.annotator,
    }
