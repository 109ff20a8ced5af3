"""The small files beside the labels: cell edits, the study's threshold and rulers."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from histolens.annotations.labels import versions
from histolens.annotations.project.project_folder import ProjectFolder
from histolens.annotations.rulers import Rulers
from histolens.cells.stored_edits import CellEdits, CellSettings
from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.files import delete_file, user_folder, write_bytes

Value = TypeVar("Value", CellEdits, CellSettings, Rulers)

FOLDERS = {CellEdits: "cells", CellSettings: "cells", Rulers: "rulers"}
SETTINGS = "settings"
"""The `name` of a project's `CellSettings`."""
_OWN_NAME = re.compile(rf"([0-9a-f]+|{SETTINGS})(\.copy)?\.json")


@dataclass(frozen=True)
class SideFile(Generic[Value]):
    """A file, the copy that stands in if it is lost, and any conflicted copies of it."""

    project: ProjectFolder
    kind: type[Value]
    name: str
    """The id of its image."""

    @property
    def path(self) -> Path:
        """Where it is, or will be."""
        return self.project.folder / FOLDERS[self.kind] / f"{self.name}.json"

    @property
    def copy(self) -> Path:
        """Where its copy is."""
        return self.path.with_suffix(".copy.json")

    @property
    def versions_folder(self) -> Path:
        """Where damaged files and conflicted copies go once they are dealt with."""
        return self.project.folder / "versions" / FOLDERS[self.kind] / self.name

    @property
    def exists(self) -> bool:
        """Whether anything is saved."""
        return self.path.exists() or self.copy.exists()

    def locked(self) -> AbstractContextManager[None]:
        """Keep other windows from writing."""
        if self.project.folder.is_relative_to(user_folder().resolve()):
            self.project.folder.mkdir(parents=True, exist_ok=True)
        return self.project.locked()

    def read(self) -> Value:
        """What is saved, joined with what the conflicted copies hold."""
        value = self.read_own()
        for _, other in self._conflicted():
            value = value.joined(other)
        return value

    def read_own(self) -> Value:
        """What the file holds, or else its copy."""
        for path in filter(Path.exists, (self.path, self.copy)):
            with suppress(DamagedFileError):
                return self.kind.load(path)
        if self.exists:
            raise DamagedFileError(
                f"The {self.kind.FORMAT} in {self.path} are damaged. {self.project.repair_advice()}"
            )
        return self.kind()

    def write(self, value: Value) -> None:
        """Replace all that `read` gives. Call it under the lock."""
        content = value.to_bytes()
        self.path.parent.mkdir(exist_ok=True)
        write_bytes(self.path, content)
        write_bytes(self.copy, content, durable=False)
        for path, _ in self._conflicted():
            versions.retire_file(self.versions_folder, path, versions.MERGED_IN)

    def restore(self) -> None:
        """Move a damaged file among the versions, and put any good copy in its place."""
        with self.locked():
            for path in filter(self.is_damaged, (self.path, self.copy)):
                versions.retire_file(self.versions_folder, path, versions.BEFORE_RESTORING)
            self.write(self.read())

    def discard(self) -> None:
        """Delete what has been saved elsewhere."""
        for path in (self.copy, self.path):
            delete_file(path)

    def is_damaged(self, path: Path) -> bool:
        """Whether one of these files is. One that is absent, out of reach or newer is not."""
        try:
            self.kind.load(path)
        except HistoLensError as error:
            return isinstance(error, DamagedFileError)
        return False

    def conflicted_copies(self, *, cached: bool = False) -> list[Path]:
        """With `cached`, the folder is listed once for all its files, until it changes."""
        folder = self.path.parent
        names = _cached_strays(folder, file_stamp(folder)) if cached else _strays(folder)
        return [folder / name for name in names if self.name in name]

    def stamp(self) -> object:
        """A value that changes whenever `read` may."""
        return [file_stamp(path) for path in (self.path, *self.conflicted_copies(cached=True))]

    def _conflicted(self) -> Iterator[tuple[Path, Value]]:
        for path in self.conflicted_copies():
            # One that is still arriving is taken in later, and a damaged one is a repair.
            with suppress(HistoLensError):
                yield path, self.kind.load(path)


def file_stamp(path: Path) -> tuple[int, int] | None:
    """A value that changes with each save. None if there is no file."""
    with suppress(OSError):
        status = path.stat()
        # Each save is a new file, which tells two saves apart where the clock is coarse.
        return status.st_mtime_ns, hash((status.st_size, status.st_ino))
    return None


def _strays(folder: Path) -> list[str]:
    """The JSON files whose names HistoLens did not give."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
    return [n for n in names if n.endswith(".json") and n[0] != "." and not _OWN_NAME.fullmatch(n)]


@lru_cache(maxsize=len(FOLDERS))
def _cached_strays(folder: Path, stamp: object) -> list[str]:
    return _strays(folder)
