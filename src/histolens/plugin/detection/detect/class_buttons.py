"""A brush button for each class."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap, QResizeEvent
from qtpy.QtWidgets import QGridLayout, QPushButton, QSizePolicy, QWidget

from histolens.annotations import ClassList
from histolens.plugin.controls.basic import ACCENT, button
from histolens.plugin.labels.brush import CLASS_KEYS

_IN_HAND = f"QPushButton:checked {{ border: 2px solid {ACCENT}; font-weight: bold; }}"
_COLUMNS = 2
_ICON_AND_MARGINS = 44


def tool_button(text: str, action: Callable[[], object], tip: str) -> QPushButton:
    """A button that shows whether its tool is in hand."""
    control = button(text, action, tip)
    control.setCheckable(True)
    control.setStyleSheet(_IN_HAND)
    return control


def swatch(colour: str) -> QIcon:
    """A small square of a colour."""
    square = QPixmap(12, 12)
    square.fill(QColor(colour))
    return QIcon(square)


class ClassButtons(QWidget):
    """Two in a row, each with its key. Long names never widen the panel."""

    def __init__(self, on_click: Callable[[int], object]) -> None:
        super().__init__()
        self._on_click = on_click
        self._classes: ClassList | None = None
        self._texts: dict[QPushButton, str] = {}
        self.buttons: dict[int, QPushButton] = {}
        """By the id of their class."""
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)

    def show_classes(self, classes: ClassList) -> None:
        """Make the buttons match `classes`."""
        if classes == self._classes:
            return
        for old in self.buttons.values():
            old.setParent(None)
            old.deleteLater()
        self._classes, self.buttons, self._texts = classes, {}, {}
        for at, each in enumerate(classes):
            key = CLASS_KEYS[at : at + 1] if len(classes) > 1 else ""
            tip = (
                f"Paint {each.name}{key and f' (key {key})'}. Detection never changes your strokes."
            )
            control = tool_button("", partial(self._on_click, each.id), tip)
            control.setIcon(swatch(each.colour))
            control.setAccessibleName(f"{each.name} brush")
            control.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self.layout().addWidget(control, *divmod(at, _COLUMNS))
            self.buttons[each.id], self._texts[control] = control, f"{key}  {each.name}".strip()
        self._fit_texts()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_texts()

    def _fit_texts(self) -> None:
        width = max(self.width() // min(len(self._texts) or 1, _COLUMNS) - _ICON_AND_MARGINS, 40)
        for control, text in self._texts.items():
            fitted = control.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, width)
            control.setText(fitted.replace("&", "&&"))
