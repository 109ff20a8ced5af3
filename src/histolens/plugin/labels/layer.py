"""A napari labels layer whose tools and undo keys work on an annotation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import napari.layers
import numpy as np
from napari.utils.colormaps import DirectLabelColormap, label_colormap
from napari.utils.events import Event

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

_WET = 128
"""Added to a value while it is being painted. napari skips cells that already have the brush's
value, but erasing an unmarked cell is an edit, and so is painting an overview cell that only looks
uniform."""

VALUE_OF_STATE = np.arange(256, dtype=np.uint8)
VALUE_OF_STATE[[State.ACCEPTED, State.ERASED]] = State.ROI, State.UNMARKED

STATE_OF_PAINT = np.full(256, State.ROI, np.uint8)
"""What the user means by putting each value in the layer. Any label of their own is ROI."""
STATE_OF_PAINT[[0, _WET + State.ERASED]] = State.ERASED
STATE_OF_PAINT[[State.NOT_ROI, _WET + State.NOT_ROI]] = State.NOT_ROI
STATE_OF_PAINT[[State.IGNORED, _WET + State.IGNORED]] = State.IGNORED


def load_what_labels_need() -> None:
    """napari imports these for its first labels layer, which would freeze the window."""
    import_module("pandas")
    label_colormap()


# napari takes a layer's type from the name of its class.
class Labels(napari.layers.Labels):
    """Adds the events `stroke` (a tool has finished painting), `undo` and `redo`."""

    def __init__(self, data: np.ndarray, **placement: Any) -> None:
        colours = {None: COLOURS[State.ROI], 0: "transparent", _WET + State.ERASED: "transparent"}
        colours |= {int(s) + wet: colour for s, colour in COLOURS.items() for wet in (0, _WET)}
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
        """napari sizes the outline when the brush size is set, but not when the scale changes."""
        self.brush_size = self.brush_size

    def _wet(self, label: int) -> int:
        # With "preserve labels", napari recognises the eraser by its value.
        if label == 0 and self.preserve_labels:
            return 0
        return _WET + int(STATE_OF_PAINT[label if 0 <= label < _WET else State.ROI])

    @contextmanager
    def _tool(self) -> Iterator[None]:
        """Outside a drag, napari announces a stroke before it has painted it."""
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
