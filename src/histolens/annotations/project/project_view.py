"""A project as one of its readers has it, or as their consensus."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from histolens.annotations.labels import versions
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import ClassList
from histolens.annotations.labels.consensus import start_from_agreement
from histolens.annotations.labels.label_files import SavedLabels
from histolens.annotations.project.entries import (
    Entry,
    EntryWork,
    Index,
    Position,
    Reader,
    Status,
    WorkList,
)
from histolens.annotations.project.project_folder import (
    INDEX,
    ProjectFolder,
    is_project,
)
from histolens.annotations.project.work_lists import (
    CONSENSUS,
    FIRST_READER,
    WORK_LIST,
    folder_of_reader,
    parsed_work,
    split_reader,
    with_work,
)
from histolens.common.errors import DamagedFileError, HistoLensError, may_be_held
from histolens.common.files import PathLike, patiently, unreadable, write_bytes

MAX_IMAGES = 100_000


class LostLabelsError(DamagedFileError):
    """An image's labels file is damaged or missing."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        """The message without its advice."""


class ProjectView(ProjectFolder):
    """The list of images, with the labels and statuses of one reader: see `as_reader`.

    Reading takes no lock and writes nothing. Every change is made under the lock to what is on
    disk at that moment, so several windows can share a project. Any thread may use it.
    """

    def __init__(self, folder: PathLike) -> None:
        self.labels_folder = Path(folder).resolve()
        root, self.reader_id = split_reader(self.labels_folder)
        super().__init__(root)
        self.readers: tuple[Reader, ...] = ()
        self.entries: tuple[Entry, ...] = ()
        self.classes = ClassList()
        self._by_content: dict[str, Entry] = {}
        self._contents: list[bytes] = []
        self._index = Index()
        self._views: dict[str, Any] = {self.reader_id: self}
        self._reading = threading.RLock()

    @classmethod
    def create(cls, folder: PathLike) -> Self:
        """Start a project in `folder`, or open the one that is already there."""
        if not is_project(folder):
            cls(folder).start_list()
        return cls.open(folder)

    @classmethod
    def open(cls, folder: PathLike) -> Self:
        """Read the list of a project's images. The images themselves are not touched.

        >>> import histolens as hl
        >>> created = hl.Project.create("study")
        >>> hl.Project.open("study").entries
        ()
        """
        if not is_project(folder):
            raise HistoLensError(f"{folder} is not a HistoLens project: it has no {INDEX}.")
        project = cls(folder)
        project.refresh()
        return project

    def refresh(self) -> None:
        """Take in what other windows have changed in the list."""
        with self._reading:
            known = (self._index, self._contents[0]) if self._contents else None
            self._adopt(*self.read_list(known))

    @property
    def reader(self) -> Reader | None:
        """Whose labels these are. None for the consensus, and while there is only one reader."""
        return next((each for each in self.readers if each.id == self.reader_id), None)

    @property
    def is_consensus(self) -> bool:
        """Whether these labels are the readers' agreement, with what has been settled by hand."""
        return self.reader_id == CONSENSUS

    @property
    def is_blind(self) -> bool:
        """Whether the reader must be shown nothing of the others' labels."""
        return self.reader is not None and self.reader.is_blind

    @property
    def whose(self) -> str:
        """The name of the reader, or "Consensus". Empty while there is only one reader."""
        return "Consensus" if self.is_consensus else self.reader.name if self.reader else ""

    def as_reader(self, reader_id: str) -> Self:
        """The same project with the labels of another of its `readers`, or of `CONSENSUS`."""
        if reader_id not in self._views:
            view = type(self)(folder_of_reader(self.folder, reader_id))
            view._views, view._holder = self._views, self._holder
            self._views.setdefault(reader_id, view)
        view = self._views[reader_id]
        view.refresh()
        return view

    def consensus(self) -> Self:
        """The project with the labels that train and are measured: with one reader, just theirs."""
        self.refresh()
        return self.as_reader(CONSENSUS) if self.readers else self

    def sources(self) -> list[Self]:
        """For the consensus, the view of each reader who counts towards it. Otherwise none."""
        ids = [each.id for each in self.readers if each.in_consensus and self.is_consensus]
        return [self._views.get(each) or self.as_reader(each) for each in ids]

    def find(self, content: str) -> Entry | None:
        """The entry with this id or fingerprint."""
        return self._by_content.get(content)

    def edit_entries(self, edit: Callable[[dict[str, Entry]], object]) -> None:
        """Let `edit` change the current entries, by id, and save them."""
        with self.locked(), self._reading:
            self.refresh()
            entries = {entry.id: entry for entry in self.entries}
            edit(entries)
            if len(entries) > MAX_IMAGES:
                raise HistoLensError(f"A project holds at most {MAX_IMAGES:,} images.")
            if (images := tuple(entries.values())) != self.entries:
                self._save_entries(images)

    def edit_classes(self, edit: Callable[[ClassList], ClassList]) -> None:
        """Save what `edit` makes of the current classes.

        >>> import histolens as hl
        >>> project = hl.Project.create("study")
        >>> project.edit_classes(lambda classes: classes.renamed(1, "Tumor").added("Stroma"))
        >>> [(each.id, each.name) for each in hl.Project.open("study").classes]
        [(1, 'Tumor'), (2, 'Stroma')]
        """
        with self.locked(), self._reading:
            self.refresh()
            if (classes := edit(self.classes)) != self.classes:
                self._save(classes=classes)

    def edit_readers(self, edit: Callable[[tuple[Reader, ...]], tuple[Reader, ...]]) -> None:
        """Save what `edit` makes of the current readers."""
        with self.locked(), self._reading:
            self.refresh()
            if (readers := edit(self.readers)) != self.readers:
                for reader_id in (CONSENSUS, *(each.id for each in readers)):
                    folder_of_reader(self.folder, reader_id).mkdir(parents=True, exist_ok=True)
                self._save(readers=readers)

    def update(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Set fields of entries, such as `{entry.id: {"group": "patient 7"}}`."""
        self.edit_entries(
            lambda entries: entries.update(
                {key: entries[key].changed(**changes[key]) for key in changes if key in entries}
            )
        )

    def remove(self, ids: Iterable[str]) -> None:
        """Take images off the list. Their labels stay, and return if they are added again."""
        self.edit_entries(lambda entries: [entries.pop(key, None) for key in ids])

    def labels_path(self, image_id: str) -> Path:
        """The file of an image's labels, which may not exist yet."""
        return self.labels_folder / "labels" / f"{image_id}.json"

    def has_labels(self, entry: Entry) -> bool:
        """Whether there is any file of labels for an image, sound or not."""
        return any(each.labels_path(entry.id).exists() for each in (self, *self.sources()))

    def labels_hash(self, entry: Entry) -> str:
        """Changes whenever an image's labels are saved. It is empty if they cannot be read."""
        content = _content_of(self.labels_path(entry.id))
        own = hashlib.sha256(content).hexdigest() if content else ""
        return own + self.sources_hash(entry)

    def sources_hash(self, entry: Entry) -> str:
        """Changes whenever the labels or the status of an image do, for any of the `sources`."""
        return "".join(
            ascii((each.reader_id, each.labels_hash(entry), EntryWork.of(each.find(entry.id))))
            for each in self.sources()
        )

    def versions_folder(self, image_id: str) -> Path:
        """Where earlier versions of an image's labels are."""
        return self.labels_folder / "versions" / image_id

    def annotation(self, entry: Entry) -> Annotation | None:
        """An image's labels as they were last saved. Damaged or missing ones are an error."""
        return self.labelled(entry)[1]

    def labelled(self, entry: Entry) -> tuple[Entry, Annotation | None]:
        """An image's labels, and the entry whose status and proposal describe them.

        Until an image has a second reader or an edit of its own, the consensus is simply the labels
        of its one reader, with any proposal.
        """
        own, readings = self._saved_annotation(entry), self.readings(entry)
        worked_on = [pair for pair in readings if pair[1].has_work]
        if own is None and readings and len(worked_on) <= 1:
            return (worked_on or readings)[0]
        if worked_on:
            own = own or Annotation(entry.shape, classes=self.classes)
            start_from_agreement(own, [labels for _, labels in worked_on])
        return entry, own

    def readings(self, entry: Entry) -> list[tuple[Entry, Annotation]]:
        """The entry and the labels of each of the `sources` that has any for an image."""
        pairs = (each.labelled(each.find(entry.id) or entry) for each in self.sources())
        return [(own, labels) for own, labels in pairs if labels is not None]

    def _saved_annotation(self, entry: Entry) -> Annotation | None:
        saved = self.saved_labels(entry)
        if saved is None:
            return None
        if self.classes.including(saved.annotation.classes)[0] != self.classes:
            self.refresh()
        saved.annotation.use_classes(self.classes)
        return saved.annotation

    def saved_labels(self, entry: Entry) -> SavedLabels | None:
        """An image's labels file, or None if no work was ever saved in one."""
        path = self.labels_path(entry.id)
        exists = path.exists()
        with suppress(DamagedFileError):
            if exists:
                return SavedLabels.read(path)
        good = versions.last_good_version(self.versions_folder(entry.id))
        is_begun = entry.status != Status.NEW and not self.is_consensus
        if not (exists or is_begun or (good and good[1].annotation.has_work)):
            return None
        # Reading takes no lock, so another window may just have made its first save.
        if not exists and path.exists():
            return self.saved_labels(entry)
        cause = (
            f"The labels of {self.title_of(entry)} are {'damaged' if exists else 'missing'}. "
            + (
                f"Their last good version is from {good[0].time.astimezone():%d %b %Y, %H:%M}."
                if good
                else "There is no earlier version."
            )
        )
        raise LostLabelsError(f"{cause} {self.repair_advice()}", cause)

    def title_of(self, entry: Entry) -> str:
        """An image's name, with that of the reader if there are several."""
        return f"{entry.name} ({self.whose})" if self.whose else entry.name

    def position(self) -> Position | None:
        """Where the user last was, if that is known."""
        with suppress(HistoLensError):
            return Position.load(self.labels_folder / "position.json")
        return None

    def set_position(self, position: Position) -> None:
        """Note where the user is. A failure to write is ignored."""
        with suppress(HistoLensError):
            write_bytes(self.labels_folder / "position.json", position.to_bytes(), durable=False)

    def _save_entries(self, images: tuple[Entry, ...]) -> None:
        """A later reader's work has its own file, so that readers cause no sync conflicts."""
        if self.reader_id != FIRST_READER:
            work = {
                e.id: EntryWork.of(e)
                for e in images
                if EntryWork.of(e) != EntryWork.of(self.find(e.id))
            }
            if work:
                self.labels_folder.mkdir(parents=True, exist_ok=True)
                listed = parsed_work(self._contents[1]) or {}
                WorkList(images=listed | work).save(self.labels_folder / WORK_LIST)
            first = {entry.id: entry for entry in self._index.images}
            images = tuple(EntryWork.of(first.get(entry.id)).given_to(entry) for entry in images)
        self._save(images=images)

    def _save(self, **changes: object) -> None:
        index, content = Index.model_validate(dict(self._index) | changes), self._contents[0]
        if index != self._index:
            content = self.write_list(index)
        self._adopt(index, content)

    def _adopt(self, index: Index, content: bytes) -> None:
        sources = [each.id for each in index.readers if each.in_consensus and self.is_consensus]
        lists = [
            _content_of(folder_of_reader(self.folder, each) / WORK_LIST)
            for each in (self.reader_id, *sources)
            if each != FIRST_READER
        ]
        if [content, *lists] == self._contents:
            return
        entries = index.images
        if lists:
            own, *others = (parsed_work(each) or {} for each in lists)
            others += [{e.id: EntryWork.of(e) for e in entries}] if FIRST_READER in sources else []
            entries = with_work(entries, own, others)
        self._by_content = {e.fingerprint: e for e in entries} | {e.id: e for e in entries}
        self.entries, self.classes, self.readers = entries, index.classes, index.readers
        self._index, self._contents = index, [content, *lists]
        for source in self.sources():
            source.refresh()


def _content_of(path: Path) -> bytes:
    """Empty for a file that is absent or empty, but never for one that is merely held open."""
    try:
        return patiently(path.read_bytes)
    except OSError as error:
        if may_be_held(error):
            raise unreadable(path, error) from error
        return b""
