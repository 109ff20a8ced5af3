"""Buttons with icons that follow the theme."""

from collections.abc import Callable
from functools import cache
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QPainter, QPaintEvent, QPalette
from qtpy.QtWidgets import QSizePolicy, QToolButton
from superqt import fonticon

from histolens.plugin.controls.basic import ACCENT, note_use, set_tip

ICON_ONLY = Qt.ToolButtonStyle.ToolButtonIconOnly
BESIDE_TEXT = Qt.ToolButtonStyle.ToolButtonTextBesideIcon
ABOVE_TEXT = Qt.ToolButtonStyle.ToolButtonTextUnderIcon
"""For a row of tools. Such a button shows its key in a corner."""

_STYLE = f"""
IconButton {{ background: rgba(128, 136, 150, 60); border: none; border-radius: 3px;
              padding: 2px 3px; }}
IconButton:hover {{ background: rgba(128, 136, 150, 110); }}
IconButton:checked {{ background: {ACCENT}; color: white; }}
IconButton:disabled {{ background: rgba(128, 136, 150, 20); color: gray; }}
IconButton::menu-indicator {{ image: none; }}
"""


@cache
def _font() -> Any:
    from fonticon_mdi7 import MDI7

    # superqt would otherwise search every installed package for it.
    fonticon.addFont(MDI7.__font_file__, "mdi7")
    return MDI7


class IconButton(QToolButton):
    """`glyph` is the name of a Material Design icon. The tooltip names the `key`."""

    def __init__(
        self,
        glyph: str,
        name: str,
        action: Callable[[], Any] | None,
        tip: str,
        *,
        key: str = "",
        style: Qt.ToolButtonStyle = BESIDE_TEXT,
        checkable: bool = False,
    ) -> None:
        super().__init__()
        self._glyph = glyph
        self._colour: str | None = None
        is_large = style == ABOVE_TEXT
        self.setText(name)
        self.setAccessibleName(name)
        self.setToolButtonStyle(style if glyph else Qt.ToolButtonStyle.ToolButtonTextOnly)
        self.setIconSize(QSize(20, 20) if is_large else QSize(18, 18))
        self.setCheckable(checkable)
        self.setStyleSheet(_STYLE + "IconButton { font-size: 11px; padding: 2px 0; }" * is_large)
        self._badge = key if is_large and len(key) == 1 else ""
        if is_large:
            self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.pressed.connect(self._note_use)
        self.setMinimumHeight(26)
        set_tip(self, f"{tip} Key: {key}" if key else tip)
        if action is not None:
            self.clicked.connect(lambda *_: action())

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.Show) and self.parentWidget():
            self._recolour()
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._badge:
            painter = QPainter(self)
            painter.setOpacity(0.7)
            if self.isChecked():
                painter.setPen(Qt.GlobalColor.white)
            corner = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignRight
            painter.drawText(self.rect().adjusted(0, 1, -3, 0), corner, self._badge)

    def _note_use(self) -> None:
        note_use(self)

    def _recolour(self) -> None:
        colour = self.palette().color(QPalette.ColorGroup.Active, QPalette.ColorRole.WindowText)
        if self._glyph and colour.name() != self._colour:
            self._colour = colour.name()
            states = {"on": {"color": "white"}, "disabled": {"color": "gray"}}
            glyph = getattr(_font(), self._glyph)
            self.setIcon(fonticon.icon(glyph, 1.0, self._colour, states=states))
