"""The labels of one image."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from histolens.annotations.labels.classes import ClassList, LabelClass
from histolens.annotations.labels.history import Gesture, History
from histolens.annotations.labels.proposal import Proposal, with_proposal
from histolens.annotations.labels.runs import Runs
from histolens.annotations.labels.snapshot import Area, Snapshot, covered
from histolens.annotations.labels.stamps import Stamp, StampTable, login_name
from histolens.annotations.labels.states import (
    BY_HAND,
    SHOWN_AS_ROI,
    TAUGHT,
    TRUE_ROI,
    State,
    is_in,
    looked_up,
)
from histolens.annotations.labels.tiles import (
    SIDE,
    Key,
    LabelCells,
    Tile,
    kinds_in,
    tile_parts,
    uniform_tile,
)
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress
from histolens.rois.examples import GroundTruth
from histolens.rois.roi_parameters import ONE_CLASS
from histolens.slides.geometry import Window, resampled_mask
from histolens.slides.slide import Slide

MAX_MASK_CELLS = 2_000_000_000


class Annotation:
    """An image's labels: a sparse grid of classes and their origins, with areas and undo.

    `image_shape` is the (rows, columns) at full resolution, and each cell of the grid is
    `downsample` pixels wide. Windows may be at any downsample. Edits return whether they changed
    anything. For `amend` and `gesture`, see `History.record`. It is safe in several threads.

    >>> slide_labels = Annotation((80_000, 100_000), downsample=4)
    >>> slide_labels.window.shape, len(slide_labels)
    ((20000, 25000), 0)
    """

    def __init__(
        self,
        image_shape: tuple[int, ...],
        downsample: float = 1.0,
        classes: ClassList | None = None,
    ) -> None:
        self.image_shape = int(image_shape[0]), int(image_shape[1])
        self.annotator = login_name()
        self.classes = classes or ClassList()
        """What the stored class ids stand for. See `use_classes`."""
        self.snapshot = Snapshot(Window.whole(self.image_shape, float(downsample)))
        """The content at this moment. Each edit replaces it."""
        self.stamps = StampTable()
        self.history = History()
        self._beneath: Snapshot | None = None
        """In a consensus, the readers' agreement. `snapshot` has the edits laid over it."""
        self._lock = threading.RLock()

    @classmethod
    def from_mask(
        cls,
        mask: np.ndarray,
        ignore: np.ndarray | None = None,
        source: str = "",
        names: Sequence[str] = ONE_CLASS,
        classes: ClassList | None = None,
    ) -> "Annotation":
        """Finished ground truth for a field, from (rows, columns) masks.

        With several `names`, `mask` is 0 for no class and k for `names[k - 1]`. They are matched
        to a project's `classes`, whose others stay unknown here. Pixels in the boolean `ignore`
        never train. `source` names the file that the mask came from.

        >>> labels = Annotation.from_mask(np.eye(8, dtype=bool))
        >>> len(labels), labels.is_finished
        (1, True)
        """
        if np.ndim(mask) != 2:
            raise HistoLensError(f"A mask has rows and columns only, not shape {np.shape(mask)}.")
        named = dict.fromkeys(names)
        classes = classes.with_names(named) if classes else ClassList.of(named)
        annotation, ids = cls(np.shape(mask), classes=classes), classes.ids_named(names).tolist()
        for number, class_id in enumerate(ids[1:], 1):
            where = np.equal(mask, number) if names[1:] else mask
            annotation.mark(annotation.window, where, State.ROI, class_id, source=source)
        if ignore is not None:
            annotation.mark(annotation.window, ignore, State.IGNORED, source=source)
        area = Area(
            annotation.window, annotation.stamps.now(annotation.annotator), classes.parts(ids)
        )
        annotation.snapshot = replace(annotation.snapshot, areas=frozenset({area}))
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

    @property
    def has_disputes(self) -> bool:
        """Whether it is a consensus with cells that have yet to be settled."""
        return bool(self.snapshot.keys_with({State.DISPUTED}))

    def __len__(self) -> int:
        """The number of ROIs. Cells of one class that touch, if only at a corner, are one."""
        return sum(runs.components(diagonal=True)[0] for runs in self.runs())

    def __bool__(self) -> bool:
        return True

    def copy(self) -> "Annotation":
        """The labels as they are now, without their undo steps. The tiles are shared."""
        with self._lock:
            copy = self.showing(self.snapshot)
            copy._beneath = self._beneath
        return copy

    def showing(self, snapshot: Snapshot) -> "Annotation":
        """Another annotation with these classes and stamps, and the content `snapshot`."""
        other = Annotation(self.image_shape, classes=self.classes)
        other.annotator, other.snapshot, other.stamps = self.annotator, snapshot, self.stamps
        return other

    def own(self, snapshot: Snapshot | None = None) -> "Annotation":
        """What is saved of the content, or of an earlier one: all but the readers' agreement."""
        with self._lock:
            snapshot, beneath = snapshot or self.snapshot, self._beneath
            return self.showing(snapshot.without(beneath) if beneath else snapshot)

    def rest_on(self, agreement: Snapshot) -> None:
        """Make this a consensus, whose edits lie over `agreement`. A new one clears undo."""
        with self._lock:
            if (agreement := agreement.regridded(self.window)) != self._beneath:
                own, self._beneath, self.history = self.own().snapshot, agreement, History()
                self.snapshot = own.over(agreement)

    def prefer_grid(self, grid: Window) -> None:
        """Start again on another grid, unless that would lose any work."""
        with self._lock:
            if grid != self.window and not (self.own().has_work or self.history.can_redo):
                self.snapshot, self.history, self._beneath = Snapshot(grid), History(), None

    def states(self, window: Window | None = None) -> np.ndarray:
        """The `State` of each cell. What was drawn as a class that is now deleted is Not ROI."""
        states = self.snapshot.states(window or self.window)
        if any(record.replaced_by == 0 for record in self.classes.records):
            gone = is_in(states, SHOWN_AS_ROI) & ~self.roi(window)
            states[gone] = np.where(states[gone] == State.ROI, State.NOT_ROI, State.UNMARKED)
        return states

    def labels(self, window: Window | None = None) -> np.ndarray:
        """What is drawn, accepted or proposed, as uint8: 0 is no class, k is `classes[k - 1]`."""
        return looked_up(self.snapshot.classes(window or self.window), self.classes.numbers())

    def class_map(self, window: Window | None = None) -> np.ndarray:
        """The same as `labels`, with the id of each class."""
        return looked_up(self.labels(window), np.array([0, *self.classes.ids], np.uint8))

    def roi(self, window: Window | None = None) -> np.ndarray:
        """Which cells are shown with any class: drawn, accepted or proposed."""
        return self.labels(window) > 0

    def roi_or_disputed(self, window: Window | None = None) -> np.ndarray:
        """Which cells have a class, or are disputed between readers."""
        return self.roi(window) | (self.states(window) == State.DISPUTED)

    def proposed_class(self) -> int | None:
        """The id of the proposal's class, if a sample of it has only one."""
        now = self.copy()
        for key in now.snapshot.keys_with([State.PROPOSED])[:1]:
            window = now.snapshot.window_of(key)
            found = kinds_in(now.class_map(window) * (now.states(window) == State.PROPOSED)) - {0}
            return min(found) if len(found) == 1 else None
        return None

    def unknown_classes(self, window: Window | None = None) -> tuple[LabelClass, ...]:
        """The classes that were added after an area in `window` was saved as ground truth."""
        unknown = {
            each
            for area in self.snapshot.areas
            if area.is_finished and area.window.clipped(window or self.window).size
            for each in self.classes.unknown(area.classes)
        }
        return tuple(each for each in self.classes if each in unknown)

    def roi_windows(self) -> list[Window]:
        """The tiles that hold ROI."""
        snapshot = self.snapshot
        return [snapshot.window_of(key) for key in snapshot.keys_with(SHOWN_AS_ROI)]

    def runs(self, progress: Progress = no_progress) -> list[Runs]:
        """The cells of each class that is shown."""
        parts, windows = defaultdict(list), self.roi_windows()
        for done, window in enumerate(windows):
            progress(done / len(windows), "Counting the ROIs")
            labels = self.labels(window)
            for number in kinds_in(labels) - {0}:
                parts[number].append(Runs.of_mask(labels == number, window.top, window.left))
        return [Runs.union(runs) for runs in parts.values()]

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
        return (
            self.classes.numbers()[self.snapshot.stretched(self.image_shape, (rows, columns))] > 0
        )

    def provenance(self, row: int, column: int) -> tuple[State, Stamp]:
        """The state of a full-resolution pixel, and who set it when."""
        snapshot, pixel = self.snapshot, Window(row, column, row + 1, column + 1)
        return State(snapshot.states(pixel).item()), self.stamps.all()[
            snapshot.stamps(pixel).item()
        ]

    def truth(self, slide: Slide, window: Window | None = None) -> GroundTruth:
        """The cells used in training: strokes, and all of each area saved as ground truth."""
        return GroundTruth(slide, window or self.window, *self.taught(window or self.window))

    def taught(self, window: Window) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """The labels that train, where they are known, and the classes that nobody looked for."""
        now = self.copy()
        states = now.states(window)
        known = is_in(states, TAUGHT) | covered(now.snapshot.finished_windows, window)
        labels = now.labels(window) * is_in(states, TRUE_ROI)
        unknown = tuple(now.classes.ids.index(each.id) + 1 for each in now.unknown_classes(window))
        return labels, known & ~is_in(states, {State.IGNORED, State.DISPUTED}), unknown

    def mark(
        self,
        window: Window,
        mask: np.ndarray,
        state: State,
        class_id: int | None = None,
        *,
        amend: bool = False,
        gesture: Gesture | None = None,
        source: str = "",
    ) -> bool:
        """Set cells to `state` by hand, where the boolean `mask` of `window.shape` is true.

        `State.ROI` gives them the class with `class_id`, by default the first.

        >>> labels = Annotation((40, 60))
        >>> labels.mark(Window(10, 10, 20, 30), np.ones((10, 20), bool), State.ROI)
        True
        >>> int(labels.to_mask().sum())
        200
        """
        if state not in BY_HAND:
            raise HistoLensError(f"{State(state).name} is not a state that is set by hand.")
        mask = np.asarray(_checked(mask, window), bool)
        class_id = self.classes.record(class_id or self.classes[0].id).id
        values = state, class_id * (state == State.ROI), self.stamps.now(self.annotator, source)

        def marked(snapshot: Snapshot, key: Key, part: Window) -> Tile:
            if not mask[window.clipped(part).slices_in(window)].any():
                return snapshot.tile(key)
            cells = resampled_mask(mask, window, part)
            count = np.count_nonzero(cells)
            if count in (0, SIDE * SIDE):
                return uniform_tile(*values) if count else snapshot.tile(key)
            return snapshot.rewritten_tile(key, part, lambda old, _: old.set(cells, *values))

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
        in_use: int | None = None,
        amend: bool = False,
        gesture: Gesture | None = None,
    ) -> bool:
        """Replace the proposal in the detection's window. Hand edits and ground truth stay.

        Its classes are matched by name, and new ones are added. The one class "ROI" is proposed
        as the class with the id `in_use`.
        """
        _checked(detection.labels, detection.window)
        stamp = self.stamps.index(Stamp(source=detector))
        with self._lock:
            self.classes = classes = self.classes.for_detector(detection.classes)
            before = self.snapshot
        # Unlocked, since a slide takes long: strokes made meanwhile win in the merge below.
        after = with_proposal(before, detection, classes.matching(detection.classes, in_use), stamp)
        with self._lock:
            if self.window != before.grid:
                return self.propose(
                    detection, detector, in_use=in_use, amend=amend, gesture=gesture
                )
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

        def accept(cells: LabelCells, _: Window) -> None:
            states, stamps = cells.states, cells.stamps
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
            areas = {area for area in snapshot.areas if area.is_finished}
            if window is not None:
                window = self._on_grid(window)
                areas -= {
                    a for a in areas if a.window == window and self.classes.unknown(a.classes)
                }
                waiting |= {window} - {area.window for area in areas}
            for reviewed in waiting:
                snapshot = snapshot.rewritten(reviewed, State.PROPOSED, accept)
                areas.add(Area(reviewed, self.stamps.now(self.annotator), self.classes.all_ids))
            return self._commit(replace(snapshot, areas=frozenset(areas)))

    def confirm_classes(self, class_ids: Iterable[int] | None = None) -> bool:
        """State that the finished areas show all there is of these classes, by default of all."""
        with self._lock:
            known = self.classes.all_ids if class_ids is None else self.classes.parts(class_ids)
            areas = frozenset(
                area._replace(classes=area.classes | known) if area.is_finished else area
                for area in self.snapshot.areas
            )
            return self._commit(replace(self.snapshot, areas=areas))

    def reopen(self, window: Window | None = None) -> bool:
        """Withdraw the reviewed areas that touch `window`: what was accepted is proposed again."""
        with self._lock:
            snapshot, window = self.snapshot, window or self.window
            withdrawn = {area for area in snapshot.areas if area.window.clipped(window).size}
            snapshot = replace(snapshot, areas=snapshot.areas - withdrawn)
            kept = snapshot.finished_windows

            def unaccept(cells: LabelCells, part: Window) -> None:
                cells.states[(cells.states == State.ACCEPTED) & ~covered(kept, part)] = (
                    State.PROPOSED
                )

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
            base, edited = map(self.translated, (before, after))
            return self._commit(self.snapshot.merged(base, edited))

    def merge(self, other: "Annotation", base: Snapshot | None = None) -> Snapshot:
        """Add the edits that led from `base` (default: no labels) to `other`. Undo skips them.

        Returns the content of `other`, to be the `base` of a later merge.
        """
        with self._lock:
            grid = self.window
            self.prefer_grid(other.window)
            base = base if self.window == grid else None
            theirs = self.translated(other)
            base = (base or Snapshot(self.window)).regridded(self.window)
            self.snapshot = self._over_agreement(self.own().snapshot.merged(base, theirs))
            return theirs

    def withdraw(self, earlier: Snapshot) -> None:
        """Take out all that `earlier` held, and forget the undo steps. Later strokes stay."""
        with self._lock:
            base = earlier.regridded(self.window)
            self.snapshot = self.snapshot.merged(base, Snapshot(self.window))
            self.history = History()

    def use_classes(self, classes: ClassList) -> None:
        """Go by a project's classes from now on. Any that only these labels have are kept."""
        with self._lock:
            if classes != self.classes:
                self.classes, ids = classes.including(self.classes)
                stamps = self.stamps.indices(self.stamps.all())
                snapshot = self.snapshot.renumbered(ids, stamps)
                self._beneath = self._beneath and self._beneath.renumbered(ids, stamps)
                if snapshot != self.snapshot:
                    self.snapshot, self.history = snapshot, History()

    def translated(self, other: "Annotation") -> Snapshot:
        """The content of `other`, on this grid and with these classes and stamps."""
        if other.image_shape != self.image_shape:
            raise HistoLensError(
                f"These labels are for an image of {other.image_shape[1]} × {other.image_shape[0]} "
                f"pixels, not {self.image_shape[1]} × {self.image_shape[0]}."
            )
        other = other.copy()
        with self._lock:
            self.classes, ids = self.classes.including(other.classes)
        stamps = self.stamps.indices(other.stamps.all())
        return other.snapshot.renumbered(ids, stamps).regridded(self.window)

    def _on_grid(self, window: Window) -> Window:
        return window.at(self.downsample).clipped(self.window)

    def _over_agreement(self, snapshot: Snapshot) -> Snapshot:
        return snapshot.over(self._beneath) if self._beneath else snapshot

    def _commit(
        self, snapshot: Snapshot, amend: bool = False, gesture: Gesture | None = None
    ) -> bool:
        snapshot = self._over_agreement(snapshot)
        changed = self.history.record(self.snapshot, snapshot, amend, gesture)
        if changed:
            self.snapshot = snapshot
        return changed


def _checked(mask: np.ndarray, window: Window) -> np.ndarray:
    if np.shape(mask) != window.shape:
        raise HistoLensError(f"The mask has shape {np.shape(mask)}, but its area {window.shape}.")
    return mask
