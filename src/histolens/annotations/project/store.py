"""Keeping one annotation in step with its file, which another window may also write."""

import time
from datetime import UTC, datetime

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.label_files import decode, encode
from histolens.annotations.labels.snapshot import Snapshot
from histolens.annotations.project import versions
from histolens.annotations.project.entries import Status
from histolens.annotations.project.project_folder import ProjectFolder
from histolens.common.errors import HistoLensError
from histolens.common.files import read_bytes, write_bytes
from histolens.common.stored import MAX_STORED_BYTES

SECONDS_BETWEEN_VERSIONS = 300


class LabelStore:
    """The labels file of one image. It is never overwritten before its content is merged."""

    def __init__(self, project: ProjectFolder, image_id: str, annotation: Annotation) -> None:
        self.project, self.image_id, self._annotation = project, image_id, annotation
        self.path = project.labels_path(image_id)
        self._content: bytes | None = None
        self._base: Snapshot | None = None
        """`_content` as a snapshot: what this window and any other last agreed on."""
        self._version_due = 0.0

    def pull(self) -> bool:
        """Merge the file into the annotation, if it holds anything that has not been seen."""
        if not self.path.exists():
            self._content = self._base = None
            return False
        content = read_bytes(self.path, MAX_STORED_BYTES)
        if content == self._content:
            return False
        self._base = self._annotation.merge(decode(content, str(self.path)), self._base)
        self._content = content
        return True

    def holds(self, snapshot: Snapshot) -> bool:
        """Whether the file, as last seen, has just this content."""
        base = self._base or Snapshot(snapshot.grid)
        return base.areas == snapshot.areas and not base.differing_keys(snapshot)

    def push(self, *, restoring: bool = False) -> bool:
        """Save the annotation. True if it first took in the edits of another window.

        While `restoring` a version, a file that cannot be read is set aside, not refused.
        """
        with self.project.locked():
            if restoring:
                self._keep(versions.BEFORE_RESTORING)
            try:
                merged = self.pull()
            except HistoLensError:
                if not restoring:
                    raise
                merged, self._base = False, None
            current = self._annotation.copy()
            if not self.holds(current.snapshot):
                self._write(current, merged)
        return merged

    def _write(self, current: Annotation, merged: bool) -> None:
        if merged:
            self._keep(versions.OTHER_WINDOW)
        elif time.monotonic() >= self._version_due:
            self._keep(versions.AUTOSAVE)
        earlier = self._base.areas if self._base else frozenset()
        content = encode(current)
        if len(content) > MAX_STORED_BYTES:
            raise HistoLensError("The labels of this image are too intricate to be saved.")
        self.path.parent.mkdir(exist_ok=True)
        write_bytes(self.path, content)
        self._content, self._base = content, current.snapshot
        if any(area.is_finished for area in current.snapshot.areas - earlier):
            self._keep(versions.GROUND_TRUTH)

    def _keep(self, kind: str) -> None:
        if self.path.exists():
            saved = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
            folder = self.project.versions_folder(self.image_id)
            versions.keep_version(folder, self.path.read_bytes(), kind, saved)
        self._version_due = time.monotonic() + SECONDS_BETWEEN_VERSIONS


def summary_of(annotation: Annotation) -> dict[str, object]:
    """The status and annotator that the project's list shows for these labels."""
    if not annotation.has_work:
        return {"status": Status.NEW, "annotator": ""}
    signed = [stamp for stamp in reversed(annotation.stamps.all()) if stamp.time]
    latest = max(
        signed, key=lambda stamp: stamp.time.timestamp() if stamp.time else 0, default=None
    )
    return {
        "status": Status.FINISHED if annotation.is_finished else Status.IN_PROGRESS,
        "annotator": latest.annotator if latest else annotation.annotator,
    }
