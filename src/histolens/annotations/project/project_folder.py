"""The files that all readers of a project share: its list, images and detector."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from histolens import rois
from histolens.annotations.labels import versions
from histolens.annotations.project.entries import (
    Entry,
    Index,
)
from histolens.annotations.project.work_lists import (
    split_reader,
)
from histolens.common.errors import DamagedFileError, HistoLensError, cause_of, too_long
from histolens.common.files import PathLike, patiently, read_bytes, write_bytes
from histolens.common.shell import python_command
from histolens.common.stored import MAX_STORED_BYTES
from histolens.slides import Slide, fingerprint, open_image, scene_path

INDEX = "project.json"
DETECTOR, PREVIOUS_DETECTOR = "detector.json", "detector.previous.json"
_LOCK_SECONDS = 10
_LONGEST_INSIDE = 110
"""Characters of the longest path in a project, which is that of a reader's earlier labels."""


class DamagedListError(DamagedFileError):
    """A project's list is damaged, and `ProjectFolder.restore_list` has a good copy of it."""


def is_project(folder: PathLike) -> bool:
    """Whether `folder` holds a project, or is that of one of its readers."""
    return (split_reader(Path(folder).resolve())[0] / INDEX).is_file()


class ProjectFolder:
    """The folder of a project, and the lock under which it is written. Any thread may use it."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).resolve()
        # Windows would say of a file past its limit that it does not exist.
        if problem := too_long(self.folder, _LONGEST_INSIDE):
            raise HistoLensError(f"{self.folder} cannot hold a project. {problem}.")
        self.list_versions = self.folder / "versions" / "list"
        self._holder = threading.local()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other windows and threads from writing. A killed process releases the lock."""
        from filelock import FileLock, Timeout

        if getattr(self._holder, "has_lock", False):
            yield
            return
        # The lock would create the folder again, and the project would seem empty.
        if not self.folder.is_dir():
            raise HistoLensError(f"The project folder {self.folder} is no longer there.")
        with _writing(self.folder):
            try:
                with FileLock(self.folder / ".lock", timeout=_LOCK_SECONDS):
                    self._holder.has_lock = True
                    yield
            except Timeout as error:
                raise HistoLensError("Another window is still writing to this project.") from error
            finally:
                self._holder.has_lock = False

    def start_list(self) -> None:
        """Make the folder a project, unless it is one. A lost list returns from its copy."""
        with _writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        with self.locked():
            if not is_project(self.folder):
                self.write_list(self._copy_of_list() or Index())

    def read_list(self, known: tuple[Index, bytes] | None = None) -> tuple[Index, bytes]:
        """The list and its file's content. An earlier result that is `known` spares parsing."""
        path = self.folder / INDEX
        try:
            content = read_bytes(path, MAX_STORED_BYTES)
            if known and known[1] == content:
                return known
            return Index.from_bytes(content, str(path)), content
        except DamagedFileError as error:
            if self._copy_of_list() is None:
                raise
            raise DamagedListError(
                f"The list of images of {self.folder.name} is damaged, or was changed by another "
                f"program. Restore it with “Open project…”, or run: {self._repair('--restore')}"
            ) from error

    def write_list(self, index: Index) -> bytes:
        """Replace the list and its copy. Call it under the lock. Returns the file's content."""
        write_bytes(self.folder / INDEX, content := index.to_bytes())
        with suppress(HistoLensError, OSError):
            self.list_versions.mkdir(parents=True, exist_ok=True)
            write_bytes(self.list_versions / versions.LAST_SAVE, content, durable=False)
        return content

    def restore_list(self) -> None:
        """Put the copy of the last save in place of a damaged list, which becomes a version."""
        with self.locked():
            try:
                self.read_list()
            except DamagedListError:
                path = self.folder / INDEX
                versions.keep_file(self.list_versions, path, versions.BEFORE_RESTORING)
                write_bytes(path, patiently((self.list_versions / versions.LAST_SAVE).read_bytes))

    def _copy_of_list(self) -> Index | None:
        with suppress(HistoLensError):
            return Index.load(self.list_versions / versions.LAST_SAVE)
        return None

    def places(self, entry: Entry) -> list[Path]:
        """The files that may be an entry's image."""
        return [Path(os.path.normpath(self.folder / path)) for path in entry.paths]

    def path_of(self, entry: Entry) -> Path:
        """The first of `places` that exists, whatever it now holds."""
        for path in self.places(entry):
            if path.is_file():
                return path
        where = f" at {entry.paths[-1]}" if entry.paths else ""
        raise HistoLensError(f"{entry.name} is missing{where}. Use “Find moved images”.")

    def open_image(self, entry: Entry) -> Slide:
        """An entry's image, if its content is still the one that was annotated."""
        self.path_of(entry)
        for path in self.places(entry):
            if path.is_file() and fingerprint(scene_path(path, entry.scene)) == entry.fingerprint:
                slide = open_image(path, scene=entry.scene, pixel_size_um=entry.pixel_size_um)
                slide.name = entry.name
                slide.magnification = entry.magnification or slide.magnification
                return slide
        raise HistoLensError(
            f"{entry.name} has changed since it was added, so its labels may not fit. Use “Find "
            "moved images” to point to the original, or “Accept changed image”."
        )

    def detector(self) -> "rois.Detector | None":
        """The detector that was last trained here."""
        try:
            return self._detector(DETECTOR)
        except DamagedFileError as error:
            message = "The project's detector is damaged. Training again replaces it."
            raise DamagedFileError(f"{message} {self.repair_advice()}") from error

    def previous_detector(self) -> "rois.Detector | None":
        """The detector that `set_detector` last replaced, unless its file is damaged."""
        with suppress(DamagedFileError):
            return self._detector(PREVIOUS_DETECTOR)
        return None

    def set_detector(self, detector: "rois.Detector") -> None:
        """Keep `detector`, with the current one as the previous."""
        path, content = self.folder / DETECTOR, detector.to_bytes()
        with self.locked():
            self.set_aside_damaged_detector()
            if path.exists() and (current := patiently(path.read_bytes)) != content:
                write_bytes(self.folder / PREVIOUS_DETECTOR, current)
            write_bytes(path, content)

    def set_aside_damaged_detector(self) -> None:
        """Rename the detector's file if it is damaged, so that it never counts as the previous."""
        with self.locked():
            try:
                self.detector()
            except DamagedFileError:
                aside = self.folder / "detector.damaged.json"
                patiently(lambda: (self.folder / DETECTOR).replace(aside))
            except HistoLensError:
                return

    def repair_advice(self, option: str = "--restore") -> str:
        """How to put a file right. `option` is that of the repair command."""
        return f"Repair this in the ROI detection widget, or run: {self._repair(option)}"

    def _repair(self, option: str) -> str:
        return python_command("histolens", "repair", option, self.folder)

    def _detector(self, name: str) -> "rois.Detector | None":
        return rois.Detector.load(self.folder / name) if (self.folder / name).exists() else None


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = error.filename2 or error.filename or folder
        raise HistoLensError(f"Could not write to {place}: {cause_of(error)}.") from error
