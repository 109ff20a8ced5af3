"""The row at the top of each widget: which image, Open, its pixel size and its staining."""

from qtpy.QtWidgets import QWidget

from histolens.plugin.controls.basic import (
    button,
    combo_box,
    note_use,
    row,
    set_available,
    set_main,
    stack,
    text_label,
)
from histolens.plugin.controls.dialogs import IMAGE_FILTER, ask_file, ask_pixel_size
from histolens.plugin.controls.staining_line import StainingLine
from histolens.plugin.earlier_images import EarlierImages
from histolens.plugin.session import NO_IMAGE, Session


class ImageChooser(QWidget):
    """Shows and changes the session's current image."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._earlier = session, EarlierImages.of(session)
        self.choices = combo_box()
        self.choices.setPlaceholderText("No image")
        self.choices.activated.connect(self._choose)
        self.open_button = button("Open…", self._open, "Open a field or a whole slide.")
        self.pixel_size_button = button(
            "", self._ask_pixel_size, "The size of one pixel on the glass. Click to type it."
        )
        self.problem = text_label()
        stack(self, row(self.choices, self.pixel_size_button, self.open_button), self.problem)
        self.staining = StainingLine(session)
        self.layout().addWidget(self.staining)
        session.choices_changed.connect(self._list_images)
        self._earlier.changed.connect(self._list_images)
        session.image_changed.connect(self._describe_image)
        self._list_images()
        self._describe_image()

    def _list_images(self) -> None:
        layers, source = self._session.choices(), self._session.source
        self.choices.clear()
        self.choices.addItems([layer.name for layer in layers])
        for image in self._earlier.closed():
            self.choices.addItem(image.name, image)
        self.choices.setCurrentIndex(layers.index(source) if source in layers else -1)

    def _describe_image(self) -> None:
        slide, problem = self._session.slide, self._session.problem
        size = slide.pixel_size_um if slide else None
        self.pixel_size_button.setText(f"{size:.3g} µm" if size else "µm unknown")
        set_available(self.pixel_size_button, problem)
        set_main(self.open_button, problem == NO_IMAGE, is_small=True)
        message = problem or " ".join(slide.notes if slide else ())
        self.problem.setText(message)
        self.problem.setVisible(bool(message))

    def _choose(self, index: int) -> None:
        note_use(self.choices)
        if (earlier := self.choices.itemData(index)) is not None:
            self._list_images()
            self._earlier.reopen(earlier)
        elif (layer := self._session.choices()[index]) is not self._session.source:
            self._session.choose(layer)
            if self._session.slide is not None:
                self._session.go_to(self._session.slide.window(), fill=0.95)

    def _open(self) -> None:
        if path := ask_file(self, "Open a field or slide", IMAGE_FILTER):
            self._session.open(path, temporary=True)

    def _ask_pixel_size(self) -> None:
        slide = self._session.slide
        assert slide is not None
        if (size := ask_pixel_size(self, slide.pixel_size_um)) and self._session.slide is slide:
            self._session.set_pixel_size(size)
