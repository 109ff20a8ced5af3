"""Small controls that all the widgets use."""

from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np
from qtpy.QtCore import QLocale, QSignalBlocker, QSize, Qt, Signal
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QSlider,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from histolens.common.parameter import Parameter
from histolens.plugin.preferences import recall, remember

_SLIDER_STEPS = 1000


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and in which markup stays text."""
    return f"<p>{escape(text)}</p>" if text else ""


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
    control.setToolTip(tooltip(tip))
    control.setProperty("tip", tip)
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


def combo_box() -> QComboBox:
    """A drop-down list that long entries cannot widen."""
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def row(*widgets: QWidget) -> QWidget:
    """Widgets side by side."""
    return _box(QHBoxLayout, widgets)


def column(*widgets: QWidget) -> QWidget:
    """Widgets one above the other."""
    return _box(QVBoxLayout, widgets)


def _box(layout_type: type, widgets: tuple[QWidget, ...]) -> QWidget:
    box = QWidget()
    layout = layout_type(box)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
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


class NumberBox(QDoubleSpinBox):
    """Takes a decimal comma or point. Qt would drop one of them, and read 0,62 as 62."""

    def __init__(self, **properties: Any) -> None:
        super().__init__(**properties)
        self.setLocale(QLocale.c())

    def validate(self, text: str, position: int) -> Any:
        return super().validate(text.replace(",", "."), position)


class ParameterSlider(QWidget):
    """A slider with the symbol, plain name, value and tooltip of a declared parameter."""

    moved = Signal(float)
    """Emitted while the user moves it, and not by `set_value`."""

    def __init__(self, parameter: Parameter, title: str | None = None) -> None:
        super().__init__()
        self.parameter = parameter
        self._value = parameter.low
        self._reading = QLabel()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, _SLIDER_STEPS)
        self.slider.setSingleStep(_SLIDER_STEPS // 100)
        self.slider.setPageStep(_SLIDER_STEPS // 10)
        self.slider.valueChanged.connect(self._on_moved)
        self.setToolTip(tooltip(parameter.help))
        self.setProperty("tip", parameter.help)
        self._title = text_label()
        self.set_title(title or f"{parameter.symbol}  {parameter.label}".strip())
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.setColumnStretch(0, 1)
        layout.addWidget(self._title, 0, 0)
        layout.addWidget(self._reading, 0, 1)
        layout.addWidget(self.slider, 1, 0, 1, 2)

    def set_title(self, title: str) -> None:
        self._title.setText(title)
        self.slider.setAccessibleName(title)

    def value(self) -> float:
        return self._value

    def set_value(self, value: float, note: str = "") -> None:
        """Show `value`, with a note such as "auto". A slider in the user's hand is left alone."""
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(self.parameter.position_of(value) * _SLIDER_STEPS))
            self._show(value, note)

    def _show(self, value: float, note: str = "") -> None:
        self._value = value
        number = np.format_float_positional(value, 3, fractional=False, trim="-")
        self._reading.setText(" ".join(filter(None, (number, self.parameter.unit, note))))

    def _on_moved(self, step: int) -> None:
        self._show(self.parameter.value_at(step / _SLIDER_STEPS))
        self.moved.emit(self._value)
