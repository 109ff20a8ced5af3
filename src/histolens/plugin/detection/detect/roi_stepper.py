"""Counting the ROIs as Export would write them, and stepping through them from the most salient."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from histolens.annotations.single_rois import SingleRoi, ranked_rois
from histolens.common.progress import Progress
from histolens.common.wording import counted
from histolens.plugin.controls.basic import stack, text_label
from histolens.plugin.controls.icons import ICON_ONLY, IconButton
from histolens.plugin.controls.keys import bind_button
from histolens.plugin.display.marks import Highlight
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.rois import Detection
    from histolens.rois.detection import SaliencyMaps

_SURROUNDINGS = 100
"""Pixels shown around an ROI, so that a speck does not fill the screen."""
_SETTLE_SECONDS = 0.15
"""A slide is counted once its labels have rested this long."""


class RoiStepper(QWidget):
    """Says how many ROIs there are, drawn or proposed, and goes to each in turn."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._editor = session, LabelsEditor.of(session)
        self._runner = Runner(self)
        self._ranked: list[SingleRoi] | None = []
        """None while they are being counted."""
        self._saliency: SaliencyMaps | None = None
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
        self._editor.changed.connect(self._drop_highlight)
        self._editor.changed.connect(self._count)
        self._count()

    def rank(self, detection: Detection) -> None:
        """Order the ROIs by the saliency of `detection`."""
        self._saliency = detection.small
        self._count()

    def _count(self) -> None:
        if (document := self._editor.document) is None:
            self._forget()
            return
        labels, saliency, is_field = (
            document.annotation.copy(),
            self._saliency,
            document.slide.is_field,
        )

        def count(progress: Progress) -> list[SingleRoi]:
            time.sleep(0 if is_field else _SETTLE_SECONDS)
            return ranked_rois(labels, saliency, progress)

        self._runner.submit(count, self._offer)
        if not is_field:
            self._offer(None)

    def _offer(self, ranked: list[SingleRoi] | None) -> None:
        self._ranked, self._place = ranked, None
        self._drop_highlight()
        self._show()

    def _drop_highlight(self) -> None:
        self._session.marks.set_highlight(None)

    def _show(self) -> None:
        ranked, labels = self._ranked, self._editor.annotation
        if ranked is None:
            self.label.setText("Counting ROIs…")
        elif self._place is not None:
            self.label.setText(f"{self._place + 1:,} of {len(ranked):,}")
        elif ranked or (self._saliency and labels and not labels.history.can_redo):
            self.label.setText(f"{counted(len(ranked), 'ROI')} found")
        else:
            self.label.clear()
        for control in self._buttons:
            control.setEnabled(bool(ranked))

    def _forget(self) -> None:
        self._runner.cancel()
        self._saliency = None
        self._offer([])

    def _step(self, by: int) -> None:
        assert self._ranked
        self._place = (min(by, 0) if self._place is None else self._place + by) % len(self._ranked)
        self._show()
        roi = self._ranked[self._place]
        self._editor.show()
        self._session.go_to(roi.window.at(1.0).padded(_SURROUNDINGS))
        self._session.marks.set_highlight(Highlight(roi.outline(), f"ROI {self.label.text()}"))
