"""Fitting a detector's parts to measured images, and tuning them on patients left out in turn."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count

import numpy as np

from histolens.common.blas import one_blas_thread
from histolens.common.progress import Progress, side_by_side, stage
from histolens.common.threads import thread_map
from histolens.rois.detection_settings import DetectionSettings
from histolens.rois.examples import MIN_GROUPS, grouped_folds
from histolens.rois.features.fine_tuned import FineTuned
from histolens.rois.learn import tuning
from histolens.rois.learn.labelled_pictures import LabelledPicture
from histolens.rois.learn.samples import Samples, SamplingPlan, TrainingImage, ValidationCrop
from histolens.rois.learn.tuning import OnEnergy
from histolens.rois.network import Network, Source, fit_network

INNER_FOLDS = 3
ONE_CLASS_FOLD_EFFORT = 0.5
"""Half the steps guide the searches as well. With several classes they mislead the thresholds."""
DEEP_NOISE = 1.0
FEW_CELLS = 300
"""About ten strokes. With so little known, the finest features get noise of their own size."""
MIN_KNOWN_SHARE = 0.3
"""Less than this is strokes, which say nothing about outlines or about how common ROIs are."""
UNET_FOLD_SHARE = 0.08
"""The share of the U-Net's steps that it takes without each fold."""
_AT_ONCE = 4
_KEPT_SHARE = 0.8
"""The networks of the folds serve the searches until they have seen less of the images."""

Crops = Sequence[ValidationCrop]


@dataclass(frozen=True)
class Fitted:
    """The trained parts of a detector, and what it takes to test them."""

    settings: DetectionSettings
    folds: list[list[ValidationCrop]]
    """The crops of each fold, as seen by networks that were trained on the other folds."""
    retune: Callable[[Crops, OnEnergy], tuple[Sequence[float], DetectionSettings]]
    """Repeats the searches on some crops, and gives the votes and the settings."""
    networks: tuple[Network, ...] = ()
    unet: FineTuned | None = None


@dataclass
class KeptFolds:
    """The folds of the last training that fitted them, and the networks that left out each."""

    parts: list[set[tuple[bytes, str | None]]] = field(default_factory=list)
    """The key and the group of each image."""
    networks: dict[int, list[Network]] = field(default_factory=dict)

    def split(self, images: Sequence[TrainingImage]) -> list[list[TrainingImage]]:
        """The same folds with a few more images, or else new ones, which have no networks yet.

        Networks never stay if anything that they learned from has changed or gone.
        """
        present = {(image.key, image.example.group) for image in images}
        known = set().union(*self.parts)
        groups = [{group for _, group in part if group} for part in self.parts]
        is_apart = sum(map(len, groups)) == len(set().union(*groups))
        is_current = known <= present and len(known) >= _KEPT_SHARE * len(images)
        if not (self.networks and is_current and is_apart):
            parts = _split(images)
            self.parts = [{(each.key, each.example.group) for each in part} for part in parts]
            self.networks = {}
            return parts
        parts = [[] for _ in self.parts]
        by_image = {each: at for at, part in enumerate(self.parts) for each in part}
        by_group = {group: at for at, some in enumerate(groups) for group in some}
        smallest = self.parts.index(min(self.parts, key=len))
        for image in images:
            at = by_group.get(image.example.group or "", smallest)
            parts[by_image.get((image.key, image.example.group), at)].append(image)
        return parts


@dataclass(frozen=True)
class _Fold:
    held: list[TrainingImage]
    others: list[TrainingImage]
    crops: list[ValidationCrop] = field(default_factory=list)


def fit_published(
    images: Sequence[TrainingImage], progress: Progress, on_energy: OnEnergy | None
) -> Fitted:
    """The paper's two searches."""
    report = search_reporter(progress, on_energy)
    folds = [[image.crop.predicted(()) for image in fold if image.crop] for fold in _split(images)]
    crops = [image.crop.predicted(()) for image in images if image.crop]
    regions = tuning.tune_regions(crops, DetectionSettings.default("published"), report)

    def retune(some: Crops, on_energy: OnEnergy) -> tuple[Sequence[float], DetectionSettings]:
        return (), tuning.tune_weights(some, regions, on_energy)

    return Fitted(retune(list(chain(*folds)), report)[1], list(filter(None, folds)), retune)


def fit_learned(
    images: Sequence[TrainingImage],
    plan: SamplingPlan,
    progress: Progress,
    on_energy: OnEnergy | None,
    kept: KeptFolds,
) -> Fitted:
    """The networks at the scales that the first search picks, and the second search on them."""
    quick = stage(progress, 0, 0.1 if plan.keeps_pictures else 0.8)
    folds = _out_of_fold(images, plan.sources, kept, stage(quick, 0, 0.6))
    report = search_reporter(stage(quick, 0.6, 0.8), on_energy)
    votes = tuning.tune_votes([crop for fold in folds for crop in fold.crops], plan.sources, report)
    chosen = [index for index, vote in enumerate(votes) if vote]
    fitted = _fit_networks([(images, at) for at in chosen], plan.sources, stage(quick, 0.8, 1))
    networks = tuple(
        network.model_copy(update={"vote": votes[index]})
        for index, network in zip(chosen, fitted, strict=True)
    )
    unet = None
    if plan.keeps_pictures:
        # At half the finest working scale it costs about as much as the standard features.
        zoom = round(2 * networks[0].source.zoom)
        unet = _fine_tune(images, folds, zoom, stage(progress, 0.1, 0.97))
    report = search_reporter(stage(progress, 0.97 if unet else 0.8, 1), on_energy)
    mixed = [crop.mixed(votes) for fold in folds for crop in fold.crops]

    def retune(some: Crops, on_energy: OnEnergy) -> tuple[Sequence[float], DetectionSettings]:
        votes = tuning.tune_votes(some, plan.sources, on_energy)
        return votes, tuning.tune_decision([crop.mixed(votes) for crop in some], on_energy)

    settings = tuning.tune_decision(mixed, report)
    return Fitted(settings, [fold.crops for fold in folds], retune, networks, unet)


