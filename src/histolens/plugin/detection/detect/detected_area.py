"""What has been computed for one area, so that a slider or a stroke repeats as little as it can."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from histolens import rois
from histolens.common.progress import Progress
from histolens.slides import Slide, Window

if TYPE_CHECKING:
    from histolens.annotations import Annotation
    from histolens.rois import Analysis, Detection, Detector, LiveLearner
    from histolens.rois.tiling import OnPartial

MAX_LIVE_CELLS = 800**2
"""Up to this many cells of a detector's maps, learning keeps up with the strokes."""


class DetectedArea:
    """One detector's maps of one area. Only one job at a time may call `detect`."""

    def __init__(self, slide: Slide, window: Window, detector: Detector) -> None:
        self.slide = slide
        self.window = window.clipped(slide.window())
        self.is_live = self.window.at(detector.grid(slide)).size <= MAX_LIVE_CELLS
        self._analysis: Analysis | None = None
        self._learner: LiveLearner | None = None
        self._taught: tuple[np.ndarray, Analysis] | None = None

    @property
    def has_maps(self) -> bool:
        """Whether the slow part has been done."""
        return self._analysis is not None or self._taught is not None

    def covers(self, window: Window) -> bool:
        """Whether all of `window` lies in this area."""
        return window.clipped(self.window) == window

    def detect(
        self,
        detector: Detector,
        strokes: Annotation | None,
        progress: Progress,
        on_partial: OnPartial | None = None,
    ) -> Detection:
        """The ROIs under the detector's present settings, corrected by any `strokes`."""
        if strokes and self.is_live and (taught := self._learn(detector, strokes, progress)):
            return taught
        if self._analysis is not None:
            return self._analysis.decide(detector.settings)
        detection = detector.detect(self.slide, self.window, progress, on_partial)
        self._analysis = detection.analysis
        return detection

    def _learn(
        self, detector: Detector, strokes: Annotation, progress: Progress
    ) -> Detection | None:
        truth = strokes.truth(self.slide, self.window.at(strokes.downsample))
        if not truth.known.any():
            return None
        marks = np.packbits([truth.known, truth.known & truth.roi])
        if self._taught is not None and np.array_equal(marks, self._taught[0]):
            return self._taught[1].decide(detector.settings)
        if self._learner is None:
            self._learner = rois.LiveLearner(detector, self.slide, self.window, progress)
        detection = self._learner.update(truth, detector.settings)
        self._taught = marks, detection.analysis
        return detection
