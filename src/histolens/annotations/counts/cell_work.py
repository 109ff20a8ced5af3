"""The cells of an open image: their hand edits, undo, and saving."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from histolens.annotations.counts.cell_files import CellFiles
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.recovery import fallback_folder
from histolens.annotations.project.side_files import file_stamp
from histolens.cells.cell_edits import with_edits
from histolens.cells.counted_cells import Cells
from histolens.cells.stored_edits import CellEdit, CellEdits
from histolens.common.errors import DamagedFileError, HistoLensError, describe
from histolens.slides import Slide


class CellWork:
    """An image's nuclei and hand edits. `sync` saves them, in one thread at a time.

    Cells go to the project if it lists the image, and otherwise to the user's own folder.
    """

    def __init__(self, slide: Slide, content: str, project: ProjectView | None = None) -> None:
        self.slide, self.content = slide, content
        entry = project.find(content) if project else None
        self.project = project if entry else None
        self.found: Cells | None = None
        """The cells without the hand edits."""
        self.decided = self._saved = CellEdits()
        image_id = entry.id if entry else content
        self._loose = CellFiles(fallback_folder(), image_id)
        self._files = CellFiles(self.project, image_id) if self.project else self._loose
        self._spare = CellFiles(fallback_folder(self._files.edits.project.folder), image_id).edits
        self._saved_found: Cells | None = None
        self._found_stamp: object = None
        self._is_new = True
        self._undone: list[CellEdit] = []
        self._edited: tuple[Cells, tuple[CellEdit, ...], Cells] | None = None
        self._lock = threading.Lock()

    @property
    def cells(self) -> Cells | None:
        """The cells with their hand edits, under the automatic threshold."""
        found, edits, known = self.found, self.decided.edits, self._edited
        if found is None:
            return None
        if known is None or known[0] is not found or known[1] != edits:
            known = self._edited = found, edits, with_edits(found, edits)
        return known[2]

    @property
    def can_redo(self) -> bool:
        """Whether an edit has been undone since the last was made."""
        return bool(self._undone)

    def edit(self, edit: CellEdit, annotator: str = "") -> None:
        """Make a hand edit."""
        signed = {"annotator": annotator, "time": datetime.now(UTC).isoformat()}
        self._undone.clear()
        self._change(lambda edits: (*edits, edit.model_copy(update=signed)))

    def undo(self) -> None:
        """Take back the last hand edit, also one from an earlier day."""
        if last := self.decided.edits[-1:]:
            self._undone += last
            self._change(lambda edits: tuple(each for each in edits if each not in last))

    def redo(self) -> None:
        """Make the edit again that was last undone."""
        if self._undone:
            self._change(lambda edits: (*edits, self._undone.pop()))

    def set_threshold(self, threshold: float | None) -> None:
        """Set this image's own threshold. None is the automatic one."""
        with self._lock:
            self.decided = CellEdits(edits=self.decided.edits, threshold=threshold)

    def sync(self) -> list[str]:
        """Save, and take in what others have saved. Returns what went wrong."""
        problems = []
        for step in (self._bring_loose, self._sync_edits, self._sync_found):
            try:
                step()
            except (HistoLensError, OSError) as error:
                problems.append(describe(error))
        if problems and self.decided != self._saved:
            with suppress(HistoLensError, OSError), self._spare.locked():
                self._spare.write(self.decided)
                problems.append("Your edits are kept on this computer until they can be saved.")
        return list(dict.fromkeys(problems))

    def _change(self, change: Callable[[tuple[CellEdit, ...]], tuple[CellEdit, ...]]) -> None:
        with self._lock:
            self.decided = self.decided.model_copy(update={"edits": change(self.decided.edits)})

    def _bring_loose(self) -> None:
        """Take up edits that could not be saved, or else work from outside the project."""
        is_new, self._is_new = self._is_new, False
        if is_new and self._spare.exists:
            self.decided = self._spare.read()
        elif is_new and self.project and not self._files.exists:
            self.decided, self.found = self._loose.edits.read(), self._loose.read_found(self.slide)

    def _sync_edits(self) -> None:
        ours = self.decided
        if ours == self._saved:
            merged = self._files.edits.read()
        else:
            with self._files.edits.locked():
                merged = ours.merged(self._saved, self._files.edits.read())
                self._files.edits.write(merged)
        with self._lock:
            self.decided, self._saved = self.decided.merged(ours, merged), merged
        self._spare.discard()

    def _sync_found(self) -> None:
        found = self.found
        if found is not self._saved_found:
            self._files.write_found(found)
            self._saved_found, self._found_stamp = found, file_stamp(self._files.nuclei_path)
        elif (stamp := file_stamp(self._files.nuclei_path)) != self._found_stamp and stamp:
            try:
                newer = self._files.read_found(self.slide)
            except DamagedFileError:
                self._found_stamp = stamp
                raise
            if self.found is found:
                self.found = self._saved_found = newer
                self._found_stamp = stamp
