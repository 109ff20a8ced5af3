"""A toggle button for picking pixels in the image with the mouse."""

from collections.abc import Callable

from qtpy.QtCore import QSignalBlocker
from qtpy.QtGui import QHideEvent

from histolens.plugin.controls.icons import ABOVE_TEXT, BESIDE_TEXT, IconButton
from histolens.plugin.controls.keys import bind_button
from histolens.plugin.session import Session


class PickButton(IconButton):
    """Stays down while clicks on the image go to `on_pixel(row, column)`."""

    def __init__(
        self,
        session: Session,
        text: str,
        on_pixel: Callable[[int, int], None],
        tip: str,
        *,
        once: bool = True,
        glyph: str = "eyedropper",
        key: str = "",
    ) -> None:
        style = BESIDE_TEXT if once else ABOVE_TEXT
        super().__init__(glyph, text, None, tip, key=key, style=style, checkable=True)
        self._session, self._on_pixel, self._once = session, on_pixel, once
        if key:
            bind_button(session.viewer, key, self)
        self.toggled.connect(self._on_toggled)
        session.picking_changed.connect(self._follow_session)

    def hideEvent(self, event: QHideEvent) -> None:
        self.setChecked(False)
        super().hideEvent(event)

    def _on_toggled(self, down: bool) -> None:
        if down:
            self._session.start_picking(self, self._picked)
        elif self._session.picker is self:
            self._session.stop_picking()

    def _follow_session(self) -> None:
        with QSignalBlocker(self):
            self.setChecked(self._session.picker is self)

    def _picked(self, row: int, column: int) -> None:
        if self._once:
            self._session.stop_picking()
        self._on_pixel(row, column)
