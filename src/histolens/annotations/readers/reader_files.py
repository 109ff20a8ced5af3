"""A folder of masks or outlines, as one reader's labels for a project's images."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from histolens.annotations.exchange.annotation_files import READ_SUFFIXES, read_annotations
from histolens.annotations.exchange.hand_edits import with_outlines
from histolens.annotations.exchange.mask_classes import MASK_WORD
from histolens.annotations.exchange.mask_files import check_mask_size
from histolens.annotations.exchange.outlines import ROI_CLASS, Outlines, hex_colours, label_class
from histolens.annotations.labels.classes import folded
from histolens.annotations.labels.replica import Replica
from histolens.annotations.labels.snapshot import Area
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.store import LabelStore, summary_of
from histolens.annotations.study.proposing import blank_labels
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress
from histolens.common.wording import counted, listed

_ENDING = re.compile(rf"[ _.-]({MASK_WORD}|rois?)$", re.IGNORECASE)
_NUMBERED = re.compile(label_class(0).replace("0", r"\d+"))


def import_reading(
    project: ProjectView, folder: PathLike, progress: Progress = no_progress
) -> list[str]:
    """Give the project's `reader` the masks, GeoJSON or XML files in `folder`. Returns notes.

    Files are named after the images. A field counts as finished. Labels that the reader already
    has are kept. See `compare_readers` for an example.
    """
    project.refresh()
    notes: list[str] = []
    files, read = _matched(project, Path(folder), notes), {}
    for done, (entry, path) in enumerate(files.items()):
        progress(0.4 * done / len(files), f"Reading {path.name}")
        try:
            outlines = read_annotations(path)
            check_mask_size(path, outlines.shape or entry.shape, entry.shape)
            read[entry] = outlines
        except HistoLensError as error:
            notes.append(str(error))
    into, sought = _classes_of(project, read.values())
    count = 0
    for done, (entry, outlines) in enumerate(read.items()):
        progress(0.4 + 0.6 * done / len(read), f"Saving the labels of {entry.name}")
        try:
            notes += _store(project, entry, outlines, files[entry].name, into, sought)
            count += 1
        except HistoLensError as error:
            notes.append(f"{files[entry].name} was left out. {error}")
    whose = f" as those of {project.whose}" if project.whose else ""
    return [f"Imported the labels of {counted(count, 'image')}{whose}.", *notes]


def _stem(name: str) -> str:
    """Without folders and suffixes, of which `a.jpg.png` and `a.geojson.gz` have two."""
    return folded(re.sub(r"(\.[A-Za-z][A-Za-z0-9]{1,6}){1,3}$", "", Path(name).name))


def _matched(project: ProjectView, folder: Path, notes: list[str]) -> dict[Entry, Path]:
    if not folder.is_dir():
        raise HistoLensError(f"{folder} is not a folder.")
    by_stem, found, strays = defaultdict(list), defaultdict(list), []
    images = {path for entry in project.entries for path in project.places(entry)}
    for entry in project.entries:
        by_stem[_stem(entry.name)].append(entry)
    for path in sorted(folder.resolve().iterdir()):
        if path.suffix.lower() not in READ_SUFFIXES or path.name[0] == "." or path in images:
            continue
        stem = _stem(path.name)
        entries = by_stem.get(stem) or by_stem.get(_ENDING.sub("", stem), [])
        if len(entries) == 1:
            found[entries[0]].append(path)
        else:
            strays.append(path.name)
    if not found:
        raise HistoLensError(
            f"{folder.name} has no mask, GeoJSON or XML file with the name of one of the images."
        )
    notes += [f"These fit no image, or several: {listed(strays)}."] if strays else []
    for entry, paths in found.items():
        notes += [f"{entry.name} has several files. {paths[0].name} was used."] if paths[1:] else []
    return {entry: paths[0] for entry, paths in found.items()}


def _classes_of(
    project: ProjectView, files: Iterable[Outlines]
) -> tuple[int | None, frozenset[int]]:
    """The one class that all regions get, if any, and the ids of those that were looked for."""
    colours = {name: each.colours[name] for each in files for name in each.roi_classes}
    unnamed = [name for name in colours if _NUMBERED.fullmatch(name) or name == ROI_CLASS]
    if len(project.classes) == 1 and (len(colours) == 1 or len(unnamed) == len(colours)):
        return project.classes[0].id, project.classes.all_ids
    if strange := [name for name in unnamed if not project.classes.find(name)]:
        raise HistoLensError(
            f"The files do not say which class {listed(strange)} is. Add a classes.csv, with the "
            "columns value and name, to a folder of masks."
        )
    project.edit_classes(lambda classes: classes.with_names(hex_colours(colours)))
    return None, project.classes.parts(project.classes.ids_named(colours)[1:].tolist())


def _store(
    project: ProjectView,
    entry: Entry,
    outlines: Outlines,
    source: str,
    into: int | None,
    sought: frozenset[int],
) -> list[str]:
    with project.open_image(entry) as slide:
        labels, outlines = blank_labels(slide, None, project.classes), outlines.on(slide)
        is_field = slide.is_field
    labels.annotator = project.whose or labels.annotator
    if any(outlines.counts()[name] for name in outlines.roi_classes):
        labels = with_outlines(labels, outlines, outlines.roi_classes, source, into=into)
    notes = [f"{source}: {note}" for note in outlines.notes]
    if is_field:
        area = Area(labels.window, labels.stamps.now(labels.annotator, source), sought)
        labels.snapshot = replace(labels.snapshot, areas=frozenset({area}))
    else:
        notes.append(f"On {entry.name}, only the outlines count until areas are saved as reviewed.")
    with project.locked():
        if (held := project.annotation(entry)) is not None and held.has_work:
            raise HistoLensError(f"{project.title_of(entry)} already has labels, which were kept.")
        LabelStore(project, entry, Replica(labels)).push()
        project.update({entry.id: summary_of(labels)})
    return notes
