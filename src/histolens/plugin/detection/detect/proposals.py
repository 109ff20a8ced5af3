"""Keeps the proposed ROIs in step with the detector, the sliders and the user's strokes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from qtpy.QtCore import QObject, Signal

from histolens.annotations.labels.states import State
from histolens.plugin.detection.detect.detected_area import DetectedArea
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.annotations import Annotation
    from histolens.annotations.labels.annotation import Proposal
    from histolens.rois import Detection

ZOOM_IN = "Zoom in for the detector to learn from your strokes."
PREVIEW = "This is a rough preview. Click Detect ROIs for full detail."
ONLY_NEARBY = "Only the area around this view was updated."
STAYS_AS_SAVED = (
    "This image is saved as ground truth, so its labels stay as they are. The Saliency map shows "
    "what the detector finds."
)


class _Tile(NamedTuple):
    window: Window
    mask: np.ndarray


class Proposals(QObject):
    """Runs the detector on the current image, and hands the results to the labels layer."""

    found = Signal(object)
    """Every new `Detection`."""
    surveyed = Signal(object)
    """A new `Detection` of the whole area that the user asked for."""
    noted = Signal(str)
    """What the user should know about the last result, or nothing."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._editor = LabelsEditor.of(session)
        self._choice = session.detector
        self.runner = Runner(self)
        self.learns = True
        self.detection: Detection | None = None
        self._asked: DetectedArea | None = None
        self._nearby: DetectedArea | None = None
        self._last_cause: str | None = None
        self._labels_before: object = None
        self._postponed: Callable[[], None] | None = None
        self._choice.replaced.connect(self._on_detector_replaced)
        self._choice.adjusted.connect(self._adjust)
        self._editor.edited.connect(self._learn)
        session.image_changing.connect(self._forget)
        session.image_changed.connect(self._resume)

    def detect(self, window: Window | None = None) -> None:
        """Find the ROIs of the whole image, or of `window`, as one undoable step."""
        self._forget()
        slide, detector = self._session.slide, self._choice.value
        if slide is None or detector is None:
            self._postponed = partial(self.detect, window)
        else:
            self._asked = DetectedArea(slide, window or slide.window(), detector)
            self._submit(self._asked, self._on_detected)

    def _adjust(self) -> None:
        if self._session.slide is None:
            return
        if self._nearby and self._nearby.covers(self._session.visible_window()):
            self._submit(self._nearby, self._on_adjusted)
        # A slider must not start again a long detection that the user has cancelled.
        elif self._asked and (self._asked.has_maps or self.runner.busy):
            self._submit(self._asked, self._on_adjusted)
        elif area := self._live_area():
            self._submit(area, self._on_adjusted)

    def _learn(self) -> None:
        self._last_cause = None
        strokes = self._strokes()
        # Someone who only draws ROIs, and has never asked for a proposal, does not get one.
        if strokes and (self._asked or strokes.snapshot.keys_with({State.NOT_ROI, State.PROPOSED})):
            if area := self._live_area():
                self._submit(area, self._on_learned)
            else:
                self.noted.emit(ZOOM_IN)

    def _strokes(self) -> Annotation | None:
        """A snapshot of the labels, if the proposal should learn from them."""
        annotation, detector = self._editor.annotation, self._choice.value
        if annotation is None or detector is None or detector.features == "published":
            return None
        return annotation.copy() if self.learns and not self._is_settled() else None

    def _is_settled(self) -> bool:
        slide, annotation = self._session.slide, self._editor.annotation
        return bool(slide and slide.is_field and annotation and annotation.is_finished)

    def _live_area(self) -> DetectedArea | None:
        """An area that holds the view, and is small enough to follow the user's hand."""
        slide, detector = self._session.slide, self._choice.value
        if slide is None or detector is None:
            return None
        view = self._session.visible_window()
        windows = (slide.window(), view.padded(max(view.shape) // 4), view)
        fresh = (DetectedArea(slide, window, detector) for window in windows)
        for area in (self._nearby, self._asked, *fresh):
            if area and area.is_live and view.size and area.covers(view):
                self._nearby = None if area is self._asked else area
                return area
        return None

    def _submit(
        self, area: DetectedArea, on_result: Callable[[DetectedArea, Detection], None]
    ) -> None:
        detector, strokes = self._choice.value, self._strokes()
        assert detector is not None
        show_tile = self.runner.relay(self._on_tile)
        self.runner.submit(
            lambda progress: area.detect(detector, strokes, progress, show_tile),
            partial(on_result, area),
            interrupt=False,
        )

    def _on_tile(self, window: Window, mask: np.ndarray) -> None:
        self._propose(_Tile(window, mask), "", "detect")

    def _on_detected(self, area: DetectedArea, detection: Detection) -> None:
        self._propose(detection, detection.detector_identity, "detect")
        self._announce(area, detection)

    def _on_adjusted(self, area: DetectedArea, detection: Detection) -> None:
        self._propose(detection, detection.detector_identity, "adjust")
        self._announce(area, detection, "" if detection.analysis.exact else PREVIEW)

    def _on_learned(self, area: DetectedArea, detection: Detection) -> None:
        # It joins the stroke's undo step, unless the stroke has been undone in the meantime.
        if not self._was_undone():
            self._editor.propose(detection, detection.detector_identity, amend=True)
            self._announce(area, detection)

    def _propose(self, proposal: Proposal, identity: str, cause: str) -> None:
        """The tiles of one detection are one undo step, and so is a run of slider moves."""
        annotation = self._editor.annotation
        assert annotation is not None
        if cause != self._last_cause or self._was_undone():
            self._last_cause, self._labels_before = cause, annotation.snapshot
        # A proposal that changes nothing, such as an empty first tile, begins no step.
        has_begun = annotation.snapshot is not self._labels_before
        amend = has_begun and annotation.history.next_undo == "detection"
        self._editor.propose(proposal, identity, amend)

    def _was_undone(self) -> bool:
        annotation = self._editor.annotation
        return annotation is not None and annotation.history.next_redo is not None

    def _announce(self, area: DetectedArea, detection: Detection, note: str = "") -> None:
        self.detection = detection
        self.found.emit(detection)
        if area is self._asked or area.covers(area.slide.window()):
            self.surveyed.emit(detection)
        else:
            note = ONLY_NEARBY
        settled = STAYS_AS_SAVED if self._is_settled() else ""
        self.noted.emit(" ".join(filter(None, (settled, note, *detection.warnings))))

    def _on_detector_replaced(self) -> None:
        if self._postponed:
            self._resume()
        else:
            self._forget()

    def _resume(self) -> None:
        """Carry out a request that came before the image or the detector had been read."""
        if self._postponed:
            self._postponed()

    def _forget(self) -> None:
        self.runner.cancel()
        self.detection = self._asked = self._nearby = self._last_cause = self._postponed = None
