"""A small dialog that does not stop the work behind it."""

from collections.abc import Callable
from typing import Self

from qtpy.compat import isalive
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QApplication,
    QDialog,
    QDialogButtonBox,
    QLabel,
    QMainWindow,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

_WIDTH = 440


class Notice(QDialog):
    """Paragraphs and other parts, above a row of buttons."""

    def __init__(self, title: str, message: str) -> None:
        windows = [QApplication.activeWindow(), *QApplication.topLevelWidgets()]
        main = next((w for w in windows if isinstance(w, QMainWindow) and w.isVisible()), None)
        super().__init__(main)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.buttons = QDialogButtonBox()
        self.buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        layout.setSizeConstraint(QVBoxLayout.SizeConstraint.SetFixedSize)
        layout.addWidget(self.buttons)
        self.message = self.add_text(message)
        _open.add(self)
        self.finished.connect(lambda _: _open.discard(self))

    @classmethod
    def shown(cls) -> Self | None:
        """The dialog of this kind that is open, if any."""
        return next((each for each in _open if isinstance(each, cls) and isalive(each)), None)

    def add(self, part: QWidget) -> None:
        self.layout().insertWidget(self.layout().count() - 1, part)

    def add_text(self, text: str) -> QLabel:
        label = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        label.setFixedWidth(_WIDTH)
        self.add(label)
        return label

    def add_button(self, text: str, action: Callable[[], object]) -> QPushButton:
        control = self.buttons.addButton(text, QDialogButtonBox.ButtonRole.ActionRole)
        control.clicked.connect(lambda *_: action())
        return control


_open: set[Notice] = set()
"""Without a window to belong to, nothing else would keep a dialog alive."""
