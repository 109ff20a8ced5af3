"""One click between the original and the pictures made from it."""

from qtpy.QtWidgets import QHBoxLayout, QPushButton, QWidget

from histolens.plugin.controls.basic import tooltip
from histolens.plugin.session import Session

View = tuple[str, str, tuple[str, ...]]
"""A button's text, its tooltip, and the roles of the layers that it shows."""


class ViewSwitch(QWidget):
    """A row of buttons, of which the one for the layers on show is down."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._layers = session.layers
        self._views: list[View] = []
        self._buttons: list[QPushButton] = []
        self._layout = QHBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(2)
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
            self._layout.addWidget(control)
            self._buttons.append(control)
        self._mark_current()

    def _on_clicked(self) -> None:
        self._layers.show_only(*self.sender().property("roles"))

    def _mark_current(self) -> None:
        for control, (_, _, roles) in zip(self._buttons, self._views, strict=True):
            control.setChecked(roles == self._layers.view)
