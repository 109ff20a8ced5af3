"""Small controls that all the widgets use."""

import weakref
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QLocale, QSize, Qt, QUrl
from qtpy.QtGui import QDesktopServices, QImage, QPixmap, QValidator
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

ACCENT = "#0b6bcb"
_MAIN_STYLE = f"""
QPushButton {{ font-weight: bold; }}
QPushButton:enabled {{ background-color: {ACCENT}; color: white; }}
QPushButton:hover {{ background-color: #0959a8; }}
"""
_LARGE_STYLE = "QPushButton { padding: 7px; }"


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and in which markup stays text."""
    return f"<p>{escape(text)}</p>" if text else ""


def set_tip(control: QWidget, tip: str) -> None:
    """Give `control` the tooltip that `set_available` restores."""
    control.setProperty("tip", tip)
    control.setToolTip(tooltip(tip))


def note_use(control: QWidget) -> None:
    """Tell the panels around `control` that it was used last, so that messages go beside it."""
    panel = control.parentWidget()
    while panel is not None:
        if hasattr(panel, "last_used"):
            panel.last_used = weakref.ref(control)
        panel = panel.parentWidget()


def heading(title: str, *beside: QWidget) -> QWidget:
    """The title of a group of controls, with a rule after it."""
    label, rule = QLabel(title), QWidget()
    label.setStyleSheet("font-weight: bold;")
    rule.setFixedHeight(1)
    rule.setStyleSheet("background: rgba(128, 136, 150, 120);")
    line = row(label, rule, *beside)
    line.layout().setStretch(1, 1)
    line.layout().setContentsMargins(0, 4, 0, 0)
    return line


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
    control.pressed.connect(lambda: note_use(control))
    control.clicked.connect(lambda *_: action())
    if main:
        set_main(control, True)
    return control


def set_main(control: QPushButton, is_main: bool, *, is_small: bool = False) -> None:
    """Make a button stand out as the next step, or no longer."""
    style = _MAIN_STYLE * is_main + _LARGE_STYLE * (not is_small)
    if control.styleSheet() != style:
        control.setStyleSheet(style)
    control.setProperty("is_main", is_main)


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
    # Quiet, so that it does not compete with the next step.
    section.toggleButton().setStyleSheet(
        "QPushButton { text-align: left; border: none; background: transparent; }"
        "QPushButton:hover { background: rgba(128, 136, 150, 60); }"
    )
    section.layout().setSpacing(0)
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


def open_outside(path: Path | None, warn: Callable[[str], None]) -> None:
    """Show a file or folder in the program that the computer has for it."""
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
        warn(f"No program opened it. It is at {path}")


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
