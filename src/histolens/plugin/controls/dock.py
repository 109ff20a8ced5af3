"""The frame that every dock widget shares."""

from collections.abc import Callable
from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from histolens.common.progress import Progress
from histolens.plugin.controls.image_chooser import ImageChooser
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.session import Session

WIDTH = 340


class Dock(QWidget):
    """A scrolling body between a fixed image chooser and a fixed status line."""

    def __init__(self, napari_viewer: ViewerModel, *, choose_image: bool = True) -> None:
        super().__init__()
        self.session = Session.of(napari_viewer)
        self.status = StatusLine()
        self.writes = self.status.watch(WriteQueue(self))
        body = QWidget()
        self.body = QVBoxLayout(body)
        self.body.setContentsMargins(0, 0, 4, 0)
        self.body.setSpacing(6)
        self.body.addStretch()
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroll_area.setWidget(body)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 4, 2, 4)
        if choose_image:
            self.chooser = ImageChooser(self.session)
            layout.addWidget(self.chooser)
            self.status.watch(self.session.opener)
            self.session.reported.connect(self.status.warn)
            self.session.image_changing.connect(self.status.say)
        layout.addWidget(self.scroll_area, 1)
        layout.addWidget(self.status)
        self.setMinimumWidth(WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def add(self, *widgets: QWidget) -> None:
        """Append to the body."""
        for widget in widgets:
            self.body.insertWidget(self.body.count() - 1, widget)

    def new_runner(self) -> Runner:
        """A runner whose progress, Cancel and failures show in the status line."""
        return self.status.watch(Runner(self))

    def save(self, path: Path, write: Callable[[Progress], object]) -> None:
        """Write `path` in the background, after any earlier saves."""
        self.writes.submit(write, lambda _: self.status.say(f"Saved {path.name}."))

    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 600)
