"""Training: learn the top-down map, tune the decision out of fold, and measure the result."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from histolens.common.blas import one_blas_thread
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.common.progress import Progress, no_progress, stage
from histolens.rois.decision import Decider
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.detector import Detector
from histolens.rois.detector_input import scale_of
from histolens.rois.examples import Example
from histolens.rois.held_out import HeldOut
from histolens.rois.learn.array_examples import examples_from_arrays
from histolens.rois.learn.folds import MIN_GROUPS, grouped_folds
from histolens.rois.learn.samples import Samples, TrainingImage, crop_sides, sample_example
from histolens.rois.learn.tuning import MAX_EVALUATIONS, OnEnergy, Trial, tune_regions, tune_weights
from histolens.rois.learned_map import feature_sources, learned_map
from histolens.rois.map_grids import CELL
from histolens.rois.metrics import Agreement
from histolens.rois.network import Network, fit_network
from histolens.rois.roi_parameters import DEFAULT_MODEL, check_features
from histolens.slides import ImageLike
from histolens.slides.grids import resampled_mask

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
    model: PathLike | None = None,
    progress: Progress = no_progress,
    on_energy: OnEnergy | None = None,
) -> Detector:
    """Learn from boolean `masks`. Only the `reviewed` pixels count, so strokes are enough.

    `groups` names each image's patient or slide. `model` is the hub name or folder of the
    pretrained model for `features="deep"`.

    >>> from histolens.slides.phantom import he_phantom
    >>> phantom = he_phantom((256, 320))
    >>> train_detector([phantom.image], [phantom.roi]).detect(phantom.image).mask.shape
    (256, 320)
    """
    examples = examples_from_arrays(images, masks, reviewed, groups)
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
    run = _TrainedDetector.of(measured, range(len(examples)), stage(progress, 0.4, 0.85), on_energy)
    return run.judged(previous, stage(progress, 0.85, 1))


@dataclass(frozen=True)
class TrainingSet:
    """Examples that have been measured once, so that any subset of them can train."""

    features: str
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
        """Do all the work on pixels."""
        name = _model_name(check_features(features), model)
        if not examples:
            raise HistoLensError("There is nothing to train on. Mark some ROIs first.")
        sizes = []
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
        return cls(features, name, pixel_size, images)

    def train(
        self,
        indices: Sequence[int] | None = None,
        progress: Progress = no_progress,
        on_energy: OnEnergy | None = None,
    ) -> Detector:
        """A detector that has seen only the examples at `indices`, without held-out figures."""
        chosen = range(len(self.images)) if indices is None else indices
        return _TrainedDetector.of(self, chosen, progress, on_energy).detector


@dataclass(frozen=True)
class _TrainedDetector:
    """A trained detector, and the out-of-fold trials that tuned it."""

    detector: Detector
    folds: list[list[tuple[TrainingImage, Trial]]]
    untuned: DetectionSettings
    """The settings before the second search."""

    @classmethod
    def of(
        cls,
        measured: TrainingSet,
        indices: Sequence[int],
        progress: Progress,
        on_energy: OnEnergy | None,
    ) -> Self:
        images = [image for index in indices if (image := measured.images[index])]
        if missing := _missing_class(images):
            raise HistoLensError(
                f"Nothing is marked as {missing}. Training needs some of both ROI and Not ROI."
            )
        published = measured.features == "published"
        networks = _fit_networks(images, stage(progress, 0, 0.15))
        folds = _out_of_fold(images, published, stage(progress, 0.15, 0.6))
        report = _reporter(stage(progress, 0.6, 1), on_energy)
        outlined = [_trial(image, ()) for image in images if _can_tune(image, published)]
        untuned = tune_regions(outlined, DetectionSettings.default(measured.features), report)
        detector = Detector(
            features=measured.features,
            settings=tune_weights([trial for fold in folds for _, trial in fold], untuned, report),
            pixel_size_um=measured.pixel_size_um,
            stains=tuple(dict.fromkeys(name for image in images for name in image.stains)),
            model=measured.model,
            networks=networks,
            trained_on=tuple(sorted({image.key for image in images})),
            held_out_note="Its quality on held-out patients has not been measured.",
        )
        return cls(detector, folds, untuned)

    def judged(self, previous: Detector | None, progress: Progress) -> Detector:
        """The detector, with its held-out figures or the reason that there are none."""
        tests = [[pair for pair in fold if pair[0].example.finished] for fold in self.folds]
        tried = [pair for test in tests for pair in test]
        groups = len({image.key for image, _ in tried})
        everything = sum((_agreement(trial.known, trial) for _, trial in tried), Agreement())
        if groups < MIN_GROUPS or len(self.folds) < 2 or np.isnan(everything.balanced_error):
            note = (
                "Quality on new patients is unknown: that takes finished images of "
                f"{MIN_GROUPS} or more patients or slides, with ROI and other tissue in several."
            )
            return self.detector.model_copy(update={"held_out_note": note})
        ours = Agreement()
        for done, fold in enumerate(self.folds):
            others = [trial for other in self.folds if other is not fold for _, trial in other]
            step = stage(progress, 0.7 * done / len(self.folds), 0.7 * (done + 1) / len(self.folds))
            settings = tune_weights(others, self.untuned, _reporter(step, None))
            for _, trial in tests[done]:
                ours += _agreement(trial.decider.marked(settings), trial)
        dice, error = _previous_figures(previous, tried, stage(progress, 0.7, 1))
        held_out = HeldOut(
            groups=groups,
            grouped=all(image.example.group for image, _ in tried),
            dice=ours.dice,
            balanced_error=ours.balanced_error,
            dice_of_everything=everything.dice,
            previous_dice=dice,
            previous_balanced_error=error,
            previous_on_same_images=not _has_seen(previous, tried),
        )
        return self.detector.model_copy(update={"held_out": held_out, "held_out_note": ""})


def _model_name(features: str, model: PathLike | None) -> str | None:
    if features != "deep":
        if model:
            raise HistoLensError('A pretrained model is used only by the "deep" features.')
        return None
    return str(Path(model).resolve() if model and Path(model).is_dir() else model or DEFAULT_MODEL)


def _missing_class(images: Sequence[TrainingImage]) -> str | None:
    if not any(image.has_roi for image in images):
        return "ROI"
    return None if any(image.has_other for image in images) else "Not ROI"


def _fit_networks(images: Sequence[TrainingImage], progress: Progress) -> tuple[Network, ...]:
    networks = []
    total = len(images[0].samples)
    for index in range(total):
        samples = Samples.joined([part for image in images for part in image.samples[index]])
        # Both classes count equally, and the search for the threshold allows for a rare one.
        members = samples.targets.astype(int)
        weights = samples.weights / np.bincount(members, samples.weights)[members]
        # Wide surroundings repeat within a stroke or a patient, so they are the easiest to overfit.
        scarcity = min(FEW_CELLS / samples.weights.sum(), 1) ** 0.25
        noise = DEEP_NOISE if index else scarcity * 2.0**samples.level_of_each
        step = stage(progress, index / total, (index + 1) / total)
        with one_blas_thread():
            networks.append(fit_network(samples.values, samples.targets, weights, noise, step))
    return tuple(networks)


def _can_tune(image: TrainingImage, published: bool) -> bool:
    return image.crop is not None and (published or image.crop.known.mean() >= MIN_KNOWN_SHARE)


def _out_of_fold(
    images: Sequence[TrainingImage], published: bool, progress: Progress
) -> list[list[tuple[TrainingImage, Trial]]]:
    """For each fold, its crops as seen by networks that were trained on the other folds."""
    groups = [image.example.group for image in images]
    folds = grouped_folds(groups if len(set(groups)) > 1 else [None] * len(groups), INNER_FOLDS)
    found = []
    for done, fold in enumerate(folds):
        held = [images[index] for index in fold if _can_tune(images[index], published)]
        others = [image for index, image in enumerate(images) if index not in fold]
        if held and (published or not _missing_class(others)):
            step = stage(progress, done / len(folds), (done + 1) / len(folds))
            networks = () if published else _fit_networks(others, step)
            found.append([(image, _trial(image, networks)) for image in held])
    return found


def _trial(image: TrainingImage, networks: Sequence[Network]) -> Trial:
    crop = image.crop
    assert crop is not None
    maps = crop.maps
    if networks:
        maps = maps.with_learned(learned_map(networks, crop.features, maps.window))
    return Trial(Decider(maps, crop.means), crop.roi, crop.known, image.key)


def _reporter(progress: Progress, on_energy: OnEnergy | None) -> OnEnergy:
    evaluations = count(1)

    def report(name: str, energy: float) -> None:
        progress(next(evaluations) / sum(MAX_EVALUATIONS.values()), "Pattern search")
        if on_energy:
            on_energy(name, energy)

    return report


def _agreement(mask: np.ndarray, trial: Trial) -> Agreement:
    return Agreement.of(mask, trial.roi, trial.known, CELL)


def _has_seen(detector: Detector | None, tried: Sequence[tuple[TrainingImage, Trial]]) -> bool:
    return detector is not None and any(image.key in detector.trained_on for image, _ in tried)


def _previous_figures(
    previous: Detector | None, tried: Sequence[tuple[TrainingImage, Trial]], progress: Progress
) -> tuple[float | None, float | None]:
    """Dice and balanced error of `previous`, never from patients that it was trained on."""
    if previous is None:
        return None, None
    if _has_seen(previous, tried):
        own = previous.held_out
        return (own.dice, own.balanced_error) if own else (None, None)
    total = Agreement()
    for done, (image, trial) in enumerate(tried):
        progress(done / len(tried), "Trying the previous detector")
        window = trial.decider.maps.window
        found = previous.detect(image.example.load().slide, window)
        total += _agreement(resampled_mask(found.mask, found.window, window), trial)
    return total.dice, total.balanced_error
