"""The kept maps of the current image, and the requests that are answered from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from histolens import rois
from histolens.annotations.labels.proposal import ProposedPart
from histolens.annotations.study.proposing import strokes_of
from histolens.common.progress import Progress
from histolens.slides import Slide, Window

if TYPE_CHECKING:
    from histolens.annotations import Annotation
    from histolens.rois import Detection, Detector, LiveLearner
    from histolens.stains import StainSettings


@dataclass(frozen=True, eq=False)
class ProposalRequest:
    """A proposal that the user has asked for with a click, a slider or a stroke."""

    detector: Detector
    window: Window
    in_use: int | None
    """The id of the class that a detector with the one class ROI stands for."""


class _SupersededError(Exception):
    pass


class DetectedImage:
    """One detector's maps of one image. Only one job at a time may call `detect`."""

    def __init__(self) -> None:
        self.newest: ProposalRequest | None = None
        self.identity = ""
        """That of the detector as it made the maps."""
        self._learner: LiveLearner | None = None

    @property
    def is_local(self) -> bool:
        """Whether there are strokes, but all of one label."""
        return self._learner is not None and self._learner.is_local

    def detect(
        self,
        request: ProposalRequest,
        slide: Slide,
        labels: Annotation | None,
        view: Window,
        stains: StainSettings,
        progress: Progress,
        on_partial: Callable[[ProposedPart], None],
    ) -> Detection | None:
        """The ROIs, corrected by the strokes in any `labels`.

        A large image comes in parts, the `view` first. After that the job gives way to a newer
        request, and returns None.
        """
        detector, has_shown = request.detector, False
        if self._learner is None:
            self._learner = rois.LiveLearner(detector, slide, progress, stains=stains)
            self.identity = detector.identity
        strokes = strokes_of(labels, slide, detector, request.in_use)
        classes, _ = strokes.matched(detector.classes)

        def show(window: Window, found: np.ndarray) -> None:
            nonlocal has_shown
            has_shown = True
            on_partial(ProposedPart(window, found, classes))

        def report(fraction: float, message: str) -> None:
            progress(fraction, message)
            if has_shown and self.newest is not request:
                raise _SupersededError

        try:
            return self._learner.detect(
                strokes, detector.settings, request.window, report, show, view=view
            )
        except _SupersededError:
            return None
