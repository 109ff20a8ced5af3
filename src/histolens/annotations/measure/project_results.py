"""Measuring a whole project, with a cache so that only changed images are opened."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress

from histolens.annotations.counts.cell_files import cells_stamp, saved_cells
from histolens.annotations.measure.image_results import ImageResult, measure_image
from histolens.annotations.measure.results import Results
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.repairs import unmerged_notes
from histolens.annotations.study.basis import Basis, basis_of
from histolens.annotations.study.each_image import for_each_image
from histolens.annotations.study.proposing import blank_labels, detect_with_strokes, record_of
from histolens.annotations.study.result_cache import cache_folder, cache_key
from histolens.common.errors import DamagedFileError, HistoLensError, describe
from histolens.common.files import PathLike, write_bytes
from histolens.common.progress import Progress, no_progress, stage

_SECONDS_BETWEEN_PARTS = 2


def measure_project(
    project: ProjectView | PathLike,
    *,
    detect: bool = True,
    consensus: bool = True,
    progress: Progress = no_progress,
    on_partial: Callable[[Results, int], object] | None = None,
) -> Results:
    """The area, share of the tissue and stain means of each class, by image and by patient.

    Ground truth is used where there is any, and otherwise the stored proposal with its corrections.
    If an image has neither, the project's trained detector proposes, unless `detect` is off. Only
    labels on tissue count. Cells that have been counted are scored in each class.
    With several readers it is their consensus that is measured, without what they dispute, or if
    `consensus` is off the labels of the project's own `reader`. The project is not written to.
    While the work goes on, `on_partial` gets the results so far and the number of all images.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((192, 256))
    >>> hl.write_image("field.png", phantom.image)
    >>> hl.write_annotations("field_mask.png", phantom.roi)
    >>> notes = hl.Project.create("study").import_masks(".")
    >>> (row,) = hl.measure_project("study").images
    >>> row["image"], row["class"], row["status"], 0 < row["percent_of_tissue"] < 100
    ('field.png', 'ROI', 'finished', True)
    """
    project = project if isinstance(project, ProjectView) else ProjectView.open(project)
    study = _Study(project.consensus() if consensus else project)
    entries, reported = study.entries, time.monotonic()
    keys = {entry.id: study.key(entry) for entry in entries}
    for entry in entries:
        progress(0, "Reading earlier results")
        study.recall(entry, keys[entry.id], detect)
    missing = [entry for entry in entries if entry.id not in study.found]

    def measure(entry: Entry, progress: Progress) -> None:
        nonlocal reported
        if on_partial and time.monotonic() - reported > _SECONDS_BETWEEN_PARTS:
            on_partial(study.results(), len(entries))
            reported = time.monotonic()
        study.measure(entry, keys[entry.id], detect, progress)

    for_each_image(missing, measure, "Measuring", progress)
    return study.results()


class _Study:
    """A project as it was when the measuring began."""

    def __init__(self, project: ProjectView) -> None:
        project.refresh()
        self.project, self.entries, self.classes = project, project.entries, project.classes
        self.found: dict[str, ImageResult] = {}
        self._readers = tuple(each.whose for each in project.sources() or [project] if each.whose)
        self._unmerged = tuple(unmerged_notes(project))
        detector = project.detector()
        self.detector = detector if detector and detector.is_trained else None
        self._identity = self.detector.identity if self.detector else None
        self._with_detected = self.classes.for_detector(detector.classes if detector else ())
        self._cache = cache_folder(
            hashlib.sha256(os.fsencode(project.labels_folder)).hexdigest()[:24]
        )
        self._merges = [(each.id, each.replaced_by) for each in self.classes.records]

    def results(self) -> Results:
        """Without the patients of whom an image is still to come, whose totals would be wrong."""
        waiting = {e.group for e in self.entries if e.group and e.id not in self.found}
        done = [e for e in self.entries if e.id in self.found and e.group not in waiting]
        measured = tuple((entry, self.found[entry.id]) for entry in done)
        is_stored = all(result.is_stored for _, result in measured)
        classes = self.classes if is_stored else self._with_detected
        name = self.project.folder.name
        return Results(name, tuple(classes), measured, self._readers, self._unmerged)

    def key(self, entry: Entry) -> str:
        labels = self.project.labels_hash(entry)
        own = entry.fingerprint, entry.pixel_size_um, entry.status, entry.proposal, labels
        return cache_key(self._merges, own, cells_stamp(self.project, entry))

    def recall(self, entry: Entry, key: str, detect: bool) -> None:
        with suppress(HistoLensError):
            cached = ImageResult.load(self._cache / f"{entry.id}.json")
            if cached.is_stored:
                holds = cached.basis.is_pooled or not (detect and self.detector)
            else:
                holds = cached.detector == self._identity
            if holds and cached.key == key:
                self.found[entry.id] = cached

    def measure(self, entry: Entry, key: str, detect: bool, progress: Progress) -> None:
        try:
            result = self._measured(entry, detect, progress).model_copy(update={"key": key})
        except (HistoLensError, OSError) as error:
            self.found[entry.id] = ImageResult(basis=Basis.FAILED, problem=describe(error))
            return
        self.found[entry.id] = result
        with suppress(HistoLensError, OSError):
            self._cache.mkdir(parents=True, exist_ok=True)
            write_bytes(self._cache / f"{entry.id}.json", result.to_bytes(), durable=False)

    def _measured(self, entry: Entry, detect: bool, progress: Progress) -> ImageResult:
        (entry, saved), detector = self.project.labelled(entry), self.detector
        with self.project.open_image(entry) as slide:
            labels = saved or blank_labels(slide, detector, self.classes)
            cells, outcome = None, {}
            try:
                cells = saved_cells(self.project, entry, slide)
            except DamagedFileError as error:
                outcome["problem"] = str(error)
            if not (detect and detector) or basis_of(entry, labels).is_pooled:
                return measure_image(slide, entry, labels, progress, cells).model_copy(
                    update=outcome
                )
            found = detect_with_strokes(slide, labels, detector, stage(progress, 0, 0.8))
            labels.propose(found, detector.identity)
            entry = entry.changed(proposal=record_of(found, detector, labels.classes))
            result = measure_image(slide, entry, labels, stage(progress, 0.8, 1), cells)
        return result.model_copy(update={"is_stored": False, **outcome})
