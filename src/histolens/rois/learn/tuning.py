"""The pattern searches, whose ground truth is the labels.

The published detector gets the paper's two. With a learned map, one sets the working scales and the
mix of the networks, and another how their map becomes ROIs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtrit

from histolens.common.parameter import Parameter
from histolens.rois.attention.search import pattern_search
from histolens.rois.detection_settings import BOTTOM_UP, DetectionSettings
from histolens.rois.examples import MIN_GROUPS
from histolens.rois.learn.samples import ValidationCrop
from histolens.rois.network import Source
from histolens.rois.roi_parameters import (
    CLASS_THRESHOLD,
    REGION_BLUR,
    REGION_SCALE,
    REGION_SIZE,
    SMOOTHING,
    THRESHOLD,
    WEIGHTS,
)

OnEnergy: TypeAlias = Callable[[str, float], None]
"""Called with the stage and its lowest energy so far, after each evaluation."""
REGIONS_STAGE, WEIGHTS_STAGE = "Regions (Mezaris)", "Weights (Villegas-Marichal)"
SCALE_STAGE, DECISION_STAGE = "Scale and mix (error, %)", "Thresholds and sizes (error, %)"
MAX_EVALUATIONS = {REGIONS_STAGE: 24, WEIGHTS_STAGE: 60, SCALE_STAGE: 16, DECISION_STAGE: 50}

_MAX_REGION_CELLS, _MAX_CELLS = 150_000, 1_000_000
_SCALE_PRICE = 0.4
"""A further scale makes detection slower, so it must also lower the error by this many points."""


class _Axis(NamedTuple):
    """One number of the settings, and the first step along it, as a share of its range."""

    keys: tuple[str, ...]
    parameter: Parameter
    step: float


def tune_regions(
    crops: Sequence[ValidationCrop], start: DetectionSettings, on_energy: OnEnergy
) -> DetectionSettings:
    """Eq. 2: the segmentation that best matches the true regions."""
    some = _within(crops, _MAX_REGION_CELLS)

    def energy(settings: DetectionSettings) -> float:
        return float(np.mean([crop.mezaris(crop.decider.regions(settings)) for crop in some]))

    axes = _axes({REGION_SCALE: 0.25, REGION_BLUR: 0.25, REGION_SIZE: 0.25})
    return _search(REGIONS_STAGE, energy, start, axes, 3, on_energy) if crops else start


def tune_weights(
    crops: Sequence[ValidationCrop], start: DetectionSettings, on_energy: OnEnergy
) -> DetectionSettings:
    """Eq. 3: the weights of the paper's four maps, for each class against the rest."""
    if not crops:
        return start
    classes, some = crops[0].example.classes, _within(crops, _MAX_CELLS)
    if len(classes) > 1:
        return _tune_each_class(some, start, on_energy)

    axes = [_Axis(("weights", name), WEIGHTS[name], 0.5) for name in BOTTOM_UP]
    return _search(WEIGHTS_STAGE, partial(_villegas_marichal, some), start, axes, 3, on_energy)


def _tune_each_class(
    crops: Sequence[ValidationCrop], start: DetectionSettings, on_energy: OnEnergy
) -> DetectionSettings:
    """One search after another. The energy that is reported is the sum over the classes."""
    classes = crops[0].example.classes
    own = {name: [crop.of_class(at) for crop in crops] for at, name in enumerate(classes, 1)}
    lowest = {name: _villegas_marichal(own[name], start) for name in classes}

    def report(name: str, stage: str, energy: float) -> None:
        lowest[name] = energy
        on_energy(stage, sum(lowest.values()))

    weights = {name: tune_weights(own[name], start, partial(report, name)).weights for name in own}
    return start.changed(class_weights=weights)


def _villegas_marichal(crops: Sequence[ValidationCrop], settings: DetectionSettings) -> float:
    each = [crop.costs.villegas_marichal(crop.decider.decide(settings).labels()) for crop in crops]
    return float(np.mean(each))


def tune_votes(
    crops: Sequence[ValidationCrop], sources: Sequence[Source], on_energy: OnEnergy
) -> tuple[float, ...]:
    """How much the network of each source counts. Those with no vote need not run.

    The standard features always vote at the detector's own scale, and each other scale joins them
    or not. The other axes are the votes of a pretrained model's tokens, which start at 1 / zoom.
    """
    zooms = np.array([source.zoom for source in sources])
    is_scale = np.array([source.kind != "tokens" for source in sources])
    # With few patients, the single best scale is often so by chance. A mix is seldom worse.
    is_own = is_scale & (zooms == 1)
    start = np.where(is_scale, is_own, 1 / zooms)

    def votes_at(point: np.ndarray) -> tuple[float, ...]:
        return tuple(np.where(is_scale, 0.5 * point / point[is_scale].sum(), point).tolist())

    if len(sources) < 2 or not can_tune(crops):
        return votes_at(start)
    some = [replace(crop, unet_logits=None) for crop in _within(crops, _MAX_CELLS)]
    settings = DetectionSettings()
    error = CautiousError([crop.mixed(votes_at(start)) for crop in some], settings, 0.7)

    def energy(point: np.ndarray) -> float:
        # The model that the user asked for is never left out.
        if not is_scale.all() and not point[~is_scale].any():
            return math.inf
        found = error([crop.mixed(votes_at(point)) for crop in some], settings)
        return found + _SCALE_PRICE * (point[is_scale].sum() - 1)

    best = pattern_search(
        energy,
        start,
        np.where(is_scale, 1, 0.5),
        is_own,
        1,
        refinements=0,
        max_evaluations=MAX_EVALUATIONS[SCALE_STAGE],
        on_energy=lambda lowest: on_energy(SCALE_STAGE, lowest),
    )
    return votes_at(best.point)


