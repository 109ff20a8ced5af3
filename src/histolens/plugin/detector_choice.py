"""Which detector is in use, with which settings, and which one came before it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal

from histolens import rois
from histolens.common.errors import HistoLensError
from histolens.common.files import user_folder
from histolens.common.progress import Progress
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.preferences import recall, remember

if TYPE_CHECKING:
    from histolens.annotations import Project
    from histolens.rois import Detector

_SETTINGS_KEY = "detection settings"
_PASSED_OVER_KEY = "detector passed over"
_FILE_NAME_KEY = "detector file"
_SETTLE_MS = 300


class DetectorChoice(QObject):
    """Owns the detector in use: that of the last run, of the project, or the user's choice."""

    replaced = Signal()
    """It is another detector, so its maps differ."""
    adjusted = Signal()
    """Only its settings have changed."""
    changed = Signal()
    """Either of the two."""
    resumed = Signal()
    """The detector of the last run has been read."""
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.previous: Detector | None = None
        self._unadjusted: Detector | None = None
        self._in_use: Detector | None = None
        self._offered = ""
        """The identity of the open project's detector."""
        self._reader, self._writes = Runner(self), WriteQueue(self)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settled.timeout.connect(self._remember_settings)
        self.adjusted.connect(self._settled.start)
        self.adjusted.connect(self.changed)
        self.replaced.connect(self.changed)
        self._reader.failed.connect(self.failed)
        self._writes.failed.connect(self.failed)

    @property
    def value(self) -> Detector | None:
        """The detector with the sliders' settings. None, before `resume`, means the built-in."""
        return self._in_use

    @value.setter
    def value(self, detector: Detector | None) -> None:
        if detector is not self._in_use:
            self.use(detector or rois.Detector.builtin())

    @property
    def file_name(self) -> str:
        """That of the file which the detector was loaded from, if any."""
        identity, _, name = recall(_FILE_NAME_KEY, "").partition(" ")
        return name if self._unadjusted and self._unadjusted.identity == identity else ""

    def use_file(self, name: str, detector: Detector) -> None:
        """Use a detector that was read from a file with this name."""
        remember(_FILE_NAME_KEY, f"{detector.identity} {name}")
        self.use(detector)

    def resume(self) -> None:
        """Read the detector of the last run in the background, unless one is in use."""
        if self._in_use is None and not self._reader.busy:
            self._reader.submit(lambda _: _last_used(), self._on_resumed)

    def use(self, detector: Detector, project: Project | None = None) -> None:
        """Replace the detector, and save it in `project`."""
        self._reader.cancel()
        if project is not None:
            self._writes.submit(lambda _: project.set_detector(detector))
            self._offered = detector.identity
        remember(_PASSED_OVER_KEY, self._offered if self._offered != detector.identity else "")
        self._replace(detector, self._in_use)

    def take_from(self, project: Project) -> None:
        """Read the project's detector and the one before it in the background, and use them.

        A detector that the user last put aside for another one does not come back by itself.
        """
        if (known := self._unadjusted) is None:
            return

        def read(progress: Progress) -> tuple[Detector | None, Detector | None]:
            self._writes.wait(progress)
            return project.detector(), project.previous_detector()

        def take(found: tuple[Detector | None, Detector | None]) -> None:
            detector, previous = found
            self._offered = detector.identity if detector else ""
            if detector is not None and detector.identity == recall(_PASSED_OVER_KEY, ""):
                self.previous = detector
                self.replaced.emit()
            elif detector is not None and detector.identity != known.identity:
                remember(_PASSED_OVER_KEY, "")
                self._replace(detector, previous or self._in_use)
            elif previous is not None:
                self.previous = previous
                self.replaced.emit()

        self._reader.submit(read, take)

    def adjust(self, **values: Any) -> None:
        """Change some of the settings."""
        assert self._in_use is not None
        self._in_use = self._in_use.with_settings(self._in_use.settings.changed(**values))
        self.adjusted.emit()

    def reset(self) -> None:
        """Go back to the settings that the detector came with."""
        self._in_use = self._unadjusted
        self.adjusted.emit()

    def _replace(self, detector: Detector, previous: Detector | None) -> None:
        self._in_use, self._unadjusted, self.previous = detector, detector, previous
        self._remember_settings()
        self._writes.submit(lambda _: _keep_for_next_run(detector))
        self.replaced.emit()

    def _on_resumed(self, detectors: tuple[Detector, Detector]) -> None:
        self._unadjusted, self._in_use = detectors
        self.replaced.emit()
        self.resumed.emit()

    def _remember_settings(self) -> None:
        detector = self._in_use
        assert detector is not None
        changes = {} if detector is self._unadjusted else detector.settings.model_dump()
        remember(_SETTINGS_KEY, changes)


def _kept_path() -> Path:
    return user_folder() / "detector.json"


def _keep_for_next_run(detector: Detector) -> None:
    with suppress(HistoLensError, OSError):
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
