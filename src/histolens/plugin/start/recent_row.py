"""One recent project on the start page."""

from collections import Counter
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHBoxLayout, QPushButton, QSizePolicy, QWidget
from superqt import QElidingLabel

from histolens.annotations import Project, is_project
from histolens.annotations.project.entries import Status
from histolens.annotations.project.work_lists import split_reader
from histolens.common.errors import describe
from histolens.common.wording import counted
from histolens.plugin.controls.basic import column, set_tip, stack
from histolens.plugin.controls.icons import ICON_ONLY, IconButton
from histolens.plugin.labels.recent_projects import ask_drive

NOT_FOUND = "Not found. Connect its drive, or click to look for it."
_HEIGHT = 50
_QUIET = "color: #8b93a1;"
_STYLE = """
QPushButton { background: rgba(128, 136, 150, 40); border-radius: 4px; }
QPushButton:hover, QPushButton:focus { background: rgba(128, 136, 150, 100); }
QPushButton QWidget { background: transparent; }
"""


class RecentRow(QWidget):
    """Its name and place at once, and what it holds when its drive has answered."""

    chosen = Signal(object)
    sought = Signal(object)
    """The user has clicked a project that is not where it was."""
    forgotten = Signal(object)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.project: Project | None = None
        self._is_asking = self._is_wanted = False
        home = split_reader(folder)[0]
        name, place = (
            _line(home.name or str(home), "font-weight: bold;"),
            _line(str(home.parent), _QUIET),
        )
        place.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.state = _line("")
        self.button = QPushButton()
        self.button.setAccessibleName(home.name)
        self.button.setStyleSheet(_STYLE)
        self.button.setFixedHeight(_HEIGHT)
        self.button.clicked.connect(self._on_clicked)
        set_tip(self.button, str(home))
        text = column(stack(QWidget(), name, place, across=True, spacing=12), self.state)
        text.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        QHBoxLayout(self.button).addWidget(text)
        self.button.layout().setContentsMargins(10, 5, 10, 5)
        tip = "Take it off this list. The project itself stays as it is."
        forget = partial(self.forgotten.emit, folder)
        self.forget_button = IconButton("close", "Take off the list", forget, tip, style=ICON_ONLY)
        stack(self, self.button, self.forget_button, across=True)
        self._ask()

    def give_up(self) -> None:
        """Do not open the project if its drive answers late."""
        self._is_wanted = False

    def _on_clicked(self) -> None:
        # Asked again: the drive may have come or gone since.
        self._is_wanted = True
        if self._is_asking:
            self.state.setText("Its drive has not answered yet…")
        else:
            self._ask()

    def _ask(self) -> None:
        self._is_asking = True
        self.state.setText(self.state.text() or "Looking…")
        ask_drive(self, partial(_look_at, self.folder), self._on_answer)

    def _on_answer(self, answer: tuple[Project | None, str]) -> None:
        self.project, state = answer
        self.state.setText(state)
        is_wanted, self._is_asking, self._is_wanted = self._is_wanted, False, False
        if is_wanted:
            (self.sought if state == NOT_FOUND else self.chosen).emit(self.folder)


def _line(text: str, style: str = "") -> QElidingLabel:
    label = QElidingLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    label.setStyleSheet(style)
    return label


def _look_at(folder: Path) -> tuple[Project | None, str]:
    try:
        if not is_project(folder):
            return None, NOT_FOUND
        project = Project.open(folder)
    except OSError:
        return None, NOT_FOUND
    except Exception as error:
        return None, describe(error)
    counts = Counter(entry.status for entry in project.entries)
    whose = f" · {project.whose}" if project.whose else ""
    return (
        project,
        f"{counted(counts.total(), 'image')}, {counts[Status.FINISHED]:,} finished{whose}",
    )
