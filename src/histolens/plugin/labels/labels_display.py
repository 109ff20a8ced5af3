"""How the labels look, and whether they are shown. Both are remembered."""

from qtpy.QtCore import QObject, Signal

from histolens.annotations.labels.paint_buffer import PaintBuffer
from histolens.plugin.display.viewport import canvas_of
from histolens.plugin.display.visuals import node_of
from histolens.plugin.labels.layer import ROLE, Labels
from histolens.plugin.labels.outline_filter import OutlineFilter
from histolens.plugin.preferences import recall, remember
from histolens.plugin.session import Session

_HIDDEN, _FILLED = "outlines hidden", "outlines filled"


class LabelsDisplay(QObject):
    """Follows napari's eye button too."""

    changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._layer: Labels | None = None
        self._filter: OutlineFilter | None = None
        self.is_hidden: bool = recall(_HIDDEN, False)
        """By the user's choice. Another widget in front hides the labels without changing it."""
        self.is_filled: bool = recall(_FILLED, True)
        session.layers.shown_changed.connect(self._announce)
        session.layers.shown_changed.connect(self._restyle)
        self._announce()

    @property
    def is_shown(self) -> bool:
        """Whether labels are on the image, or would be if there were any."""
        if self._layer is not None:
            return bool(self._layer.visible)
        return not (self.is_hidden or self._session.layers.is_set_aside(ROLE))

    def follow(self, layer: Labels | None) -> None:
        """Take charge of the layer that now shows the labels."""
        if self._layer is not None:
            self._layer.events.visible.disconnect(self._on_visible)
        self._layer = layer
        if layer is not None:
            self._session.layers.set_visible(ROLE, not self.is_hidden)
            layer.events.visible.connect(self._on_visible)
            node = node_of(canvas_of(self._session.viewer), layer)
            if self._filter is None or self._filter.node is not node:
                self._filter = None if node is None else OutlineFilter(node)
            self._restyle()
        self._announce()

    def show_origins(self, buffer: PaintBuffer) -> None:
        """Tell accepted areas from strokes, which have one value in the layer."""
        if self._filter is not None:
            self._filter.set_accepted(buffer.accepted)

    def toggle(self) -> None:
        """Hide the labels, or show them, whichever widget is in front."""
        if self._layer is not None:
            self._layer.visible = not self._layer.visible
        else:
            self._set_hidden(not self.is_hidden)

    def reveal(self) -> None:
        """Show the labels, because they are being changed."""
        if self.is_hidden:
            self._set_hidden(False)
            self._session.layers.set_visible(ROLE, True)

    def set_filled(self, is_filled: bool) -> None:
        """Dot the inside of the outlines, or leave it bare."""
        self.is_filled = is_filled
        remember(_FILLED, is_filled)
        self._restyle()
        self.changed.emit()

    def _restyle(self) -> None:
        if self._filter is not None and self._layer is not None:
            ratio = self._filter.node.canvas.pixel_scale if self._filter.node.canvas else 1
            # Among the dots of counted cells, ours would pass for cells.
            is_on_top = self._session.layers.results_on_show()[-1:] == [self._layer]
            self._filter.set_style(is_filled=self.is_filled and is_on_top, pixel_ratio=ratio)

    def _on_visible(self) -> None:
        assert self._layer is not None
        if self._layer.visible or not self._session.layers.is_set_aside(ROLE):
            self._set_hidden(not self._layer.visible)
        else:
            # A drag in the other widget must not paint unseen.
            self._layer.mode = "pan_zoom"
            self._announce()

    def _set_hidden(self, is_hidden: bool) -> None:
        self.is_hidden = is_hidden
        remember(_HIDDEN, is_hidden)
        self._announce()

    def _announce(self) -> None:
        self._session.marks.set_shown(self.is_shown)
        self.changed.emit()
