"""Small controls that all the widgets use."""

from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np
from qtpy.QtCore import QLocale, QSize, Qt
from qtpy.QtGui import QImage, QPixmap, QValidator
from qtpy.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from histolens.plugin.preferences import recall, remember


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and in which markup stays text."""
    return f"<p>{escape(text)}</p>" if text else ""


def set_tip(control: QWidget, tip: str) -> None:
    """Give `control` the tooltip that `set_available` restores."""
    control.setProperty("tip", tip)
    control.setToolTip(tooltip(tip))


def text_label(text: str = "") -> QLabel:
    """A wrapping label that shows any text as it is, and never widens its panel."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(40)
    return label


def button(
    text: str, action: Callable[[], Any], tip: str = "", *, main: bool = False
) -> QPushButton:
    """A push button. The `main` one of a widget stands out."""
    control = QPushButton(text)
    set_tip(control, tip)
    control.clicked.connect(lambda *_: action())
    if main:
        control.setStyleSheet(
            "QPushButton { font-weight: bold; padding: 7px; }"
            "QPushButton:enabled { background-color: #0b6bcb; color: white; }"
            "QPushButton:hover { background-color: #0959a8; }"
        )
    return control


def set_available(control: QWidget, reason: str) -> None:
    """Disable `control` and explain why in its tooltip, or enable it if there is no reason."""
    control.setEnabled(not reason)
    control.setToolTip(tooltip(reason or control.property("tip") or ""))


def combo_box(box: QComboBox | None = None) -> QComboBox:
    """A new drop-down list, or `box`, set up so that long entries cannot widen it."""
    box = QComboBox() if box is None else box
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def row(*widgets: QWidget) -> QWidget:
    """Widgets side by side."""
    return stack(QWidget(), *widgets, across=True)


def column(*widgets: QWidget) -> QWidget:
    """Widgets one above the other."""
    return stack(QWidget(), *widgets)


def stack(box: QWidget, *widgets: QWidget, across: bool = False, spacing: int = 4) -> QWidget:
    """Lay out `widgets` in `box` without margins, downwards or `across`. Returns `box`."""
    layout = QHBoxLayout(box) if across else QVBoxLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for widget in widgets:
        layout.addWidget(widget)
    return box


def fold(title: str, *widgets: QWidget, expanded: bool = False) -> QCollapsible:
    """A section that opens on a click, and is remembered as the user left it."""
    # superqt draws its arrows in black, whatever the theme.
    section = QCollapsible("", expandedIcon=" ", collapsedIcon=" ")
    section.toggleButton().setIconSize(QSize(0, 0))
    section.setDuration(0)
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.content().layout().setContentsMargins(2, 2, 0, 2)
    section.toggleButton().setAccessibleName(title)
    for widget in widgets:
        section.addWidget(widget)
    key = f"open: {title}"

    def show_state(is_open: bool) -> None:
        section.setText(f"{'▾' if is_open else '▸'}  {title.replace('&', '&&')}")
        # superqt fixes the height at the moment of opening, but the content grows and shrinks.
        if is_open:
            section.content().setMaximumHeight(100_000)

    if recall(key, expanded):
        section.expand(animate=False)
    show_state(section.isExpanded())
    section.toggled.connect(show_state)
    section.toggled.connect(lambda is_open: remember(key, is_open))
    return section


def pixmap(rgb: np.ndarray) -> QPixmap:
    """A uint8 RGB array as a picture."""
    rows, columns = rgb.shape[:2]
    image = QImage(rgb.tobytes(), columns, rows, 3 * columns, QImage.Format.Format_RGB888)
    return QPixmap.fromImage(image.copy())


class _CommaAsPoint(QValidator):
    def validate(self, text: str, position: int) -> Any:
        return self.parent().validate(text.replace(",", "."), position)


def accept_comma(box: QDoubleSpinBox) -> QDoubleSpinBox:
    """Make `box` take a decimal comma or point. Qt would drop one, and read 0,62 as 62."""
    box.setLocale(QLocale.c())
    box.findChild(QLineEdit).setValidator(_CommaAsPoint(box))
    return box
