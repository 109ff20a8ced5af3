"""The cached maps of detected areas, and which area a slider move or a stroke updates."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from histolens import rois
from histolens.common.progress import Progress
from histolens.slides import Slide, Window

if TYPE_CHECKING:
    from histolens.annotations import Annotation
    from histolens.rois import Analysis, Detection, Detector, LiveLearner
    from histolens.rois.tiling import OnPartial
    from histolens.stains import StainSettings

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
        self._taught: tuple[object, Analysis] | None = None

    @property
    def has_maps(self) -> bool:
        """Whether the maps have been computed, so that `detect` is quick."""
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
        stains: StainSettings | None = None,
        in_use: int | None = None,
    ) -> Detection:
        """The ROIs under the detector's present settings, corrected by any `strokes`.

        A detector with the one class ROI stands for the class with the id `in_use`.
        """
        if (
            strokes
            and self.is_live
            and (taught := self._learn(detector, strokes, progress, stains, in_use))
        ):
            return taught
        if self._analysis is not None:
            return self._analysis.decide(detector.settings)
        detection = detector.detect(self.slide, self.window, progress, on_partial, stains=stains)
        self._analysis = detection.analysis
        return detection

    def _learn(
        self,
        detector: Detector,
        strokes: Annotation,
        progress: Progress,
        stains: StainSettings | None,
        in_use: int | None,
    ) -> Detection | None:
        truth = strokes.truth(self.slide, self.window.at(strokes.downsample))
        if not truth.known.any():
            return None
        classes = strokes.classes
        ids = classes.matching(detector.classes, in_use)[1:].tolist()
        detected_as = {
            n: classes.record(i).name for n, i in zip(detector.classes, ids, strict=True) if i
        }
        cells = hashlib.sha256(((truth.labels + np.uint8(1)) * truth.known).tobytes()).digest()
        marks = cells, truth.unknown_classes, classes.names, detected_as
        if self._taught is not None and marks == self._taught[0]:
            return self._taught[1].decide(detector.settings)
        if self._learner is None:
            self._learner = rois.LiveLearner(
                detector, self.slide, self.window, progress, stains=stains
            )
        detection = self._learner.update(truth, detector.settings, classes.names, detected_as)
        self._taught = marks, detection.analysis
        return detection


@dataclass
class DetectedAreas:
    """The areas of one image and detector."""

    asked: DetectedArea | None = None
    """The one in which the user asked for ROIs."""
    nearby: DetectedArea | None = None
    """A smaller one around the view, if `asked` is too large or elsewhere."""

    def for_sliders(
        self, slide: Slide, view: Window, detector: Detector, is_detecting: bool
    ) -> DetectedArea | None:
        """The area to update with new settings. A cancelled detection is not started again."""
        if self.nearby and self.nearby.covers(view):
            return self.nearby
        if self.asked and (self.asked.has_maps or is_detecting):
            return self.asked
        return self.for_strokes(slide, view, detector)

    def for_strokes(self, slide: Slide, view: Window, detector: Detector) -> DetectedArea | None:
        """An area that covers `view` and is small enough for live learning, if there is one."""
        windows = (slide.window(), view.padded(max(view.shape) // 4), view)
        fresh = (DetectedArea(slide, window, detector) for window in windows)
        for area in (self.nearby, self.asked, *fresh):
            if area and area.is_live and view.size and area.covers(view):
                self.nearby = None if area is self.asked else area
                return area
        return None
