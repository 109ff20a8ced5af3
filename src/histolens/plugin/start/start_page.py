"""The page that covers the canvas until something is opened."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtGui import QKeyEvent, QPixmap
from qtpy.QtWidgets import QApplication, QFrame, QGridLayout, QLabel, QScrollArea, QWidget

from histolens.annotations import Project
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress
from histolens.desktop import launchers
from histolens.desktop.app_icon import icon_file
from histolens.plugin.controls.basic import (
    button,
    column,
    heading,
    row,
    set_main,
    stack,
    text_label,
)
from histolens.plugin.controls.dialogs import IMAGE_FILTER, ask_file, ask_folder, ask_project_folder
from histolens.plugin.controls.dock import Dock
from histolens.plugin.controls.status import StatusLine
from histolens.plugin.demo import sample_slide
from histolens.plugin.jobs import Runner, WriteQueue
from histolens.plugin.labels.navigator import Navigator
from histolens.plugin.labels.recent_projects import ask_drive, forget_project, recent_projects
from histolens.plugin.session import Session
from histolens.plugin.start.recent_row import RecentRow
from histolens.slides import fingerprint

ADD_LAUNCHER = "Add HistoLens to the desktop"
_WIDTH, _LOGO = 620, 64
_ABOUT_PROJECTS = (
    "None yet. A project is a folder that keeps the list of images, the labels and the detector "
    "of one study."
)


def app_picture() -> QPixmap:
    """The icon of HistoLens."""
    picture = QPixmap()
    picture.loadFromData(icon_file("PNG"))
    return picture


class StartPage(QScrollArea):
    """Recent projects, Open, New project and the sample."""

    project_opened = Signal()
    """The user asked this page for a project, and it is open."""

    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session, self._navigator = session, Navigator.of(session)
        self.rows: list[RecentRow] = []
        self._awaits_project = False
        self._moved_from: Path | None = None
        self.status = StatusLine()
        self._runner = self.status.watch(Runner(self))
        self._writes = self.status.watch(WriteQueue(self))
        for worker in (session.opener, self._navigator.writes):
            self.status.watch(worker)
        self._open_image = button("Open image…", self._choose_image, "A field or a whole slide.")
        self._back = button("Back to the image", self.hide, "Key: Esc")
        self._recent, self._no_recent = column(), text_label(_ABOUT_PROJECTS)
        tip = "Then HistoLens starts with a click, without a terminal."
        self._add_launcher = button(ADD_LAUNCHER, self.add_launcher, tip)
        actions = [
            self._open_image,
            button("Open project…", partial(self._choose_project, Project.open)),
            button("New project…", partial(self._choose_project, Project.create)),
            button("Try the sample", self._open_sample, "Synthetic H&E tissue to practise on."),
        ]
        for control in (*actions, self._back, self._add_launcher):
            set_main(control, False)
        self._lay_out(
            _title(),
            row(*actions),
            self.status,
            heading("Recent projects"),
            self._no_recent,
            self._recent,
            row(self._back, self._add_launcher),
        )
        self._navigator.writes.failed.connect(self._on_project_refused)
        canvas.installEventFilter(self)
        session.image_changed.connect(self._on_image_changed)
        session.project.changed.connect(self._on_project_changed)
        session.viewer.layers.events.inserted.connect(self._on_layer_added)
        self.hide()

    def present(self) -> None:
        """Show the page, with today's recent projects."""
        self.status.say()
        self._list_projects()
        self._back.setVisible(bool(self._session.viewer.layers))
        self._add_launcher.setVisible(not launchers.has_launcher())
        self.resize(self.parentWidget().size())
        self.show()
        self.raise_()
        self.setFocus()
        if self._session.viewer.layers:
            QApplication.instance().installEventFilter(self)

    def add_launcher(self) -> None:
        """Add the launcher, and say here where it is."""
        self._change_launcher(launchers.add_launcher)

    def remove_launcher(self) -> None:
        """Remove the launcher, and say so here."""
        self._change_launcher(launchers.remove_launcher)

    def open_project(self, folder: Path, opener: Callable[[Path], Project] = Project.open) -> None:
        """Open or create a project, and leave the page once that is done."""
        self.status.say()
        project = self._session.project.value
        if project is not None and project.labels_folder == folder and self._session.slide:
            self.hide()
            self.project_opened.emit()
        else:
            self._awaits_project = True
            self._navigator.open_project(folder, opener)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if watched is self.parent() and event.type() == QEvent.Type.Resize:
            self.resize(watched.size())
        elif event.type() == QEvent.Type.MouseButtonPress and self._back.isVisible():
            # The widgets work on the image, and must not do so unseen.
            docks = self.window().findChildren(Dock)
            if isinstance(watched, QWidget) and any(dock.isAncestorOf(watched) for dock in docks):
                self.hide()
        return super().eventFilter(watched, event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        # No key may reach the image beneath, where it could accept labels that nobody sees.
        if event.key() == Qt.Key.Key_Escape and self._back.isVisible():
            self.hide()
        event.accept()

    def hideEvent(self, event: QEvent) -> None:
        super().hideEvent(event)
        if not event.spontaneous():
            QApplication.instance().removeEventFilter(self)
        for each in self.rows:
            each.give_up()

    def _lay_out(self, *parts: QWidget) -> None:
        content, ground = stack(QWidget(), *parts, spacing=12), QWidget()
        content.setMaximumWidth(_WIDTH)
        grid = QGridLayout(ground)
        grid.addWidget(content, 1, 1)
        for index, (down, across) in enumerate(((1, 1), (0, 100), (2, 1))):
            grid.setRowStretch(index, down)
            grid.setColumnStretch(index, across)
        self.setWidget(ground)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        # Or a click beside a button would paint on the image beneath.
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)

    def _list_projects(self) -> None:
        for each in self.rows:
            each.give_up()
            each.hide()
            each.deleteLater()
        self.rows = [RecentRow(folder) for folder in recent_projects()]
        for each in self.rows:
            each.chosen.connect(self.open_project)
            each.sought.connect(self._seek)
            each.forgotten.connect(self._forget)
            self._recent.layout().addWidget(each)
        self._no_recent.setVisible(not self.rows)
        set_main(self._open_image, not self.rows)

    def _forget(self, folder: Path) -> None:
        forget_project(folder)
        self._list_projects()

    def _seek(self, folder: Path) -> None:
        if found := ask_folder(self, "Where is the project now?"):
            self._moved_from = folder
            self.open_project(found)

    def _choose_project(self, opener: Callable[[Path], Project]) -> None:
        if folder := ask_project_folder(self, is_new=opener != Project.open):
            self._moved_from = None
            self.open_project(folder, opener)

    def _choose_image(self) -> None:
        if path := ask_file(self, "Open a field or slide", IMAGE_FILTER):
            self.status.say()
            self._session.open(path, temporary=True)

    def _open_sample(self) -> None:
        self._runner.submit(lambda _: sample_slide(), partial(self._session.open, temporary=True))

    def _change_launcher(self, change: Callable[[], str]) -> None:
        def job(_: Progress) -> str:
            return change()

        def say(outcome: str) -> None:
            self._add_launcher.setVisible(not launchers.has_launcher())
            self.status.say(outcome)

        if self.isHidden():
            self.present()
        self._writes.submit(job, say)

    def _on_layer_added(self) -> None:
        if self._session.slide is None:
            self.hide()

    def _on_image_changed(self) -> None:
        if (slide := self._session.slide) is None:
            return
        self.hide()
        if self._session.project.value is None and (address := slide.address):
            projects = [each.project for each in self.rows if each.project]
            ask_drive(self, partial(_project_with, address, projects), self._join)

    def _join(self, project: Project | None) -> None:
        """An image of a recent project opens in that project, or its labels would seem lost."""
        if project is not None:
            self._navigator.open_project(project.labels_folder, Project.open, leave_image=True)

    def _on_project_refused(self, _: str) -> None:
        self._awaits_project, self._moved_from = False, None

    def _on_project_changed(self) -> None:
        moved_from, self._moved_from = self._moved_from, None
        if moved_from and moved_from not in recent_projects()[:1]:
            forget_project(moved_from)
        self.hide()
        if self._awaits_project:
            self._awaits_project = False
            self.project_opened.emit()


def _title() -> QWidget:
    logo, name = QLabel(), QLabel("HistoLens")
    logo.setPixmap(app_picture())
    logo.setScaledContents(True)
    logo.setFixedSize(_LOGO, _LOGO)
    name.setStyleSheet("font-size: 26px; font-weight: bold;")
    purpose = text_label("Stains, regions of interest and cells. For research, not for diagnosis.")
    return stack(QWidget(), logo, column(name, purpose), across=True, spacing=12)


def _project_with(address: Path, projects: list[Project]) -> Project | None:
    with suppress(HistoLensError, OSError):
        content = fingerprint(address) if projects else ""
        return next((project for project in projects if project.find(content)), None)
    return None
