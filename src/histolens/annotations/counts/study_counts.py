"""Count and export the cells of all images of a project."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from histolens.annotations.counts.cell_classes import area_of_classes
from histolens.annotations.counts.cell_files import CellFiles
from histolens.annotations.labels.classes import LabelClass
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.study.each_image import for_each_image
from histolens.cells.counted_area import CountedArea
from histolens.cells.counting import detect_cells, stains_of
from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.progress import Progress, no_progress
from histolens.common.wording import listed
from histolens.stains import StainSet
from histolens.stains.stain_parameters import AUTOMATIC


def count_on_all(
    project: ProjectView,
    classes: Sequence[str] = (),
    stains: StainSet | str = AUTOMATIC,
    progress: Progress = no_progress,
) -> list[str]:
    """Count and save the cells of each image, in the named `classes` or else in all tissue.

    Returns a line for each image that failed. What has been counted is skipped, so a cancelled run
    can be taken up again. Hand edits and imported nuclei stay.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> hl.write_image("field.png", he_phantom((192, 256)).image)
    >>> project = hl.Project.create("study")
    >>> notes = project.add(["field.png"])
    >>> count_on_all(project)
    []
    >>> (row,) = hl.measure_project(project).images
    >>> row["class"], row["cells"] > 50
    ('All tissue', True)
    """
    project = project.consensus()
    wanted = [_class_called(project, name).id for name in classes]

    def count(entry: Entry, progress: Progress) -> None:
        files, saved = CellFiles(project, entry.id), None
        with project.open_image(entry) as slide:
            with suppress(DamagedFileError):
                saved = files.read_found(slide)
            area = CountedArea.of(slide)
            if wanted:
                if (labels := project.annotation(entry)) is None:
                    raise HistoLensError("It has no labels yet. Detect or draw its classes first.")
                area = area_of_classes(slide, labels, wanted)
            cells = saved
            is_covered = (
                saved is not None and not saved.is_stale and np.all(saved.area.mask >= area.mask)
            )
            if not (is_covered or (saved is not None and saved.is_imported)):
                own = saved.stains if saved and stains == AUTOMATIC else stains
                found = detect_cells(slide, own, within=area, progress=progress)
                cells = found if saved is None else saved.updated(found)
            assert cells is not None
            chosen = cells.stains if stains == AUTOMATIC else stains_of(slide, stains)
            if chosen != cells.stains:
                cells = cells.with_stains(chosen)
            if cells is not saved:
                files.write_found(cells)

    return for_each_image(project.entries, count, "Counting", progress)


def _class_called(project: ProjectView, name: str) -> LabelClass:
    if (found := project.classes.find(name)) is None:
        known = listed(project.classes.names, 20)
        raise HistoLensError(f"There is no class “{name}”. The classes are: {known}.")
    return found
