"""The files of an image's cells: the nuclei, which can be found again, and the hand edits."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, ClassVar
from zipfile import BadZipFile

import numpy as np
from pydantic import Field, PositiveFloat

from histolens.annotations.labels import versions
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_folder import ProjectFolder
from histolens.cells.cell_edits import CellEdit, with_edits
from histolens.cells.cell_parameters import POSITIVE_THRESHOLD
from histolens.cells.counted_area import CountedArea
from histolens.cells.counted_cells import Cells
from histolens.cells.nuclei import CORNERS, Nuclei
from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.files import atomic_path, user_folder, write_bytes
from histolens.common.stored import Stored
from histolens.slides import Slide
from histolens.stains import StainSet

_Threshold = Annotated[float, Field(ge=POSITIVE_THRESHOLD.low, le=POSITIVE_THRESHOLD.high)]
_OWN_NAME = re.compile(r"[0-9a-f]+(\.copy)?\.json|settings\.json")
_COLUMNS = {
    "centres": (2,),
    "corners": (CORNERS, 2),
    "areas": (),
    "densities": (3,),
    "surroundings": (3,),
}


class CellEdits(Stored):
    """All that the user has decided about one image's cells."""

    FORMAT: ClassVar[str] = "cell edits"
    CHECKSUM_SINCE: ClassVar[int | None] = 1

    edits: tuple[CellEdit, ...] = ()
    threshold: _Threshold | None = None

    def merged(self, base: "CellEdits", theirs: "CellEdits") -> "CellEdits":
        """`theirs`, with the changes that lead from `base` to these."""
        known, undone = {*base.edits, *theirs.edits}, set(base.edits) - set(self.edits)
        edits = [edit for edit in theirs.edits if edit not in undone]
        edits += [edit for edit in self.edits if edit not in known]
        threshold = theirs.threshold if self.threshold == base.threshold else self.threshold
        return CellEdits(edits=tuple(edits), threshold=threshold)

    def joined(self, other: "CellEdits") -> "CellEdits":
        """The edits of both, in the order in which they were made."""
        edits = sorted(dict.fromkeys((*self.edits, *other.edits)), key=lambda edit: edit.time)
        return CellEdits(edits=tuple(edits), threshold=self.threshold or other.threshold)


class CellSettings(Stored):
    """What holds for all images of a project."""

    FORMAT: ClassVar[str] = "cell settings"

    threshold: _Threshold | None = None
    for_one_run: bool = False
    """Whether a command's option set it, and the next run starts without it."""


class _NucleiHeader(Stored):
    FORMAT: ClassVar[str] = "nuclei"

    shape: tuple[int, int]
    stains: StainSet
    pixel_size_um: PositiveFloat
    is_imported: bool


def study_threshold(project: ProjectFolder) -> float | None:
    """The threshold that is fixed for a project, if any."""
    return cell_settings(project).threshold


def cell_settings(project: ProjectFolder) -> CellSettings:
    """What is saved for a project, or else the defaults."""
    path = _settings_path(project)
    return CellSettings.load(path) if path.exists() else CellSettings()


def set_study_threshold(
    project: ProjectFolder, threshold: float | None, *, for_one_run: bool = False
) -> None:
    """Fix one threshold for all images of a project, or with None let each have its own."""
    with project.locked():
        _settings_path(project).parent.mkdir(exist_ok=True)
        CellSettings(threshold=threshold, for_one_run=for_one_run).save(_settings_path(project))


def _settings_path(project: ProjectFolder) -> Path:
    return project.folder / "cells" / "settings.json"


