"""Keeps the proposed ROIs in step with the detector, the sliders and the user's strokes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Qt, Signal

from histolens.annotations.labels.history import MAX_STEPS, Gesture, Step
from histolens.annotations.labels.proposal import Proposal, ProposedPart
from histolens.annotations.labels.states import State
from histolens.annotations.pen_rois import NO_OUTLINE, PEN, PenRois, pen_rois
from histolens.plugin.detection.detect.detected_image import DetectedImage, ProposalRequest
from histolens.plugin.jobs import Runner
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides import Window

if TYPE_CHECKING:
    from histolens.annotations import Annotation
    from histolens.rois import Detection

FROM_PEN = "The tissue inside the pen outline is proposed."
ONLY_IN_VIEW = "Only this view was updated. Click Detect ROIs for the whole slide."
ONE_KIND = "Strokes of one kind act nearby. Paint another kind too, to teach the whole slide."
PART_WAY = (
    "Cancelled part way: some of this image still has the earlier proposal, or none. Click Detect "
    "ROIs to finish it."
)
STAYS_AS_SAVED = (
    "This image is saved as ground truth, so its labels stay as they are. The Saliency map shows "
    "what the detector finds."
)

_QUICK_CELLS = 800**2
"""A slider alone may start a detection of this many cells of the detector's maps."""


