"""The ROIs of a whole project, for QuPath."""

from collections import Counter
from pathlib import Path, PurePosixPath

from histolens.annotations.exchange import write_annotations
from histolens.annotations.project.entries import Entry, Status
from histolens.annotations.project.project import Project
from histolens.annotations.study.each_image import for_each_image
from histolens.common.errors import HistoLensError
from histolens.common.files import new_folder, safe_name
from histolens.common.progress import Progress, no_progress
from histolens.common.wording import counted, listed


def export_project(project: Project, parent: Path, progress: Progress = no_progress) -> list[str]:
    """Write GeoJSON for each labelled image, into a new folder in `parent`. Returns notes.

    Coordinates are (x, y) in full-resolution pixels.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((192, 256))
    >>> hl.write_image("field.png", phantom.image)
    >>> hl.write_annotations("field_mask.png", phantom.roi)
    >>> project = hl.Project.create("study")
    >>> notes = project.import_masks(".")
    >>> export_project(project, Path())
    ['Saved the ROIs of 1 image in the folder “study ROIs”.']
    """
    project.refresh()
    entries = [e for e in project.entries if e.status != Status.NEW or project.has_labels(e)]
    if not entries:
        raise HistoLensError("No image of this project has labels yet.")
    folder = new_folder(parent, f"{project.folder.name} ROIs")
    stems = {e.id: safe_name(str(PurePosixPath(e.name).with_suffix(""))) for e in entries}
    uses = Counter(stem.casefold() for stem in stems.values())
    unfinished, unsettled, disputed = [], [], []

    def export(entry: Entry, progress: Progress) -> None:
        stem = stems[entry.id]
        name = stem if uses[stem.casefold()] == 1 else f"{safe_name(entry.name)} {entry.id[:8]}"
        labels = project.annotation(entry)
        assert labels is not None
        write_annotations(folder / f"{name}.geojson", labels, progress=progress)
        if not labels.is_finished:
            unfinished.append(entry.name)
        if labels.unknown_classes():
            unsettled.append(entry.name)
        if labels.has_disputes:
            disputed.append(entry.name)

    failures = for_each_image(entries, export, "Exporting", progress)
    saved = counted(len(entries) - len(failures), "image")
    notes = [f"Saved the ROIs of {saved} in the folder “{folder.name}”."]
    if unfinished:
        notes.append(f"Not yet saved as ground truth: {listed(unfinished)}.")
    if unsettled:
        notes.append(
            f"Finished before a class was added, so they may lack it: {listed(unsettled)}."
        )
    if disputed:
        notes.append(f"What the readers dispute is left out of: {listed(disputed)}.")
    return notes + [f"Left out: {failure}" for failure in failures]
