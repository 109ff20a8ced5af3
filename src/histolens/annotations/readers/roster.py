"""Adding and changing the readers of a project."""

import secrets
from typing import TypeVar

from histolens.annotations.labels.classes import MAX_NAME_LENGTH, folded, plain_name
from histolens.annotations.labels.stamps import login_name
from histolens.annotations.project.entries import Reader
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.work_lists import CONSENSUS, FIRST_READER
from histolens.common.errors import HistoLensError
from histolens.common.wording import listed

MAX_READERS = 20
DETECTOR = "detector"

AnyProject = TypeVar("AnyProject", bound=ProjectView)


def add_reader(project: AnyProject, name: str, first_reader: str = "") -> AnyProject:
    """Add a reader, who starts blind and without labels. Returns the project as that reader.

    The labels that the project has so far stay with the first reader, who is called `first_reader`
    or else by the login name.

    >>> import histolens as hl
    >>> theirs = add_reader(hl.Project.create("study"), "Reader B", first_reader="Reader A")
    >>> [each.name for each in theirs.readers], theirs.whose
    (['Reader A', 'Reader B'], 'Reader B')
    """
    reader_id = secrets.token_hex(4)

    def added(readers: tuple[Reader, ...]) -> tuple[Reader, ...]:
        if len(readers) >= MAX_READERS:
            raise HistoLensError(f"A project can have at most {MAX_READERS} readers.")
        if not readers:
            first = _checked(first_reader or login_name() or "First reader", ())
            readers = (Reader(id=FIRST_READER, name=first),)
        return (*readers, Reader(id=reader_id, name=_checked(name, readers), is_blind=True))

    project.edit_readers(added)
    return project.as_reader(reader_id)


def change_reader(project: ProjectView, reader_id: str, **values: str | bool) -> None:
    """Set a reader's `name`, `is_blind` or `in_consensus`. Their labels stay as they are."""

    def changed(readers: tuple[Reader, ...]) -> tuple[Reader, ...]:
        others = tuple(each for each in readers if each.id != reader_id)
        if "name" in values:
            values["name"] = _checked(str(values["name"]), others)
        readers = tuple(r if r in others else r.model_copy(update=values) for r in readers)
        if not any(each.in_consensus for each in readers):
            raise HistoLensError("The consensus needs at least one reader.")
        return readers

    project.edit_readers(changed)


def reader_called(project: AnyProject, name: str) -> AnyProject:
    """The project with the labels of the reader of this name, or of the "Consensus"."""
    project.refresh()
    if folded(name) == CONSENSUS:
        return project.consensus()
    for each in project.readers:
        if folded(each.name) == folded(name):
            return project.as_reader(each.id)
    names = listed([each.name for each in project.readers], MAX_READERS) or "none yet"
    raise HistoLensError(f"There is no reader called “{name}”. The readers are: {names}.")


def _checked(name: str, others: tuple[Reader, ...]) -> str:
    name = plain_name(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise HistoLensError(f"A reader needs a name, of at most {MAX_NAME_LENGTH} characters.")
    if folded(name) in (CONSENSUS, DETECTOR, *(folded(each.name) for each in others)):
        raise HistoLensError(f"The name “{name}” is taken. Choose another.")
    return name
