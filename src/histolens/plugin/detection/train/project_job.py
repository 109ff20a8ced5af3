"""The base of the panels that run a long job on the project's ground truth."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qtpy.QtWidgets import QPushButton, QWidget

from histolens.common.progress import Progress, stage
from histolens.plugin.controls.basic import set_available
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.train.features_chooser import FeaturesChooser
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.rois import Example

NO_PROJECT = "Save an image as ground truth first, or open a project."


class ProjectJob(QWidget):
    """A start button and a status line of its own, whose Cancel stops only this panel's job."""

    def __init__(self, session: Session, features: FeaturesChooser, start: QPushButton) -> None:
        super().__init__()
        self.session, self.features, self.start_button = session, features, start
        self.status = StatusLine()
        self.runner = self.status.watch(Runner(self))
        self.writes = self.status.watch(WriteQueue(self))
        for signal in (session.project.changed, features.changed, self.runner.busy_changed):
            signal.connect(self._offer_start)
        self._offer_start()

    def run(
        self, job: Callable[[list[Example], Progress], Any], on_result: Callable[[Any], None]
    ) -> None:
        """Run `job` on the project's examples, the latest strokes and groups included."""
        project, editor = self.session.project.value, LabelsEditor.of(self.session)

        def on_examples(progress: Progress) -> Any:
            editor.wait_for_saves(progress)
            return job(project.examples(stage(progress, 0, 0.02)), stage(progress, 0.02, 1))

        self.status.say()
        self.runner.submit(on_examples, on_result)

    def _offer_start(self) -> None:
        waiting = "It is running." if self.runner.busy else ""
        missing = NO_PROJECT if self.session.project.value is None else ""
        set_available(self.start_button, missing or self.features.problem or waiting)
