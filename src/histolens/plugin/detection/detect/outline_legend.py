"""What the three kinds of outline mean, and the controls that hide or fill them."""

from qtpy.QtCore import QRect, QSize, Qt
from qtpy.QtGui import QBrush, QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QLabel, QWidget

from histolens.plugin.controls.basic import set_tip, stack
from histolens.plugin.controls.icons import ICON_ONLY, IconButton
from histolens.plugin.controls.keys import bind_button
from histolens.plugin.desk.reading_desk import desk_of
from histolens.plugin.labels.editor import LabelsEditor
from histolens.plugin.session import Session

HIDE_KEY = "H"
_TISSUE = "#f0c8e0"
_KINDS = {
    "Proposed": "Dashed: the detector's proposal. It is not ground truth until you save it.",
    "Drawn": "Hatched: set by hand. Detection never changes it.",
    "Accepted": "Solid: a proposal that you saved as ground truth.",
}


class _Sample(QWidget):
    def __init__(self, kind: str, editor: LabelsEditor) -> None:
        super().__init__()
        self._kind, self._brush = kind, editor.brush
        self.setFixedSize(QSize(20, 16))
        editor.brush.changed.connect(self.update)

    def paintEvent(self, _: QPaintEvent) -> None:
        painter, colour = QPainter(self), QColor(self._brush.in_use.colour)
        box = QRect(1, 1, self.width() - 2, self.height() - 2)
        painter.fillRect(self.rect(), QColor(_TISSUE))
        if self._kind == "Drawn":
            painter.fillRect(box, QBrush(colour, Qt.BrushStyle.BDiagPattern))
        else:
            painter.setPen(QPen(QColor("white"), 3))
            painter.drawRect(box)
        pen = QPen(colour, 2)
        if self._kind == "Proposed":
            pen.setDashPattern([1.5, 2.5])
        painter.setPen(pen)
        painter.drawRect(box)


class OutlineLegend(QWidget):
    """It also puts the Outlines button on the canvas."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        editor = LabelsEditor.of(session)
        display = self._display = editor.canvas.display
        stack(self, across=True, spacing=1)
        for kind, meaning in _KINDS.items():
            for part in (_Sample(kind, editor), QLabel(kind)):
                set_tip(part, meaning)
                part.setStyleSheet("font-size: 11px;")
                self.layout().addWidget(part)
        self.layout().addStretch()
        self.fill = IconButton(
            "dots_grid",
            "Fill",
            lambda: display.set_filled(not display.is_filled),
            "Dot or hatch the inside of the outlines, or leave it bare.",
            style=ICON_ONLY,
            checkable=True,
        )
        self.hiding = IconButton(
            "eye_off",
            "Hide labels",
            display.toggle,
            "Look at the bare tissue. Any edit shows the labels again.",
            key=HIDE_KEY,
            style=ICON_ONLY,
            checkable=True,
        )
        self.layout().addWidget(self.fill)
        self.layout().addWidget(self.hiding)
        display.changed.connect(self._follow)
        self._follow()
        desk = desk_of(session)
        if desk is not None and desk.bar.findChild(_OutlinesButton) is None:
            bind_button(session.viewer, HIDE_KEY, desk.add_tool(_OutlinesButton(editor)))

    def _follow(self) -> None:
        self.fill.setChecked(self._display.is_filled)
        self.hiding.setChecked(self._display.is_hidden)


class _OutlinesButton(IconButton):
    def __init__(self, editor: LabelsEditor) -> None:
        self._display = editor.canvas.display
        tip = "Show the ROIs, or the bare tissue. Any edit shows them again."
        super().__init__("eye", "Outlines", self._display.toggle, tip, key=HIDE_KEY, checkable=True)
        self._display.changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        self.setChecked(self._display.is_shown)
