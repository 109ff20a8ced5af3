"""The stain model of the current image, kept up to date with the user's settings."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from histolens import stains
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.plugin.jobs import Runner
from histolens.plugin.preferences import recall

if TYPE_CHECKING:
    from histolens.slides import Slide
    from histolens.stains import StainEvidence, StainModel, StainSettings

REMEMBERED_STAINS = "stains"


class StainFit(QObject):
    """Refits in the background whenever the image or the settings change."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.runner = Runner(self)
        self.settings: StainSettings = stains.StainSettings()
        with suppress(HistoLensError):
            self.settings = self.settings.changed(stains=recall(REMEMBERED_STAINS) or "H&E")
        self.evidence: StainEvidence | None = None
        self.model: StainModel | None = None
        self._slide: Slide | None = None

    def set_slide(self, slide: Slide | None) -> None:
        """Start on another image. What was picked or drawn on the last one does not carry over."""
        self.runner.cancel()
        if self._slide is not None:
            self.settings = self.settings.changed(white=None, vectors=None, area=None)
        self._slide, self.evidence, self.model = slide, None, None
        self.changed.emit()
        self._refit()

    def update(self, **changes: Any) -> None:
        """Change some settings."""
        self.use(self.settings.changed(**changes))

    def use(self, settings: StainSettings) -> None:
        """Replace the settings."""
        self.settings = settings
        self._refit()

    def reset(self) -> None:
        """Make everything automatic again, for the same stains."""
        self.use(stains.StainSettings(stains=self.settings.stains))

    def _refit(self) -> None:
        slide, settings, known = self._slide, self.settings, self.evidence
        if slide is None:
            self.changed.emit()
            return

        def fit(progress: Progress) -> tuple[StainEvidence, StainModel]:
            evidence = known
            if evidence is None or not evidence.serves(settings):
                evidence = stains.gather_evidence(slide, settings, progress)
            return evidence, evidence.fit(settings)

        self.runner.submit(fit, self._accept, interrupt=False)

    def _accept(self, result: tuple[StainEvidence, StainModel]) -> None:
        self.evidence, self.model = result
        self.changed.emit()


def short_names(names: tuple[str, ...]) -> list[str]:
    """What stains are called on a narrow button: H, E, DAB."""
    return [name[0] if name in ("Hematoxylin", "Eosin") else name[:5] for name in names]
