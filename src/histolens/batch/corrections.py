"""The ROIs that a batch writes: a detection, under the user's corrections if there are any."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from histolens import rois
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import ClassList, LabelClass
from histolens.annotations.labels.proposal import ProposedPart
from histolens.annotations.pen_rois import NO_OUTLINE, PEN, PenRois, pen_rois
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.study.basis import Basis, basis_of, known_classes
from histolens.annotations.study.proposing import detect_with_strokes, needs_proposal, record_of
from histolens.batch.recipe import Recipe
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.slides import Slide
from histolens.stains import StainSettings

_open_project = lru_cache(maxsize=4)(ProjectView.open)


@dataclass(frozen=True)
class Corrections:
    """An image's place in a project."""

    project: ProjectView
    entry: Entry

    @classmethod
    def of(cls, folder: Path, image_id: str, content: str) -> Self:
        """Those of an image whose file now has the fingerprint `content`."""
        project = _open_project(folder).consensus()
        if (entry := project.find(image_id)) is None:
            raise HistoLensError("This image was removed from the project during the run.")
        if content != entry.fingerprint and project.has_labels(entry):
            project.open_image(entry).close()  # Refuses it, with advice.
        return cls(project, entry)

    @property
    def key(self) -> str:
        """Changes whenever the outputs would."""
        labels = self.project.labels_hash(self.entry)
        return ascii((labels, self.entry.status, self.entry.proposal, self.project.classes))


@dataclass(frozen=True)
class ImageRois:
    """The ROIs of one image."""

    labels: Annotation
    written: "Annotation | PenRois | rois.Detection"
    """The same, in the form that is written."""
    entry: Entry | None
    warnings: tuple[str, ...] = ()
    doubt: float = 0

    @property
    def basis(self) -> str:
        """What the ROIs of a project's image rest on."""
        return "" if self.entry is None else str(basis_of(self.entry, self.labels))

    def known(self, present: Collection[int]) -> list[LabelClass]:
        """The classes that were looked for."""
        if self.entry is None:
            return list(self.labels.classes)
        return known_classes(self.entry, self.labels, present)


def mark_rois(
    slide: Slide,
    recipe: Recipe,
    stains: StainSettings,
    corrections: Corrections | None,
    progress: Progress,
) -> ImageRois:
    """Detect as `recipe` says. A project's ground truth and hand labels take precedence."""
    detector = recipe.detector or rois.Detector.builtin()
    entry, saved = corrections.project.labelled(corrections.entry) if corrections else (None, None)
    if entry and saved:
        if recipe.from_pen:
            stays = basis_of(entry, saved) == Basis.FINISHED
        else:
            stays = not needs_proposal(entry, saved, detector)
        if stays:
            return ImageRois(saved, saved, entry)
    classes = ClassList.of(dict.fromkeys(detector.classes))
    classes = corrections.project.classes if corrections else classes
    if recipe.from_pen:
        drawn = pen_rois(slide)
        labels = saved or Annotation(slide.shape, drawn.window.downsample, classes)
        labels.propose(ProposedPart(drawn.window, drawn.mask), PEN)
        warnings = () if drawn.mask.any() else (NO_OUTLINE,)
        entry = entry and entry.changed(proposal=None)
        return ImageRois(labels, labels if entry else drawn, entry, warnings)
    found = detect_with_strokes(slide, saved, detector, progress, stains)
    labels = saved or Annotation(slide.shape, found.window.downsample, classes)
    labels.propose(found, detector.identity)
    entry = entry and entry.changed(proposal=record_of(found, detector, labels.classes))
    doubt = float(found.small.uncertainty.mean())
    return ImageRois(labels, labels if entry else found, entry, tuple(found.warnings), doubt)
