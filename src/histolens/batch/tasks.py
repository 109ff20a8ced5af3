"""What each task does to one image."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histolens import annotations, rois
from histolens.batch.batch_parameters import Task
from histolens.batch.outputs.record import ImageFacts
from histolens.batch.previews import MIN_TISSUE_FRACTION, Thumbnail
from histolens.batch.recipe import Recipe
from histolens.common.progress import Progress, stage
from histolens.slides import Slide, TileOperation, output_suffix, write_image
from histolens.stains import StainModel, plan_normalization

_FIELD_SUFFIXES = {"png": ".png", "tiff": ".tif", "jpeg": ".jpg"}


@dataclass(frozen=True)
class Work:
    """One open image, with all that a task needs."""

    slide: Slide
    model: StainModel
    recipe: Recipe
    preview: Thumbnail
    output: Callable[[str], Path]
    """Where to write the output with a given ending, such as "_eosin.png"."""
    progress: Progress

    def write_colour(self, label: str, operation: TileOperation, progress: Progress) -> None:
        """Write an RGB result in the recipe's format. A scan always becomes a pyramid."""
        suffix = output_suffix(self.slide)
        if self.recipe.ome:
            suffix = ".ome.tif"
        elif not self.slide.is_scan:
            suffix = _FIELD_SUFFIXES.get(self.recipe.field_format, suffix)
        path = self.output(label + suffix)
        write_image(path, self.slide, operation, durable=False, progress=progress)


def _separate(work: Work) -> tuple[ImageFacts, np.ndarray]:
    model, densities = work.model, work.recipe.densities
    densities = work.slide.is_field if densities is None else densities
    count = len(model.names) + densities
    stages = [stage(work.progress, done / count, (done + 1) / count) for done in range(count)]
    pictures = [model.stain_picture(stain) for stain in range(len(model.names))]
    for label, picture, progress in zip(stain_labels(model), pictures, stages, strict=False):
        work.write_colour(f"_{label}", picture, progress)
    if densities:
        write_image(
            work.output("_density.ome.tif"),
            work.slide,
            model.separation(),
            channel_names=model.names,
            durable=False,
            progress=stages[-1],
        )
    findings = ImageFacts(
        warnings=model.warnings,
        figures=_stain_figures(model) | {"residual": model.residual},
        doubt=model.residual,
    )
    return findings, work.preview.beside(*map(work.preview.after, pictures))


def _normalize(work: Work) -> tuple[ImageFacts, np.ndarray]:
    model, reference = work.model, work.recipe.reference
    assert reference is not None
    plan = plan_normalization(model, reference, work.recipe.strength)
    work.write_colour("", plan.operation, work.progress)
    after = work.preview.after(plan.operation)
    labelled = zip(stain_labels(model), plan.gains, strict=True)
    gains = {f"{label}_gain": gain for label, gain in labelled}
    # Of two warnings that start alike, keep the plan's, which also gives the consequence.
    warnings = {text.partition(",")[0]: text for text in (*model.warnings, *plan.warnings)}
    findings = ImageFacts(
        warnings=tuple(warnings.values()),
        figures=_stain_figures(model) | gains | {"residual": model.residual},
        doubt=model.residual + max(abs(math.log10(gain)) for gain in plan.gains),
        after=work.preview.tissue_colour(after),
    )
    return findings, work.preview.beside(after)


def _detect(work: Work) -> tuple[ImageFacts, np.ndarray]:
    slide, detector = work.slide, work.recipe.detector or rois.Detector.builtin()
    found = detector.detect(slide, progress=stage(work.progress, 0, 0.9))
    # A slide's mask is on a coarser grid, which only the outlines can state.
    endings = ("_rois.png", "_rois.geojson") if slide.is_field else ("_rois.geojson",)
    for ending in endings:
        annotations.write_annotations(
            work.output(ending),
            found,
            pixel_size_um=slide.pixel_size_um,
            progress=stage(work.progress, 0.9, 1),
        )
    marked = np.count_nonzero(found.mask)
    area = marked * found.window.downsample**2
    figures = {
        "tissue_fraction": work.model.tissue_fraction,
        "roi_fraction": marked / found.mask.size,
        "roi_area_px": area,
    }
    if slide.pixel_size_um:
        figures["roi_area_um2"] = area * slide.pixel_size_um**2
    warnings = tuple(found.warnings)
    if not warnings and work.model.tissue_fraction < MIN_TISSUE_FRACTION:
        warnings = ("Little or no stained tissue was found.",)
    doubt = float(found.small.uncertainty.mean())
    findings = ImageFacts(warnings=warnings, figures=figures, doubt=doubt)
    return findings, work.preview.beside(work.preview.outlined(found.mask))


RUN: dict[Task, Callable[[Work], tuple[ImageFacts, np.ndarray]]] = {
    "separate": _separate,
    "normalize": _normalize,
    "detect": _detect,
}
"""Each writes its outputs, and returns what it found with a before-and-after picture."""


def stain_labels(model: StainModel) -> list[str]:
    """The stains' names as parts of file names and column names, each different."""
    labels = [re.sub(r"[\W_]+", "_", name.casefold()).strip("_")[:40] for name in model.names]
    if len(set(labels) - {""}) == len(labels):
        return labels
    return [f"stain_{number}" for number in range(1, len(labels) + 1)]


def _stain_figures(model: StainModel) -> dict[str, float]:
    figures = {
        f"{label}_{channel}": float(value)
        for label, vector in zip(stain_labels(model), model.vectors, strict=True)
        for channel, value in zip("rgb", vector, strict=True)
    }
    return figures | {"tissue_fraction": model.tissue_fraction}
