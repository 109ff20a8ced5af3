"""Ground truth from a project, or from a folder of images and masks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import folded
from histolens.annotations.labels.snapshot import Snapshot, covered
from histolens.annotations.labels.states import TAUGHT, State, is_in, looked_up
from histolens.annotations.project import mask_folders
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.importing import table_name
from histolens.annotations.project.project_folder import is_project
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.repairs import unmerged_notes
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress
from histolens.rois.examples import Example, GroundTruth
from histolens.rois.map_grids import even_parts
from histolens.slides import Window, open_image

MAX_AREA_SIDE = 1024
"""Cells. A larger area of a slide trains as several examples."""
_CONTEXT_CELLS = 16


def load_examples(
    folder: PathLike, on_note: Callable[[str], object] | None = None
) -> list[Example]:
    """The examples of a project or of a folder of images and masks. Nothing is written to it.

    Each `Example` reads its image and (rows, columns) labels only in `load()`. A folder's
    `classes.csv` names the values of its masks. `on_note`
    is called with each remark on how images and masks were paired, or on work that waits to be
    merged into a project.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((192, 256))
    >>> hl.write_image("field.png", phantom.image)
    >>> hl.write_annotations("field_mask.png", phantom.roi)
    >>> (example,) = load_examples(".")
    >>> example.load().roi.shape
    (192, 256)
    """
    if is_project(folder):
        project = ProjectView.open(folder)
        if on_note is not None:
            for note in unmerged_notes(project):
                on_note(note)
        return project_examples(project)
    found = mask_folders.pair_masks(folder)
    if on_note is not None:
        for note in found.notes:
            on_note(note)
    classes = tuple(found.colours)
    return [
        Example(
            pair.name,
            partial(_load_pair, pair, classes),
            pair.group,
            pair.magnification,
            classes=classes,
        )
        for pair in found.pairs
    ]


def project_examples(project: ProjectView, progress: Progress = no_progress) -> list[Example]:
    """See `Project.examples`. They hold the labels as they are now, whatever is edited later."""
    project = project.consensus()
    examples, entries = [], project.entries
    taught, classes = [], project.classes
    for done, entry in enumerate(entries):
        progress(done / len(entries), "Reading the ground truth…")
        labels = project.annotation(entry)
        if labels is None or not (
            labels.snapshot.finished_windows or labels.snapshot.keys_with(TAUGHT)
        ):
            continue
        taught.append((entry, labels))
        # After a sync conflict, labels can have a class that the project's list has lost.
        classes = classes.including(labels.classes)[0]
    for entry, labels in taught:
        labels.use_classes(classes)
        load = partial(_load_area, project, entry, labels)
        example = partial(
            Example,
            magnification=entry.magnification,
            image=table_name(project, entry),
            classes=labels.classes.names,
            from_proposal=bool(labels.snapshot.keys_with({State.ACCEPTED})),
        )
        if entry.is_field:
            whole = partial(load, labels.window, [])
            finished = bool(labels.snapshot.finished_windows)
            examples.append(example(entry.name, whole, entry.group, finished=finished))
            continue
        # The areas of one slide must never be split between training and testing.
        group = entry.group or f"{entry.name} {entry.id[:8]}"
        for number, (*area, finished) in enumerate(_areas_of_slide(labels.snapshot), 1):
            name = f"{entry.name}, area {number}"
            part = partial(load, *area)
            examples.append(example(name, part, group, finished=finished))
    return examples


def _areas_of_slide(snapshot: Snapshot) -> Iterator[tuple[Window, list[Window], bool]]:
    """Yield each training window, the areas to exclude from it, and whether it is finished."""
    finished = snapshot.finished_windows
    for number, area in enumerate(finished):
        for part in even_parts(area, MAX_AREA_SIDE):
            if not covered(finished[:number], part).all():
                yield part, finished[:number], True
    for key in snapshot.keys_with(TAUGHT):
        tile = snapshot.window_of(key)
        strokes = is_in(snapshot.states(tile), TAUGHT) & ~covered(finished, tile)
        left, top, width, height = cv2.boundingRect(strokes.view(np.uint8))
        if width:
            top, left = tile.top + top, tile.left + left
            around = Window(top, left, top + height, left + width, tile.downsample)
            yield around.padded(_CONTEXT_CELLS).clipped(tile), finished, False


def _load_area(
    project: ProjectView, entry: Entry, labels: Annotation, window: Window, left_out: list[Window]
) -> GroundTruth:
    truth = labels.truth(project.open_image(entry), window)
    return replace(truth, known=truth.known & ~covered(left_out, window))


def _load_pair(pair: mask_folders.MaskPair, classes: tuple[str, ...]) -> GroundTruth:
    slide = open_image(pair.image)
    labels, ignored = pair.decode(slide.shape)
    keys = [folded(name) for name in classes]
    numbers = [0, *(keys.index(folded(name)) + 1 for name in pair.colours)]
    unknown = tuple(number for number in range(len(classes) + 1) if number not in numbers)
    labels = looked_up(labels.view(np.uint8), np.array(numbers, np.uint8))
    return GroundTruth(slide, slide.window(), labels, ~ignored, unknown)
