"""Proposals for whole images, made away from the window and stored in the project."""

from collections.abc import Callable
from functools import partial

import numpy as np

from histolens import rois
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import ClassList
from histolens.annotations.labels.replica import Replica
from histolens.annotations.labels.states import TAUGHT
from histolens.annotations.labels.tiles import tile_parts
from histolens.annotations.project.entries import Entry, ProposalRecord
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.store import LabelStore
from histolens.annotations.study.basis import Basis, basis_of, is_from_pen, label_downsample
from histolens.annotations.study.each_image import for_each_image
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress, stage
from histolens.common.wording import counted
from histolens.slides import Slide, Window
from histolens.stains import StainSettings

TRAIN_FIRST = "The built-in detector cannot tell classes apart. Train a detector first."


def detect_on_all(
    project: ProjectView,
    detector: "rois.Detector | None" = None,
    progress: Progress = no_progress,
    on_stored: Callable[[Entry], object] | None = None,
) -> list[str]:
    """Store a proposal for each unfinished image of a project. Returns notes for the user.

    `detector` is by default the project's, or else the built-in one. Hand labels, ground truth and
    ROIs from pen stay. An image that has this detector's proposal is skipped, so a cancelled run
    can be taken up again. A window may have the project open meanwhile.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> hl.write_image("field.png", he_phantom((192, 256)).image)
    >>> project = hl.Project.create("study")
    >>> notes = project.add(["field.png"])
    >>> detect_on_all(project)
    ['Stored proposals for 1 image.']
    """
    project.refresh()
    detector = detector or project.detector() or rois.Detector.builtin()
    check_reads_classes(project, detector)
    stored = []

    def detect(listed: Entry, progress: Progress) -> None:
        entry = project.find(listed.id)
        if entry and _store_proposal(project, entry, detector, progress):
            stored.append(entry)
            if on_stored is not None:
                on_stored(entry)

    failures = for_each_image(project.entries, detect, "Detecting", progress)
    if stored or failures:
        return [f"Stored proposals for {counted(len(stored), 'image')}.", *failures]
    return ["Every unfinished image already has its proposal."]


def check_reads_classes(project: ProjectView, detector: "rois.Detector") -> None:
    """Refuse a detector whose one class would stand for an arbitrary one of several."""
    if len(project.classes) > 1 and not detector.is_trained:
        raise HistoLensError(TRAIN_FIRST)


def needs_proposal(entry: Entry, labels: Annotation | None, detector: "rois.Detector") -> bool:
    """False for ground truth, for ROIs from pen, and for this detector's own proposal."""
    basis = basis_of(entry, labels)
    is_current = basis.is_whole and entry.proposal and entry.proposal.detector == detector.identity
    return not (basis == Basis.FINISHED or is_current or (labels and is_from_pen(labels)))


def _store_proposal(
    project: ProjectView, entry: Entry, detector: "rois.Detector", progress: Progress
) -> bool:
    saved = project.annotation(entry)
    if not needs_proposal(entry, saved, detector):
        return False
    with project.open_image(entry) as slide:
        labels = blank_labels(slide, detector, project.classes)
        store = LabelStore(project, entry, Replica(labels))
        store.pull()
        found = detect_with_strokes(slide, labels, detector, stage(progress, 0, 0.95))
    # Strokes may have been saved meanwhile. Still later ones win when `push` merges the file.
    store.pull()
    labels.propose(found, detector.identity)
    store.push()
    project.update({entry.id: {"proposal": record_of(found, detector, labels.classes)}})
    return True


def blank_labels(slide: Slide, detector: "rois.Detector | None", classes: ClassList) -> Annotation:
    """No labels yet, on the grid that suits an image."""
    return Annotation(slide.shape, label_downsample(slide, detector), classes)


def detect_with_strokes(
    slide: Slide,
    labels: Annotation | None,
    detector: "rois.Detector",
    progress: Progress = no_progress,
    stains: StainSettings | None = None,
) -> "rois.Detection":
    """Detect in a whole image, and learn from the strokes in its `labels`."""
    if detector.features == "published" or not (labels and labels.snapshot.keys_with(TAUGHT)):
        return detector.detect(slide, progress=progress, stains=stains)
    learner = rois.LiveLearner(detector, slide, progress, stains=stains)
    return learner.detect(strokes_of(labels, slide, detector), progress=progress)


def strokes_of(
    labels: Annotation | None, slide: Slide, detector: "rois.Detector", in_use: int | None = None
) -> "rois.Strokes":
    """What `labels` can teach. A detector with the one class ROI stands for the class `in_use`."""
    if not (labels and (labels.snapshot.keys_with(TAUGHT) or labels.snapshot.finished_windows)):
        return rois.Strokes()
    labels = labels.copy()
    labels.use_classes(labels.classes.for_detector(detector.classes))
    classes, snapshot = labels.classes, labels.snapshot
    ids = classes.matching(detector.classes, in_use)[1:].tolist()
    names = {
        name: classes.record(at).name for name, at in zip(detector.classes, ids, strict=True) if at
    }
    finished = (key for window in snapshot.finished_windows for key, _ in tile_parts(window))
    keys = sorted({*snapshot.keys_with(TAUGHT), *finished})
    parts = [partial(labels.truth, slide, snapshot.window_of(key)) for key in keys]
    return rois.Strokes(parts, classes.names, names)


def record_of(
    found: "rois.Detection", detector: "rois.Detector", classes: ClassList
) -> ProposalRecord:
    """What the project's list notes of a detection."""
    matched = classes.matching(detector.classes)[1:].tolist()
    if len(classes) > 1 and not detector.is_trained:
        matched = []
    whole = Window.whole(found.image_shape)
    tissue = np.count_nonzero(found.analysis.decider.maps.cropped(found.small.window).eligible)
    return ProposalRecord(
        detector=detector.identity,
        classes=tuple(
            each.id
            for each in classes.records
            if (current := classes.current(each.id)) and current.id in matched
        ),
        uncertainty=round(min(float(found.small.uncertainty.sum()) / max(int(tissue), 1), 1), 4),
        is_empty=not found.mask.any(),
        is_whole=whole.clipped(found.window) == whole,
    )
