"""Choosing the reference: a layer, image files, or a saved profile."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from histolens import stains
from histolens.common.errors import HistoLensError
from histolens.common.files import delete_file, user_folder, write_bytes
from histolens.common.progress import Progress
from histolens.plugin.controls.basic import button, combo_box, pixmap, set_main, text_label
from histolens.plugin.controls.dialogs import IMAGE_PATTERNS, ask_files
from histolens.plugin.controls.dock import Dock
from histolens.plugin.earlier_images import EarlierImages
from histolens.plugin.jobs import WriteQueue
from histolens.plugin.reader import slide_opener
from histolens.stains import StainModel, StainSettings
from histolens.stains.normalization.reference import check_reference

PROFILE_FILTER = "Stain profile (*.json)"

_SIDE = 96
_NONE_YET = "Choose a well-stained image as the reference."


class ReferenceChooser(QWidget):
    """Sets the session's reference, shows it, and brings it back in the next run."""

    chosen = Signal()

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session, self._status = dock.session, dock.status
        self._runner, self._keeper = dock.new_runner(), WriteQueue(self)
        self.thumbnail, self.name = QLabel(), text_label()
        self.thumbnail.setFixedSize(_SIDE, _SIDE)
        self.thumbnail.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.thumbnail.setStyleSheet("background: rgba(128, 128, 128, 30);")
        self.layers = combo_box()
        self.layers.setPlaceholderText("From an open image")
        self.layers.activated.connect(self._from_layer)
        self._files = files = button(
            "From files…", self._from_files, "One image, several to pool, or a saved profile."
        )
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self.thumbnail, 0, 0, 3, 1)
        for line, part in enumerate((self.name, self.layers, files)):
            grid.addWidget(part, line, 1)
        self._session.choices_changed.connect(self._list_layers)
        self._session.reference.changed.connect(self._show_reference)
        self._session.reference.changed.connect(self._keep)
        self._list_layers()
        self._show_reference()
        if self._session.reference.value is None:
            self._runner.submit(lambda _: _last_reference(), self._restore)

    def use(self, fit: Callable[[Progress], StainModel]) -> None:
        """Run `fit` in the background, and make its result the reference."""
        self._status.say()
        self._runner.submit(fit, self._accept)

    def _keep(self) -> None:
        """Save the reference for the next run, also if it came from Batch or a recipe."""
        if (reference := self._session.reference.value) is not None:
            self._keeper.submit(lambda _: _keep_for_next_run(reference))

    def _restore(self, reference: StainModel | None) -> None:
        if self._session.reference.value is None:
            self._session.reference.value = reference

    def _accept(self, reference: StainModel) -> None:
        self._session.reference.value = reference
        self.chosen.emit()

    def _automatic(self) -> StainSettings:
        return StainSettings(stains=self._session.stains.settings.stains)

    def _from_layer(self, index: int) -> None:
        session = self._session
        earlier = self.layers.itemData(index)
        self.layers.setCurrentIndex(-1)
        if earlier is not None:
            automatic = self._automatic()
            self.use(lambda progress: stains.fit_reference(earlier.open(), automatic, progress))
            return
        layer = session.choices()[index]
        settings = session.stains.settings if layer is session.source else self._automatic()
        open_layer = slide_opener(layer)
        self.use(lambda progress: stains.fit_reference(open_layer(), settings, progress))

    def _from_files(self) -> None:
        filters = f"Images and stain profiles ({IMAGE_PATTERNS} *.json);;All files (*)"
        paths, settings = ask_files(self, "Choose the reference", filters), self._automatic()
        if len(paths) == 1:
            self.use(lambda _: stains.load_reference(paths[0], settings))
        elif any(map(stains.is_profile, paths)):
            self._status.warn("Choose one profile, or several images. Profiles cannot be pooled.")
        elif paths:
            self.use(lambda progress: stains.fit_reference(paths, settings, progress))

    def _list_layers(self) -> None:
        self.layers.clear()
        self.layers.addItems([layer.name for layer in self._session.choices()])
        for image in EarlierImages.of(self._session).closed():
            self.layers.addItem(image.name, image)
        self.layers.setCurrentIndex(-1)

    def _show_reference(self) -> None:
        reference = self._session.reference.value
        preview = reference.preview if reference else None
        set_main(self._files, reference is None, is_small=True)
        if preview is None:
            self.name.setText("Reference: a saved profile" if reference else _NONE_YET)
            self.thumbnail.setPixmap(QPixmap())
            return
        self.name.setText(f"Reference: {preview.name}")
        keep_shape = Qt.AspectRatioMode.KeepAspectRatio
        smooth = Qt.TransformationMode.SmoothTransformation
        self.thumbnail.setPixmap(pixmap(preview.thumbnail).scaled(_SIDE, _SIDE, keep_shape, smooth))


def _last_reference_path() -> Path:
    return user_folder() / "last-reference.json"


def _last_name_path() -> Path:
    """The name is kept apart, since a profile holds none."""
    return user_folder() / "last-reference-name.txt"


def _keep_for_next_run(reference: StainModel) -> None:
    with suppress(HistoLensError, OSError):
        user_folder().mkdir(parents=True, exist_ok=True)
        delete_file(_last_name_path())
        reference.save(_last_reference_path())
        if reference.preview:
            write_bytes(_last_name_path(), reference.preview.name.encode(errors="replace"))


def _last_reference() -> StainModel | None:
    try:
        reference = StainModel.load(_last_reference_path())
        check_reference(reference)
    except HistoLensError:
        return None
    with suppress(OSError):
        return reference.named(_last_name_path().read_text("utf-8", "replace"))
    return reference
