"""Where each reader's labels are, and how far each has come with the images."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from histolens.annotations.project.entries import Entry, EntryWork, Status, WorkList
from histolens.common.errors import DamagedFileError

FIRST_READER, CONSENSUS = "", "consensus"
READERS, WORK_LIST = "readers", "work.json"

_READER_ID = re.compile(f"[0-9a-f]{{8}}|{CONSENSUS}")


def folder_of_reader(project: Path, reader_id: str) -> Path:
    """The folder that holds a reader's `labels` and `versions`."""
    return project / READERS / reader_id if reader_id else project


def split_reader(folder: Path) -> tuple[Path, str]:
    """The reverse of `folder_of_reader`."""
    if folder.parent.name == READERS and _READER_ID.fullmatch(folder.name):
        return folder.parent.parent, folder.name
    return folder, FIRST_READER


def parsed_work(content: bytes) -> dict[str, EntryWork] | None:
    """By image. None if the list is damaged, which must never keep anyone from their labels."""
    with suppress(DamagedFileError):
        return WorkList.from_bytes(content, WORK_LIST).images if content else {}
    return None


def with_work(
    entries: Sequence[Entry],
    own: Mapping[str, EntryWork],
    others: Sequence[Mapping[str, EntryWork]],
) -> tuple[Entry, ...]:
    """`entries` with one's `own` work. An image without any takes its status from the `others`."""

    def inherited(image_id: str) -> EntryWork:
        begun = [w for work in others if (w := work.get(image_id)) and w.status != Status.NEW]
        if len(begun) == 1:
            return EntryWork(status=begun[0].status, annotator=begun[0].annotator)
        return EntryWork(status=Status.IN_PROGRESS if begun else Status.NEW)

    return tuple((own.get(entry.id) or inherited(entry.id)).given_to(entry) for entry in entries)
