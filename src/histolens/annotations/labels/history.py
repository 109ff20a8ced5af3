"""Undo and redo."""

from collections import deque
from dataclasses import dataclass

from histolens.annotations.labels.snapshot import Snapshot

MAX_STEPS = 200


class Gesture:
    """Marks edits that the user sees as one: the parts of a stroke, or the tiles of a detection."""


@dataclass
class Step:
    """What one undo takes back."""

    gesture: Gesture | None
    changes: list[tuple[Snapshot, Snapshot]]
    """The tiles that each edit touched, before and after it."""
    is_undone: bool = False


class History:
    """The undo steps of one annotation. It alone decides which edits share a step.

    Steps are replayed cell by cell, so undoing one spares what another window has drawn.
    """

    def __init__(self) -> None:
        self._done: deque[Step] = deque(maxlen=MAX_STEPS)
        self._undone: list[Step] = []

    @property
    def last_step(self) -> Step | None:
        """The step that `undo` would take back."""
        return self._done[-1] if self._done else None

    @property
    def can_redo(self) -> bool:
        """Whether a step has been undone, and no new one made since."""
        return bool(self._undone)

    def record(
        self, before: Snapshot, after: Snapshot, amend: bool = False, gesture: Gesture | None = None
    ) -> bool:
        """Add an edit, unless it changed nothing, and return whether it did.

        It joins the last step if that is of the same `gesture` and nothing has been undone since.
        With `amend` it joins the last step in any case, and redo stays possible.
        """
        keys = before.differing_keys(after)
        if not keys and before.areas == after.areas:
            return False
        last = self.last_step
        continues = gesture and last and last.gesture is gesture and not self.can_redo
        if last is None or not (amend or continues):
            self._done.append(Step(gesture, []))
        if not amend:
            self._undone.clear()
        self._done[-1].changes.append((before.only(keys), after.only(keys)))
        return True

    def undo(self, snapshot: Snapshot) -> Snapshot:
        """`snapshot` without the last step."""
        if self._done:
            self._undone.append(self._done.pop())
            self._undone[-1].is_undone = True
            for before, after in reversed(self._undone[-1].changes):
                snapshot = snapshot.merged(after, before)
        return snapshot

    def redo(self, snapshot: Snapshot) -> Snapshot:
        """`snapshot` with the last step that was undone."""
        if self._undone:
            self._done.append(self._undone.pop())
            self._done[-1].is_undone = False
            for before, after in self._done[-1].changes:
                snapshot = snapshot.merged(before, after)
        return snapshot
