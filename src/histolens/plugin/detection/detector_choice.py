"""Which detector is in use, with which settings, and which one came before it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal

from histolens import rois
from histolens.common.errors import HistoLensError
from histolens.common.files import user_folder
from histolens.plugin.jobs import Runner
from histolens.plugin.preferences import recall, remember
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.annotations import Project
    from histolens.rois import Detector

_SETTINGS_KEY = "detection settings"
_SETTLE_MS = 300


class DetectorChoice(QObject):
    """Fills `session.detector`: from the last run, from the project, or as the user chooses."""

    replaced = Signal()
    """It is another detector, so its maps differ."""
    adjusted = Signal()
    """Only its settings have changed."""

    @classmethod
    def of(cls, session: Session) -> DetectorChoice:
        """The one of `session`. It outlives the widget."""
        return session.findChild(cls) or cls(session)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.previous: Detector | None = None
        self._unadjusted: Detector | None = None
        self._in_use: Detector | None = None
        self._reader, self._writer, self._project_writer = (Runner(self) for _ in range(3))
        for runner in (self._reader, self._project_writer):
            runner.failed.connect(session.reported)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settled.timeout.connect(self._remember_settings)
        self.adjusted.connect(self._settled.start)
        session.detector.changed.connect(self._follow_session)
        session.project.changed.connect(self._follow_project)
        if session.detector.value is not None:
            self._follow_session()
        else:
            self._reader.submit(lambda _: _last_used(), self._resume)

    @property
    def detector(self) -> Detector | None:
        """The detector with the sliders' settings. It is None for a moment at the start."""
        return self._in_use

    def use(self, detector: Detector, project: Project | None = None) -> None:
        """Replace the detector, and make it that of `project`."""
        self._reader.cancel()
        self._replace(detector, self._in_use)
        if project is not None:
            self._project_writer.submit(lambda _: project.set_detector(detector), interrupt=False)

    def go_back(self) -> None:
        """Change places with the previous detector."""
        if self.previous is not None:
            self.use(self.previous, self._session.project.value)

    def adjust(self, **values: Any) -> None:
        """Change some of the settings."""
        assert self._in_use is not None
        self._publish(self._in_use.with_settings(self._in_use.settings.changed(**values)))
        self.adjusted.emit()

    def reset(self) -> None:
        """Go back to the settings that the detector came with."""
        assert self._unadjusted is not None
        self._publish(self._unadjusted)
        self.adjusted.emit()

    def _replace(self, detector: Detector, previous: Detector | None) -> None:
        self._unadjusted, self.previous = detector, previous
        self._publish(detector)
        self._remember_settings()
        self._writer.submit(lambda _: _keep_for_next_run(detector), interrupt=False)
        self.replaced.emit()

    def _publish(self, detector: Detector) -> None:
        self._in_use = detector
        self._session.detector.value = detector

    def _resume(self, detectors: tuple[Detector, Detector]) -> None:
        self._unadjusted, adjusted = detectors
        self._publish(adjusted)
        self.replaced.emit()
        self._follow_project()

    def _follow_session(self) -> None:
        """Take up a detector that came with a recipe."""
        detector = self._session.detector.value
        if detector is not self._in_use:
            self.use(detector or rois.Detector.builtin())

    def _follow_project(self) -> None:
        project, known = self._session.project.value, self._unadjusted
        if project is not None and known is not None:
            self._reader.submit(lambda _: _of_project(project, known), self._take_from_project)

    def _take_from_project(self, found: tuple[Detector | None, Detector | None]) -> None:
        detector, previous = found
        if detector is not None:
            self._replace(detector, previous or self._in_use)
        elif previous is not None:
            self.previous = previous
            self.replaced.emit()

    def _remember_settings(self) -> None:
        detector = self._in_use
        assert detector is not None
        changes = {} if detector is self._unadjusted else detector.settings.model_dump()
        remember(_SETTINGS_KEY, changes)


def _of_project(project: Project, known: Detector) -> tuple[Detector | None, Detector | None]:
    """Its detector, unless that is already in use, and the one before."""
    detector = project.detector()
    is_new = detector is not None and detector.identity != known.identity
    return detector if is_new else None, project.previous_detector()


def _kept_path() -> Path:
    return user_folder() / "detector.json"


def _keep_for_next_run(detector: Detector) -> None:
    _kept_path().parent.mkdir(parents=True, exist_ok=True)
    detector.save(_kept_path())


def _last_used() -> tuple[Detector, Detector]:
    """The detector of the last run, without and with the sliders' settings."""
    detector = adjusted = rois.Detector.builtin()
    with suppress(HistoLensError):
        if _kept_path().exists():
            detector = adjusted = rois.Detector.load(_kept_path())
        if changes := recall(_SETTINGS_KEY, {}):
            adjusted = detector.with_settings(detector.settings.changed(**changes))
    return detector, adjusted