def has_contrast(images: Sequence[TrainingImage]) -> bool:
    """Whether at least two labels are marked."""
    return int(np.count_nonzero(sum(image.areas for image in images))) > 1


def search_reporter(progress: Progress, on_energy: OnEnergy | None) -> OnEnergy:
    """Turn the evaluations of searches into progress, and pass their energies on."""
    evaluations = count(1)

    def report(name: str, energy: float) -> None:
        progress(1 - 0.97 ** next(evaluations), "Pattern search")
        if on_energy:
            on_energy(name, energy)

    return report


def _split(images: Sequence[TrainingImage]) -> list[list[TrainingImage]]:
    groups = [image.example.group for image in images]
    folds = grouped_folds(groups if len(set(groups)) > 1 else [None] * len(groups), INNER_FOLDS)
    return [[images[index] for index in fold] for fold in folds]


def _out_of_fold(
    images: Sequence[TrainingImage], sources: Sequence[Source], kept: KeptFolds, progress: Progress
) -> list[_Fold]:
    parts, folds = kept.split(images), {}
    for at, part in enumerate(parts):
        held = [i for i in part if i.crop and i.crop.truth.known.mean() >= MIN_KNOWN_SHARE]
        others = [image for other in parts if other is not part for image in other]
        if held and has_contrast(others):
            folds[at] = _Fold(held, others)
    if sum(len(fold.held) for fold in folds.values()) < MIN_GROUPS:
        return []
    missing = [at for at in folds if at not in kept.networks]
    jobs = [(folds[at].others, index) for at in missing for index in range(len(sources))]
    effort = ONE_CLASS_FOLD_EFFORT if len(images[0].example.classes) == 1 else 1
    fitted = iter(_fit_networks(jobs, sources, progress, effort))
    networks = kept.networks | {at: [next(fitted) for _ in sources] for at in missing}
    # Those that are added to older ones have seen images that `kept` does not list.
    kept.networks = kept.networks or networks
    for at, fold in folds.items():
        predict = partial(ValidationCrop.predicted, networks=networks[at])
        fold.crops.extend(thread_map(predict, [image.crop for image in fold.held if image.crop]))
    return list(folds.values())


def _fit_networks(
    jobs: Sequence[tuple[Sequence[TrainingImage], int]],
    sources: Sequence[Source],
    progress: Progress,
    effort: float = 1,
) -> list[Network]:
    """For each job, a network of some images and the source at an index."""
    steps = side_by_side(progress, len(jobs))

    def fit(job: int) -> Network:
        images, index = jobs[job]
        samples = Samples.joined([part for image in images for part in image.samples[index]])
        # All labels count equally, and the search for the thresholds allows for a rare one.
        totals = np.bincount(samples.labels, samples.weights, samples.allowed.shape[1])
        weights = samples.weights / totals[samples.labels]
        # Wide surroundings repeat within a stroke or a patient, so they are the easiest to overfit.
        scarcity = min(FEW_CELLS / samples.weights.sum(), 1) ** 0.25
        is_tokens = sources[index].kind == "tokens"
        noise = DEEP_NOISE if is_tokens else scarcity * 2.0**samples.level_of_each
        allowed = samples.allowed & (totals > 0)
        network = fit_network(samples.values, allowed, weights, noise, steps[job], effort)
        return network.model_copy(update={"source": sources[index]})

    # A few at a time, since each holds a copy of its samples.
    batches = [range(len(jobs))[at : at + _AT_ONCE] for at in range(0, len(jobs), _AT_ONCE)]
    with one_blas_thread():
        return [network for batch in batches for network in thread_map(fit, batch)]


def _fine_tune(
    images: Sequence[TrainingImage], folds: list[_Fold], zoom: int, progress: Progress
) -> FineTuned:
    """Train briefly without each fold and predict its crops. Then go on from the mean of those."""
    from histolens.rois.learn.fine_tuning import FineTuner, steps_for

    shrunk = {id(image): [each.shrunk(zoom) for each in image.pictures] for image in images}

    def pictures(some: Iterable[TrainingImage]) -> list[LabelledPicture]:
        return [picture for image in some for picture in shrunk[id(image)]]

    steps, tuners = steps_for(len(images)), []
    start = FineTuner(len(images[0].example.classes), zoom, stage(progress, 0, 0))
    for done, fold in enumerate(folds):
        step = stage(progress, done * UNET_FOLD_SHARE, (done + 1) * UNET_FOLD_SHARE)
        tuners.append(start.trained(pictures(fold.others), round(steps * UNET_FOLD_SHARE), step))
        unet = tuners[-1].stored()
        fold.crops[:] = [
            replace(crop, unet_logits=shrunk[id(image)][0].logits(unet, crop.window))
            for image, crop in zip(fold.held, fold.crops, strict=True)
        ]
    spent = len(folds) * UNET_FOLD_SHARE
    tuner = FineTuner.averaged(tuners or [start])
    return tuner.trained(
        pictures(images), round(steps * (1 - spent)), stage(progress, spent, 1)
    ).stored()
