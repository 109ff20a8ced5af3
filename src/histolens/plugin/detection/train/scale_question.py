"""Asks for the pixel size of the training images, when an image needs it and they had none."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from histolens.plugin.controls.basic import button, row, stack, text_label
from histolens.plugin.controls.dialogs import ask_pixel_size
from histolens.plugin.session import Session

QUESTION = (
    "What pixel size did this detector's training images have? Until it knows, its ROIs are "
    "wrong at any other magnification."
)


class ScaleQuestion(QWidget):
    """Hidden unless the image has a pixel size and the trained detector has none."""

    answered = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        answers = row(
            button("Same as this image", self._take_from_image, "They had this magnification."),
            button("Type it…", self._type, "About 0.25 µm at 40×, and 0.5 µm at 20×."),
        )
        stack(self, text_label(QUESTION), answers)
        session.detector.replaced.connect(self._refresh)
        session.image_changed.connect(self._refresh)
        if not self._is_open():
            self.hide()

    def _take_from_image(self) -> None:
        from histolens.rois.detector_input import pixel_size_of

        if (slide := self._session.slide) is not None:
            self._answer(pixel_size_of(slide))

    def _type(self) -> None:
        self._answer(ask_pixel_size(self, None))

    def _answer(self, size: float | None) -> None:
        choice = self._session.detector
        if size and choice.value and self._is_open():
            choice.use(choice.value.with_pixel_size(size), self._session.project.value)
            self.answered.emit()

    def _is_open(self) -> bool:
        slide, detector = self._session.slide, self._session.detector.value
        return slide is not None and detector is not None and detector.lacks_scale_for(slide)

    def _refresh(self) -> None:
        self.setHidden(not self._is_open())
