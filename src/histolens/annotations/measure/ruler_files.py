"""Saving the rulers of an image."""

from contextlib import suppress

from histolens.annotations.project.project_view import ProjectView
from histolens.annotations.project.recovery import fallback_folder
from histolens.annotations.project.side_files import FOLDERS, SideFile
from histolens.annotations.rulers import Rulers
from histolens.common.errors import HistoLensError


class RulersNotInProjectError(HistoLensError):
    """The project refused the rulers, and the user's own folder has them."""

    def __init__(self, cause: str, rulers: Rulers | None = None) -> None:
        super().__init__(f"{cause} Meanwhile the rulers are kept on this computer.")
        self.rulers = rulers or Rulers()


def any_rulers_saved(project: ProjectView | None) -> bool:
    """Whether any image has rulers, here or in `project`. It spares fingerprinting each one."""
    places = (fallback_folder(), project)
    return any((each.folder / FOLDERS[Rulers]).exists() for each in places if each)


def sync_rulers(rulers: Rulers, content: str, project: ProjectView | None) -> Rulers:
    """Join `rulers` with those saved for the image with this fingerprint, and save the result.

    They are kept in the project if it lists the image and can be written. Until then they are
    kept in the user's own folder.
    """
    loose = SideFile(fallback_folder(), Rulers, content)
    entry = project.find(content) if project else None
    if project is None or entry is None or project.folder == loose.project.folder:
        return _add_to(loose, rulers)
    home = SideFile(project, Rulers, entry.id)
    try:
        if not loose.exists:
            return _add_to(home, rulers)
        with loose.locked():
            saved = _add_to(home, loose.read().joined(rulers))
            loose.discard()
            return saved
    except HistoLensError as error:
        with suppress(HistoLensError):
            rulers = home.read().joined(rulers)
        raise RulersNotInProjectError(str(error), _add_to(loose, rulers)) from error


def _add_to(file: SideFile[Rulers], rulers: Rulers) -> Rulers:
    if (saved := file.read()).joined(rulers) == saved:
        return saved
    with file.locked():
        file.write(saved := file.read().joined(rulers))
    return saved
