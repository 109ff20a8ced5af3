"""The origin of a cell's label. Its class is stored apart from that."""

from collections.abc import Iterable
from enum import IntEnum

import cv2
import numpy as np


class State(IntEnum):
    """The values are those of the stored file. `ROI` is any class that was set by hand."""

    UNMARKED = 0
    ROI = 1
    NOT_ROI = 2
    PROPOSED = 3
    IGNORED = 4
    ACCEPTED = 5
    ERASED = 6
    DISPUTED = 7
    """Readers disagree here. It occurs only in a consensus, and is never stored."""


BY_HAND = frozenset({State.ROI, State.NOT_ROI, State.IGNORED, State.ERASED})
SHOWN_AS_ROI = frozenset({State.ROI, State.PROPOSED, State.ACCEPTED})
TRUE_ROI = frozenset({State.ROI, State.ACCEPTED})
TAUGHT = TRUE_ROI | {State.NOT_ROI}
"""The states used in training outside finished areas. An erasure says nothing about the tissue."""
OPEN_TO_DETECTION = frozenset({State.UNMARKED, State.PROPOSED})


def is_in(states: np.ndarray, wanted: Iterable[State]) -> np.ndarray:
    """Whether each cell has one of the `wanted` states."""
    table = np.zeros(256, np.uint8)
    table[list(wanted)] = 1
    return looked_up(states, table).view(bool)


def looked_up(plane: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`table[plane]` for uint8 arrays, many times faster. Past its end the table is 0."""
    return cv2.LUT(plane, np.pad(table, (0, 256 - len(table)))) if plane.size else plane.copy()


def authority(states: np.ndarray) -> np.ndarray:
    """The rank of each cell in a merge: 2 for a hand edit, 1 if accepted, and otherwise 0."""
    return is_in(states, BY_HAND) * np.uint8(2) + (states == State.ACCEPTED)
