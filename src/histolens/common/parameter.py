"""A tunable number, declared once for the widget, the command, stored files and the docs.

This module and each part's `parameters.py` import nothing heavy: `histolens --help` reads them.
"""

import math
from dataclasses import dataclass

from histolens.common.errors import HistoLensError


@dataclass(frozen=True)
class Parameter:
    """The name, range and meaning of one setting."""

    name: str
    label: str
    help: str
    low: float
    high: float
    symbol: str = ""
    unit: str = ""
    logarithmic: bool = False

    def check(self, value: float) -> float:
        """`value`, or an error that states the range."""
        if not self.low <= value <= self.high:
            raise HistoLensError(
                f"{self.label} ({self.name}) must be between {self.low:g} and {self.high:g}, "
                f"not {value:g}."
            )
        return float(value)

    def value_at(self, position: float) -> float:
        """The value of a slider that stands at `position`, from 0 to 1."""
        if self.logarithmic:
            return self.clip(self.low * (self.high / self.low) ** position)
        return self.clip(self.low + position * (self.high - self.low))

    def position_of(self, value: float) -> float:
        """Where a slider stands, from 0 to 1, to show `value`."""
        if self.logarithmic:
            return math.log(self.clip(value) / self.low) / math.log(self.high / self.low)
        return (self.clip(value) - self.low) / (self.high - self.low)

    def clip(self, value: float) -> float:
        """The nearest value within the range."""
        return min(max(float(value), self.low), self.high)
