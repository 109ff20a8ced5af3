"""The Detect tab: find ROIs, and correct them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtWidgets import QCheckBox, QWidget

from histolens.plugin.controls.basic import button, row, set_available, set_main, stack
from histolens.plugin.controls.keys import bind_button
from histolens.plugin.controls.pick_button import PickButton
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.detection.detect.detection_sliders import DetectionSliders
from histolens.plugin.detection.detect.detector_name import DetectorName
from histolens.plugin.detection.detect.label_tools import LabelTools
from histolens.plugin.detection.detect.map_chooser import MapChooser
from histolens.plugin.detection.detect.proposals import Proposals
from histolens.plugin.detection.detect.region_clicks import RegionClicks
from histolens.plugin.detection.detect.roi_stepper import RoiStepper
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.preferences import recall, remember
from histolens.plugin.session import Session

if TYPE_CHECKING:
    from histolens.rois import Detection

_LEARNS_KEY = "live learning"


class DetectPanel(QWidget):
    """The Detect buttons, sliders, maps and brushes. It reports to the dock's `status` line."""

    def __init__(self, session: Session, status: StatusLine) -> None:
        super().__init__()
        self._session, self._choice = session, session.detector
        self._choice.resume()
        self.proposals = Proposals(session, self)
        self.clicks = RegionClicks(session, self.proposals)
        self.stepper = RoiStepper(session)
        self.maps = MapChooser(session)
        self.sliders = DetectionSliders(self._choice, self)
        whole = button(
            "Detect ROIs",
            self.proposals.detect,
            "Propose ROIs in the whole image. What you marked yourself is never changed. Key: D",
            main=True,
        )
        self._whole = whole
        bind_button(session.viewer, "D", whole)
        in_view = button("This view", self._detect_view, "Propose ROIs only in what is on screen.")
        pen = button(
            "ROIs from pen",
            self.proposals.from_pen,
            "Propose the tissue inside the outlines that were drawn on the glass.",
        )
        region = PickButton(
            session,
            "Click a region",
            self.clicks.toggle,
            "Click tissue to give its region the class in use, or again to take that away.",
            once=False,
            glyph="auto_fix",
            key="W",
        )
        region.setText("Region")
        self._need_an_image = (whole, in_view, pen, region)
        self.learning = QCheckBox("Learn from strokes")
        self.learning.setProperty("tip", "After each stroke, update the proposal on this image.")
        self.learning.toggled.connect(self._set_learning)
        self.proposals.learns = recall(_LEARNS_KEY, True)
        self.learning.setChecked(self.proposals.learns)

        navigator = Navigator.of(session)
        self.tools = LabelTools(session, [region], [self.learning])

        actions = row(whole, in_view, pen)
        actions.layout().setStretch(0, 1)
        stack(
            self,
            DetectorName(self._choice),
            *(actions, self.stepper, self.sliders.main, self.maps, self.tools),
            self.sliders.advanced,
        )

        for worker in (self.proposals.runner, self.clicks.writes, self.maps.runner):
            status.watch(worker)
        self.tools.next_step_changed.connect(self._show_next_step)
        self.proposals.noted.connect(status.say)
        # What was said of a proposal does not hold for the next detector.
        session.detector.replaced.connect(status.say)
        self.proposals.warned.connect(status.warn)
        navigator.said.connect(status.say)
        self.proposals.found.connect(self._show_maps)
        self.proposals.found.connect(self.stepper.rank)
        self._choice.replaced.connect(self._refresh)
        session.image_changed.connect(self._refresh)
        session.project.changed.connect(self._refresh)
        self._refresh()

    def _detect_view(self) -> None:
        self.proposals.detect(self._session.visible_window())

    def _show_maps(self, detection: Detection) -> None:
        self.maps.show_maps(detection.small)

    def _set_learning(self, on: bool) -> None:
        self.proposals.learns = on
        remember(_LEARNS_KEY, on)

    def _show_next_step(self) -> None:
        set_main(self._whole, self.tools.next_step is None)

    def _refresh(self) -> None:
        for control in self._need_an_image:
            set_available(control, self._session.problem)
        self._show_next_step()
        published = self._choice.value and self._choice.value.features == "published"
        reason = "The published method has no learned map for strokes to correct."
        set_available(self.learning, reason if published else "")
