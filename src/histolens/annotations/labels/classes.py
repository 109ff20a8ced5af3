"""The named classes of a project.

Merging or deleting a class rewrites no labels. It only changes what their ids stand for, so it is
immediate, also holds for earlier versions, and can be taken back at any time.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from histolens.common.errors import HistoLensError
from histolens.rois.roi_parameters import ONE_CLASS

MAX_CLASSES = 50
MAX_ID = 255
MAX_NAME_LENGTH = 200
NOT_ROI = "Not ROI"
COLOURS = (
    *("#008a2e", "#e69f00", "#008fb3", "#e65c00", "#000000"),
    *("#c4001a", "#6b3a00", "#6aa800", "#00665c", "#6a00b8"),
)
"""For new classes. The first three differ also without red or green vision."""


@dataclass(frozen=True)
class LabelClass:
    """A kind of tissue. Labels store its `id`, which never changes and is never used again."""

    id: Annotated[int, Field(ge=1, le=MAX_ID)]
    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
    colour: Annotated[str, Field(pattern=r"^#[0-9a-f]{6}$")]
    former_names: tuple[str, ...] = ()
    replaced_by: Annotated[int, Field(ge=0, le=MAX_ID)] | None = None
    """The id of the class that it was merged into, or 0 if it was deleted."""


@dataclass(frozen=True)
class ClassList:
    """The classes in use, in order. Each edit returns a new list.

    >>> classes = ClassList().renamed(1, "Tumor").added("Stroma")
    >>> classes.names, classes.find("ROI").name
    (('Tumor', 'Stroma'), 'Tumor')
    """

    records: tuple[LabelClass, ...] = (LabelClass(1, ONE_CLASS[0], COLOURS[0]),)
    """Every class that there has been, also the merged and the deleted."""

    def __post_init__(self) -> None:
        if len(self.all_ids) != len(self.records):
            raise HistoLensError("Two classes have the same id.")
        if not len(self):
            raise HistoLensError("The last class cannot be deleted. Rename it instead.")
        if len(self) > MAX_CLASSES:
            raise HistoLensError(f"There can be at most {MAX_CLASSES} classes.")
        names = [folded(name) for name in self.names]
        for name in self.names:
            if names.count(folded(name)) > 1:
                raise HistoLensError(f"There is already a class called “{name}”.")
        for record in self.records:
            self.current(record.id)

    @classmethod
    def of(cls, colours: Mapping[str, str | None]) -> "ClassList":
        """Just these classes, in this order, with these colours or free ones."""
        (name, colour), *_ = colours.items()
        first = LabelClass(1, _checked_name(name), _checked_colour(colour or COLOURS[0]))
        return cls((first,)).with_names(colours)

    def __iter__(self) -> Iterator[LabelClass]:
        return (record for record in self.records if record.replaced_by is None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, position: int) -> LabelClass:
        return tuple(self)[position]

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each class in use."""
        return tuple(each.name for each in self)

    @property
    def ids(self) -> tuple[int, ...]:
        """The id of each class in use."""
        return tuple(each.id for each in self)

    @property
    def all_ids(self) -> frozenset[int]:
        """The ids of the merged and deleted classes too."""
        return frozenset(record.id for record in self.records)

    def record(self, class_id: int) -> LabelClass:
        """The class with this id, even if it was merged or deleted."""
        for record in self.records:
            if record.id == class_id:
                return record
        raise HistoLensError(f"There is no class with the id {class_id}.")

    def current(self, class_id: int) -> LabelClass | None:
        """The class that an id now stands for. None if that was deleted."""
        for _ in self.records:
            record = self.record(class_id)
            if not record.replaced_by:
                return record if record.replaced_by is None else None
            class_id = record.replaced_by
        raise HistoLensError("Classes are merged into each other in a circle.")

    def find(self, name: str) -> LabelClass | None:
        """The class with this name in any letter case, following renames and merges."""
        record = self._named(name)
        return self.current(record.id) if record else None

    def numbers(self) -> np.ndarray:
        """A uint8 table from each stored id to k for `self[k - 1]`, or to 0 if it was deleted."""
        table, ids = np.zeros(MAX_ID + 1, np.uint8), self.ids
        for record in self.records:
            if current := self.current(record.id):
                table[record.id] = ids.index(current.id) + 1
        return table

    def parts(self, class_ids: Iterable[int]) -> frozenset[int]:
        """These ids, with those of the classes that have been merged into them."""
        wanted = set(class_ids)
        return frozenset(i for i in self.all_ids if (now := self.current(i)) and now.id in wanted)

    def unknown(self, known_ids: Iterable[int]) -> tuple[LabelClass, ...]:
        """The classes that, wholly or in a part merged into them, are not among `known_ids`."""
        new = self.all_ids - set(known_ids)
        return tuple(each for each in self if each in map(self.current, new))

    def added(self, name: str, colour: str | None = None) -> "ClassList":
        """With a new class at the end. `colour` is as "#rrggbb", and by default a free one."""
        if (class_id := max(self.all_ids) + 1) > MAX_ID:
            raise HistoLensError(f"A project can have {MAX_ID} classes in all its life.")
        used = [each.colour for each in self]
        colour = _checked_colour(colour or min(COLOURS, key=used.count))
        return ClassList((*self.records, LabelClass(class_id, _checked_name(name), colour)))

    def with_names(self, colours: Mapping[str, str | None]) -> "ClassList":
        """With a class for each of these names that `find` does not know."""
        classes = self
        for name, colour in colours.items():
            classes = classes if classes.find(name) else classes.added(name, colour)
        return classes

    def starting_with(self, colours: Mapping[str, str | None]) -> "ClassList":
        """The same as `with_names`, but the first name replaces an unused first class."""
        (name, colour), first = next(iter(colours.items())), self[0]
        if first in map(self.find, colours):
            return self.with_names(colours)
        return (
            self.renamed(first.id, name)
            .recoloured(first.id, colour or first.colour)
            .with_names(colours)
        )

    def renamed(self, class_id: int, name: str) -> "ClassList":
        """With another name for a class. Detectors and files still find it by the old one."""
        record, name = self.record(class_id), _checked_name(name)
        former = dict.fromkeys((*record.former_names, record.name))
        former.pop(name, None)
        return self._with(replace(record, name=name, former_names=tuple(former)))

    def recoloured(self, class_id: int, colour: str) -> "ClassList":
        """With another colour, as "#rrggbb", for a class."""
        return self._with(replace(self.record(class_id), colour=_checked_colour(colour)))

    def merged(self, class_id: int, into: int) -> "ClassList":
        """With the labels of one class counted as another."""
        if class_id == into or into not in self.ids:
            raise HistoLensError("A class can only be merged into another that is in use.")
        return self._with(replace(self.record(class_id), replaced_by=into))

    def deleted(self, class_id: int) -> "ClassList":
        """Without a class. What was drawn as that class counts as Not ROI."""
        return self._with(replace(self.record(class_id), replaced_by=0))

    def brought_back(self, class_id: int) -> "ClassList":
        """With a merged or deleted class in use again, and all its labels."""
        return self._with(replace(self.record(class_id), replaced_by=None))

    def matching(self, names: Sequence[str], in_use: int | None = None) -> np.ndarray:
        """A uint8 table from a detector's label k, which is `names[k - 1]`, to a class id.

        It is 0 where there is no such class. The one class "ROI" stands for the class `in_use`.
        """
        if tuple(names) != ONE_CLASS:
            return self.ids_named(names)
        chosen = self.current(in_use) if in_use in self.all_ids and in_use else None
        return np.array([0, (chosen or self.find(names[0]) or self[0]).id], np.uint8)

    def ids_named(self, names: Iterable[str]) -> np.ndarray:
        """A uint8 table from k to the id of the k-th name, or to 0 if `find` does not know it."""
        return np.array([0, *(each.id if each else 0 for each in map(self.find, names))], np.uint8)

    def for_detector(self, names: Sequence[str]) -> "ClassList":
        """With a detector's classes added, but for those that were here once and were deleted."""
        new = [name for name in names if tuple(names) != ONE_CLASS and not self._named(name)]
        return self.with_names(dict.fromkeys(new))

    def including(self, other: "ClassList") -> tuple["ClassList", np.ndarray]:
        """With the classes of `other` that this lacks, and a table from its ids to those here.

        Labels from an earlier state of this list keep their ids. Others are matched by name.
        """
        classes, table = self, np.arange(MAX_ID + 1, dtype=np.uint8)
        strangers = [record for record in other.records if not self._has(record)]
        for record in sorted(strangers, key=lambda record: record.replaced_by is not None):
            if (meant := other.current(record.id)) is not None and meant != record:
                table[record.id] = table[meant.id]
            elif meant is not None:
                classes = classes.with_names({record.name: record.colour})
                table[record.id] = classes.ids_named([record.name])[1]
            else:
                table[record.id] = 0
        return classes, table

    def _has(self, other: LabelClass) -> bool:
        return any(
            r.id == other.id and other.name in (r.name, *r.former_names) for r in self.records
        )

    def _named(self, name: str) -> LabelClass | None:
        """A class in use comes before a retired one, and a present name before a former one."""
        key = folded(plain_name(name))
        records = sorted(self.records, key=lambda record: self.current(record.id) is None)
        names = [(each.name, each) for each in self]
        names += [
            (old, record) for record in records for old in (record.name, *record.former_names)
        ]
        return next((record for known, record in names if folded(known) == key), None)

    def _with(self, changed: LabelClass) -> "ClassList":
        return ClassList(tuple(changed if r.id == changed.id else r for r in self.records))


def folded(text: str) -> str:
    """A name without its letter case, spare spaces or way of storing accents."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_of_total(name: str, parts: Iterable[str]) -> str:
    """What to call a total, such as "All tissue", so that none of its `parts` has that name.

    >>> name_of_total("All tissue", ["Tumor", "all tissue"])
    'All tissue (total)'
    """
    taken = set(map(folded, parts))
    while folded(name) in taken:
        name += " (total)"
    return name


def plain_name(name: str) -> str:
    """A name on one line, without spare spaces or control characters."""
    kept = (" " if unicodedata.category(mark) in ("Cc", "Cs", "Cn") else mark for mark in name)
    return " ".join("".join(kept).split())


def _checked_name(name: str) -> str:
    name = plain_name(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise HistoLensError(f"A class needs a name, of at most {MAX_NAME_LENGTH} characters.")
    if folded(name) == folded(NOT_ROI):
        raise HistoLensError(f"“{NOT_ROI}” is what has no class. Choose another name.")
    return name


def _checked_colour(colour: str) -> str:
    if len(colour) != 7 or colour[0] != "#" or colour[1:].lower().strip("0123456789abcdef"):
        raise HistoLensError(f"“{colour}” is not a colour. Write it as #rrggbb.")
    return colour.lower()
