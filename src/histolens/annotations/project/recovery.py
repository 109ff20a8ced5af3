"""Work that has no project, or whose project cannot be written, in the user's own folder.

Each kind is a project of its own: one for loose work, and one for each project that has failed.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import ClassVar

from histolens.annotations.labels import versions
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.label_files import Lineage, SavedLabels
from histolens.annotations.labels.replica import Replica, includes
from histolens.annotations.project import importing
from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project_folder import ProjectFolder, is_project
from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.store import LabelStore, restore_last_good
from histolens.common.errors import HistoLensError
from histolens.common.files import delete_file, user_folder
from histolens.common.stored import Stored
from histolens.slides import Slide


class Origin(Stored):
    """The project to which a folder of rescued work belongs."""

    FORMAT: ClassVar[str] = "origin"

    project: str


@dataclass(frozen=True)
class Spare:
    """One image's labels in the user's own folder."""

    kept: ProjectView
    entry: Entry
    origin: Path | None
    """The project that they were meant for, if any."""

    @property
    def time(self) -> datetime:
        """When they were saved."""
        return versions.saved_time(self.kept.labels_path(self.entry.id))

    def read(self) -> SavedLabels | None:
        """The labels or, if those are lost, their last good version."""
        restore_last_good(self.kept, self.entry)
        return self.kept.saved_labels(self.kept.find(self.entry.id) or self.entry)

    def merge_into(self, store: LabelStore) -> None:
        """Save the labels in `store` too, with those that it has."""
        if saved := self.read():
            store.take_in(saved, self.time, self.kept.versions_folder(self.entry.id))

    def discard(self, saved_elsewhere: Lineage) -> None:
        """Delete the labels, and any pixels kept with them, unless they hold more than that."""
        kept, entry = self.kept, self.entry
        with kept.locked():
            if (saved := self.read()) and not includes(saved_elsewhere, saved.lineage):
                return
            places = kept.places(kept.find(entry.id) or entry)
            kept.remove([entry.id])
            shutil.rmtree(kept.versions_folder(entry.id), ignore_errors=True)
            for path in (kept.labels_path(entry.id), *places):
                if path.is_relative_to(kept.folder):
                    delete_file(path)

    def open_outside_project(self) -> Slide:
        """The image, which from now on shows these labels outside any project too."""
        slide = self.kept.open_image(self.entry)
        if self.origin is not None:
            loose = spare_for(recovery_folder(), None, slide, importing.identify(slide))
            store = LabelStore(
                loose.kept, loose.entry, Replica(Annotation(slide.shape)), is_spare=True
            )
            store.pull()
            self.merge_into(store)
        return slide


def recovery_folder() -> Path:
    """The folder of work outside any project, which is an ordinary project."""
    return user_folder() / "recovered"


def fallback_folder(origin: Path | None = None) -> ProjectFolder:
    """For the cells and rulers of the project in `origin`, or of none, beside such labels."""
    _move_old_fallbacks(user_folder())
    return ProjectFolder(_folder_for(recovery_folder(), origin))


@cache
def _move_old_fallbacks(user: Path) -> None:
    """Cells and rulers once had folders of their own."""
    for old in (*user.glob("counted/*/cells"), *user.glob("measured/rulers")):
        is_loose = old.parent.name in ("loose", "measured")
        new = recovery_folder() if is_loose else user / "rescued" / old.parent.name
        with suppress(OSError):
            new.mkdir(parents=True, exist_ok=True)
            old.rename(new / old.name)


def spares_of(recovery: Path, origin: Path | None, content: str | None = None) -> list[Spare]:
    """What is kept for the project in `origin`, or for none. `content` picks one image."""
    folder = _folder_for(recovery, origin)
    if not is_project(folder):
        return []
    kept = ProjectView.open(folder)
    entries = kept.entries if content is None else filter(None, [kept.find(content)])
    return [Spare(kept, entry, origin) for entry in entries]


def all_spares() -> list[Spare]:
    """Everything that is kept. A folder that cannot be read does not hide the others."""
    recovery, spares = recovery_folder(), []
    origins: list[Path | None] = [None]
    for path in sorted(recovery.with_name("rescued").glob("*/origin.json")):
        with suppress(HistoLensError):
            origins.append(Path(Origin.load(path).project))
    for origin in origins:
        with suppress(HistoLensError):
            spares += spares_of(recovery, origin)
    return spares


def spare_for(
    recovery: Path, origin: Path | None, slide: Slide, content: str, image_id: str | None = None
) -> Spare:
    """The place for an image's labels, which is made if need be."""
    kept = ProjectView.create(_folder_for(recovery, origin))
    if origin is not None and not (kept.folder / "origin.json").exists():
        Origin(project=str(origin)).save(kept.folder / "origin.json")
    image_id = image_id or content
    entry = kept.find(image_id) or importing.entry_for(kept, slide, content).changed(id=image_id)
    kept.edit_entries(lambda entries: entries.setdefault(entry.id, entry))
    return Spare(kept, entry, origin)


def belongs_with(rescued: SavedLabels, present: SavedLabels | None) -> bool:
    """Whether a rescue may join a project's labels unasked: another drive can take its path."""
    if present is None or present.lineage.keys() & rescued.lineage.keys():
        return True
    return not present.annotation.has_work


def _folder_for(recovery: Path, origin: Path | None) -> Path:
    if origin is None:
        return recovery
    name = hashlib.sha256(os.fsencode(os.path.normcase(origin))).hexdigest()[:16]
    return recovery.with_name("rescued") / name
