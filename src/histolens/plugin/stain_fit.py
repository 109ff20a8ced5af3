"""The staining and stain model of the current image, kept up to date with the user's settings."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from qtpy.QtCore import QObject, Signal

from histolens import stains, tissue
from histolens.common.progress import Progress
from histolens.plugin.jobs import Runner
from histolens.stains.sets import STANDARD_SETS
from histolens.stains.stain_parameters import AUTOMATIC

if TYPE_CHECKING:
    from histolens.slides import Slide
    from histolens.stains import StainEvidence, StainModel, StainSet, StainSettings
    from histolens.tissue import TissueMap

_COLOUR_CHOICES = ("stains", "vectors", "white", "area")


class Survey(NamedTuple):
    """What an image shows, whatever the settings."""

    staining: str
    is_assumed: bool
    tissue_map: TissueMap


class StainFit(QObject):
    """Recognises each image's staining, and refits in the background when the settings change."""

    changed = Signal()
    colours_chosen = Signal()
    """The user has changed the stains, their vectors, the glass or the area."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.runner = Runner(self)
        self.settings: StainSettings = stains.StainSettings()
        self.survey: Survey | None = None
        self.evidence: StainEvidence | None = None
        self.model: StainModel | None = None
        self._slide: Slide | None = None
        self._is_carried_over = False

    @property
    def stain_set(self) -> StainSet:
        """The stains in use. While an image is being recognised, those of H&E may stand in."""
        return self.settings.recognised(self.survey.staining if self.survey else None).stain_set

    @property
    def notes(self) -> str:
        """What the user should know before trusting the model."""
        from histolens.tissue.tissue_map import NOT_A_SECTION

        if self.survey and self.survey.tissue_map.is_photograph:
            return NOT_A_SECTION
        return " ".join(self.model.warnings) if self.model else ""

    def settings_for_job(self) -> Callable[[Slide], StainSettings]:
        """Capture the settings for a job, which may start before the image is recognised."""
        settings = self.settings
        return partial(_suited, settings) if self._is_carried_over else lambda _: settings

    def set_slide(self, slide: Slide | None) -> None:
        """Start on another image. What was picked or drawn on the last one does not carry over.

        Chosen stains do, unless this image clearly has others.
        """
        self.runner.cancel()
        if self._slide is not None:
            self.settings = self.settings.changed(white=None, vectors=None, area=None)
        self._slide, self.survey, self.evidence, self.model = slide, None, None, None
        self._is_carried_over = True
        self.changed.emit()
        self._refit()

    def update(self, **changes: Any) -> None:
        """Change some settings."""
        self.use(self.settings.changed(**changes))

    def use(self, settings: StainSettings) -> None:
        """Replace the settings."""
        before, self.settings = self.settings, settings
        self._is_carried_over &= settings.stains == before.stains
        if any(getattr(settings, name) != getattr(before, name) for name in _COLOUR_CHOICES):
            self.colours_chosen.emit()
        self._refit()

    def reset(self) -> None:
        """Make everything automatic again, for the same stains."""
        self.use(stains.StainSettings(stains=self.settings.stains))

    def _refit(self) -> None:
        slide, settings, known = self._slide, self.settings, self.evidence
        if slide is None:
            self.changed.emit()
            return
        if self.survey is None:
            self.runner.submit(lambda _: _survey(slide), self._recognise)
            return

        def fit(progress: Progress) -> tuple[StainEvidence, StainModel]:
            evidence = known
            if evidence is None or not evidence.serves(settings):
                evidence = stains.gather_evidence(slide, settings, progress)
            return evidence, evidence.fit(settings)

        self.runner.submit(fit, self._accept, interrupt=False)

    def _recognise(self, survey: Survey) -> None:
        assert self._slide is not None
        self.settings = self.settings_for_job()(self._slide)
        self.survey, self._is_carried_over = survey, False
        self._refit()
        self.changed.emit()

    def _accept(self, result: tuple[StainEvidence, StainModel]) -> None:
        self.evidence, self.model = result
        self.changed.emit()


def _survey(slide: Slide) -> Survey:
    found = tissue.map_tissue(slide)
    _ = found.area_px  # Counted here, off the window's thread.
    return Survey(stains.likely_staining(slide), not stains.recognise_staining(slide), found)


def _suited(settings: StainSettings, slide: Slide) -> StainSettings:
    """The settings of an earlier image, but automatic if this one clearly has other stains."""
    from histolens.stains.recognition import other_staining

    # By the names of the stains, since a custom set from QuPath may be H&E in all but its title.
    names = settings.stain_set.names
    alike = [each.name for each in STANDARD_SETS.values() if each.names == names]
    if settings.stains != AUTOMATIC and alike and other_staining(slide, alike[0]):
        return settings.changed(stains=AUTOMATIC)
    return settings


def short_names(names: tuple[str, ...]) -> list[str]:
    """What stains are called on a narrow button: H, E, DAB."""
    short = {"Hematoxylin": "H", "Eosin": "E", "Aniline blue": "Blue", "Fuchsin": "Red"}
    return [short.get(name, name[:5]) for name in names]
