"""A napari labels layer whose tools and undo keys work on an annotation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import napari.layers
import numpy as np
from napari.utils.colormaps import DirectLabelColormap, label_colormap
from napari.utils.events import Event

from histolens.annotations.labels.paint_buffer import WET, wet_value
from histolens.annotations.labels.states import State

NAME = "ROI labels"
ANNOTATION_KEY = "histolens_annotation"
"""In the metadata: a function from the live layer's array to a copy of its whole annotation."""
DEFAULT_BRUSH_SIZE = 24

COLOURS = {
    State.ROI: "#008a2e",
    State.NOT_ROI: "#1a3cff",
    State.PROPOSED: "#4dff5ce0",
    State.IGNORED: "#606060",
}
"""They differ in lightness too, for colour-blind users. Yellow over pink would look like DAB."""
_MEANINGS = ("Unmarked", "ROI", "Not ROI", "Proposed ROI", "Ignored")


def load_what_labels_need() -> None:
    """Import in advance what napari needs for its first labels layer, to spare the window."""
    import_module("pandas")
    label_colormap()


# napari takes a layer's type from the name of its class.
class Labels(napari.layers.Labels):
    """Adds the events `stroke` (a tool has finished painting), `undo` and `redo`."""

    def __init__(self, data: np.ndarray, **placement: Any) -> None:
        colours = {None: COLOURS[State.ROI], 0: "transparent", WET + State.ERASED: "transparent"}
        colours |= {int(s) + wet: colour for s, colour in COLOURS.items() for wet in (0, WET)}
        super().__init__(
            data,
            name=NAME,
            colormap=DirectLabelColormap(color_dict=colours),
            features={"label": _MEANINGS},
            opacity=0.5,
            **placement,
        )
        self.is_wet = False
        """Whether a stroke is under way."""
        self.polygon_corners = 0
        """How many corners of an unfinished polygon have been clicked."""
        self._tools_at_work = 0
        self._stroke_is_over = False
        self.brush_size = DEFAULT_BRUSH_SIZE
        self.events.add(stroke=Event, undo=Event, redo=Event)
        self.events.paint.connect(self._on_recorded)

    def paint(self, coord: Any, new_label: int, refresh: bool = True) -> None:
        with self._tool():
            super().paint(coord, self._wet(new_label), refresh)

    def fill(self, coord: Any, new_label: int, refresh: bool = True) -> None:
        with self._tool():
            super().fill(coord, self._wet(new_label), refresh)

    def paint_polygon(self, points: Any, new_label: int) -> None:
        self.polygon_corners = 0
        with self._tool():
            super().paint_polygon(points, self._wet(new_label))

    def data_setitem(self, indices: Any, value: Any, refresh: bool = True) -> None:
        with self._tool():
            super().data_setitem(indices, value, refresh)

    def undo(self) -> None:
        self.events.undo()

    def redo(self) -> None:
        self.events.redo()

    def fit_brush_outline(self) -> None:
        """Resize the brush's outline, which napari does not do when the layer's scale changes."""
        self.brush_size = self.brush_size

    def _wet(self, label: int) -> int:
        # With "preserve labels", napari recognises the eraser by its value.
        if label == 0 and self.preserve_labels:
            return 0
        return wet_value(label)

    @contextmanager
    def _tool(self) -> Iterator[None]:
        """Delay `stroke` until the tool returns: outside a drag, napari reports paint too early."""
        self.is_wet = True
        self._tools_at_work += 1
        try:
            yield
        finally:
            self._tools_at_work -= 1
        if self._stroke_is_over:
            self._on_recorded()

    def _on_recorded(self) -> None:
        self._stroke_is_over = self._tools_at_work > 0
        if not self._stroke_is_over:
            self.is_wet = False
            self.events.stroke()


def press_callback(
    on_press: Callable[[int], None], on_release: Callable[[], None]
) -> Callable[[Any, Any], Iterator[None]]:
    """A napari drag callback that reports the button pressed, and then its release."""

    def callback(_: Any, event: Any) -> Iterator[None]:
        on_press(event.button)
        try:
            yield
            while event.type == "mouse_move":
                yield
        finally:
            on_release()

    return callback
