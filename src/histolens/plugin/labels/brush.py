"""What the brush paints. Only a choice that names a class, or Not ROI, can change it."""

from collections.abc import Callable
from functools import partial

from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from histolens.annotations import ClassList, LabelClass, State
from histolens.annotations.labels.layer_values import class_number, drawn_value

CLASS_KEYS = "123456789"
NOT_ROI_KEY = "0"
_STEP_KEYS = {"-": -1, "=": 1}


class Brush(QObject):
    """The class in use, and whether the brush paints that or Not ROI."""

    changed = Signal()
    taken_up = Signal()
    """The user has chosen what to paint, so a tool that paints should be in hand."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.classes = ClassList()
        self.paints_not_roi = False
        self._class_id = self.classes[0].id
        self._keyed: list[Layer] = []

    @property
    def in_use(self) -> LabelClass:
        """The class that the brush, region clicks and a one-class detector give."""
        is_listed = self._class_id in self.classes.all_ids
        return (self.classes.current(self._class_id) if is_listed else None) or self.classes[0]

    @property
    def value(self) -> int:
        """What it leaves in the labels layer."""
        number = self.classes.ids.index(self.in_use.id) + 1
        return int(State.NOT_ROI) if self.paints_not_roi else drawn_value(number)

    def choose(self, class_id: int | None) -> None:
        """Paint this class from now on, or Not ROI for None."""
        self.paints_not_roi = class_id is None
        self._class_id = class_id or self._class_id
        self.changed.emit()

    def pick(self, value: int) -> None:
        """Paint what a value of the layer shows, if that is a class or Not ROI."""
        if number := class_number(value):
            self.choose(self.classes[number - 1].id)
        elif value == State.NOT_ROI:
            self.choose(None)

    def set_classes(self, classes: ClassList) -> None:
        """Follow the classes of the current image."""
        if classes != self.classes:
            self.classes = classes
            self.changed.emit()

    def bind_keys(self, *layers: Layer | None) -> None:
        """Have keys choose a class while one of these layers is selected.

        With one class there is nothing to choose, and napari's own keys for its tools stay.
        """
        choices = self.classes.ids
        actions: dict[str, Callable[[], None]] = dict.fromkeys(CLASS_KEYS, self._keep)
        actions |= {k: partial(self._on_key, i) for k, i in zip(CLASS_KEYS, choices, strict=False)}
        actions[NOT_ROI_KEY] = partial(self._on_key, None)
        actions |= {key: partial(self._step, step) for key, step in _STEP_KEYS.items()}
        for layer in self._keyed:
            for key in actions:
                layer.bind_key(key, None, overwrite=True)
        self._keyed = [layer for layer in layers if layer is not None and len(self.classes) > 1]
        for layer in self._keyed:
            for key, action in actions.items():
                layer.bind_key(key, lambda _, action=action: action(), overwrite=True)

    def _keep(self) -> None:
        """A number without a class must not fall through to one of napari's tools."""

    def _step(self, step: int) -> None:
        ids = self.classes.ids
        self._on_key(ids[(ids.index(self.in_use.id) + step) % len(ids)])

    def _on_key(self, class_id: int | None) -> None:
        self.choose(class_id)
        self.taken_up.emit()
