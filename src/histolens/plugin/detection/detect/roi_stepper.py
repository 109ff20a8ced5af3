"""Stepping through the detected ROIs, from the most salient."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from histolens.annotations.labels.history import Step
from histolens.common.wording import counted
from histolens.plugin.controls.basic import button, stack, text_label
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.rois import Detection

_SURROUNDINGS = 100
"""Pixels shown around an ROI, so that a speck does not fill the screen."""


class RoiStepper(QWidget):
    """Says how many ROIs were found, and goes to each in turn."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._runner = Runner(self)
        self._ranked: list[Window] | None = None
        self._found_in: Step | None = None
        self._place: int | None = None
        self.label = text_label()
        self.label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._buttons = (
            button("Previous ROI", lambda: self._step(-1), "Go to the ROI ranked before this one."),
            button("Next ROI", lambda: self._step(1), "Go through the ROIs, most salient first."),
        )
        stack(self, self._buttons[0], self.label, self._buttons[1], across=True)
        self.layout().setStretch(1, 1)
        session.image_changing.connect(self._forget)
        self._editor.changed.connect(self._show)
        self._forget()

    def rank(self, detection: Detection) -> None:
        """Start again, with the ROIs of `detection`."""
        annotation = self._editor.annotation
        self._found_in = annotation.history.last_step if annotation else None
        self._runner.submit(lambda _: detection.ranked(), self._offer, interrupt=False)

    def _offer(self, ranked: list[Window] | None) -> None:
        self._ranked, self._place = ranked, None
        self._show()

    def _show(self) -> None:
        ranked = None if self._found_in and self._found_in.is_undone else self._ranked
        if ranked is None:
            self.label.clear()
        elif self._place is None:
            self.label.setText(f"{counted(len(ranked), 'ROI')} found")
        else:
            self.label.setText(f"{self._place + 1:,} of {len(ranked):,}")
        for control in self._buttons:
            control.setEnabled(bool(ranked))

    def _forget(self) -> None:
        self._runner.cancel()
        self._offer(None)

    def _step(self, by: int) -> None:
        assert self._ranked
        self._place = (min(by, 0) if self._place is None else self._place + by) % len(self._ranked)
        self._show()
        self._session.go_to(self._ranked[self._place].padded(_SURROUNDINGS))
