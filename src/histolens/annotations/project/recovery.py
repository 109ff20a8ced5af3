"""Work that has no project, or whose project cannot be written, in the user's own folder."""

import shutil
from pathlib import Path

from histolens.annotations.project.entries import Entry
from histolens.annotations.project.project import Project
from histolens.annotations.project.project_folder import ProjectFolder, is_project
from histolens.common.files import user_folder


def recovery_folder() -> Path:
    """The folder of recovered work, which is an ordinary project."""
    return user_folder() / "recovered"


def open_recovery(folder: Path) -> Project | None:
    """The project in the `recovery_folder`, if anything has ever been kept there."""
    return Project.open(folder) if is_project(folder) else None


def discard(recovery: ProjectFolder, entry: Entry) -> None:
    """Delete recovered labels, and any pixels kept with them, once a real project has them."""
    with recovery.locked():
        recovery.remove([entry.id])
        for path in (recovery.labels_path(entry.id), *recovery.places(entry)):
            if path.is_relative_to(recovery.folder):
                path.unlink(missing_ok=True)
        shutil.rmtree(recovery.versions_folder(entry.id), ignore_errors=True)
