"""The files of an image's cells: the nuclei, which can be found again, and the hand edits."""

from pathlib import Path
from typing import ClassVar
from zipfile import BadZipFile

import numpy as np
from pydantic import PositiveFloat

from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_folder import ProjectFolder
from histolens.annotations.project.side_files import SETTINGS, SideFile, file_stamp
from histolens.cells.cell_edits import with_edits
from histolens.cells.counted_area import CountedArea
from histolens.cells.counted_cells import Cells
from histolens.cells.nuclei import CORNERS, Nuclei
from histolens.cells.stored_edits import CellEdits, CellSettings
from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.files import atomic_path, delete_file
from histolens.common.stored import Stored
from histolens.slides import Slide
from histolens.stains import StainSet

_COLUMNS = {
    "centres": (2,),
    "corners": (CORNERS, 2),
    "areas": (),
    "densities": (3,),
    "surroundings": (3,),
}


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
    return SideFile(project, CellSettings, SETTINGS).read()


def set_study_threshold(
    project: ProjectFolder, threshold: float | None, *, for_one_run: bool = False
) -> None:
    """Fix one threshold for all images of a project, or with None let each have its own."""
    settings = CellSettings(threshold=threshold, for_one_run=for_one_run)
    with project.locked():
        SideFile(project, CellSettings, SETTINGS).write(settings)


class CellFiles:
    """Where one image's cells are saved."""

    def __init__(self, project: ProjectFolder, image_id: str) -> None:
        self.edits = SideFile(project, CellEdits, image_id)
        self.nuclei_path = self.edits.path.with_suffix(".npz")

    @property
    def exists(self) -> bool:
        """Whether anything is saved."""
        return self.edits.exists or self.nuclei_path.exists()

    def read_found(self, slide: Slide) -> Cells | None:
        """The cells as they were found, or None if none were counted."""
        if not self.nuclei_path.exists():
            return None
        try:
            return _read_found(self.nuclei_path, slide)
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            if type(error) is HistoLensError:
                raise
            raise DamagedFileError(
                f"The saved nuclei of {slide.name} are damaged. Count again: hand edits are kept."
            ) from error

    def write_found(self, cells: Cells | None) -> None:
        """Replace the cells as they were found."""
        if cells is None:
            with self.edits.locked():
                # This file stays, to tell an image that was cleared from one that is new.
                self.edits.write(self.edits.read())
                delete_file(self.nuclei_path)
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
        with self.edits.locked():
            self.nuclei_path.parent.mkdir(exist_ok=True)
        with atomic_path(self.nuclei_path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **cells.nuclei.arrays)


def saved_cells(project: ProjectFolder, entry: Entry, slide: Slide) -> Cells | None:
    """The cells of a project's image, with their hand edits and threshold. None if not counted."""
    files = CellFiles(project, entry.id)
    if (found := files.read_found(slide)) is None:
        return None
    decided = files.edits.read()
    threshold = study_threshold(project) or decided.threshold
    return with_edits(found, decided.edits).with_threshold(threshold)


def cells_stamp(project: ProjectFolder, entry: Entry) -> object:
    """A value that changes whenever `saved_cells` may."""
    files, settings = CellFiles(project, entry.id), SideFile(project, CellSettings, SETTINGS)
    return file_stamp(files.nuclei_path), files.edits.stamp(), settings.stamp()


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
