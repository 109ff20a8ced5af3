"""The frame that every dock widget shares."""

from collections.abc import Callable
from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QDockWidget, QFrame, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from histolens.common.progress import Progress
from histolens.plugin.controls.basic import note_use
from histolens.plugin.controls.image_chooser import ImageChooser
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.session import Session
from histolens.plugin.support.fault_dialog import watch_for_faults

WIDTH = 340


class Dock(QWidget):
    """A scrolling body between a fixed image chooser and a fixed status line."""

    front_changed = Signal()

    def __init__(self, napari_viewer: ViewerModel, *, choose_image: bool = True) -> None:
        super().__init__()
        self.session = Session.of(napari_viewer)
        watch_for_faults()
        self.is_in_front = False
        """Whether it is in sight, and not behind another tab."""
        self._dock: QDockWidget | None = None
        self.status = StatusLine(self)
        self.writes = self.status.watch(WriteQueue(self))
        body = QWidget()
        self.body = QVBoxLayout(body)
        self.body.setContentsMargins(0, 0, 0, 0)
        self.body.setSpacing(6)
        # Unlike a stretch, this leaves all spare room to a list.
        self.body.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroll_area.setWidget(body)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        if choose_image:
            self.chooser = ImageChooser(self.session)
            layout.addWidget(self.chooser)
            self.status.watch(self.session.opener)
            self.session.reported.connect(self._warn_about_image)
            self.session.image_changing.connect(self.status.say)
        layout.addWidget(self.scroll_area, 1)
        layout.addWidget(self.status)
        self.setMinimumWidth(WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def add(self, *widgets: QWidget) -> None:
        """Append to the body."""
        for widget in widgets:
            self.body.addWidget(widget)

    def new_runner(self) -> Runner:
        """A runner whose progress, Cancel and failures show in the status line."""
        return self.status.watch(Runner(self))

    def save(self, path: Path, write: Callable[[Progress], object]) -> None:
        """Write `path` in the background, after any earlier saves."""
        self.writes.submit(write, lambda _: self.status.say(f"Saved {path.name}."))

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        # A dock behind another tab is not hidden, and only it knows that it is out of sight.
        if isinstance(dock := self.parent(), QDockWidget) and dock is not self._dock:
            self._dock = dock
            dock.visibilityChanged.connect(self._set_in_front)
        if self._dock is None:
            self._set_in_front(True)

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        if self._dock is None:
            self._set_in_front(False)

    def _warn_about_image(self, problem: str) -> None:
        note_use(self.chooser)
        self.status.warn(problem)

    def _set_in_front(self, is_in_front: bool) -> None:
        if is_in_front != self.is_in_front:
            self.is_in_front = is_in_front
            self.front_changed.emit()

    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 600)
