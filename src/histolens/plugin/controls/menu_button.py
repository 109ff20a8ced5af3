"""A button with a menu that is rebuilt each time it opens."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from qtpy.QtWidgets import QMenu, QPushButton

from histolens.common.errors import HistoLensError, describe
from histolens.plugin.controls.basic import note_use, set_tip

Choices: TypeAlias = Sequence[tuple[str, Callable[[], object]]]


class MenuButton(QPushButton):
    """`choices()` gives each line's text and action. Without any, the list says `empty`."""

    def __init__(self, text: str, choices: Callable[[], Choices], empty: str, tip: str) -> None:
        super().__init__(text)
        self._choices, self._empty = choices, empty
        set_tip(self, tip)
        menu = QMenu(self)
        menu.setStyleSheet("QMenu { menu-scrollable: 1; }")
        menu.aboutToShow.connect(self._fill)
        self.setMenu(menu)

    def _fill(self) -> None:
        menu, empty = self.menu(), self._empty
        note_use(self)
        menu.clear()
        try:
            choices = self._choices()
        except (HistoLensError, OSError) as error:
            choices, empty = [], describe(error)
        for text, action in choices:
            line = menu.addAction(text.replace("&", "&&"))
            line.triggered.connect(lambda *_, action=action: action())
        if not choices:
            menu.addAction(empty.replace("&", "&&")).setEnabled(False)