def tune_decision(crops: Sequence[ValidationCrop], on_energy: OnEnergy) -> DetectionSettings:
    """The smoothing, the region size and each class's threshold, on crops with a learned map."""
    start = DetectionSettings()
    if not can_tune(crops):
        return start
    classes, some = crops[0].example.classes, _within(crops, _MAX_CELLS)
    axes = _axes({REGION_SIZE: 0.4, SMOOTHING: 0.1})
    if len(classes) == 1:
        axes += _axes({THRESHOLD: 0.1})
    else:
        start = start.changed(class_thresholds=dict.fromkeys(classes, 0.5))
        axes += [_Axis(("class_thresholds", name), CLASS_THRESHOLD, 0.2) for name in classes]
    # Balanced training has already put the best thresholds near the default.
    error = CautiousError(some, start, 0.975)
    return _search(DECISION_STAGE, lambda at: error(some, at), start, axes, 1, on_energy)


def can_tune(crops: Sequence[ValidationCrop]) -> bool:
    """Whether there are enough crops to tell a gain from chance."""
    return len(crops) >= MIN_GROUPS


class CautiousError:
    """The error in percent, raised to a one-sided confidence bound on its change from a start.

    A gain that rests on a few patients will not hold for the next one. For one class the error is
    the balanced error, and for several it is one minus their mean Dice.
    """

    def __init__(
        self, crops: Sequence[ValidationCrop], start: DetectionSettings, confidence: float
    ) -> None:
        keys = [crop.example.patient_key for crop in crops]
        self._patients = np.unique(keys, return_inverse=True)[1]
        if len(set(keys)) < MIN_GROUPS:
            self._patients = np.arange(len(crops))
        self._start = self._errors(crops, start)[1:]
        self._caution = float(stdtrit(len(self._start) - 1, confidence))

    def __call__(self, crops: Sequence[ValidationCrop], settings: DetectionSettings) -> float:
        """For the same crops, perhaps with other maps."""
        pooled, *without_each = self._errors(crops, settings)
        jackknife = np.std(without_each - self._start) * math.sqrt(len(without_each) - 1)
        return 100 * (pooled + self._caution * jackknife)

    def _errors(self, crops: Sequence[ValidationCrop], settings: DetectionSettings) -> np.ndarray:
        """That of all patients, and then that without each."""
        each = np.array([crop.confusion(settings) for crop in crops], float)
        by_patient = np.zeros((self._patients.max() + 2, *each.shape[1:]))
        np.add.at(by_patient, self._patients + 1, each)
        counts = each.sum(axis=0) - by_patient
        right, true, found = np.diagonal(counts, 0, 1, 2), counts.sum(axis=2), counts.sum(axis=1)
        if each.shape[1] == 2:
            return 1 - (right / np.maximum(true, 1)).mean(axis=1)
        return 1 - (2 * right / np.maximum(true + found, 1))[:, 1:].mean(axis=1)


def _within(crops: Sequence[ValidationCrop], cells: int) -> Sequence[ValidationCrop]:
    return crops[:: max(math.ceil(sum(crop.window.size for crop in crops) / cells), 1)]


def _axes(steps: dict[Parameter, float]) -> list[_Axis]:
    return [_Axis((parameter.name,), parameter, step) for parameter, step in steps.items()]


def _search(
    stage: str,
    energy: Callable[[DetectionSettings], float],
    start: DetectionSettings,
    axes: list[_Axis],
    refinements: int,
    on_energy: OnEnergy,
) -> DetectionSettings:
    """Search in the positions of the parameters' sliders."""

    def settings_at(point: np.ndarray) -> DetectionSettings:
        values = start.model_dump()
        for axis, position in zip(axes, point, strict=True):
            value = round(axis.parameter.value_at(position), 3)
            reduce(getitem, axis.keys[:-1], values)[axis.keys[-1]] = value
        return start.changed(**values)

    values: Any = start.model_dump()
    best = pattern_search(
        lambda point: energy(settings_at(point)),
        [axis.parameter.position_of(reduce(getitem, axis.keys, values)) for axis in axes],
        [axis.step for axis in axes],
        0,
        1,
        refinements=refinements,
        max_evaluations=MAX_EVALUATIONS[stage],
        on_energy=lambda lowest: on_energy(stage, lowest),
    )
    return settings_at(best.point)
