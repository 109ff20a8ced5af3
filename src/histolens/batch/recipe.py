"""Everything that decides a run's pixels, as one value that can be saved and replayed."""

import hashlib
import json
from collections.abc import Callable
from functools import cache, partial
from importlib import metadata
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError

from histolens.batch.batch_parameters import FieldFormat, Sharing, Task
from histolens.common.errors import HistoLensError
from histolens.common.seals import Seal, sealed
from histolens.common.stored import Frozen, Stored, first_problem
from histolens.rois import Detector
from histolens.slides.pixel_size import PIXEL_SIZE
from histolens.stains import StainModel, StainSettings, settings_for
from histolens.stains.stain_parameters import AUTOMATIC, STRENGTH

_PixelSize = Annotated[float, AfterValidator(PIXEL_SIZE.check)]
_UNUSED: dict[Task, set[str]] = {
    "separate": {"reference", "strength", "detector", "from_pen"},
    "normalize": {"detector", "densities", "from_pen"},
    "detect": {"reference", "strength", "densities", "field_format", "ome", "share_fit"},
}
_RESULTS_REVISION = "2"
"""Raised when the same settings come to give other pixels, so that a rerun makes them again."""


@cache
def installed_versions() -> dict[str, str]:
    """The versions of what computes the pixels."""
    import cv2
    import numpy

    own = metadata.version("napari-histolens")
    return {"HistoLens": own, "NumPy": numpy.__version__, "OpenCV": cv2.__version__}


class TunedImage(Frozen):
    """Choices that hold for one image alone, such as an area drawn on it."""

    content: Annotated[str, AfterValidator(partial(sealed, purpose="image"))]
    """The image's fingerprint. It is kept sealed, so that nobody else can match it with a file."""
    stains: StainSettings
    pixel_size_um: _PixelSize | None = None


class Recipe(Stored):
    """The settings of all three tasks, so that one file serves a whole study.

    `strength` is the fraction of the normalization that is applied, and `pixel_size_um` is in µm.

    >>> Recipe(field_format="tiff", pixel_size_um=0.5).save("recipe.json")
    >>> Recipe.load("recipe.json").changed(pixel_size_um=0.25).field_format
    'tiff'
    """

    FORMAT = "recipe"
    VERSION = 2

    stains: StainSettings = Field(default_factory=StainSettings.of)
    tuned: TunedImage | None = None
    share_fit: Sharing = "none"
    reference: StainModel | None = None
    strength: Annotated[float, AfterValidator(STRENGTH.check)] = 1.0
    detector: Detector | None = None
    """None is the built-in detector."""
    from_pen: bool = False
    """Whether ROIs are the tissue inside pen outlines, in place of the detector's."""
    pixel_size_um: _PixelSize | None = None
    """For images that state none."""
    field_format: FieldFormat = "lossless"
    ome: bool = False
    densities: bool | None = None
    """Whether to write float32 concentrations. None: for fields, since a slide's are huge."""
    versions: dict[str, str] = Field(default_factory=installed_versions)

    def changed(self, **choices: Any) -> Self:
        """This recipe with other choices, or an error that names the bad one."""
        try:
            return type(self)(**dict(self) | choices)
        except ValidationError as error:
            raise HistoLensError(first_problem(error)) from error

    def with_stains(self, **choices: Any) -> Self:
        """This recipe with other stain settings, for the tuned image too."""
        return self._with_each(lambda settings: settings.changed(**choices))

    def for_task(self, task: Task) -> Self:
        """Only what `task` uses, with today's versions. Normalizing follows the reference."""
        recipe = self
        if task == "detect":
            recipe = self._with_each(_colours)
        if task == "normalize":
            if self.reference is None:
                raise HistoLensError("Normalizing needs a reference image or stain profile.")
            recipe = self._with_each(partial(_following, self.reference))
            if self.reference.names != recipe.stains.stain_set.names:
                raise HistoLensError(
                    f"The reference is stained with {self.reference.stain_set}, but the images "
                    f"are set to {self.stains.stain_set.name}."
                )
        unused = _UNUSED[task] | {"versions"}
        return type(self)(**{name: value for name, value in recipe if name not in unused})

    def _with_each(self, change: Callable[[StainSettings], StainSettings]) -> Self:
        tuned = self.tuned and self.tuned.model_copy(update={"stains": change(self.tuned.stains)})
        return self.changed(stains=change(self.stains), tuned=tuned)

    def treatment(self) -> str:
        """A hash of the settings that all images share."""
        settings = self.model_dump(mode="json", exclude={"tuned", "versions"})
        return short_hash(
            json.dumps(settings), installed_versions()["HistoLens"], _RESULTS_REVISION
        )

    def tuned_seal(self) -> Seal | None:
        """What recognises the tuned image, if this user tuned one."""
        seal = self.tuned and Seal.of_user("image")
        return seal if seal and self.tuned and seal.made(self.tuned.content) else None

    def notes(self) -> list[str]:
        """Why this recipe may give other pixels here than where it was saved."""
        foreign = (
            "The recipe's settings for one single image are not used: only the computer that "
            "saved it can tell which image that is."
        )
        is_foreign = self.tuned is not None and self.tuned_seal() is None
        return [*filter(None, [self.version_note()]), *[foreign] * is_foreign]

    def version_note(self) -> str | None:
        """A caution if this recipe was saved with other versions than are installed."""
        changes = [
            f"{name} {saved} (this is {installed_versions()[name]})"
            for name, saved in self.versions.items()
            if installed_versions().get(name, saved) != saved
        ]
        note = f"The recipe was saved with {', '.join(changes)}, so pixels may differ slightly."
        return note if changes else None


def _colours(settings: StainSettings) -> StainSettings:
    """The choices that a detector heeds."""
    return settings.changed(method="bayes", beta=None, alpha=None, gamma=None)


def _following(reference: StainModel, settings: StainSettings) -> StainSettings:
    if settings.stains != AUTOMATIC:
        return settings
    return StainSettings.of(**dict(settings) | {"stains": settings_for(reference).stains})


def short_hash(*parts: str) -> str:
    """Sixteen characters that change when any part does."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:16]
