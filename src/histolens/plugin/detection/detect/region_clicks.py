"""Adding or removing a whole region with one click."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject

from histolens.annotations.labels.states import State
from histolens.annotations.single_rois import small_roi_at
from histolens.common.progress import Progress
from histolens.plugin.detection.detect.proposals import Proposals
from histolens.plugin.jobs import WriteQueue
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.slides import Slide, Window

if TYPE_CHECKING:
    from histolens.annotations.project.document import Document
    from histolens.rois import Detection, Detector
    from histolens.stains import StainSettings

_REACH_CELLS = 128
"""Where there is no detection yet, regions are formed this far around the click."""


class RegionClicks(QObject):
    """Marks a clicked region with the class in use, or as Not ROI if the clicked pixel has it."""

    def __init__(self, session: Session, proposals: Proposals) -> None:
        super().__init__(proposals)
        self._session, self._proposals = session, proposals
        self._editor = LabelsEditor.of(session)
        self.writes = WriteQueue(self)

    def toggle(self, row: int, column: int) -> None:
        """Add or remove the region at a full-resolution pixel, or all of a small ROI there."""
        annotation, pixel = self._editor.annotation, Window(row, column, row + 1, column + 1)
        detector, found = self._session.detector.value, self._proposals.detection
        if annotation is None or detector is None:
            return
        class_id = self._editor.brush.in_use.id
        state = State.NOT_ROI if annotation.class_map(pixel).item() == class_id else State.ROI
        stains_of = self._session.stains.settings_for_job()

        def mark(document: Document, progress: Progress) -> bool:
            slide = document.slide
            region = small_roi_at(document.annotation.copy(), pixel, detector.grid(slide))
            region = region or _region(slide, stains_of(slide), detector, found, pixel, progress)
            return document.annotation.mark(*region, state, class_id)

        self._editor.edit_in_background(self.writes, mark)


def _region(
    slide: Slide,
    stains: StainSettings,
    detector: Detector,
    found: Detection | None,
    pixel: Window,
    progress: Progress,
) -> tuple[Window, np.ndarray]:
    if not (found and found.analysis.exact and pixel.clipped(found.window).size):
        around = pixel.padded(round(_REACH_CELLS * detector.grid(slide)))
        found = detector.detect(slide, around, progress, stains=stains)
    return found.region_at(pixel.top, pixel.left)
