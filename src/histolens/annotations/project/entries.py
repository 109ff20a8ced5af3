"""A project's list of images, and where the user was in it."""

import os
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, PositiveFloat, PositiveInt

from histolens.annotations.labels.classes import MAX_NAME_LENGTH, ClassList
from histolens.common.stored import Frozen, Stored
from histolens.slides.slide import MAX_FIELD_PIXELS

Fingerprint = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Status(StrEnum):
    """How far the work on an image has come."""

    NEW = "new"
    IN_PROGRESS = "in progress"
    FINISHED = "finished"


class ProposalRecord(Frozen):
    """How an image was detected, which its labels alone cannot show."""

    detector: str
    """Its identity."""
    classes: tuple[int, ...]
    """The ids of the classes that it looked for."""
    uncertainty: float = Field(ge=0, le=1)
    """The mean over the tissue."""
    is_empty: bool
    is_whole: bool = True
    """False if only some views were detected."""


class Entry(Frozen):
    """One image of a project."""

    id: Fingerprint
    """Names its labels. It is the fingerprint that the image had when it was added."""
    fingerprint: Fingerprint
    name: str
    shape: tuple[PositiveInt, PositiveInt]
    paths: tuple[str, ...] = ()
    """Where to look for it: relative to the project, then absolute. None until it is stored."""
    scene: PositiveInt | None = None
    """Which scene of that file. None is what the file opens as when no scene is asked for."""
    group: str | None = None
    magnification: PositiveFloat | None = None
    pixel_size_um: PositiveFloat | None = None
    status: Status = Status.NEW
    annotator: str = ""
    proposal: ProposalRecord | None = None

    @property
    def is_field(self) -> bool:
        """The same as `Slide.is_field`, without opening the image."""
        return self.shape[0] * self.shape[1] <= MAX_FIELD_PIXELS

    @property
    def uncertainty(self) -> float | None:
        """The mean uncertainty of the proposal, from 0 to 1, if all of the image was detected."""
        return self.proposal.uncertainty if self.proposal and self.proposal.is_whole else None

    def changed(self, **values: object) -> "Entry":
        """A validated copy with other values."""
        return Entry.model_validate(dict(self) | values)


class Reader(Frozen):
    """Someone who keeps labels of their own."""

    id: Annotated[str, Field(pattern=r"^([0-9a-f]{8})?$")]
    """Names their folder. It is empty for the first reader, whose labels are the project's own."""
    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
    is_blind: bool = False
    """The window shows them nothing of the others' labels."""
    in_consensus: bool = True


class EntryWork(Frozen):
    """The part of an `Entry` that each reader has for themselves."""

    status: Status = Status.NEW
    annotator: str = ""
    proposal: ProposalRecord | None = None

    @classmethod
    def of(cls, entry: Entry | None) -> "EntryWork":
        """The work that an entry records. Without one, nothing has been done."""
        return cls(**{name: getattr(entry, name) for name in cls.model_fields if entry})

    def given_to(self, entry: Entry) -> Entry:
        """`entry` with this work."""
        return entry.model_copy(update=dict(self))


class WorkList(Stored):
    """The content of work.json, in the folder of a later reader or of the consensus."""

    FORMAT: ClassVar[str] = "work list"
    VERSION: ClassVar[int] = 2
    CHECKSUM_SINCE: ClassVar[int | None] = 2

    images: dict[Fingerprint, EntryWork] = Field(default_factory=dict)


class Index(Stored):
    """The content of project.json."""

    FORMAT: ClassVar[str] = "project"
    VERSION: ClassVar[int] = 3
    CHECKSUM_SINCE: ClassVar[int | None] = 3

    classes: ClassList = ClassList()
    readers: tuple[Reader, ...] = ()
    """Empty until there is a second."""
    images: tuple[Entry, ...] = ()


class Position(Stored):
    """The image and the view that the user last had."""

    FORMAT: ClassVar[str] = "position"

    image: Fingerprint
    view: tuple[int, int, int, int] | None = None
    """Top, left, bottom and right, in full-resolution pixels."""


def places_of(path: Path, folder: Path) -> tuple[str, ...]:
    """How a project in `folder` refers to a file, so that either or both can be moved."""
    path = Path(os.path.normpath(path.absolute()))
    if path.is_relative_to(folder):
        return (path.relative_to(folder).as_posix(),)
    # Windows has no relative path to another drive.
    with suppress(ValueError):
        return Path(os.path.relpath(path, folder)).as_posix(), path.as_posix()
    return (path.as_posix(),)
