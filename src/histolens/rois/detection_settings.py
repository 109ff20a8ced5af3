"""How maps become a mask: what the sliders and the pattern search change."""

from typing import Any, Self

from pydantic import ValidationError, model_validator

from histolens.common.errors import HistoLensError
from histolens.common.stored import Frozen, first_problem
from histolens.rois.roi_parameters import LEARNED, SETTINGS, WEIGHTS

BOTTOM_UP = tuple(name for name in WEIGHTS if name != LEARNED)
"""The paper's four maps."""


class DetectionSettings(Frozen):
    """The numbers that `parameters.py` describes. Lengths are in the detector's pixels."""

    threshold: float = 0.5
    region_size: float = 24
    smoothing: float = 4
    region_weight: float = 0
    region_scale: float = 32
    region_blur: float = 4
    weights: dict[str, float] = dict.fromkeys(BOTTOM_UP, 0.0) | {LEARNED: 1.0}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for parameter in SETTINGS:
            parameter.check(getattr(self, parameter.name))
        for name, weight in self.weights.items():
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

    def changed(self, **values: Any) -> Self:
        """A copy with other values, or an error that states their range."""
        try:
            return self.model_validate(self.model_dump() | values)
        except ValidationError as error:
            raise HistoLensError(first_problem(error)) from error
