"""One copy of an image's labels, and what it shares with copies that are edited elsewhere."""

import secrets
from collections import deque
from collections.abc import Iterable

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.label_files import Lineage, SavedLabels, encode
from histolens.annotations.labels.snapshot import Snapshot

_REMEMBERED_SAVES = 500


def includes(lineage: Lineage, other: Lineage) -> bool:
    """Whether labels of this `lineage` have taken in every save that led to `other`."""
    return all(lineage.get(writer, 0) >= count for writer, count in other.items())


class Replica:
    """An annotation with its lineage. Files are merged into it from a common ancestor only.

    The file that was last read need not be one: a sync service may since have replaced it by a
    colleague's, which lacks our strokes without having removed them.
    """

    def __init__(self, annotation: Annotation) -> None:
        self.annotation = annotation
        self.lineage: Lineage = {}
        self._writer = secrets.token_hex(8)
        self._ancestors: deque[tuple[Lineage, Snapshot]] = deque(maxlen=_REMEMBERED_SAVES)

    def merge(self, saved: SavedLabels, versions: Iterable[SavedLabels] = ()) -> Snapshot:
        """Take in what is new in `saved`, and return its content.

        `versions` are searched if the latest common ancestor is not in memory. With no ancestor
        at all, nothing counts as removed on either side.
        """
        ours, theirs = self.lineage, saved.lineage
        if includes(ours, theirs):
            return self.annotation.translated(saved.annotation)
        shared = {writer: min(ours[writer], theirs[writer]) for writer in ours.keys() & theirs}
        content = self.annotation.merge(saved.annotation, self._ancestor(shared, versions))
        self.lineage = {w: max(ours.get(w, 0), theirs.get(w, 0)) for w in sorted({*ours, *theirs})}
        self._ancestors.append((theirs, content))
        return content

    def to_save(self) -> tuple[bytes, Snapshot]:
        """The file for the labels as they are now, and its content."""
        current = self.annotation.own()
        # One lineage never stands for two contents, even if writing the first seemed to fail.
        if not self._ancestors or self._ancestors[-1] != (self.lineage, current.snapshot):
            self.lineage = {**self.lineage, self._writer: self.lineage.get(self._writer, 0) + 1}
            self._ancestors.append((self.lineage, current.snapshot))
        return encode(current, self.lineage), current.snapshot

    def _ancestor(self, shared: Lineage, versions: Iterable[SavedLabels]) -> Snapshot | None:
        """The latest known state that holds only `shared` saves."""
        known = [
            (_saves(old), content) for old, content in self._ancestors if includes(shared, old)
        ]
        saves, base = max(known, key=lambda pair: pair[0], default=(0, None))
        if saves < _saves(shared):
            for version in versions:
                if includes(shared, version.lineage) and _saves(version.lineage) > saves:
                    saves = _saves(version.lineage)
                    base = self.annotation.translated(version.annotation)
        return base


def _saves(lineage: Lineage) -> int:
    return sum(lineage.values())
