"""What a project needs a decision on: lost files, conflicted copies, and work from elsewhere."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from histolens.annotations.labels import versions
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.label_files import SavedLabels
from histolens.annotations.labels.replica import Replica, includes
from histolens.annotations.project import recovery
from histolens.annotations.project.entries import Entry, Index, Reader, Status, WorkList
from histolens.annotations.project.project_folder import INDEX, DamagedListError, is_project
from histolens.annotations.project.project_view import LostLabelsError, ProjectView
from histolens.annotations.project.side_files import FOLDERS, SETTINGS, SideFile
from histolens.annotations.project.store import LabelStore, restore_last_good, summary_of
from histolens.annotations.project.work_lists import (
    CONSENSUS,
    FIRST_READER,
    WORK_LIST,
    parsed_work,
    split_reader,
)
from histolens.annotations.rulers import Rulers
from histolens.cells.stored_edits import CellEdits, CellSettings
from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.files import delete_file, patiently
from histolens.common.wording import counted, listed

_IMAGE_ID = re.compile(r"[0-9a-f]{32}")
_START_OF_LIST = b'{"format": "HistoLens project"'
_TYPED_VALUES = ("group", "magnification", "pixel_size_um")


@dataclass(frozen=True)
class Repair:
    """The offer to put right something that is wrong with a project, which `text` states."""

    text: str
    entry: Entry | None
    """The image that it concerns, if any."""
    offer: str
    """What `accept` does, in the words of its button."""
    accept: Callable[[], None]
    set_aside: Callable[[], None] | None = None
    """For work that could be merged: keep it among the versions instead. None for damage."""


def check_project(project: ProjectView, read: Collection[str] | None = None) -> list[Repair]:
    """See `Project.check`. To be quick, it looks for damage only in the ids to `read`, if given."""
    try:
        views = _views(project)
    except DamagedListError:
        text = "The project's list of images is damaged, or was changed by another program."
        return [Repair(text, None, "Restore its last save", project.restore_list)]
    return [
        *(repair for view in views for repair in _lost_labels(view, read)),
        *(repair for view in views for repair in _damaged_work_list(view)),
        *_damaged_detector(project),
        *_damaged_side_files(project, read),
        *_unmerged(views),
    ]


def unmerged_notes(project: ProjectView) -> list[str]:
    """A line for each conflicted copy and piece of recovered work, which results leave out."""
    return [
        f"{repair.text} That is left out until it is merged. {project.repair_advice('--merge')}"
        if repair.set_aside
        else repair.text
        for repair in _unmerged(_views(project))
    ]


def _views(project: ProjectView) -> list[ProjectView]:
    """`project`, and then the same as each other reader and as the consensus."""
    project.refresh()
    ids = [*(each.id for each in project.readers), CONSENSUS] if project.readers else []
    return [project, *(project.as_reader(each) for each in ids if each != project.reader_id)]


def _unmerged(views: list[ProjectView]) -> Iterator[Repair]:
    project = views[0]
    yield from _copies_of_list(project.as_reader(FIRST_READER))
    for view in views:
        yield from _copies_of_labels(view)
    for file, entry, title in _side_files(project):
        for path in filter(file.is_damaged, file.conflicted_copies(cached=True)):
            yield _damaged_copy(project, entry, title, path, file.versions_folder)
    for view in views:
        yield from _spares(view, with_loose=view is project)


def _side_files(project: ProjectView) -> Iterator[tuple[SideFile[Any], Entry | None, str]]:
    """Those that there are, each with its image and with what a user calls it."""
    yield SideFile(project, CellSettings, SETTINGS), None, "the project's cell settings"
    for kind in (CellEdits, Rulers):
        names = (name for name in _names(project.folder / FOLDERS[kind]) if name.endswith(".json"))
        for image_id in dict.fromkeys(_IMAGE_ID.findall(" ".join(names))):
            if entry := project.find(image_id):
                file: SideFile[Any] = SideFile(project, kind, image_id)  # type: ignore[type-var]
                yield file, entry, f"the {kind.FORMAT} of {entry.name}"


def _damaged_side_files(project: ProjectView, read: Collection[str] | None) -> Iterator[Repair]:
    for file, entry, title in _side_files(project):
        if not (read is None or entry is None or entry.id in read):
            continue
        text = f"{title[0].upper()}{title[1:]} are damaged."
        try:
            file.read_own()
        except DamagedFileError:
            yield Repair(f"{text} There is no good copy.", entry, "Start them again", file.restore)
        except HistoLensError:
            continue
        else:
            if file.is_damaged(file.path):
                yield Repair(f"{text} Their copy is in use.", entry, "Restore it", file.restore)


def _damaged_copy(
    project: ProjectView, entry: Entry | None, title: str, path: Path, folder: Path
) -> Repair:
    def retire() -> None:
        with project.locked():
            versions.retire_file(folder, path, versions.SET_ASIDE)

    text = (
        f"A conflicted copy of {title} is damaged, so any work in it is left out: {path.name}. "
        "The sync service may have a good one."
    )
    return Repair(text, entry, "Do without it", retire)


def _lost_labels(project: ProjectView, read: Collection[str] | None) -> Iterator[Repair]:
    saved, versioned = (set(_names(project.labels_folder / n)) for n in ("labels", "versions"))
    for entry in project.entries:
        if project.labels_path(entry.id).name in saved:
            is_suspect = read is None or entry.id in read
        else:
            is_suspect = entry.status != Status.NEW or entry.id in versioned
        try:
            if is_suspect:
                project.saved_labels(entry)
        except LostLabelsError as error:
            has_version = versions.last_good_version(project.versions_folder(entry.id))
            offer = "Restore that version" if has_version else "Start this image again"
            yield Repair(error.cause, entry, offer, partial(restore_last_good, project, entry))
        except HistoLensError:
            continue  # A newer file, or one out of reach, says so when it is opened.


def _damaged_work_list(project: ProjectView) -> Iterator[Repair]:
    path = project.labels_folder / WORK_LIST

    def rebuild() -> None:
        with project.locked():
            WorkList().save(path)
            project.refresh()
            for entry in project.entries:
                with suppress(HistoLensError):
                    if saved := project.saved_labels(entry):
                        project.update({entry.id: summary_of(saved.annotation)})

    with suppress(HistoLensError, OSError):
        if project.reader_id != FIRST_READER and parsed_work(patiently(path.read_bytes)) is None:
            text = f"The list of finished images ({project.whose}) is damaged."
            yield Repair(text, None, "Rebuild it from the labels", rebuild)


def _damaged_detector(project: ProjectView) -> Iterator[Repair]:
    def restore() -> None:
        with project.locked():
            project.set_aside_damaged_detector()
            if project.detector() is None and (previous := project.previous_detector()):
                project.set_detector(previous)

    try:
        project.detector()
    except DamagedFileError:
        offer = "Use the previous one" if project.previous_detector() else "Do without it"
        yield Repair("The project's detector is damaged.", None, offer, restore)
    except HistoLensError:
        return


def _copies_of_labels(project: ProjectView) -> Iterator[Repair]:
    """Every sync service keeps the name within that of its copy, be it of a file or a folder."""
    home = project.labels_folder
    folders = [home / name for name in _names(home) if "labels" in name]
    for folder in folders:
        for name in _names(folder):
            match = _IMAGE_ID.search(name) if name.endswith(".json") else None
            if not match or (folder.name == "labels" and name == f"{match[0]}.json"):
                continue
            with suppress(HistoLensError, OSError):
                if entry := project.find(match[0]):
                    yield from filter(None, [_copy(project, entry, folder / name)])


def _copy(project: ProjectView, entry: Entry, path: Path) -> Repair | None:
    folder = project.versions_folder(entry.id)
    try:
        saved, time = SavedLabels.read(path), versions.saved_time(path)
    except DamagedFileError:
        title = f"the labels of {project.title_of(entry)}"
        return _damaged_copy(project, entry, title, path, folder)

    def remove(_: LabelStore) -> None:
        with suppress(FileNotFoundError):
            if patiently(path.read_bytes) == saved.content:
                delete_file(path)

    source = "in a conflicted copy, made by a sync service"
    return _offer(project, entry, saved, time, source, remove, folder)


def _spares(project: ProjectView, *, with_loose: bool) -> Iterator[Repair]:
    for spare in recovery.all_spares():
        entry = project.find(spare.entry.id) or project.find(spare.entry.fingerprint)
        origin = spare.origin
        is_ours = origin in (None, project.labels_folder)
        if not (split_reader(origin)[1] == project.reader_id if origin else with_loose):
            continue
        # A project that is not where it was may be this one, moved or under another drive letter.
        if entry is None or (origin and not is_ours and is_project(origin)):
            continue

        def discard(store: LabelStore, spare: recovery.Spare = spare) -> None:
            if spare.origin in (None, project.labels_folder):
                spare.discard(store.replica.lineage)

        source = "drawn outside this project"
        if origin:
            source = f"that could not be saved in {'this project' if is_ours else origin}"
        with suppress(HistoLensError, OSError):
            saved, more = (
                spare.kept.saved_labels(spare.entry),
                spare.kept.versions_folder(spare.entry.id),
            )
            if saved and (
                found := _offer(project, entry, saved, spare.time, source, discard, more)
            ):
                yield found


def _offer(
    project: ProjectView,
    entry: Entry,
    other: SavedLabels,
    time: datetime,
    source: str,
    tidy: Callable[[LabelStore], None],
    more_versions: Path,
) -> Repair | None:
    """The offer to merge `other`, unless it adds nothing or has been set aside."""
    folder = project.versions_folder(entry.id)

    def opened() -> LabelStore:
        store = LabelStore(project, entry, Replica(Annotation(entry.shape)))
        store.pull()
        return store

    def accept() -> None:
        with project.locked():
            store = opened()
            store.take_in(other, time, more_versions)
            project.update({entry.id: summary_of(store.replica.annotation)})
            tidy(store)

    def set_aside() -> None:
        with project.locked():
            versions.keep_version(folder, other.content, versions.SET_ASIDE, time)
            tidy(opened())

    declined = (v for v in versions.list_versions(folder) if v.kind == versions.SET_ASIDE)
    if any(patiently(version.path.read_bytes) == other.content for version in declined):
        return None
    if includes(opened().replica.lineage, other.lineage):
        return None
    if not other.annotation.has_work:
        return None
    who = summary_of(other.annotation)["annotator"] or "someone"
    when = f"{time.astimezone():%d %b %Y, %H:%M}"
    text = f"{project.title_of(entry)} has other labels {source} ({who}, {when})."
    return Repair(text, entry, "Merge them in", accept, set_aside)


def _copies_of_list(project: ProjectView) -> Iterator[Repair]:
    for name in _names(project.folder):
        if name != INDEX and "project" in name and name.endswith(".json"):
            with suppress(HistoLensError, OSError):
                yield from _copy_of_list(project, project.folder / name)


def _copy_of_list(project: ProjectView, path: Path) -> Iterator[Repair]:
    folder = project.list_versions
    try:
        copy = Index.load(path)
    except DamagedFileError:
        # A file of the user's own may have such a name too.
        if _START_OF_LIST.startswith(
            patiently(path.read_bytes)[: len(_START_OF_LIST)].rstrip(b"\0")
        ):
            yield _damaged_copy(project, None, "the project's list", path, folder)
        return
    images = copy.images

    def changes(entry: Entry) -> dict[str, object]:
        """The values that were typed in the copy and are not in the list."""
        present, values = project.find(entry.id), dict(entry)
        return {n: values[n] for n in _TYPED_VALUES if values[n] not in (None, getattr(present, n))}

    def merge(entries: dict[str, Entry]) -> None:
        for entry in images:
            present = project.find(entry.id)
            merged = present.changed(**changes(entry)) if present else entry
            entries[merged.id] = merged

    def new_readers() -> list[Reader]:
        return [r for r in copy.readers if r.id not in (each.id for each in project.readers)]

    def close(kind: str) -> None:
        with project.locked():
            if kind == versions.MERGED_IN:
                versions.keep_file(folder, project.folder / INDEX, versions.BEFORE_MERGING)
                project.edit_entries(merge)
                project.edit_classes(lambda classes: classes.including(copy.classes)[0])
                project.edit_readers(lambda readers: (*readers, *new_readers()))
            versions.retire_file(folder, path, kind)

    new = [entry.name for entry in images if not project.find(entry.id)]
    changed = [entry.name for entry in images if project.find(entry.id) and changes(entry)]
    parts = [f"{counted(len(new), 'more image')} ({listed(new, 3)})"] if new else []
    parts += [f"another group or scale for {listed(changed, 3)}"] if changed else []
    more = project.classes.including(copy.classes)[0].names[len(project.classes) :]
    parts += [f"more classes ({listed(more, 3)})"] if more else []
    readers = [each.name for each in new_readers()]
    parts += [f"more readers ({listed(readers, 3)})"] if readers else []
    if parts:
        text = f"A conflicted copy of the project's list has {' and '.join(parts)}."
        accept, set_aside = partial(close, versions.MERGED_IN), partial(close, versions.SET_ASIDE)
        yield Repair(text, None, "Merge it in", accept, set_aside)


def _names(folder: Path) -> list[str]:
    """What a folder holds, without the hidden working files of systems and sync services."""
    try:
        return sorted(p.name for p in folder.iterdir() if not p.name.startswith((".", "~")))
    except (FileNotFoundError, NotADirectoryError):
        return []
