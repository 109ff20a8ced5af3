"""Settings, each declared once for the forms, the command, stored files and the docs.

This module and the `*_parameters.py` modules import nothing heavy: `histolens --help` reads them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from histolens.common.errors import HistoLensError


@dataclass(frozen=True)
class Setting:
    """What every kind of setting has: a name in code, and a label and help for the user."""

    name: str
    label: str
    help: str
    _: KW_ONLY
    default: Any = None
    remembered_as: str = ""
    """The key under which a form keeps the user's value for the next run, if it does."""

    def nearest(self, value: Any) -> Any:
        """`value`, or the one that a form shows instead if it is not allowed."""
        return value if isinstance(value, type(self.default)) else self.default


@dataclass(frozen=True, kw_only=True)
class Switch(Setting):
    """A setting that is on or off."""

    default: bool = False


@dataclass(frozen=True, kw_only=True)
class Text(Setting):
    """A line of text."""

    default: str = ""
    placeholder: str = ""


@dataclass(frozen=True)
class Choice(Setting, Mapping[Any, str]):
    """One of several values. It reads as a mapping from each value to its label."""

    options: Mapping[Any, str]

    def nearest(self, value: Any) -> Any:
        return value if value in list(self) else self.default

    def __getitem__(self, value: Any) -> str:
        return self.options[value]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.options)

    def __len__(self) -> int:
        return len(self.options)


@dataclass(frozen=True)
class Parameter(Setting):
    """A number from `low` to `high`.

    >>> size = Parameter("size", "Size", "How large.", 1, 100, logarithmic=True)
    >>> size.value_at(0.5)
    10.0
    """

    low: float
    high: float
    symbol: str = ""
    unit: str = ""
    logarithmic: bool = False
    decimals: int = 0
    """If given, the number is typed with so many decimals. Otherwise it gets a slider."""
    step: float = 1
    """What an arrow key adds to a typed number."""
    blank: str = ""
    """If given, a typed number may be None, which is shown as this word."""

    def nearest(self, value: Any) -> float | None:
        if isinstance(value, int | float):
            return self.clip(value)
        return self.low if self.default is None and not self.blank else self.default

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
