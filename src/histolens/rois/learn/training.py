"""Training: learn the top-down map, tune the decision out of fold, and measure the result."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from histolens.common.blas import one_blas_thread
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress, side_by_side, stage
from histolens.common.threads import core_count, thread_map
from histolens.rois.detector import Detector
from histolens.rois.detector_input import pixel_size_of, scale_of
from histolens.rois.examples import (
    MIN_GROUPS,
    Example,
    GroundTruth,
    examples_from_arrays,
    shared_classes,
)
from histolens.rois.features.fine_tuned import ENCODER
from histolens.rois.features.model_files import model_folder, pin_of
from histolens.rois.features.pretrained import Pretrained
from histolens.rois.learn.fitting import Fitted, KeptFolds, fit_learned, fit_published, has_contrast
from histolens.rois.learn.held_out import with_held_out
from histolens.rois.learn.samples import SamplingPlan, TrainingImage, crop_sides, sample_example
from histolens.rois.learn.training_cache import TrainingCache, content_key
from histolens.rois.learn.tuning import OnEnergy
from histolens.rois.network import Source
from histolens.rois.roi_parameters import check_features, require_deep
from histolens.slides import ImageLike

WORKING_ZOOMS: tuple[float, ...] = (0.5, 1, 2)
"""The widths of pixel at which the standard features are tried, in the detector's pixels."""
ENLARGED_FROM_UM = 0.7
"""Images with finer pixels than this are not enlarged."""
TOKEN_ZOOMS = (1, 2)
"""A pretrained model looks twice: at cells, and at half the size for architecture."""


def train_detector(
    images: Sequence[ImageLike],
    masks: Sequence[np.ndarray],
    reviewed: Sequence[np.ndarray | None] | None = None,
    groups: Sequence[object] | None = None,
    features: str = "standard",
    *,
    classes: Sequence[str] | None = None,
    model: PathLike | None = None,
    progress: Progress = no_progress,
    on_energy: OnEnergy | None = None,
    cache: TrainingCache | None = None,
) -> Detector:
    """Learn to find ROIs from images and their boolean (rows, columns) `masks`.

    With named `classes`, the masks hold 0 for none of them and k for `classes[k - 1]`.
    Only the `reviewed` pixels count, so strokes are enough. `groups` names each image's patient
    or slide. `features` is "standard", "published" or "deep". That fine-tunes a U-Net, unless
    `model` is the hub name or folder of a vision transformer to take features from. With the
    `cache` of an earlier training, only what is new is measured.

    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((256, 320))
    >>> train_detector([phantom.image], [phantom.roi]).detect(phantom.image).mask.shape
    (256, 320)
    """
    examples = examples_from_arrays(images, masks, reviewed, groups, classes)
    return train_on_examples(
        examples, features, None, progress, on_energy, model=model, cache=cache
    )


def train_on_examples(
    examples: Sequence[Example],
    features: str = "standard",
    previous: Detector | None = None,
    progress: Progress = no_progress,
    on_energy: OnEnergy | None = None,
    *,
    model: PathLike | None = None,
    cache: TrainingCache | None = None,
) -> Detector:
    """Train, and measure the result and any `previous` detector on held-out patients."""
    measuring, fitting = (0.1, 0.97) if features == "deep" and not model else (0.5, 0.85)
    measured = TrainingSet.measure(
        examples, features, stage(progress, 0, measuring), model=model, cache=cache
    )
    everything, step = range(len(examples)), stage(progress, measuring, fitting)
    detector, fitted = _train(measured, everything, step, on_energy, cache.folds if cache else None)
    return with_held_out(detector, fitted, previous, stage(progress, fitting, 1))


@dataclass(frozen=True)
class TrainingSet:
    """Examples that have been measured once, so that any subset of them can train."""

    features: str
    classes: tuple[str, ...]
    pixel_size_um: float | None
    plan: SamplingPlan
    images: list[TrainingImage | None]
    """None for an example in which nothing is marked."""

    @classmethod
    def measure(
        cls,
        examples: Sequence[Example],
        features: str = "standard",
        progress: Progress = no_progress,
        *,
        model: PathLike | None = None,
        cache: TrainingCache | None = None,
    ) -> Self:
        """Compute and sample the features of every example."""
        pretrained = _pretrained(check_features(features), model, stage(progress, 0, 0))
        if not examples:
            raise HistoLensError("There is nothing to train on. Mark some ROIs first.")
        classes, sizes = shared_classes(examples), []
        for done, example in enumerate(examples):
            progress(0.05 * done / len(examples), "Opening the images")
            sizes.append(pixel_size_of(example.read().slide))
        pixel_size = statistics.median_low(filter(None, sizes)) if any(sizes) else None
        sources = _sources(features, pixel_size, len(examples), pretrained)
        share = 1 / len(examples)
        plan = SamplingPlan(sources, pretrained, features == "deep" and not pretrained, share)
        images = _sample_all(examples, plan, pixel_size, cache, stage(progress, 0.05, 1))
        return cls(features, classes, pixel_size, plan, images)

    def train(
        self,
        indices: Sequence[int] | None = None,
        progress: Progress = no_progress,
        on_energy: OnEnergy | None = None,
    ) -> Detector:
        """A detector that has seen only the examples at `indices`, without held-out figures."""
        chosen = range(len(self.images)) if indices is None else indices
        return _train(self, chosen, progress, on_energy)[0]


