"""What is measured in one image of a project, as a value that can be cached."""

from typing import ClassVar

import imagecodecs
import numpy as np
from pydantic import ConfigDict, Field

from histolens import rois
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.measure.cell_results import ImageCells, measure_cells
from histolens.annotations.measure.class_areas import (
    ClassArea,
    classes_on_tissue,
    measure_classes,
)
from histolens.annotations.project.entries import Entry
from histolens.annotations.study.basis import Basis, basis_of, known_classes, proposer
from histolens.cells.counted_cells import Cells
from histolens.common.progress import Progress
from histolens.common.stored import Stored
from histolens.slides import Slide

DISPUTED = "disputed"
_OVERVIEW_SIDE = 360


class ImageResult(Stored):
    """The figures of one image."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    FORMAT: ClassVar[str] = "cached result"
    CHECKSUM_SINCE: ClassVar[int | None] = 1

    key: str = ""
    """A hash of all that the figures depend on."""
    basis: Basis
    problem: str = ""
    detector: str = ""
    """The identity of the detector whose proposal was counted."""
    is_stored: bool = True
    """False if that proposal was made only for this measurement."""
    pixel_size_um: float | None = None
    is_reduced: bool = False
    tissue_px: int | None = None
    disputed_px: int = 0
    classes: dict[int, ClassArea] = Field(default_factory=dict)
    """By id. A class that is unknown in this image is missing."""
    cells: ImageCells | None = None
    overview: bytes = b""
    """A small PNG of the class ids and the tissue that were counted."""

    @property
    def status(self) -> str:
        """The `basis`, unless some of the tissue is left out for being disputed."""
        return DISPUTED if self.disputed_px else str(self.basis)

    @property
    def is_scored_in_builtin_rois(self) -> bool:
        """Whether a class's index rests on the built-in proposal, which nobody has corrected."""
        if not (self.cells and self.cells.threshold and self.basis == Basis.PROPOSED):
            return False
        return self.detector == rois.Detector.builtin().identity

    def with_disputed_tissue(self) -> "ImageResult":
        """For figures of all tissue, to which the classes do not matter."""
        tissue = (self.tissue_px or 0) + self.disputed_px
        return self.model_copy(update={"tissue_px": tissue, "disputed_px": 0})

    def counted(self) -> tuple[np.ndarray, np.ndarray]:
        """The class ids and the boolean tissue of `overview`."""
        ids, tissue = np.split(imagecodecs.png_decode(self.overview), 2)
        return ids, tissue > 0


def measure_image(
    slide: Slide, entry: Entry, labels: Annotation, progress: Progress, cells: Cells | None = None
) -> ImageResult:
    """Measure the labels of a project's image as they are, and any `cells` in them."""
    basis = basis_of(entry, labels)
    within = labels.snapshot.finished_windows if basis == Basis.REVIEWED_AREAS else None
    figures = measure_classes(slide, labels, within, progress=progress)
    small = slide.window(max(1.0, max(slide.shape) / _OVERVIEW_SIDE))
    ids, tissue = classes_on_tissue(slide, labels, within, small)
    is_proposed = basis in (Basis.PROPOSED, Basis.CORRECTED)
    known = [] if basis == Basis.NOT_DETECTED else known_classes(entry, labels, figures.classes)
    absent = [each.id for each in known if each.id not in figures.classes]
    return ImageResult(
        basis=basis,
        detector=proposer(entry, labels) if is_proposed else "",
        pixel_size_um=slide.pixel_size_um,
        is_reduced=slide.is_reduced,
        tissue_px=figures.tissue_px,
        disputed_px=figures.disputed_px,
        classes={each.id: figures.classes.get(each.id, ClassArea()) for each in known},
        cells=None if cells is None else measure_cells(cells, labels, within, absent),
        overview=bytes(imagecodecs.png_encode(np.vstack([ids, tissue.view(np.uint8)]))),
    )
