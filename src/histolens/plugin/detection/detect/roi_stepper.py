"""Stepping through the detected ROIs, from the most salient."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from histolens.annotations.labels.history import Step
from histolens.common.wording import counted
from histolens.plugin.controls.basic import stack, text_label
from histolens.plugin.controls.icons import ICON_ONLY, IconButton
from histolens.plugin.controls.keys import bind_button
from histolens.plugin.display.marks import Highlight
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.slides import Window

if TYPE_CHECKING:
    import numpy as np

    from histolens.rois import Detection

_SURROUNDINGS = 100
"""Pixels shown around an ROI, so that a speck does not fill the screen."""


class RoiStepper(QWidget):
    """Says how many ROIs were found, and goes to each in turn."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._runner = Runner(self)
        self._ranked: list[tuple[Window, np.ndarray]] | None = None
        self._found_in: Step | None = None
        self._place: int | None = None
        self.label = text_label()
        self._buttons = (
            IconButton(
                "chevron_left",
                "Previous ROI",
                lambda: self._step(-1),
                "Go to the ROI ranked before this one.",
                key="comma",
                style=ICON_ONLY,
            ),
            IconButton(
                "chevron_right",
                "Next ROI",
                lambda: self._step(1),
                "Go through the ROIs, most salient first.",
                key="full stop",
            ),
        )
        for key, control in zip(",.", self._buttons, strict=True):
            bind_button(session.viewer, key, control)
        stack(self, self.label, *self._buttons, across=True)
        self.layout().setStretch(0, 1)
        session.image_changing.connect(self._forget)
        self._editor.changed.connect(self._show)
        self._editor.changed.connect(self._drop_highlight)
        self._forget()

    def rank(self, detection: Detection) -> None:
        """Start again, with the ROIs of `detection`."""
        annotation = self._editor.annotation
        self._found_in = annotation.history.last_step if annotation else None
        self._runner.submit(lambda _: detection.ranked_outlines(), self._offer, interrupt=False)

    def _offer(self, ranked: list[tuple[Window, np.ndarray]] | None) -> None:
        self._ranked, self._place = ranked, None
        self._drop_highlight()
        self._show()

    def _drop_highlight(self) -> None:
        self._session.marks.set_highlight(None)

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
        bounds, outline = self._ranked[self._place]
        self._editor.show()
        self._session.go_to(bounds.padded(_SURROUNDINGS))
        self._session.marks.set_highlight(Highlight(outline, f"ROI {self.label.text()}"))