def _sample_all(
    examples: Sequence[Example],
    plan: SamplingPlan,
    pixel_size_um: float | None,
    cache: TrainingCache | None,
    progress: Progress,
) -> list[TrainingImage | None]:
    sides, steps = crop_sides(examples), side_by_side(progress, len(examples))
    kept = cache or TrainingCache()

    def sample(job: tuple[int, GroundTruth]) -> TrainingImage | None:
        index, truth = job
        example, side, step = examples[index], sides[index], steps[index]
        step(0, "Measuring the tissue")
        image = None
        if truth.known.any():
            scale = scale_of(truth.slide, pixel_size_um)
            key = content_key(truth, len(example.classes), scale, plan)
            image = kept.take(key, example, plan.share, side > 0) if key in earlier else None
            image = image or sample_example(example, truth, scale, plan, side, key, step)
            # At once, so that a training that is cancelled has not measured in vain.
            kept.images[key] = image
        step(1, "Measuring the tissue")
        return image

    if any(replace(image.plan, share=plan.share) != plan for image in kept.images.values()):
        kept.images.clear()
    earlier = set(kept.images)
    # A few large images, or a pretrained model, fill the cores by themselves.
    run = map if plan.model or len(examples) < 2 * core_count() else thread_map
    with one_blas_thread():
        images = list(run(sample, enumerate(example.read() for example in examples)))
    kept.images = {image.key: image for image in images if image}
    return images


def _train(
    measured: TrainingSet,
    indices: Sequence[int],
    progress: Progress,
    on_energy: OnEnergy | None,
    kept: KeptFolds | None = None,
) -> tuple[Detector, Fitted]:
    images = [image for index in indices if (image := measured.images[index])]
    if not has_contrast(images):
        raise HistoLensError(_what_is_missing(images, measured.classes))
    if measured.features == "published":
        fitted = fit_published(images, progress, on_energy)
    else:
        fitted = fit_learned(images, measured.plan, progress, on_energy, kept or KeptFolds())
    model, pin = measured.plan.model or (None, None)
    detector = Detector(
        features=measured.features,
        classes=measured.classes,
        settings=fitted.settings,
        pixel_size_um=measured.pixel_size_um,
        stains=tuple(dict.fromkeys(name for image in images for name in image.stains)),
        model=model,
        model_pin=pin,
        networks=fitted.networks,
        unet=fitted.unet,
        trained_on=tuple(sorted({image.example.patient_key for image in images})),
        held_out_note="Its quality on held-out patients has not been measured.",
    )
    return detector, fitted


def _pretrained(features: str, model: PathLike | None, progress: Progress) -> Pretrained | None:
    """The frozen model, if one is asked for. What is missing shows now, before the slow part."""
    if features != "deep":
        if model:
            raise HistoLensError('A pretrained model is used only by the "deep" features.')
        return None
    require_deep()
    if not model:
        model_folder(ENCODER, None, progress)
        return None
    name = str(Path(model).resolve() if Path(model).is_dir() else model)
    return Pretrained(name, pin_of(name, progress))


def _sources(
    features: str, pixel_size_um: float | None, examples: int, model: Pretrained | None
) -> tuple[Source, ...]:
    """The networks among which the search can choose."""
    if features == "published":
        return ()
    zooms = WORKING_ZOOMS if examples >= MIN_GROUPS else (1,)
    if pixel_size_um and pixel_size_um < ENLARGED_FROM_UM:
        zooms = tuple(zoom for zoom in zooms if zoom >= 1)
    tokens = [Source(kind="tokens", zoom=zoom) for zoom in TOKEN_ZOOMS if model]
    return *(Source(kind="attention", zoom=zoom) for zoom in zooms), *tokens


def _what_is_missing(images: Sequence[TrainingImage], classes: tuple[str, ...]) -> str:
    has_class = any(image.areas[1:].any() for image in images)
    if len(classes) > 1:
        return "Training needs marks of two classes, or of one class and Not ROI."
    missing = "Not ROI" if has_class else classes[0]
    return f"Nothing is marked as {missing}. Training needs some of both {classes[0]} and Not ROI."
