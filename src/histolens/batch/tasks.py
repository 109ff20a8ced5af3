"""What each task does to one image."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histolens import annotations
from histolens.annotations.measure.class_areas import measure_classes
from histolens.batch.batch_parameters import Task
from histolens.batch.corrections import Corrections, ImageRois, mark_rois
from histolens.batch.outputs.record import ImageFacts
from histolens.batch.previews import Thumbnail
from histolens.batch.recipe import Recipe
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, stage
from histolens.slides import Slide, TileOperation, output_suffix, write_image
from histolens.stains import StainModel, StainSettings, fit_with_settings, plan_normalization
from histolens.stains.recognition import other_staining, recognise_staining
from histolens.stains.stain_parameters import AUTOMATIC
from histolens.tissue.tissue_map import NOT_A_SECTION, map_tissue

_FIELD_SUFFIXES = {"png": ".png", "tiff": ".tif", "jpeg": ".jpg"}


@dataclass(frozen=True)
class TaskInput:
    """One open image, with all that a task needs."""

    slide: Slide
    settings: StainSettings
    shared_model: StainModel | None
    recipe: Recipe
    preview: Thumbnail
    output: Callable[[str], Path]
    """Where to write the output with a given ending, such as "_eosin.png"."""
    progress: Progress
    corrections: Corrections | None = None

    def fit(self) -> StainModel:
        """The model of the image's group, or its own if it has none or is stained otherwise."""
        if self.shared_model and not other_staining(self.slide, self.shared_model.stain_set):
            return self.shared_model
        return fit_with_settings(self.slide, self.settings, stage(self.progress, 0, 0))

    def write_colour(self, label: str, operation: TileOperation, progress: Progress) -> None:
        """Write an RGB result in the recipe's format. A scan always becomes a pyramid."""
        suffix = output_suffix(self.slide)
        if self.recipe.ome:
            suffix = ".ome.tif"
        elif not self.slide.is_scan:
            suffix = _FIELD_SUFFIXES.get(self.recipe.field_format, suffix)
        path = self.output(label + suffix)
        write_image(path, self.slide, operation, durable=False, progress=progress)


def _separate(work: TaskInput) -> tuple[ImageFacts, np.ndarray]:
    model, densities = work.fit(), work.recipe.densities
    doubts: tuple[str, ...] = (NOT_A_SECTION,) if map_tissue(work.slide).is_photograph else ()
    if model.other_stain_set and work.settings.stains == AUTOMATIC:
        doubts += (f"This looks like {model.other_stain_set}, which has no standard colours.",)
    if doubts and work.settings.stains == AUTOMATIC:
        raise HistoLensError(f"{doubts[0]} To separate it all the same, choose its stains.")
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
        staining=model.stain_set,
        warnings=(*doubts, *model.warnings),
        figures=_stain_figures(model) | _tissue(work) | {"residual": model.residual},
        doubt=model.residual,
    )
    return findings, work.preview.beside(*map(work.preview.after, pictures))


def _normalize(work: TaskInput) -> tuple[ImageFacts, np.ndarray]:
    if map_tissue(work.slide).is_photograph:
        raise HistoLensError(NOT_A_SECTION)
    model, reference = work.fit(), work.recipe.reference
    assert reference is not None
    plan = plan_normalization(model, reference, work.recipe.strength)
    work.write_colour("", plan.operation, work.progress)
    after = work.preview.after(plan.operation)
    labelled = zip(stain_labels(model), plan.gains, strict=True)
    gains = {f"{label}_gain": gain for label, gain in labelled}
    # Of two warnings that start alike, keep the plan's, which also gives the consequence.
    warnings = {text.partition(",")[0]: text for text in (*model.warnings, *plan.warnings)}
    findings = ImageFacts(
        staining=model.stain_set,
        warnings=tuple(warnings.values()),
        figures=_stain_figures(model) | _tissue(work) | gains | {"residual": model.residual},
        doubt=model.residual + max(abs(math.log10(gain)) for gain in plan.gains),
        after=work.preview.tissue_colour(after),
    )
    return findings, work.preview.beside(after)


def _detect(work: TaskInput) -> tuple[ImageFacts, np.ndarray]:
    slide, settings = work.slide, work.settings
    if isinstance(settings.stains, str) and other_staining(slide, settings.stains):
        settings = StainSettings()
    marked = mark_rois(slide, work.recipe, settings, work.corrections, stage(work.progress, 0, 0.9))
    # A slide's mask is on a coarser grid, which only the outlines can state.
    endings = ("_rois.png", "_rois.geojson") if slide.is_field else ("_rois.geojson",)
    for ending in endings:
        annotations.write_annotations(
            work.output(ending),
            marked.written,
            pixel_size_um=slide.pixel_size_um,
            progress=stage(work.progress, 0.9, 1),
        )
    warnings = marked.warnings
    staining = settings.stain_set.name
    if map_tissue(slide).is_photograph:
        staining, warnings = "", (NOT_A_SECTION,)
    elif settings.stains == AUTOMATIC:
        staining = recognise_staining(slide) or ""
    if not warnings and not work.preview.has_tissue:
        warnings = ("Little or no stained tissue was found.",)
    if marked.labels.has_disputes:
        warnings += ("Tissue on which the readers disagree is left out until it is settled.",)
    findings = ImageFacts(
        staining=staining,
        labels=marked.basis,
        warnings=warnings,
        figures=_tissue(work) | _area_figures(slide, marked),
        doubt=marked.doubt,
    )
    return findings, work.preview.beside(work.preview.outlined(marked.labels))


def _area_figures(slide: Slide, marked: ImageRois) -> dict[str, float]:
    measured = measure_classes(slide, marked.labels, stains=False)
    classes, tissue = measured.classes, measured.tissue_px
    area = sum(each.area_px + each.outside_tissue_px for each in classes.values())
    figures = {"roi_fraction": min(area / slide.window().size, 1), "roi_area_px": area}
    if slide.pixel_size_um:
        figures["roi_area_um2"] = area * slide.pixel_size_um**2
    figures["tissue_px"] = tissue
    if tissue:
        figures["percent_of_tissue"] = 100 * sum(c.area_px for c in classes.values()) / tissue
    for kind in marked.known(classes) if len(marked.labels.classes) > 1 else ():
        own = classes[kind.id].area_px if kind.id in classes else 0
        figures[f"class_{kind.name}_area_px"] = own
        if tissue:
            figures[f"class_{kind.name}_percent_of_tissue"] = 100 * own / tissue
    return figures


RUN: dict[Task, Callable[[TaskInput], tuple[ImageFacts, np.ndarray]]] = {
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


def _tissue(work: TaskInput) -> dict[str, float]:
    return {"tissue_fraction": work.preview.tissue_fraction}


def _stain_figures(model: StainModel) -> dict[str, float]:
    return {
        f"{label}_{channel}": float(value)
        for label, vector in zip(stain_labels(model), model.vectors, strict=True)
        for channel, value in zip("rgb", vector, strict=True)
    }
