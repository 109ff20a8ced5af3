"""Two readers of a project side by side, image by image."""

import math
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from histolens import rois
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import ClassList, folded, name_of_total
from histolens.annotations.labels.stamps import login_name
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.readers.cached_tissue import cached_tissue
from histolens.annotations.readers.concordance import Concordance
from histolens.annotations.readers.detector_reading import detector_reading
from histolens.annotations.readers.disputes import disputed_tiles
from histolens.annotations.readers.roster import DETECTOR, reader_called
from histolens.annotations.study.each_image import for_each_image
from histolens.annotations.study.proposing import check_reads_classes
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress
from histolens.common.tables import write_csv

ALL_IMAGES, ALL_CLASSES = "All images", "All classes"
COLUMNS = (
    *("image", "patient", "class", "reader_1", "reader_2", "dice", "kappa"),
    *("percent_differing", "compared_px", "reader_1_px", "reader_2_px", "both_px", "disputed_px"),
)
_SEEN_IN_TRAINING = (
    "The detector may have been trained on these images, so it will agree less on new ones. "
    "“Evaluate” tests it on images that it has not seen."
)
_PART_OF_IT = (
    "The consensus rests on its readers, and what is still disputed is not compared, so they agree "
    "with it more than with each other."
)


class ComparedImage(NamedTuple):
    """An image that both have read."""

    entry: Entry
    concordance: Concordance
    disputed_px: int
    """The tissue that the consensus has yet to settle there."""


@dataclass(frozen=True)
class ReaderComparison:
    """The images that two readers have both read, with the one that they differ on most first."""

    names: tuple[str, str]
    classes: ClassList
    images: tuple[ComparedImage, ...]
    notes: tuple[str, ...] = ()

    @cached_property
    def pooled(self) -> Concordance:
        """Over the pixels of all images."""
        return sum((each.concordance for each in self.images), Concordance.empty(len(self.classes)))

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """For all images and then for each, a row for all classes and one for each class."""
        every_image = name_of_total(ALL_IMAGES, (each.entry.name for each in self.images))
        names = (name_of_total(ALL_CLASSES, self.classes.names), *self.classes.names)
        parts: list[tuple[str, str | None, Concordance, int]]
        parts = [(every_image, None, self.pooled, sum(each.disputed_px for each in self.images))]
        parts += [(entry.name, entry.group, found, left) for entry, found, left in self.images]
        return [
            dict(zip(COLUMNS, (image, patient, name, *self.names, *figures, left), strict=True))
            for image, patient, found, left in parts
            for name, figures in zip(names, _figures(found), strict=True)
        ]

    def write_csv(self, path: PathLike) -> None:
        """Save the `rows`."""
        write_csv(path, COLUMNS, [list(row.values()) for row in self.rows])


