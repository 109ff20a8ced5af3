"""The bar that floats on the canvas."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QHBoxLayout, QLabel, QWidget

from histolens.plugin.controls.basic import set_available, set_tip
from histolens.plugin.controls.dialogs import ask_pixel_size
from histolens.plugin.controls.icons import BESIDE_TEXT, ICON_ONLY, IconButton
from histolens.plugin.desk.magnification import (
    OBJECTIVES,
    magnification,
    native_magnification,
    screen_pixels_per_pixel,
    set_magnification,
)
from histolens.plugin.session import Session

_ROOM_FOR_TEXT = 940
"""On a narrower canvas the tools show only their icons."""


class ViewBar(QFrame):
    """The magnification with its buttons, and then the tools that are added."""

    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session = session
        self._tools: list[IconButton] = []
        # Or a click between two buttons would paint on the image beneath.
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.readout = QLabel()
        self.readout.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.readout.setStyleSheet("font-weight: bold;")
        self.readout.setFixedWidth(self.fontMetrics().horizontalAdvance("8888%") + 12)
        self.fit = IconButton("", "Fit", self._fit, "Show the whole image.")
        self.objectives = {
            power: IconButton(
                "", f"{power}×", partial(self._zoom, power), f"As through a {power}× objective."
            )
            for power in OBJECTIVES
        }
        layout = QHBoxLayout(self)
        layout.setContentsMargins(3, 3, 3, 3)
        layout.setSpacing(3)
        layout.setSizeConstraint(QHBoxLayout.SizeConstraint.SetFixedSize)
        for part in (self.readout, self.fit, *self.objectives.values()):
            part.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            layout.addWidget(part)
        layout.addSpacing(8)

    def add_tool(self, tool: IconButton, *, first: bool = False) -> IconButton:
        """Put `tool` at either end, and return it."""
        tool.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._tools.append(tool)
        self.layout().insertWidget(0 if first else -1, tool)
        self.fit_to_canvas()
        return tool

    def fit_to_canvas(self) -> None:
        """Name the tools if there is room."""
        has_room = self.parentWidget().width() >= _ROOM_FOR_TEXT
        for tool in self._tools:
            tool.setToolButtonStyle(BESIDE_TEXT if has_room else ICON_ONLY)

    def show_image_state(self) -> None:
        """Follow a change of image."""
        for control in (self.fit, *self.objectives.values()):
            set_available(control, self._session.problem)
        native = native_magnification(self._session)
        set_tip(
            self.readout,
            f"The magnification on screen. The image itself has {_power(native)}."
            if native
            else "The zoom. For a magnification, the pixel size must be known.",
        )
        self.show_zoom()

    def show_zoom(self) -> None:
        """Follow the camera."""
        if self._session.slide is None:
            self.readout.clear()
        elif power := magnification(self._session):
            self.readout.setText(_power(power))
        else:
            self.readout.setText(f"{screen_pixels_per_pixel(self._session):.0%}")

    def _fit(self) -> None:
        if (slide := self._session.slide) is not None:
            self._session.go_to(slide.window(), fill=0.95)

    def _zoom(self, power: int) -> None:
        session, slide = self._session, self._session.slide
        if native_magnification(session) is None:
            size = ask_pixel_size(self.window(), None)
            if size and session.slide is slide:
                session.set_pixel_size(size)
        set_magnification(session, power)


def _power(value: float) -> str:
    return f"{value:.0f}×" if value >= 9.95 else f"{value:.2g}×"
