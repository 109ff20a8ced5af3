"""The values in the labels layer, each of which stands for a class and its origin."""

import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import MAX_CLASSES
from histolens.annotations.labels.states import State, looked_up
from histolens.slides.geometry import Window

ERASER = 0
DISPUTED = 126
WET = 128
"""Added to a value while it is being painted. napari skips cells that already have the brush's
value, but erasing an unmarked cell is an edit, and so is painting an overview cell that only looks
uniform."""
_MEANINGLESS = 255


def drawn_value(number: int) -> int:
    """The value of the class with this number, from 1, where it is drawn or accepted."""
    return int(State.ROI) if number == 1 else 2 * number + 1


def proposed_value(number: int) -> int:
    """The value of the class with this number where it is proposed."""
    return int(State.PROPOSED) if number == 1 else 2 * number + 2


def wet_value(value: int) -> int:
    """What a brush with this value leaves in the array until it is committed."""
    return WET + value if 0 <= value < WET else _MEANINGLESS


_NUMBERS = range(1, MAX_CLASSES + 1)
_DRAWN, _PROPOSED = (
    np.array([0, *map(value, _NUMBERS)], np.uint8) for value in (drawn_value, proposed_value)
)
_NUMBER_OF_VALUE = np.zeros(WET, np.uint8)
_NUMBER_OF_VALUE[_DRAWN[1:]] = _NUMBER_OF_VALUE[_PROPOSED[1:]] = _NUMBERS
_WITHOUT_CLASS = np.zeros(len(State), np.uint8)
_WITHOUT_CLASS[[State.ROI, State.NOT_ROI]] = State.NOT_ROI
_WITHOUT_CLASS[[State.IGNORED, State.DISPUTED]] = State.IGNORED, DISPUTED


def class_numbers(values: np.ndarray) -> np.ndarray:
    """The number of the class that each uint8 value shows, or 0."""
    return looked_up(values, _NUMBER_OF_VALUE)


def class_number(value: int) -> int:
    """The same for one value."""
    return int(_NUMBER_OF_VALUE[value]) if 0 <= value < WET else 0


def shown_values(annotation: Annotation, window: Window) -> np.ndarray:
    """The layer's array for a window."""
    states, labels = annotation.snapshot.states(window), annotation.labels(window)
    values = looked_up(states, _WITHOUT_CLASS) * (labels == 0)
    proposed = states == State.PROPOSED
    return values + looked_up(labels * proposed, _PROPOSED) + looked_up(labels * ~proposed, _DRAWN)


def meaning_of_paint(value: int, class_ids: tuple[int, ...]) -> tuple[State, int | None] | None:
    """The state and class id that painting a dry `value` asks for. None if it stands for none."""
    if value == ERASER:
        return State.ERASED, None
    if value in (State.NOT_ROI, State.IGNORED):
        return State(value), None
    number = class_number(value)
    return (State.ROI, class_ids[number - 1]) if 0 < number <= len(class_ids) else None
