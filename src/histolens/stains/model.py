"""The result of a stain fit: small, frozen, and all that separation and normalization need."""

import base64
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from histolens.common.errors import HistoLensError
from histolens.common.stored import Frozen, Stored
from histolens.slides import Slide, open_image
from histolens.slides.slide import TileOperation
from histolens.stains.separation import DISPLAY_MAX_DENSITY, Separator
from histolens.stains.stored_colours import StoredOperation, StoredStains
from histolens.stains.vectors import Vector, are_distinct, unmixing
from histolens.tissue.density import White, optical_density, transmitted
from histolens.tissue.operations import TissueOperation

HISTOGRAM_BINS = 64
THUMBNAIL_SIDE = 128
UNNAMED_REFERENCE = "a saved profile"
SHADES = 16

_FILTER_TOLERANCE = 0.02
_PUBLISHED_FILTER_TOLERANCE = 0.001

_Precision = Annotated[float, Field(ge=1e-6, le=1e6)]
_Density = Annotated[float, Field(ge=-3, le=3)]
_Histogram = Annotated[
    tuple[float, ...], Field(min_length=HISTOGRAM_BINS, max_length=HISTOGRAM_BINS)
]
_Shades = Annotated[
    tuple[tuple[_Density, _Density, _Density], ...], Field(min_length=SHADES, max_length=SHADES)
]
Compartments = tuple[_Shades, _Shades]
"""For two kinds of tissue: the mean optical density of each of its equal parts."""


class Stain(Frozen):
    """One stain of a model."""

    name: str
    vector: Vector
    prior_vector: Vector
    alpha: _Precision | None = None
    gamma: _Precision | None = None
    evidence: float = Field(default=0, ge=0, le=1)
    """How clearly the image shows this stain's own colour, from 0 to 1."""
    typical_density: tuple[_Density, _Density, _Density] | None = None
    """The mean optical density of the tissue that is rich in this stain. None if there is none."""


class ReferencePreview(Frozen):
    """What a reference looks like, for when its images are no longer at hand."""

    name: str = Field(default=UNNAMED_REFERENCE, exclude=True)
    """For its own user. A file name may identify a patient, so it is not saved or compared."""
    side: int = Field(ge=1, le=THUMBNAIL_SIDE)
    pixels: str
    """The thumbnail: `side` rows of raw RGB, in base64."""
    histograms: tuple[_Histogram, _Histogram, _Histogram]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.thumbnail.size:
            raise ValueError("the thumbnail is empty")
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReferencePreview) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash(self.pixels)

    @property
    def thumbnail(self) -> np.ndarray:
        """A small uint8 RGB picture."""
        return np.frombuffer(base64.b64decode(self.pixels), np.uint8).reshape(self.side, -1, 3)