class Proposals(QObject):
    """Runs the detector on the current image, and hands the results to the labels layer."""

    found = Signal(object)
    """Every new `Detection`."""
    noted = Signal(str)
    """What the user should know about the last result, or nothing."""
    warned = Signal(str)

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._editor = LabelsEditor.of(session)
        self._choice = session.detector
        self.runner = Runner(self)
        self.learns = True
        self.detection: Detection | None = None
        self._image = DetectedImage()
        self._asked: Window | None = None
        """The area that the sliders apply to."""
        self._made_by: list[tuple[Step, ProposalRequest]] = []
        self._last_step: Step | None = None
        self._is_part_way = self._has_left_part_way = False
        self._slider_moves = Gesture()
        self._in_use: int | None = None
        """What a one-class detector proposes. It stays put while other classes correct it."""
        self._postponed: Callable[[], None] | None = None
        # In a later turn, when a result or the next request has had its say.
        self.runner.busy_changed.connect(self._warn_if_part_way, Qt.ConnectionType.QueuedConnection)
        self.runner.failed.connect(self._leave_part_way)
        session.stains.colours_chosen.connect(self._forget_maps)
        self._choice.replaced.connect(self._on_detector_replaced)
        self._choice.adjusted.connect(self._adjust)
        self._editor.edited.connect(self._learn)
        self._editor.changed.connect(self._follow_history)
        session.image_changing.connect(self._forget)
        self._editor.labels_replaced.connect(self._forget)
        session.image_changed.connect(self._resume)

    def detect(self, window: Window | None = None) -> None:
        """Find the ROIs of the whole image, or of `window`, as one undoable step."""
        self.runner.cancel()
        self._postponed = self.detection = None
        self._slider_moves = Gesture()
        slide, detector = self._session.slide, self._choice.value
        if slide is None or detector is None:
            self._postponed = partial(self.detect, window)
        else:
            self._in_use, self._asked = self._editor.brush.in_use.id, window or slide.window()
            self._request(self._asked, Gesture())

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
        labels = self._editor.annotation
        if slide is None or detector is None or labels is None:
            return
        if not self._asked and labels.snapshot.keys_with({State.PROPOSED}):
            self._asked = slide.window()
        elif not (self._asked and (self.detection or self.runner.busy)):
            # A slider does not start on a whole slide, least of all after Cancel.
            for window in slide.window(), self._session.visible_window():
                if 0 < window.at(detector.grid(slide)).size <= _QUICK_CELLS:
                    self._asked = window
                    break
            else:
                return
        self._request(self._asked, self._slider_moves)

    def _learn(self) -> None:
        slide, detector, strokes = self._session.slide, self._choice.value, self._strokes()
        if slide is None or detector is None or strokes is None:
            return
        # Correcting ROIs from pen, also on a later day, must not bring in the detector's instead.
        is_from_pen = any(stamp.source == PEN for stamp in strokes.stamps.all())
        if is_from_pen and not self._asked:
            return
        # Someone who only draws ROIs, and has never asked for a proposal, does not get one.
        if self._asked or strokes.snapshot.keys_with({State.NOT_ROI, State.PROPOSED}):
            self._asked = slide.window()
            self._request(self._asked, None)

    def _follow_history(self) -> None:
        """After undo or redo, complete a slide whose update was cut short by the next one."""
        labels, before = self._editor.annotation, self._last_step
        self._last_step = step = labels.history.last_step if labels else None
        requests = [request for made, request in self._made_by if made is step]
        if step is before or not (requests or (before and before.is_undone)):
            return
        self.runner.cancel()
        self._leave_part_way()
        if requests and self._has_left_part_way:
            self._submit(requests[-1], None)

    def _leave_part_way(self) -> None:
        self._has_left_part_way |= self._is_part_way
        self._is_part_way = False

    def _warn_if_part_way(self) -> None:
        if self._is_part_way and not self.runner.busy:
            self._leave_part_way()
            self.warned.emit(PART_WAY)

    def _strokes(self) -> Annotation | None:
        """A copy of the labels, if the proposal should learn from them."""
        document, detector = self._editor.document, self._choice.value
        if document is None or detector is None or detector.features == "published":
            return None
        return document.annotation.copy() if self.learns and not document.is_settled else None

    def _request(self, window: Window, gesture: Gesture | None) -> None:
        assert self._choice.value is not None
        self._submit(ProposalRequest(self._choice.value, window, self._class_to_propose()), gesture)

    def _submit(self, request: ProposalRequest, gesture: Gesture | None) -> None:
        """Without a gesture, the result joins the last undo step, such as that of a stroke."""
        image, slide, strokes = self._image, self._session.slide, self._strokes()
        assert slide is not None
        stains_of, view = self._session.stains.settings_for_job(), self._session.visible_window()
        show_part = self.runner.relay(partial(self._on_part, request, gesture))
        self._has_left_part_way |= self._is_part_way
        image.newest = request
        if gesture is None:
            self._note_step(request)
        self.runner.submit(
            lambda progress: image.detect(
                request, slide, strokes, view, stains_of(slide), progress, show_part
            ),
            partial(self._on_detected, request, gesture),
            interrupt=False,
        )

    def _note_step(self, request: ProposalRequest) -> None:
        if (labels := self._editor.annotation) and (step := labels.history.last_step):
            others = [each for each in self._made_by if each[0] is not step]
            self._made_by, self._last_step = [*others[-MAX_STEPS:], (step, request)], step

    def _class_to_propose(self) -> int | None:
        """That of the last click on Detect, or else of the proposal that the image came with."""
        if self._in_use is None and (labels := self._editor.annotation) is not None:
            self._in_use = labels.proposed_class() or int(labels.classes.matching(ONE_CLASS)[1])
        return self._in_use

    def _propose(self, found: Proposal, detector: str, gesture: Gesture | None) -> None:
        self._editor.propose(
            found, detector, amend=gesture is None, gesture=gesture, in_use=self._in_use
        )

    def _on_part(self, request: ProposalRequest, gesture: Gesture | None, part: Proposal) -> None:
        self._is_part_way = True
        self._propose(part, self._image.identity, gesture)
        labels = self._editor.annotation
        if labels and (step := labels.history.last_step) and gesture and step.gesture is gesture:
            self._note_step(request)
        elif gesture is None and self._made_by and self._made_by[-1][0] is not self._last_step:
            # It has joined a later step of another kind, whose undo would take it back.
            self._has_left_part_way = True

    def _on_detected(
        self, request: ProposalRequest, gesture: Gesture | None, found: Detection | None
    ) -> None:
        if found is None:
            return
        self._on_part(request, gesture, found)
        self.detection, self._is_part_way = found, False
        self.found.emit(found)
        is_whole = request.window == Window.whole(found.image_shape)
        note = ONLY_IN_VIEW if gesture is self._slider_moves and not is_whole else ""
        if self._image.is_local and found.window.downsample > 1:
            note = note or ONE_KIND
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
        self.detection = self._asked = None
        self._image, self._slider_moves, self._made_by = DetectedImage(), Gesture(), []
        self._is_part_way = self._has_left_part_way = False
