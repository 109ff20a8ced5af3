"""Whether an image's labels are reviewed or proposed, and whether they cover all of it."""

from collections.abc import Collection
from enum import StrEnum

from histolens import rois
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import LabelClass
from histolens.annotations.labels.label_files import MAX_GRID_SIDE
from histolens.annotations.labels.snapshot import covered
from histolens.annotations.labels.states import BY_HAND, State
from histolens.annotations.pen_rois import PEN
from histolens.annotations.project.entries import Entry
from histolens.slides.slide import Slide

_COVERAGE_CELLS = 512


class Basis(StrEnum):
    """The `status` of a row of results."""

    FINISHED = "finished"
    CORRECTED = "corrected"
    PROPOSED = "proposed"
    REVIEWED_AREAS = "reviewed areas"
    """A slide without a whole proposal, of which some parts are saved as ground truth."""
    STROKES_ONLY = "strokes only"
    NOT_DETECTED = "not detected"
    FAILED = "failed"

    @property
    def is_whole(self) -> bool:
        """Whether the labels cover all of the image."""
        return self in (Basis.FINISHED, Basis.CORRECTED, Basis.PROPOSED)

    @property
    def is_pooled(self) -> bool:
        """Whether the image counts towards its patient."""
        return self.is_whole or self == Basis.REVIEWED_AREAS


def basis_of(entry: Entry, labels: Annotation | None) -> Basis:
    """How far the labels of a project's image have come."""
    labels = labels or Annotation(entry.shape)
    finished = labels.snapshot.finished_windows
    coarse = labels.window.at(max(labels.downsample, max(entry.shape) / _COVERAGE_CELLS))
    if finished and covered(finished, coarse).all():
        return Basis.FINISHED
    if _has_whole_proposal(entry, labels):
        return Basis.CORRECTED if labels.has_work else Basis.PROPOSED
    if finished:
        return Basis.REVIEWED_AREAS
    return Basis.STROKES_ONLY if labels.snapshot.keys_with(BY_HAND) else Basis.NOT_DETECTED


def label_downsample(slide: Slide, detector: "rois.Detector | None") -> float:
    """The size of a label's cell: one pixel on a field, and that of the maps on a slide."""
    if slide.is_field:
        return 1
    grid = (detector or rois.Detector.builtin()).grid(slide)
    return max(grid, max(slide.shape) / MAX_GRID_SIDE, 1)


def is_from_pen(labels: Annotation) -> bool:
    """Whether the proposal is the tissue inside pen outlines, which no detector should replace."""
    for key in labels.snapshot.keys_with({State.PROPOSED})[:1]:
        cells = labels.snapshot.tile(key).cells()
        return labels.stamps.all()[cells.stamps[cells.states == State.PROPOSED][0]].source == PEN
    return False


def proposer(entry: Entry, labels: Annotation) -> str:
    """The identity of the detector whose proposal an image shows, or `PEN`. Empty if unknown."""
    if is_from_pen(labels):
        return PEN
    return entry.proposal.detector if entry.proposal else ""


def _has_whole_proposal(entry: Entry, labels: Annotation) -> bool:
    if is_from_pen(labels):
        return True
    if entry.proposal is None:
        # On a slide, an unrecorded proposal is that of one view.
        return entry.is_field and bool(labels.snapshot.keys_with({State.PROPOSED}))
    if not entry.proposal.is_whole:
        return False
    # A recorded proposal of which nothing is left was either painted out or undone.
    traces = {State.PROPOSED, State.ACCEPTED, State.NOT_ROI, State.ERASED}
    return entry.proposal.is_empty or bool(labels.snapshot.keys_with(traces))


def known_classes(entry: Entry, labels: Annotation, present: Collection[int]) -> list[LabelClass]:
    """The classes that were looked for in an image, given the ids of those that are `present`."""
    basis, classes = basis_of(entry, labels), labels.classes
    unknown = set(labels.unknown_classes())
    if basis not in (Basis.FINISHED, Basis.REVIEWED_AREAS):
        is_detected = basis.is_whole and not is_from_pen(labels)
        sought = entry.proposal.classes if entry.proposal and is_detected else ()
        unknown |= {each for each in classes.unknown(sought) if each.id not in present}
    return [each for each in classes if each not in unknown]