class StainModel(Stored):
    """The stains of an image. Saved, it is a stain profile."""

    FORMAT: ClassVar[str] = "stain profile"
    VERSION: ClassVar[int] = 2

    stain_set: str
    """"H&E", "H-DAB" or the name of a custom set."""
    method: str
    stains: tuple[Stain, ...] = Field(min_length=2, max_length=3)
    white: White
    beta: _Precision | None = None
    tissue_fraction: float = Field(default=0, ge=0, le=1)
    ink_fraction: float = Field(default=0, ge=0, le=1)
    compartments: Compartments | None = Field(default=None, repr=False)
    """The colours of nuclei and of other tissue, or in an immunostain of each stain's tissue."""
    other_stain_set: str | None = None
    """The standard set that the tissue looks like, if it does not look like this one."""
    residual: float = 0
    """The root mean square optical density of tissue that the stains leave unexplained."""
    warnings: tuple[str, ...] = ()
    as_stored: StoredStains | None = Field(default=None, repr=False)
    """The stains before the image's ICC profile, if it has one. Separation and QuPath use these."""
    preview: ReferencePreview | None = Field(default=None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, fields: Any) -> Any:
        """Version 1 had rules for the colour of its own image's pen, which the tissue map finds."""
        return (
            {k: v for k, v in fields.items() if k != "pens"} if isinstance(fields, dict) else fields
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not are_distinct(self.vectors):
            raise ValueError("the stains are too alike in colour to be separated")
        if self.as_stored and not (
            len(self.as_stored.vectors) == len(self.stains)
            and are_distinct(np.array(self.as_stored.vectors))
        ):
            raise ValueError("as_stored needs a distinct vector for each stain")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each stain."""
        return tuple(stain.name for stain in self.stains)

    @property
    def vectors(self) -> np.ndarray:
        """Unit optical-density rows, (stains, 3), hematoxylin first."""
        return np.array([stain.vector for stain in self.stains])

    @property
    def prior_vectors(self) -> np.ndarray:
        """The vectors that the fit was drawn towards."""
        return np.array([stain.prior_vector for stain in self.stains])

    @property
    def alpha(self) -> tuple[float | None, ...]:
        """Each stain's α. None for a method that has none."""
        return tuple(stain.alpha for stain in self.stains)

    @property
    def gamma(self) -> tuple[float | None, ...]:
        """Each stain's γ. None for a method that has none."""
        return tuple(stain.gamma for stain in self.stains)

    def named(self, name: str) -> Self:
        """This reference under a name, unless it has one or has no preview."""
        if self.preview is None or self.preview.name != UNNAMED_REFERENCE:
            return self
        return self.model_copy(update={"preview": self.preview.model_copy(update={"name": name})})

    def separate(self, image: Any) -> np.ndarray:
        """The concentrations in a field: float32 (rows, columns, stains), in log10 density.

        Each is the optical density along its stain's unit vector. Noise makes some negative.
        Ink and unscanned areas hold no stain.

        >>> from histolens import fit_stains
        >>> from histolens.slides.phantom import he_phantom
        >>> image = he_phantom((128, 160)).image
        >>> fit_stains(image).separate(image).shape
        (128, 160, 2)
        """
        slide = open_field(image)
        return slide.apply(self.separation(), slide.window())

    def unmix(self, rgb: np.ndarray) -> np.ndarray:
        """The concentrations of uint8 sRGB colours in the last axis, unsmoothed, as in QuPath."""
        density = optical_density(np.asarray(rgb, np.uint8), self.white)
        matrix = unmixing(self.vectors)[: len(self.stains)].astype(np.float32)
        amounts = density.reshape(-1, 3) @ matrix.T
        return amounts.reshape(*density.shape[:-1], -1)

    def separation(self) -> TileOperation:
        """`separate` as a `TileOperation`, for `write_image` and `Slide.apply` on a whole slide."""
        return self._operation(Separator.concentrations, 0)

    def display(self) -> TileOperation:
        """An operation to uint8 (rows, columns, stains + 1): each stain, then the residual.

        Code 255 is `DISPLAY_MAX_DENSITY`, and `colour_table` gives each code its colour.
        """
        return self._operation(Separator.codes, 0)

    def stain_picture(self, stain: int) -> TileOperation:
        """One stain in its own colour, as uint8 RGB."""
        return self._operation(lambda each: each.picture(stain, self.vectors[stain]), 255)

    def colour_table(self, stain: int) -> np.ndarray:
        """The uint8 colour (256, 3) of each code of `display`. The residual is grey."""
        vector = self.vectors[stain] if stain < len(self.stains) else np.ones(3)
        return transmitted(np.outer(np.linspace(0, DISPLAY_MAX_DENSITY, 256), vector))

    def _operation(
        self, make: Callable[[Separator], TileOperation], unstained: int
    ) -> TileOperation:
        usual = self._on_tissue(make(self._separator(self.vectors, self.white)), unstained)
        if self.as_stored is None:
            return usual
        separator = self._separator(np.array(self.as_stored.vectors), self.as_stored.white)
        stored = self._on_tissue(make(separator), unstained)
        halo = max(usual.halo, stored.halo)
        return StoredOperation(
            usual.function, halo, usual=usual, stored=stored, icc=self.as_stored.icc
        )

    def _on_tissue(self, operation: TileOperation, unstained: int) -> TileOperation:
        if self.method == "published":
            return operation
        # Only the default method measures the light. The others take it as given, as QuPath does.
        return TissueOperation(
            operation.function, operation.halo, self.method == "bayes", unstained
        )

    def _separator(self, vectors: np.ndarray, white: White) -> Separator:
        smoothness = [alpha / self.beta if alpha and self.beta else 0 for alpha in self.alpha]
        exact = self.method == "published"
        tolerance = _PUBLISHED_FILTER_TOLERANCE if exact else _FILTER_TOLERANCE
        return Separator(vectors, white, np.array(smoothness), tolerance)


def open_field(image: Any) -> Slide:
    """An image that is small enough for its results to be arrays."""
    slide = open_image(image)
    if not slide.is_field:
        raise HistoLensError(
            f"{slide.name} is a whole slide, too large for one array. "
            "Write the result to a file with write_image, or read a part with Slide.apply."
        )
    return slide
