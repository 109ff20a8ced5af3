"""The paper's two pattern searches: first for the regions, then for the weights."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from histolens.common.parameter import Parameter
from histolens.common.progress import Progress
from histolens.rois.attention.energy import ErrorCosts
from histolens.rois.attention.search import pattern_search
from histolens.rois.detection_settings import BOTTOM_UP, DetectionSettings
from histolens.rois.learn.samples import ValidationCrop
from histolens.rois.metrics import class_masks
from histolens.rois.roi_parameters import (
    CLASS_THRESHOLD,
    LEARNED,
    REGION_BLUR,
    REGION_SCALE,
    REGION_SIZE,
    REGION_WEIGHT,
    SMOOTHING,
    THRESHOLD,
    WEIGHTS,
)

OnEnergy: TypeAlias = Callable[[str, float], None]
"""Called with the stage and its lowest energy so far, after each evaluation."""
REGIONS_STAGE, WEIGHTS_STAGE = "Regions (Mezaris)", "Weights (Villegas-Marichal)"
MAX_EVALUATIONS = {REGIONS_STAGE: 24, WEIGHTS_STAGE: 60}

_MAX_CELLS = {REGIONS_STAGE: 150_000, WEIGHTS_STAGE: 700_000}
_CAUTION = 2
"""With a learned map, the defaults give way only to gains of this many standard errors."""


class _Axis(NamedTuple):
    """One number of the settings, and the first step along it, as a share of its range."""

    keys: tuple[str, ...]
    parameter: Parameter
    step: float


def tune_regions(
    crops: Sequence[ValidationCrop], start: DetectionSettings, on_energy: OnEnergy
) -> DetectionSettings:
    """Eq. 2: the segmentation that best matches the true regions."""
    steps = {REGION_SCALE: 0.25, REGION_BLUR: 0.25}
    # With a learned map the size also removes small ROIs, so the second search sets it.
    if LEARNED not in start.weights:
        steps[REGION_SIZE] = 0.25

    def energy(crop: ValidationCrop, settings: DetectionSettings) -> float:
        return crop.mezaris(crop.decider.regions(settings))

    return _search(REGIONS_STAGE, energy, crops, start, _axes(steps), on_energy)


def tune_weights(
    crops: Sequence[ValidationCrop], start: DetectionSettings, on_energy: OnEnergy
) -> DetectionSettings:
    """The weights, and with a learned map all else that decides, under eq. 3."""
    if not crops:
        return start
    classes = crops[0].example.classes
    if LEARNED in start.weights:
        axes = _axes({SMOOTHING: 0.2, REGION_SIZE: 0.2, REGION_WEIGHT: 0.5})
        if len(classes) == 1:
            axes = _axes({THRESHOLD: 0.1}) + axes
        else:
            start = start.changed(class_thresholds=dict.fromkeys(classes, 0.5))
            axes += [_Axis(("class_thresholds", name), CLASS_THRESHOLD, 0.2) for name in classes]
    elif len(classes) == 1:
        axes = [_Axis(("weights", name), WEIGHTS[name], 0.5) for name in BOTTOM_UP]
    else:
        return _weights_of_each_class(crops, start, on_energy)
    areas = sum(np.array([each.missing.sum() for each in crop.costs]) for crop in crops)
    # Each class counts equally, however rare it is.
    importance = np.divide(np.mean(areas), areas, out=np.ones(len(classes)), where=areas > 0)

    def energy(crop: ValidationCrop, settings: DetectionSettings) -> float:
        masks = class_masks(crop.decider.decide(settings).labels(), len(classes))
        return np.dot(importance, list(map(ErrorCosts.villegas_marichal, crop.costs, masks)))

    return _search(WEIGHTS_STAGE, energy, crops, start, axes, on_energy)


def _weights_of_each_class(
    crops: Sequence[ValidationCrop], start: DetectionSettings, on_energy: OnEnergy
) -> DetectionSettings:
    """The paper's search for each class against the rest, one after another."""
    weights = {
        name: tune_weights([crop.of_class(number) for crop in crops], start, on_energy).weights
        for number, name in enumerate(crops[0].example.classes, 1)
    }
    return start.changed(class_weights=weights)


def _axes(steps: dict[Parameter, float]) -> list[_Axis]:
    return [_Axis((parameter.name,), parameter, step) for parameter, step in steps.items()]


def _search(
    stage: str,
    energy: Callable[[ValidationCrop, DetectionSettings], float],
    crops: Sequence[ValidationCrop],
    start: DetectionSettings,
    axes: list[_Axis],
    on_energy: OnEnergy,
) -> DetectionSettings:
    """Search in the positions of the parameters' sliders."""
    if not crops:
        return start
    crops = crops[:: math.ceil(sum(crop.truth.known.size for crop in crops) / _MAX_CELLS[stage])]
    values: Any = start.model_dump()
    origin = [axis.parameter.position_of(reduce(getitem, axis.keys, values)) for axis in axes]
    cautious = stage == WEIGHTS_STAGE and LEARNED in start.weights
    patients = np.unique([crop.example.patient_key for crop in crops], return_inverse=True)[1]

    def settings_at(point: np.ndarray) -> DetectionSettings:
        values = start.model_dump()
        for axis, position in zip(axes, point, strict=True):
            value = round(axis.parameter.value_at(position), 3)
            reduce(getitem, axis.keys[:-1], values)[axis.keys[-1]] = value
        return start.changed(**values)

    def per_patient(settings: DetectionSettings) -> np.ndarray:
        return np.bincount(patients, [energy(crop, settings) for crop in crops]) / len(crops)

    at_start = per_patient(start) if cautious else 0

    def mean_energy(point: np.ndarray) -> float:
        energies = per_patient(settings_at(point))
        if not cautious:
            return energies.sum()
        # A gain that rests on a few patients will not hold for the next one.
        changes = energies - at_start
        error = changes.std(ddof=1) * len(changes) ** 0.5 if len(changes) > 1 else abs(changes[0])
        return energies.sum() + _CAUTION * error

    best = pattern_search(
        mean_energy,
        origin,
        [axis.step for axis in axes],
        0,
        1,
        refinements=1 if LEARNED in start.weights else 3,
        max_evaluations=MAX_EVALUATIONS[stage],
        on_energy=lambda lowest: on_energy(stage, lowest),
    )
    return settings_at(best.point)


def search_reporter(progress: Progress, on_energy: OnEnergy | None) -> OnEnergy:
    """Turn the evaluations of both searches into progress, and pass their energies on."""
    evaluations = count(1)

    def report(name: str, energy: float) -> None:
        progress(min(next(evaluations) / sum(MAX_EVALUATIONS.values()), 1), "Pattern search")
        if on_energy:
            on_energy(name, energy)

    return report
