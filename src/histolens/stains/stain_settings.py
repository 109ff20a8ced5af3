"""What a user can decide about a stain fit. None always means automatic."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from histolens.common.errors import HistoLensError
from histolens.common.stored import Frozen, first_problem
from histolens.stains.sets import H_E, STANDARD_SETS, StainSet
from histolens.stains.stain_parameters import ALPHA, AUTOMATIC, BETA, GAMMA, STAIN_SET_NAMES
from histolens.stains.vectors import Vector
from histolens.tissue.density import White


class StainSettings(Frozen):
    """The choices behind a `StainModel`.

    `alpha`, `gamma` and `vectors` hold one entry for each stain, and any entry may be None.
    One number for `alpha` or `gamma` stands for all stains.
    """

    stains: StainSet | str = AUTOMATIC
    method: Literal["bayes", "published", "macenko", "ruifrok"] = "bayes"
    beta: float | None = None
    alpha: tuple[float | None, ...] | float | None = None
    gamma: tuple[float | None, ...] | float | None = None
    white: White | None = None
    vectors: tuple[Vector | None, ...] | None = None
    """Stain vectors that are pinned instead of estimated."""
    area: tuple[tuple[float, float], ...] | None = Field(default=None, min_length=3)
    """The corners (row, column) of a polygon to estimate from, in full-resolution pixels."""

    @field_validator("stains", mode="before")
    @classmethod
    def _known_stains(cls, stains: Any) -> StainSet | str:
        if not isinstance(stains, str):
            return StainSet.model_validate(stains)  # Here, so that its own complaint is told.
        known = {name.upper(): name for name in (*STAIN_SET_NAMES, AUTOMATIC)}
        if stains.strip().upper() not in known:
            others = ", ".join((*STAIN_SET_NAMES[2:], AUTOMATIC))
            raise ValueError(f"choose H&E or H-DAB, or one of {others}, not {stains!r}")
        return known[stains.strip().upper()]

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.stain_set.names)
        for name in ("alpha", "gamma", "vectors"):
            if len(self.per_stain(name)) != count:
                raise ValueError(f"{name} needs one entry for each of the {count} stains")
        if self.beta is not None:
            BETA.check(self.beta)
        for parameter in (ALPHA, GAMMA):
            for value in self.per_stain(parameter.name):
                if value is not None:
                    parameter.check(value)
        if self.method == "macenko" and count != 2:
            raise ValueError("Macenko's method separates two stains, not three")
        return self

    @classmethod
    def of(cls, **choices: Any) -> Self:
        """Settings from a user's choices, or a `HistoLensError` that names the bad one."""
        try:
            return cls(**choices)
        except ValidationError as error:
            raise HistoLensError(
                f"These stain settings cannot be used. {first_problem(error)}"
            ) from error

    def changed(self, **choices: Any) -> Self:
        """These settings with other choices. Other stains start again from automatic values."""
        kept = dict(self)
        if choices.get("stains", self.stains) != self.stains:
            kept |= {"alpha": None, "gamma": None, "vectors": None}
        return self.of(**kept | choices)

    def with_stain(self, stain: int, **choices: Any) -> Self:
        """These settings with `alpha`, `gamma` or `vectors` changed for one stain."""
        entries = {name: list(self.per_stain(name)) for name in choices}
        for name, value in choices.items():
            entries[name][stain] = value
        return self.changed(**entries)

    @property
    def stain_set(self) -> StainSet:
        """The names and standard vectors of the stains. H&E stands in until `recognised`."""
        return STANDARD_SETS.get(self.stains, H_E) if isinstance(self.stains, str) else self.stains

    def recognised(self, staining: str | None) -> Self:
        """These settings for an image of this staining, if they leave the stains to the image."""
        if self.stains != AUTOMATIC:
            return self
        return self.model_copy(
            update={"stains": staining if staining in STANDARD_SETS else H_E.name}
        )

    def per_stain(self, name: str) -> tuple[Any, ...]:
        """`alpha`, `gamma` or `vectors`, with one entry for each stain."""
        value = getattr(self, name)
        return value if isinstance(value, tuple) else (value,) * len(self.stain_set.names)
