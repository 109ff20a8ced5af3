"""A napari labels layer whose tools and undo keys work on an annotation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import napari.layers
import numpy as np
from napari.utils.colormaps import DirectLabelColormap
from napari.utils.events import Event

from histolens.annotations.labels.classes import NOT_ROI, ClassList
from histolens.annotations.labels.layer_values import (
    DISPUTED,
    ERASER,
    WET,
    drawn_value,
    proposed_value,
    wet_value,
)
from histolens.annotations.labels.states import State

ROLE, NAME = "labels", "ROI labels"
ANNOTATION_KEY = "histolens_annotation"
"""In the metadata: a function from the live layer's array to a copy of its whole annotation."""
CLASSES_KEY = "histolens_classes"
"""In the metadata: the `ClassList` that the values stand for, which a duplicate keeps."""
DEFAULT_BRUSH_SIZE = 24

NOT_ROI_COLOUR = "#1a3cff"
_IGNORED_COLOUR = "#606060"
_ALPHA = "50"
"""Only where `OutlineFilter` does not draw the labels, as in a duplicate of the layer."""


def _style(classes: ClassList) -> tuple[DirectLabelColormap, dict[str, list[str]]]:
    """The colour of each value, and the name that napari shows for it under the pointer."""
    shown = {
        ERASER: ("Unmarked", "transparent"),
        int(State.NOT_ROI): (NOT_ROI, NOT_ROI_COLOUR),
        int(State.IGNORED): ("Ignored", _IGNORED_COLOUR),
        DISPUTED: ("Disputed", "#ffe600"),
    }
    for number, each in enumerate(classes, 1):
        shown[drawn_value(number)] = each.name, each.colour
        shown[proposed_value(number)] = f"Proposed {each.name}", each.colour
    colours: dict[int | None, str] = {None: "transparent"}
    names = [shown[value][0] if value in shown else "" for value in range(WET)]
    for value, (_, colour) in shown.items():
        colours[value] = colours[value + WET] = colour + _ALPHA * (value != ERASER)
    return DirectLabelColormap(color_dict=colours), {"label": names}


# napari takes a layer's type from the name of its class.
class Labels(napari.layers.Labels):
    """Its colours and its selected label follow the classes, whatever napari's controls ask.

    It adds the events `stroke` (a tool has finished painting), `undo`, `redo` and `label_asked`.
    """

    def __init__(self, data: np.ndarray, **placement: Any) -> None:
        colormap, features = _style(ClassList())
        super().__init__(
            data, name=NAME, colormap=colormap, features=features, opacity=1, **placement
        )
        self.metadata[CLASSES_KEY] = ClassList()
        self._brush = self.selected_label
        self.is_wet = False
        """Whether a stroke is under way."""
        self.polygon_corners = 0
        """How many corners of an unfinished polygon have been clicked."""
        self._tools_at_work = 0
        self._stroke_is_over = False
        self.brush_size = DEFAULT_BRUSH_SIZE
        self.events.add(stroke=Event, undo=Event, redo=Event, label_asked=Event)
        self.events.paint.connect(self._on_recorded)

    @property
    def selected_label(self) -> int:
        return int(super().selected_label)

    @selected_label.setter
    def selected_label(self, value: int) -> None:
        if value != self.selected_label:
            self.events.label_asked(value=int(value))
            # So that napari's label box goes back, if the request was refused.
            self.events.selected_label()

    @property
    def colormap(self) -> Any:
        return super().colormap

    @colormap.setter
    def colormap(self, _: Any) -> None:
        self.events.colormap()

    def set_brush(self, value: int) -> None:
        """Paint this value from now on."""
        self._brush = value
        self._select(value)

    def swap_selected_and_background_labels(self) -> None:
        self._select(ERASER if self.selected_label else self._brush)

    def show_classes(self, classes: ClassList) -> None:
        """Give the values the colours and names of these classes."""
        if classes != self.metadata.get(CLASSES_KEY):
            self.metadata[CLASSES_KEY] = classes
            colormap, self.features = _style(classes)
            colormap.selection, colormap.use_selection = (
                self.selected_label,
                self.show_selected_label,
            )
            napari.layers.Labels.colormap.fset(self, colormap)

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

    def get_status(self, position: Any = None, **options: Any) -> dict[str, str]:
        """napari's status line, with the name of what is under the pointer and no number."""
        status = super().get_status(position, **options)
        value = None if position is None else self.get_value(position, world=options.get("world"))
        # napari writes “[empty]” for no text.
        name = (value and self.features["label"][int(value) % WET]) or " "
        return status | {"value": name, "coordinates": f" {name}", "coords": ""}

    def fit_brush_outline(self) -> None:
        """Resize the brush's outline, which napari does not do when the layer's scale changes."""
        self.brush_size = self.brush_size

    def _select(self, value: int) -> None:
        napari.layers.Labels.selected_label.fset(self, value)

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
