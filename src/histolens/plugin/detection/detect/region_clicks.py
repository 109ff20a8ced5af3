"""Adding or removing a whole region with one click."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject

from histolens.annotations.labels.states import State
from histolens.common.progress import Progress
from histolens.plugin.detection.detect.proposals import Proposals
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.slides import Slide, Window

if TYPE_CHECKING:
    from histolens.rois import Detection, Detector

_REACH_CELLS = 128
"""Where there is no detection yet, regions are formed this far around the click."""


class RegionClicks(QObject):
    """Marks a clicked region as ROI, or as Not ROI if the clicked pixel is ROI already."""

    def __init__(self, session: Session, proposals: Proposals) -> None:
        super().__init__(proposals)
        self._session, self._proposals = session, proposals
        self._editor = LabelsEditor.of(session)
        self.runner = Runner(self)
        # A runner keeps only the newest job, so clicks wait here instead.
        self._waiting: list[tuple[Window, State]] = []
        self.runner.failed.connect(self._forget)
        session.image_changing.connect(self._forget)

    def toggle(self, row: int, column: int) -> None:
        """Add or remove the region at a full-resolution pixel."""
        annotation, pixel = self._editor.annotation, Window(row, column, row + 1, column + 1)
        if annotation is None or self._session.detector.value is None:
            return
        click = pixel, State.NOT_ROI if annotation.roi(pixel).item() else State.ROI
        if self.runner.busy:
            self._waiting.append(click)
        else:
            self._waiting.clear()
            self._start(*click)

    def _start(self, pixel: Window, state: State) -> None:
        session = self._session
        assert session.slide is not None
        job = partial(_region, session.slide, session.detector.value, self._proposals.detection)
        self.runner.submit(partial(job, pixel), partial(self._mark, state))

    def _mark(self, state: State, region: tuple[Window, np.ndarray]) -> None:
        self._editor.mark(*region, state)
        if self._waiting:
            self._start(*self._waiting.pop(0))

    def _forget(self) -> None:
        self.runner.cancel()
        self._waiting.clear()


def _region(
    slide: Slide, detector: Detector, found: Detection | None, pixel: Window, progress: Progress
) -> tuple[Window, np.ndarray]:
    if not (found and found.analysis.exact and pixel.clipped(found.window).size):
        around = pixel.padded(round(_REACH_CELLS * detector.grid(slide)))
        found = detector.detect(slide, around, progress)
    return found.region_at(pixel.top, pixel.left)
