"""Buttons that switch between the original image and the layers derived from it."""

from qtpy.QtWidgets import QPushButton, QWidget

from histolens.plugin.controls.basic import stack, tooltip
from histolens.plugin.session import Session

View = tuple[str, str, tuple[str, ...]]
"""A button's text, its tooltip, and the roles of the layers that it shows."""


class ViewSwitch(QWidget):
    """A row of buttons. The one whose layers are visible is checked."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._layers = session.layers
        self._views: list[View] = []
        self._buttons: list[QPushButton] = []
        stack(self, across=True, spacing=2)
        session.layers.view_changed.connect(self._mark_current)

    def offer(self, views: list[View]) -> None:
        """Replace the buttons."""
        if views == self._views:
            return
        for old in self._buttons:
            old.setEnabled(False)
            old.hide()
            old.deleteLater()
        self._views, self._buttons = views, []
        for text, tip, roles in views:
            control = QPushButton(text.replace("&", "&&"))
            control.setCheckable(True)
            control.setProperty("roles", list(roles))
            control.setToolTip(tooltip(tip))
            control.clicked.connect(self._on_clicked)
            self.layout().addWidget(control)
            self._buttons.append(control)
        self._mark_current()

    def _on_clicked(self) -> None:
        self._layers.show_only(*self.sender().property("roles"))

    def _mark_current(self) -> None:
        for control, (_, _, roles) in zip(self._buttons, self._views, strict=True):
            control.setChecked(roles == self._layers.view)
