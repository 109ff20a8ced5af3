"""Keeps the proposed ROIs in step with the detector, the sliders and the user's strokes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from histolens.annotations.labels.history import Gesture
from histolens.annotations.labels.proposal import Proposal, ProposedPart
from histolens.annotations.labels.states import State
from histolens.annotations.pen_rois import NO_OUTLINE, PEN, PenRois, pen_rois
from histolens.plugin.detection.detect.detected_area import DetectedArea, DetectedAreas
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.annotations import Annotation
    from histolens.rois import Detection

ZOOM_IN = "Zoom in for the detector to learn from your strokes."
PREVIEW = "This is a rough preview. Click Detect ROIs for full detail."
FROM_PEN = "The tissue inside the pen outline is proposed."
ONLY_NEARBY = "Only the area around this view was updated."
STAYS_AS_SAVED = (
    "This image is saved as ground truth, so its labels stay as they are. The Saliency map shows "
    "what the detector finds."
)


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
        self._areas = DetectedAreas()
        self._slider_moves = Gesture()
        self._in_use: int | None = None
        """What a one-class detector proposes. It stays put while other classes correct it."""
        self._postponed: Callable[[], None] | None = None
        session.stains.colours_chosen.connect(self._forget_maps)
        self._choice.replaced.connect(self._on_detector_replaced)
        self._choice.adjusted.connect(self._adjust)
        self._editor.edited.connect(self._learn)
        session.image_changing.connect(self._forget)
        self._editor.labels_replaced.connect(self._forget)
        session.image_changed.connect(self._resume)

    def detect(self, window: Window | None = None) -> None:
        """Find the ROIs of the whole image, or of `window`, as one undoable step."""
        self._forget()
        slide, detector = self._session.slide, self._choice.value
        if slide is None or detector is None:
            self._postponed = partial(self.detect, window)
        else:
            self._in_use = self._editor.brush.in_use.id
            self._areas.asked = DetectedArea(slide, window or slide.window(), detector)
            self._submit(self._areas.asked, Gesture())

    def from_pen(self) -> None:
        """Propose the tissue inside pen outlines, as one undoable step."""
        self._forget()
        if (slide := self._session.slide) is not None:
            self._in_use = self._editor.brush.in_use.id
            self.runner.submit(lambda _: pen_rois(slide), self._on_outlined)

    def _on_outlined(self, found: PenRois) -> None:
        if not found.mask.any():
            self.noted.emit(NO_OUTLINE)
            return
        self._propose(ProposedPart(found.window, found.mask), PEN, Gesture())
        document = self._editor.document
        self.noted.emit(STAYS_AS_SAVED if document and document.is_settled else FROM_PEN)

    def _adjust(self) -> None:
        slide, detector = self._session.slide, self._choice.value
        if slide is not None and detector is not None:
            view = self._session.visible_window()
            if area := self._areas.for_sliders(slide, view, detector, self.runner.busy):
                self._submit(area, self._slider_moves)

    def _learn(self) -> None:
        slide, detector, strokes = self._session.slide, self._choice.value, self._strokes()
        if slide is None or detector is None or strokes is None:
            return
        # Correcting ROIs from pen, also on a later day, must not bring in the detector's instead.
        is_from_pen = any(stamp.source == PEN for stamp in strokes.stamps.all())
        if is_from_pen and not (self._areas.asked or self.detection):
            return
        # Someone who only draws ROIs, and has never asked for a proposal, does not get one.
        if self._areas.asked or strokes.snapshot.keys_with({State.NOT_ROI, State.PROPOSED}):
            if area := self._areas.for_strokes(slide, self._session.visible_window(), detector):
                self._submit(area, None)
            else:
                self.noted.emit(ZOOM_IN)

    def _strokes(self) -> Annotation | None:
        """A copy of the labels, if the proposal should learn from them."""
        document, detector = self._editor.document, self._choice.value
        if document is None or detector is None or detector.features == "published":
            return None
        return document.annotation.copy() if self.learns and not document.is_settled else None

    def _submit(self, area: DetectedArea, gesture: Gesture | None) -> None:
        """Detect in `area`. Without a gesture, the result joins the last stroke's undo step."""
        detector, strokes = self._choice.value, self._strokes()
        assert detector is not None
        stains_of, in_use = self._session.stains.settings_for_job(), self._class_to_propose()
        show_tile = self.runner.relay(
            lambda window, labels: self._propose(
                ProposedPart(window, labels, detector.classes), "", gesture
            )
        )
        self.runner.submit(
            lambda progress: area.detect(
                detector, strokes, progress, show_tile, stains_of(area.slide), in_use
            ),
            partial(self._on_detected, area, gesture),
            interrupt=False,
        )

    def _class_to_propose(self) -> int | None:
        """That of the last click on Detect, or else of the proposal that the image came with."""
        if self._in_use is None and (labels := self._editor.annotation) is not None:
            self._in_use = labels.proposed_class() or int(labels.classes.matching(ONE_CLASS)[1])
        return self._in_use

    def _propose(self, found: Proposal, detector: str, gesture: Gesture | None) -> bool:
        """False if the stroke that it learned from has been undone in the meantime."""
        annotation = self._editor.annotation
        if annotation is None or (gesture is None and annotation.history.can_redo):
            return False
        self._editor.propose(
            found, detector, amend=gesture is None, gesture=gesture, in_use=self._in_use
        )
        return True

    def _on_detected(self, area: DetectedArea, gesture: Gesture | None, found: Detection) -> None:
        if not self._propose(found, found.detector_identity, gesture):
            return
        self.detection = found
        self.found.emit(found)
        note = PREVIEW if gesture is self._slider_moves and not found.analysis.exact else ""
        if area is self._areas.asked or area.covers(area.slide.window()):
            self.surveyed.emit(found)
        else:
            note = ONLY_NEARBY
        document = self._editor.document
        settled = STAYS_AS_SAVED if document and document.is_settled else ""
        self.noted.emit(
            " ".join(filter(None, (settled or self._as_what(found), note, *found.warnings)))
        )

    def _as_what(self, found: Detection) -> str:
        classes = self._editor.brush.classes
        if found.classes != ONE_CLASS or len(classes) == 1:
            return ""
        name = classes.record(int(classes.matching(ONE_CLASS, self._in_use)[1])).name
        return f"This detector knows one class, which is proposed as {name}. Paint the others."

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
        self._postponed = self._in_use = None
        self._forget_maps()

    def _forget_maps(self) -> None:
        self.runner.cancel()
        self.detection = None
        self._areas, self._slider_moves = DetectedAreas(), Gesture()
