"""Undo and redo."""

from collections import deque
from dataclasses import dataclass

from histolens.annotations.labels.snapshot import Snapshot

MAX_STEPS = 200


@dataclass
class Step:
    """What one undo takes back."""

    name: str
    changes: list[tuple[Snapshot, Snapshot]]
    """The tiles that each edit touched, before and after it."""
    is_undone: bool = False


class History:
    """Steps are replayed cell by cell, so undoing one spares what another window has drawn."""

    def __init__(self) -> None:
        self._done: deque[Step] = deque(maxlen=MAX_STEPS)
        self._undone: list[Step] = []

    @property
    def next_undo(self) -> str | None:
        """The name of the step that `undo` would take back."""
        return self._done[-1].name if self._done else None

    @property
    def next_redo(self) -> str | None:
        """The name of the step that `redo` would repeat."""
        return self._undone[-1].name if self._undone else None

    @property
    def last_step(self) -> Step | None:
        """The step that `undo` would take back."""
        return self._done[-1] if self._done else None

    def record(self, name: str, before: Snapshot, after: Snapshot, *, amend: bool) -> bool:
        """Add an edit as a new step, or to the last one. False if it changed nothing."""
        keys = before.differing_keys(after)
        if not keys and before.areas == after.areas:
            return False
        if not (amend and self._done):
            self._done.append(Step(name, []))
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