@dataclass(frozen=True)
class CellFiles:
    """Where one image's cells are saved."""

    project: ProjectFolder
    image_id: str

    @classmethod
    def in_user_folder(cls, image_id: str, origin: ProjectFolder | None = None) -> "CellFiles":
        """For an image outside any project, or one whose project `origin` cannot be written."""
        name = hashlib.sha256(os.fsencode(origin.folder)).hexdigest()[:16] if origin else "loose"
        return cls(ProjectFolder(user_folder() / "counted" / name), image_id)

    @property
    def exists(self) -> bool:
        """Whether anything is saved."""
        return any(self.stamp())

    @property
    def has_nuclei(self) -> bool:
        """Whether cells have been counted."""
        return self._path(".npz").exists()

    def stamp(self) -> tuple[tuple[int, int] | None, ...]:
        """A value for the nuclei and one for the edits, which changes when they do."""
        return tuple(_stamp(self._path(ending)) for ending in (".npz", ".json"))

    def locked(self) -> AbstractContextManager[None]:
        """Keep other windows from writing."""
        if self.project.folder.is_relative_to(user_folder().resolve()):
            self.project.folder.mkdir(parents=True, exist_ok=True)
        return self.project.locked()

    def read_edits(self) -> CellEdits:
        """The hand edits, with those in any conflicted copy that a sync service has made."""
        edits = self._own_edits()
        for _, other in self._conflicted():
            edits = edits.joined(other)
        return edits

    def _conflicted(self) -> Iterator[tuple[Path, CellEdits]]:
        folder = self._path("").parent
        for path in (folder / name for name in _strays(folder) if self.image_id in name):
            # One that is still arriving is taken in later.
            with suppress(HistoLensError, OSError):
                yield path, CellEdits.load(path)

    def _own_edits(self) -> CellEdits:
        """The copy stands in for a file that is damaged or missing."""
        paths = [path for path in map(self._path, (".json", ".copy.json")) if path.exists()]
        for path in paths:
            with suppress(DamagedFileError):
                return CellEdits.load(path)
        if paths:
            raise DamagedFileError(
                f"The cell edits in {paths[0]} are damaged. Restore that file from a backup, or "
                "move it and its copy away to start again."
            )
        return CellEdits()

    def write_edits(self, edits: CellEdits) -> None:
        """Replace all that `read_edits` gives. Conflicted copies move to the versions."""
        content = edits.to_bytes()
        self._path("").parent.mkdir(exist_ok=True)
        write_bytes(self._path(".json"), content)
        write_bytes(self._path(".copy.json"), content, durable=False)
        for path, _ in self._conflicted():
            kept, time = self.project.folder / "versions" / "cells", versions.saved_time(path)
            versions.keep_version(kept, path.read_bytes(), versions.MERGED_IN, time)
            path.unlink()

    def discard_edits(self) -> None:
        """Delete edits that have been saved elsewhere."""
        for ending in (".copy.json", ".json"):
            self._path(ending).unlink(missing_ok=True)

    def read_found(self, slide: Slide) -> Cells | None:
        """The cells as they were found, or None if none were counted."""
        if not self.has_nuclei:
            return None
        try:
            return _read_found(self._path(".npz"), slide)
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            if type(error) is HistoLensError:
                raise
            raise DamagedFileError(
                f"The saved nuclei of {slide.name} are damaged. Count again: hand edits are kept."
            ) from error

    def write_found(self, cells: Cells | None) -> None:
        """Replace the cells as they were found."""
        if cells is None:
            with self.locked():
                # This file stays, to tell an image that was cleared from one that is new.
                self.write_edits(self.read_edits())
                self._path(".npz").unlink(missing_ok=True)
            return
        header = _NucleiHeader(
            shape=cells.slide.shape,
            stains=cells.stains,
            pixel_size_um=cells.pixel_size_um,
            is_imported=cells.is_imported,
        )
        arrays = {
            "header": np.frombuffer(header.to_bytes(), np.uint8),
            "counted": np.packbits(cells.area.mask),
        }
        with self.locked():
            self._path("").parent.mkdir(exist_ok=True)
        with atomic_path(self._path(".npz")) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **cells.nuclei.arrays)

    def _path(self, ending: str) -> Path:
        return self.project.folder / "cells" / f"{self.image_id}{ending}"


def saved_cells(project: ProjectFolder, entry: Entry, slide: Slide) -> Cells | None:
    """The cells of a project's image, with their hand edits and threshold. None if not counted."""
    files = CellFiles(project, entry.id)
    if (found := files.read_found(slide)) is None:
        return None
    decided = files.read_edits()
    threshold = study_threshold(project) or decided.threshold
    return with_edits(found, decided.edits).with_threshold(threshold)


def cells_stamp(project: ProjectFolder, entry: Entry) -> object:
    """A value that changes whenever `saved_cells` may."""
    folder = _settings_path(project).parent
    copies = [_stamp(folder / n) for n in _known_strays(folder, _stamp(folder)) if entry.id in n]
    return CellFiles(project, entry.id).stamp(), _stamp(_settings_path(project)), *copies


def _strays(folder: Path) -> list[str]:
    """The JSON files whose names HistoLens did not give."""
    names = sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
    return [n for n in names if n.endswith(".json") and n[0] != "." and not _OWN_NAME.fullmatch(n)]


@lru_cache(maxsize=1)
def _known_strays(folder: Path, stamp: object) -> list[str]:
    """Listed once for all images of a study, until the folder's `stamp` changes."""
    return _strays(folder) if stamp else []


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        # Each save is a new file, which tells two saves apart where the clock is coarse.
        return status.st_mtime_ns, hash((status.st_size, status.st_ino))
    return None


def _read_found(path: Path, slide: Slide) -> Cells:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
        header = _NucleiHeader.from_bytes(saved["header"].tobytes(), path.name)
        columns, packed = {name: saved[name] for name in _COLUMNS}, saved["counted"]
    count, grid = len(columns["areas"]), CountedArea.grid(slide)
    shapes_fit = all(columns[name].shape == (count, *rest) for name, rest in _COLUMNS.items())
    if not shapes_fit or header.shape != slide.shape:
        raise ValueError("the arrays do not fit")
    area = CountedArea(grid, np.unpackbits(packed)[: grid.size].reshape(grid.shape).view(bool))
    nuclei = Nuclei(**columns)
    return Cells.of(slide, nuclei, area, header.stains, header.pixel_size_um, header.is_imported)
