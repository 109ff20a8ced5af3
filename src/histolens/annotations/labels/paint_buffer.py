"""The array in the labels layer: one window of an annotation, and what has been painted on it."""

import math

import cv2
import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.history import Gesture
from histolens.annotations.labels.layer_values import WET, meaning_of_paint, shown_values
from histolens.annotations.labels.states import State
from histolens.common.errors import HistoLensError
from histolens.slides import Window

MEANINGLESS = "That label is no class, so it was not painted. Add classes under “Classes”."

_WHOLE_CELLS = 3072 * 3072
"""A slide whose grid is no larger is shown whole, as a field is."""
_VIEW_CELLS = 1400
"""At most this many cells span the view, which is about one for each pixel of a screen."""


def window_for_view(grid: Window, view: Window, current: Window | None) -> Window:
    """The part of a slide's `grid` to edit while `view` is on screen, as fine as is useful."""
    if grid.size <= _WHOLE_CELLS:
        return grid
    view = view if view.size else grid
    cells = max(view.at(grid.downsample).shape)
    downsample = grid.downsample * 2 ** max(math.ceil(math.log2(cells / _VIEW_CELLS)), 0)
    seen = view.at(downsample).clipped(grid)
    if current is not None and current.downsample == downsample and seen.clipped(current) == seen:
        return current
    return seen.padded(max(seen.shape) // 4).clipped(grid)


class PaintBuffer:
    """`data` is the layer's array. Where it differs from what was drawn, the user has painted."""

    def __init__(self, annotation: Annotation, window: Window) -> None:
        self.annotation, self.window = annotation, window
        now = annotation.copy()
        self._snapshot, self._drawn = now.snapshot, shown_values(now, window)
        self.classes = now.classes
        """Those that the values in `data` stand for."""
        self._held_back: list[Window] = []
        self._stroke: Gesture | None = None
        """The stroke under way, once a part of it has changed the annotation."""
        self.data = self._drawn.copy()
        self.accepted: np.ndarray | None = None
        """Which cells were accepted rather than drawn. None until there are any."""
        self._note_accepted(window)

    def painted_part(self) -> Window | None:
        """The smallest window around all new paint."""
        rows = [
            top + int(row)
            for top in range(0, len(self.data), 256)
            if cv2.norm(
                new := self.data[top : top + 256], old := self._drawn[top : top + 256], cv2.NORM_INF
            )
            for row in np.flatnonzero((new != old).any(axis=1))[[0, -1]]
        ]
        if not rows:
            return None
        band = slice(rows[0], rows[-1] + 1)
        columns = np.flatnonzero((self.data[band] != self._drawn[band]).any(axis=0)).tolist()
        top, left = self.window.top, self.window.left
        return Window(
            top + band.start,
            left + columns[0],
            top + band.stop,
            left + columns[-1] + 1,
            self.window.downsample,
        )

    def commit(self, *, is_final: bool = True) -> bool:
        """Make new paint a hand edit, and return whether this stroke has changed anything.

        All commits up to the next final one are one stroke, and one undo step.
        """
        stroke = self._stroke or Gesture()
        has_changed, self._stroke = self._stroke is not None, None
        if (part := self.painted_part()) is not None:
            cells = part.slices_in(self.window)
            painted = self.data[cells] != self._drawn[cells]
            values = self.data[cells] % WET
            self.data[cells] = self._drawn[cells]
            self._held_back.append(part)
            meant = {
                value: meaning_of_paint(value, self.classes.ids)
                for value in np.flatnonzero(np.bincount(values[painted])).tolist()
            }
            if None in meant.values():
                raise HistoLensError(MEANINGLESS)
            for value, (state, class_id) in ((v, m) for v, m in meant.items() if m):
                mask = painted & (values == value)
                has_changed |= self.annotation.mark(part, mask, state, class_id, gesture=stroke)
        if has_changed and not is_final:
            self._stroke = stroke
        return has_changed

    def redraw(self) -> bool:
        """Show the annotation's changes, except under a stroke that is still being painted."""
        now = self.annotation.copy()
        snapshot, before = now.snapshot, self._snapshot
        # Paint that is under way keeps the meaning that it was begun with.
        has_new_classes = now.classes != self.classes
        if has_new_classes and self.painted_part() is not None:
            return False
        self.classes = now.classes
        stale = [
            snapshot.window_of(key) for key in snapshot.differing_keys(before)
        ] + self._held_back
        self._snapshot, self._held_back = snapshot, []
        stale = [self.window] if has_new_classes or snapshot.grid != before.grid else stale
        parts = [part for window in stale if (part := self.window.clipped(window)).size]
        if not parts:
            return False
        part = Window(
            min(part.top for part in parts),
            min(part.left for part in parts),
            max(part.bottom for part in parts),
            max(part.right for part in parts),
            self.window.downsample,
        )
        cells = part.slices_in(self.window)
        values = shown_values(now, part)
        self._note_accepted(part)
        dry = self.data[cells] == self._drawn[cells]
        if dry.all():
            self.data[cells] = self._drawn[cells] = values
        else:
            for array in self.data, self._drawn:
                np.copyto(array[cells], values, where=dry)
            self._held_back.append(part)
        return True

    def _note_accepted(self, part: Window) -> None:
        accepted = self._snapshot.states(part) == State.ACCEPTED
        if self.accepted is None and accepted.any():
            self.accepted = np.zeros(self.window.shape, bool)
        if self.accepted is not None:
            self.accepted[part.slices_in(self.window)] = accepted

    def take(self, replacement: np.ndarray) -> None:
        """Treat an array that someone put in the layer as paint.

        With one class, any value of their own is that class. With more, it is refused.
        """
        replacement, ids = np.asarray(replacement), self.classes.ids
        ours = np.isin(replacement, [value for value in range(WET) if meaning_of_paint(value, ids)])
        if len(ids) > 1 and not ours.all():
            raise HistoLensError(MEANINGLESS)
        self.data[:] = np.where(ours, replacement, State.ROI)
