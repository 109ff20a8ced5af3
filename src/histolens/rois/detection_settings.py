"""How maps become a mask: what the sliders and the pattern search change."""

from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from histolens.common.errors import HistoLensError
from histolens.common.stored import Frozen, first_problem
from histolens.rois.roi_parameters import CLASS_THRESHOLD, LEARNED, SETTINGS, WEIGHTS

BOTTOM_UP = tuple(name for name in WEIGHTS if name != LEARNED)
"""The paper's four maps."""


class DetectionSettings(Frozen):
    """The numbers that `roi_parameters.py` describes. Lengths are in the detector's pixels."""

    threshold: float = 0.5
    region_size: float = 24
    smoothing: float = 4
    region_weight: float = 0
    region_scale: float = 32
    region_blur: float = 4
    weights: dict[str, float] = dict.fromkeys(BOTTOM_UP, 0.0) | {LEARNED: 1.0}
    class_thresholds: dict[str, float] = Field(default_factory=dict)
    """By class, ½ if not given. A class's probability is multiplied by (1 - t) / t."""
    class_weights: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By class and map, 1 if not given: factors on `weights`, for the published detector."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for parameter in SETTINGS:
            parameter.check(getattr(self, parameter.name))
        for threshold in self.class_thresholds.values():
            CLASS_THRESHOLD.check(threshold)
        all_weights = self.weights, *self.class_weights.values()
        for name, weight in (item for weights in all_weights for item in weights.items()):
            if name not in WEIGHTS:
                raise ValueError(f"there is no map called {name!r}, only {', '.join(WEIGHTS)}")
            WEIGHTS[name].check(weight)
        return self

    @classmethod
    def default(cls, features: str) -> Self:
        """Where the pattern search starts."""
        if features == "published":
            return cls(smoothing=0, region_weight=1, weights=dict.fromkeys(BOTTOM_UP, 0.5))
        return cls()

    def weights_of(self, name: str) -> dict[str, float]:
        """The weight of each map for one class."""
        factors = self.class_weights.get(name, {})
        return {key: weight * factors.get(key, 1) for key, weight in self.weights.items()}

    def gains(self, classes: tuple[str, ...]) -> list[float] | None:
        """The factor on each class's probability, or None if no class has a threshold."""
        if self.class_thresholds.keys().isdisjoint(classes):
            return None
        return [1 / self.class_thresholds.get(name, 0.5) - 1 for name in classes]

    def changed(self, **values: Any) -> Self:
        """A copy with other values, or an error that states their range."""
        try:
            return self.model_validate(self.model_dump() | values)
        except ValidationError as error:
            raise HistoLensError(first_problem(error)) from error
