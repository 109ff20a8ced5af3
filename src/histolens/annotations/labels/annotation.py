"""The labels of one image."""

import threading
from dataclasses import replace
from typing import Protocol

import numpy as np

from histolens.annotations.labels.history import Gesture, History
from histolens.annotations.labels.runs import Runs
from histolens.annotations.labels.snapshot import Area, Snapshot, covered
from histolens.annotations.labels.stamps import Stamp, StampTable, login_name
from histolens.annotations.labels.states import (
    BY_HAND,
    OPEN_TO_DETECTION,
    SHOWN_AS_ROI,
    TAUGHT,
    TRUE_ROI,
    State,
    is_in,
)
from histolens.annotations.labels.tiles import (
    SIDE,
    Key,
    Tile,
    tile_parts,
    uniform_tile,
)
from histolens.common.errors import HistoLensError
from histolens.rois.examples import GroundTruth
from histolens.slides.geometry import Window, resampled_mask
from histolens.slides.slide import Slide

MAX_MASK_CELLS = 2_000_000_000


class Proposal(Protocol):
    """A mask and the window that it covers, such as a `Detection`."""

    @property
    def mask(self) -> np.ndarray: ...
    @property
    def window(self) -> Window: ...


class Annotation:
    """An image's labels: a sparse grid of `State`s, with provenance, reviewed areas, undo.

    `image_shape` is the (rows, columns) at full resolution, and each cell of the grid is
    `downsample` pixels wide. Windows may be at any downsample. Edits return whether they changed
    anything. For `amend` and `gesture`, see `History.record`. It is safe in several threads.

    >>> slide_labels = Annotation((80_000, 100_000), downsample=4)
    >>> slide_labels.window.shape, len(slide_labels)
    ((20000, 25000), 0)
    """

    def __init__(self, image_shape: tuple[int, ...], downsample: float = 1.0) -> None:
        self.image_shape = int(image_shape[0]), int(image_shape[1])
        self.annotator = login_name()
        self.snapshot = Snapshot(Window.whole(self.image_shape, float(downsample)))
        """The content at this moment. Each edit replaces it."""
        self.stamps = StampTable()
        self.history = History()
        self._lock = threading.RLock()

    @classmethod
    def from_mask(
        cls, mask: np.ndarray, ignore: np.ndarray | None = None, source: str = ""
    ) -> "Annotation":
        """Finished ground truth for a field, from boolean (rows, columns) masks.

        Pixels in `ignore` never train. `source` names the file that the mask came from.

        >>> labels = Annotation.from_mask(np.eye(8, dtype=bool))
        >>> len(labels), labels.is_finished
        (1, True)
        """
        if np.ndim(mask) != 2:
            raise HistoLensError(f"A mask has rows and columns only, not shape {np.shape(mask)}.")
        annotation = cls(np.shape(mask))
        annotation.mark(annotation.window, mask, State.ROI, source=source)
        if ignore is not None:
            annotation.mark(annotation.window, ignore, State.IGNORED, source=source)
        annotation.finish(annotation.window)
        annotation.history = History()
        return annotation

    @property
    def window(self) -> Window:
        """The whole grid."""
        return self.snapshot.grid

    @property
    def downsample(self) -> float:
        """Full-resolution pixels a cell: 1 on a field."""
        return self.window.downsample

    @property
    def is_finished(self) -> bool:
        """Whether it has been saved as ground truth, with no reviewed area waiting for that."""
        areas = self.snapshot.areas
        return bool(areas) and all(area.is_finished for area in areas)

    @property
    def has_work(self) -> bool:
        """Whether it holds any hand edit or reviewed area."""
        return bool(self.snapshot.areas or self.snapshot.keys_with(BY_HAND))

    def __len__(self) -> int:
        """The number of ROIs. Cells that touch at a corner are one ROI."""
        runs = Runs.of_tiles((window, self.roi(window)) for window in self.roi_windows())
        return runs.components(diagonal=True)[0]

    def __bool__(self) -> bool:
        return True

    def copy(self) -> "Annotation":
        """The labels as they are now, without their undo steps. The tiles are shared."""
        copy = Annotation(self.image_shape)
        copy.annotator, copy.snapshot, copy.stamps = self.annotator, self.snapshot, self.stamps
        return copy

    def states(self, window: Window | None = None) -> np.ndarray:
        """The `State` of each cell."""
        return self.snapshot.states(window or self.window)

    def roi(self, window: Window | None = None) -> np.ndarray:
        """Which cells are shown as ROI: drawn, accepted or proposed."""
        return is_in(self.states(window), SHOWN_AS_ROI)

    def roi_windows(self) -> list[Window]:
        """The tiles that hold ROI."""
        snapshot = self.snapshot
        return [snapshot.window_of(key) for key in snapshot.keys_with(SHOWN_AS_ROI)]

    def to_mask(self, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """A boolean mask of the ROIs of the whole image, stretched to `shape`.

        `shape` is (rows, columns), and by default that of the annotation's own grid.

        >>> Annotation((400, 600), downsample=4).to_mask().shape
        (100, 150)
        """
        rows, columns = (shape or self.window.shape)[:2]
        if rows * columns > MAX_MASK_CELLS:
            raise HistoLensError(f"A mask of {columns:,} × {rows:,} pixels is too large to make.")
        if (rows, columns) == self.window.shape:
            return self.roi()
        return is_in(self.snapshot.stretched(self.image_shape, (rows, columns)), SHOWN_AS_ROI)

    def provenance(self, row: int, column: int) -> tuple[State, Stamp]:
        """The state of a full-resolution pixel, and who set it when."""
        snapshot, pixel = self.snapshot, Window(row, column, row + 1, column + 1)
        return State(snapshot.states(pixel).item()), self.stamps.all()[
            snapshot.stamps(pixel).item()
        ]

    def truth(self, slide: Slide, window: Window | None = None) -> GroundTruth:
        """The cells used in training: strokes, and all of each area saved as ground truth."""
        snapshot, window = self.snapshot, window or self.window
        states = snapshot.states(window)
        known = is_in(states, TAUGHT) | covered(snapshot.finished_windows, window)
        return GroundTruth(
            slide, window, is_in(states, TRUE_ROI), known & (states != State.IGNORED)
        )

    def mark(
        self,
        window: Window,
        mask: np.ndarray,
        state: State,
        *,
        amend: bool = False,
        gesture: Gesture | None = None,
        source: str = "",
    ) -> bool:
        """Set cells to `state` by hand, where the boolean `mask` of `window.shape` is true.

        >>> labels = Annotation((40, 60))
        >>> labels.mark(Window(10, 10, 20, 30), np.ones((10, 20), bool), State.ROI)
        True
        >>> int(labels.to_mask().sum())
        200
        """
        if state not in BY_HAND:
            raise HistoLensError(f"{State(state).name} is not a state that is set by hand.")
        mask = _checked(mask, window)
        stamp = self.stamps.now(self.annotator, source)

        def marked(snapshot: Snapshot, key: Key, part: Window) -> Tile:
            if not mask[window.clipped(part).slices_in(window)].any():
                return snapshot.tile(key)
            cells = resampled_mask(mask, window, part)
            count = np.count_nonzero(cells)
            if count in (0, SIDE * SIDE):
                return uniform_tile(state, stamp) if count else snapshot.tile(key)

            def paint(states: np.ndarray, stamps: np.ndarray, _: Window) -> None:
                np.copyto(states, np.uint8(state), where=cells)
                np.copyto(stamps, np.uint16(stamp), where=cells)

            return snapshot.rewritten_tile(key, part, paint)

        with self._lock:
            snapshot = self.snapshot
            parts = tile_parts(self._on_grid(window))
            tiles = {key: marked(snapshot, key, part) for key, part in parts}
            return self._commit(snapshot.with_tiles(tiles), amend, gesture)

    def propose(
        self,
        detection: Proposal,
        detector: str = "",
        *,
        amend: bool = False,
        gesture: Gesture | None = None,
    ) -> bool:
        """Replace the proposal in the detection's window. Hand edits and ground truth stay."""
        window = detection.window
        mask = _checked(detection.mask, window)
        stamp = self.stamps.index(Stamp(source=detector))
        # Unlocked, since a slide takes long: strokes made meanwhile win in the merge below.
        before = self.snapshot
        finished = before.finished_windows
        everywhere = np.broadcast_to(True, window.shape)

        def proposed(key: Key, part: Window) -> Tile:
            found = resampled_mask(mask, window, part)
            if State.PROPOSED not in before.tile(key).kinds and not found.any():
                return before.tile(key)

            def fill(states: np.ndarray, stamps: np.ndarray, _: Window) -> None:
                free = is_in(states, OPEN_TO_DETECTION) & ~covered(finished, part)
                free &= resampled_mask(everywhere, window, part)
                for plane, value in (states, State.PROPOSED), (stamps, stamp):
                    plane *= ~free
                    plane += (free & found) * plane.dtype.type(value)

            return before.rewritten_tile(key, part, fill)

        parts = tile_parts(window.at(before.grid.downsample).clipped(before.grid))
        after = before.with_tiles({key: proposed(key, part) for key, part in parts})
        with self._lock:
            if self.window != before.grid:
                return self.propose(detection, detector, amend=amend, gesture=gesture)
            merged = after if self.snapshot is before else self.snapshot.merged(before, after)
            return self._commit(merged, amend, gesture)

    def review(self, window: Window) -> bool:
        """Mark an area of a slide as reviewed, so that `finish` makes it ground truth."""
        with self._lock:
            snapshot, window = self.snapshot, self._on_grid(window)
            if not window.size or any(window.clipped(a.window) == window for a in snapshot.areas):
                return False
            return self._commit(replace(snapshot, areas=snapshot.areas | {Area(window)}))

    def finish(self, window: Window | None = None) -> bool:
        """Accept what is shown in the reviewed areas, and in `window`, as ground truth."""

        def accept(states: np.ndarray, stamps: np.ndarray, _: Window) -> None:
            proposed = states == State.PROPOSED
            np.copyto(states, np.uint8(State.ACCEPTED), where=proposed)
            while proposed.any():
                old = stamps.flat[proposed.argmax()]
                same = proposed & (stamps == old)
                new = self.stamps.now(self.annotator, self.stamps.all()[old].source)
                np.copyto(stamps, np.uint16(new), where=same)
                proposed &= ~same

        with self._lock:
            snapshot = self.snapshot
            waiting = {area.window for area in snapshot.areas if not area.is_finished}
            if window is not None:
                waiting |= {self._on_grid(window)} - set(snapshot.finished_windows)
            areas = {area for area in snapshot.areas if area.is_finished}
            for reviewed in waiting:
                snapshot = snapshot.rewritten(reviewed, State.PROPOSED, accept)
                areas.add(Area(reviewed, self.stamps.now(self.annotator)))
            return self._commit(replace(snapshot, areas=frozenset(areas)))

    def reopen(self, window: Window | None = None) -> bool:
        """Withdraw the reviewed areas that touch `window`: what was accepted is proposed again."""
        with self._lock:
            snapshot, window = self.snapshot, window or self.window
            withdrawn = {area for area in snapshot.areas if area.window.clipped(window).size}
            snapshot = replace(snapshot, areas=snapshot.areas - withdrawn)
            kept = snapshot.finished_windows

            def unaccept(states: np.ndarray, _: np.ndarray, part: Window) -> None:
                states[(states == State.ACCEPTED) & ~covered(kept, part)] = State.PROPOSED

            for area in withdrawn:
                snapshot = snapshot.rewritten(area.window, State.ACCEPTED, unaccept)
            return self._commit(snapshot)

    def undo(self) -> None:
        """Take back the last step, if there is one."""
        with self._lock:
            self.snapshot = self.history.undo(self.snapshot)

    def redo(self) -> None:
        """Repeat the last step that was undone, if there is one."""
        with self._lock:
            self.snapshot = self.history.redo(self.snapshot)

    def restore(self, other: "Annotation") -> bool:
        """Replace everything by another annotation of this image, as one step."""
        with self._lock:
            return self._commit(self.translated(other))

    def take_edits(self, before: "Annotation", after: "Annotation") -> bool:
        """Repeat, as one step, what was done to a `copy` elsewhere. Later strokes stay."""
        with self._lock:
            if before.stamps is not self.stamps:
                return False
            base, edited = (copy.snapshot.regridded(self.window) for copy in (before, after))
            return self._commit(self.snapshot.merged(base, edited))

    def merge(self, other: "Annotation", base: Snapshot | None = None) -> Snapshot:
        """Add the edits that led from `base` (default: no labels) to `other`. Undo skips them.

        Returns the content of `other`, to be the `base` of a later merge.
        """
        with self._lock:
            if not (self.has_work or self.history.can_redo) and other.window != self.window:
                self.snapshot, self.history = Snapshot(other.window), History()
                base = None
            theirs = self.translated(other)
            base = (base or Snapshot(self.window)).regridded(self.window)
            self.snapshot = self.snapshot.merged(base, theirs)
            return theirs

    def withdraw(self, earlier: Snapshot) -> None:
        """Take out all that `earlier` held, and forget the undo steps. Later strokes stay."""
        with self._lock:
            base = earlier.regridded(self.window)
            self.snapshot = self.snapshot.merged(base, Snapshot(self.window))
            self.history = History()

    def translated(self, other: "Annotation") -> Snapshot:
        """The content of `other`, on this grid and with these stamps."""
        if other.image_shape != self.image_shape:
            raise HistoLensError(
                f"These labels are for an image of {other.image_shape[1]} × {other.image_shape[0]} "
                f"pixels, not {self.image_shape[1]} × {self.image_shape[0]}."
            )
        snapshot = other.snapshot
        return snapshot.restamped(self.stamps.indices(other.stamps.all())).regridded(self.window)

    def _on_grid(self, window: Window) -> Window:
        return window.at(self.downsample).clipped(self.window)

    def _commit(
        self, snapshot: Snapshot, amend: bool = False, gesture: Gesture | None = None
    ) -> bool:
        changed = self.history.record(self.snapshot, snapshot, amend, gesture)
        if changed:
            self.snapshot = snapshot
        return changed


def _checked(mask: np.ndarray, window: Window) -> np.ndarray:
    if np.shape(mask) != window.shape:
        raise HistoLensError(f"The mask has shape {np.shape(mask)}, but its area {window.shape}.")
    return np.asarray(mask, bool)