class ReaderPair:
    """Gives the labels of two readers. Either may be the "Consensus" or the "Detector"."""

    def __init__(
        self,
        project: ProjectView,
        first: str,
        second: str,
        detector: "rois.Detector | None" = None,
    ) -> None:
        if folded(first) == folded(second):
            raise HistoLensError("Choose two different readers.")
        project.refresh()
        self.project, self.classes = project, project.classes
        self._views = [
            None if folded(name) == DETECTOR else reader_called(project, name)
            for name in (first, second)
        ]
        first, second = (view.whose or login_name() if view else "Detector" for view in self._views)
        self.names = first, second
        self.detector = None
        if None in self._views:
            self.detector = detector or project.detector() or rois.Detector.builtin()
            check_reads_classes(project, self.detector)
            self.classes = self.classes.for_detector(self.detector.classes)

    def labels(
        self, entry: Entry, progress: Progress = no_progress
    ) -> tuple[Annotation, Annotation] | None:
        """The labels of each reader, with the same classes. None unless both read the image."""
        found = [view.annotation(view.find(entry.id) or entry) for view in self._views if view]
        read = [labels for labels in found if labels is not None and labels.has_work]
        if self.detector and read:
            areas = read[0].snapshot.finished_windows
            own = detector_reading(self.project, entry, self.detector, areas, progress)
            read.insert(self._views.index(None), own)
        if len(read) < 2:
            return None
        for labels in read:
            labels.use_classes(self.classes)
            if labels.classes != self.classes:
                raise HistoLensError(f"{entry.name} has classes that the project's list lacks.")
        return read[0], read[1]

    def key(self, entry: Entry) -> object:
        """Changes whenever `labels` would."""
        hashes = tuple(view and view.labels_hash(entry) for view in self._views)
        detector = self.detector and self.detector.identity
        return entry.id, entry.pixel_size_um, self.classes, hashes, detector

    def compare(
        self, progress: Progress = no_progress, cache: MutableMapping[object, Any] | None = None
    ) -> ReaderComparison:
        """See `compare_readers`. Images that are in `cache` unchanged are not read again."""
        known, consensus, images = {} if cache is None else cache, self.project.consensus(), []

        def compare(entry: Entry, progress: Progress) -> None:
            if (key := self.key(entry)) not in known:
                both = self.labels(entry, progress)
                known[key] = both and Concordance.of(*both, cached_tissue(self.project, entry))
            if known[key] and known[key].pixels:
                state = entry.id, entry.pixel_size_um, self.classes, consensus.labels_hash(entry)
                if state not in known:
                    known[state] = _disputed_px(consensus, entry)
                images.append(ComparedImage(entry, known[key], known[state]))

        notes = for_each_image(self.project.entries, compare, "Comparing", progress)
        images.sort(key=lambda each: -each.concordance.differing)
        notes += [_SEEN_IN_TRAINING] if self.detector and self.detector.is_trained else []
        if self.detector is None and consensus in self._views:
            notes.append(_PART_OF_IT)
        return ReaderComparison(self.names, self.classes, tuple(images), tuple(notes))


def compare_readers(
    project: ProjectView,
    first: str,
    second: str,
    detector: "rois.Detector | None" = None,
    progress: Progress = no_progress,
) -> ReaderComparison:
    """Dice and Cohen's kappa for each class and image, over the tissue that both readers have read.

    `first` and `second` are names of readers, or "Consensus" or "Detector". That is `detector`, by
    default the project's or else the built-in one. The project is not written to.

    >>> from pathlib import Path
    >>> import histolens as hl
    >>> from histolens.annotations import add_reader, import_reading
    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((192, 256))
    >>> hl.write_image("field.png", phantom.image)
    >>> hl.write_annotations("field_mask.png", phantom.roi)
    >>> project = hl.Project.create("study")
    >>> notes = project.import_masks(".")
    >>> Path("from Reader B").mkdir()
    >>> hl.write_annotations("from Reader B/field.geojson", phantom.roi)
    >>> import_reading(add_reader(project, "Reader B", first_reader="Reader A"), "from Reader B")
    ['Imported the labels of 1 image as those of Reader B.']
    >>> compare_readers(project, "Reader A", "Reader B").pooled.kappa()
    1.0
    """
    return ReaderPair(project, first, second, detector).compare(progress)


def _disputed_px(consensus: ProjectView, entry: Entry) -> int:
    labels = consensus.annotation(consensus.find(entry.id) or entry)
    if not (labels and labels.has_disputes):
        return 0
    tissue = cached_tissue(consensus, entry)
    cells = sum(int((mask & tissue.within(tile)).sum()) for tile, mask in disputed_tiles(labels))
    return round(cells * labels.downsample**2)


def _figures(found: Concordance) -> Iterator[list[float | None]]:
    rows = [[math.nan, found.kappa(), 100 * found.differing, found.pixels, *[math.nan] * 3]]
    for number, counts in enumerate(found.by_class, 1):
        total, areas = counts.sum(), (counts[1].sum(), counts[:, 1].sum(), counts[1, 1])
        apart = 100 * (counts[0, 1] + counts[1, 0]) / total if total else math.nan
        sizes = [round(size) if total else math.nan for size in (total, *areas)]
        rows.append([found.dice(number), found.kappa(number), float(apart), *sizes])
    return ([None if math.isnan(value) else value for value in row] for row in rows)
