"""Training: learn the top-down map, tune the decision out of fold, and measure the result."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from histolens.common.blas import one_blas_thread
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress, stage
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector import Detector
from histolens.rois.detector_input import scale_of
from histolens.rois.examples import Example, examples_from_arrays, grouped_folds, shared_classes
from histolens.rois.learn.held_out import with_held_out
from histolens.rois.learn.samples import (
    Samples,
    TrainingImage,
    ValidationCrop,
    crop_sides,
    sample_example,
)
from histolens.rois.learn.tuning import (
    OnEnergy,
    search_reporter,
    tune_regions,
    tune_weights,
)
from histolens.rois.learned_map import feature_sources
from histolens.rois.network import Network, fit_network
from histolens.rois.roi_parameters import DEFAULT_MODEL, check_features
from histolens.slides import ImageLike

INNER_FOLDS = 3
DEEP_NOISE = 1.0
FEW_CELLS = 300
"""About ten strokes. With so little known, the finest features get noise of their own size."""
MIN_KNOWN_SHARE = 0.3
"""Less than this is strokes, which say nothing about outlines or about how common ROIs are."""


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
) -> Detector:
    """Learn to find ROIs from images and their boolean (rows, columns) `masks`.

    With named `classes`, the masks hold 0 for none of them and k for `classes[k - 1]`.
    Only the `reviewed` pixels count, so strokes are enough. `groups` names each image's patient
    or slide. `features` is "standard", "published" or "deep", for which `model` is the hub name
    or folder of the pretrained model.

    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((256, 320))
    >>> train_detector([phantom.image], [phantom.roi]).detect(phantom.image).mask.shape
    (256, 320)
    """
    examples = examples_from_arrays(images, masks, reviewed, groups, classes)
    return train_on_examples(examples, features, None, progress, on_energy, model=model)


def train_on_examples(
    examples: Sequence[Example],
    features: str = "standard",
    previous: Detector | None = None,
    progress: Progress = no_progress,
    on_energy: OnEnergy | None = None,
    *,
    model: PathLike | None = None,
) -> Detector:
    """Train, and measure the result and any `previous` detector on held-out patients."""
    measured = TrainingSet.measure(examples, features, stage(progress, 0, 0.4), model=model)
    detector, folds, untuned = _train(
        measured, range(len(examples)), stage(progress, 0.4, 0.85), on_energy
    )
    return with_held_out(detector, folds, untuned, previous, stage(progress, 0.85, 1))


@dataclass(frozen=True)
class TrainingSet:
    """Examples that have been measured once, so that any subset of them can train."""

    features: str
    classes: tuple[str, ...]
    model: str | None
    pixel_size_um: float | None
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
    ) -> Self:
        """Compute and sample the features of every example."""
        name = _model_name(check_features(features), model)
        if not examples:
            raise HistoLensError("There is nothing to train on. Mark some ROIs first.")
        classes, sizes = shared_classes(examples), []
        for done, example in enumerate(examples):
            progress(0.05 * done / len(examples), "Opening the images")
            sizes.append(example.load().slide.pixel_size_um)
        pixel_size = statistics.median_low(filter(None, sizes)) if any(sizes) else None
        chosen, share = feature_sources(features, name), 1 / len(examples)
        sides = crop_sides([example.group for example in examples])
        progress = stage(progress, 0.05, 1)
        images = []
        for done, (example, side) in enumerate(zip(examples, sides, strict=True)):
            step = stage(progress, done * share, (done + 1) * share)
            step(0, "Measuring the tissue")
            truth = example.load()
            scale = scale_of(truth.slide, pixel_size)
            marked = truth.known.any()
            images.append(
                sample_example(example, truth, scale, chosen, share, side, step) if marked else None
            )
        return cls(features, classes, name, pixel_size, images)

    def train(
        self,
        indices: Sequence[int] | None = None,
        progress: Progress = no_progress,
        on_energy: OnEnergy | None = None,
    ) -> Detector:
        """A detector that has seen only the examples at `indices`, without held-out figures."""
        chosen = range(len(self.images)) if indices is None else indices
        return _train(self, chosen, progress, on_energy)[0]


def _train(
    measured: TrainingSet, indices: Sequence[int], progress: Progress, on_energy: OnEnergy | None
) -> tuple[Detector, list[list[ValidationCrop]], DetectionSettings]:
    """The detector, the out-of-fold crops that tuned it, and its settings before the weights."""
    images = [image for index in indices if (image := measured.images[index])]
    if not _has_contrast(images):
        raise HistoLensError(_what_is_missing(images, measured.classes))
    published = measured.features == "published"
    networks = _fit_networks(images, stage(progress, 0, 0.15))
    folds = _out_of_fold(images, published, stage(progress, 0.15, 0.6))
    report = search_reporter(stage(progress, 0.6, 1), on_energy)
    outlined = [crop.predicted(()) for crop in _tuning_crops(images, published)]
    untuned = tune_regions(outlined, DetectionSettings.default(measured.features), report)
    detector = Detector(
        features=measured.features,
        classes=measured.classes,
        settings=tune_weights([crop for fold in folds for crop in fold], untuned, report),
        pixel_size_um=measured.pixel_size_um,
        stains=tuple(dict.fromkeys(name for image in images for name in image.stains)),
        model=measured.model,
        networks=networks,
        trained_on=tuple(sorted({image.example.patient_key for image in images})),
        held_out_note="Its quality on held-out patients has not been measured.",
    )
    return detector, folds, untuned


def _model_name(features: str, model: PathLike | None) -> str | None:
    if features != "deep":
        if model:
            raise HistoLensError('A pretrained model is used only by the "deep" features.')
        return None
    return str(Path(model).resolve() if model and Path(model).is_dir() else model or DEFAULT_MODEL)


def _has_contrast(images: Sequence[TrainingImage]) -> bool:
    """Whether at least two labels are marked."""
    return int(np.count_nonzero(sum(image.areas for image in images))) > 1


def _what_is_missing(images: Sequence[TrainingImage], classes: tuple[str, ...]) -> str:
    has_class = any(image.areas[1:].any() for image in images)
    if len(classes) > 1:
        return "Training needs marks of two classes, or of one class and Not ROI."
    missing = "Not ROI" if has_class else classes[0]
    return f"Nothing is marked as {missing}. Training needs some of both {classes[0]} and Not ROI."


def _fit_networks(images: Sequence[TrainingImage], progress: Progress) -> tuple[Network, ...]:
    networks = []
    total = len(images[0].samples)
    for index in range(total):
        samples = Samples.joined([part for image in images for part in image.samples[index]])
        # All labels count equally, and the search for the thresholds allows for a rare one.
        totals = np.bincount(samples.labels, samples.weights, samples.allowed.shape[1])
        weights = samples.weights / totals[samples.labels]
        allowed = samples.allowed & (totals > 0)
        # Wide surroundings repeat within a stroke or a patient, so they are the easiest to overfit.
        scarcity = min(FEW_CELLS / samples.weights.sum(), 1) ** 0.25
        noise = DEEP_NOISE if index else scarcity * 2.0**samples.level_of_each
        step = stage(progress, index / total, (index + 1) / total)
        with one_blas_thread():
            networks.append(fit_network(samples.values, allowed, weights, noise, step))
    return tuple(networks)


def _tuning_crops(images: Sequence[TrainingImage], published: bool) -> list[ValidationCrop]:
    crops = [image.crop for image in images if image.crop]
    return [crop for crop in crops if published or crop.truth.known.mean() >= MIN_KNOWN_SHARE]


def _out_of_fold(
    images: Sequence[TrainingImage], published: bool, progress: Progress
) -> list[list[ValidationCrop]]:
    """For each fold, its crops as seen by networks that were trained on the other folds."""
    groups = [image.example.group for image in images]
    folds = grouped_folds(groups if len(set(groups)) > 1 else [None] * len(groups), INNER_FOLDS)
    found = []
    for done, fold in enumerate(folds):
        held = _tuning_crops([images[index] for index in fold], published)
        others = [image for index, image in enumerate(images) if index not in fold]
        if held and (published or _has_contrast(others)):
            step = stage(progress, done / len(folds), (done + 1) / len(folds))
            networks = () if published else _fit_networks(others, step)
            found.append([crop.predicted(networks) for crop in held])
    return found
