"""Distances that were measured on an image, and the files that keep them."""

import math
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from histolens.annotations.project.project_folder import ProjectFolder
from histolens.common.errors import HistoLensError
from histolens.common.files import user_folder
from histolens.common.stored import Frozen, Stored

MAX_RULERS = 200

_Place = Annotated[float, Field(ge=0, le=1e9)]


class Ruler(Frozen):
    """A straight line. Its ends are (row, column) in pixels, from the image's top left corner.

    >>> ruler = Ruler(start=(0, 0), end=(3000, 4000))
    >>> ruler.reading(0.25), ruler.reading(0.01), ruler.reading(None)
    ('1.25 mm', '50.0 µm', '5,000 px')
    """

    id: str = Field(default_factory=lambda: secrets.token_hex(8), max_length=64)
    start: tuple[_Place, _Place]
    end: tuple[_Place, _Place]

    def reading(self, pixel_size_um: float | None) -> str:
        """The length in µm or mm, or in pixels if their size is unknown."""
        pixels = math.dist(self.start, self.end)
        if pixel_size_um is None:
            return f"{pixels:,.0f} px"
        length = pixels * pixel_size_um
        if round(length) >= 1000:
            return f"{length / 1000:.2f} mm"
        return f"{length:.0f} µm" if length >= 99.95 else f"{length:.1f} µm"


class Rulers(Stored):
    """An image's rulers. A ruler that is moved gets a new id, so copies merge in any order."""

    FORMAT: ClassVar[str] = "rulers"

    lines: tuple[Ruler, ...] = ()
    removed: tuple[str, ...] = ()
    """The ids of deleted rulers, which an older copy must not bring back."""

    def merged(self, other: "Rulers") -> "Rulers":
        """What either has added, less what either has removed."""
        removed = {*self.removed, *other.removed}
        kept = {line.id: line for line in (*self.lines, *other.lines) if line.id not in removed}
        return Rulers(lines=tuple(kept.values()), removed=tuple(sorted(removed)))

    def with_line(self, line: Ruler) -> "Rulers":
        """These and one more."""
        if len(self.lines) >= MAX_RULERS:
            raise HistoLensError(f"An image holds at most {MAX_RULERS} rulers. Delete one first.")
        return self.merged(Rulers(lines=(line,)))

    def without(self, line: Ruler) -> "Rulers":
        """These, with one deleted."""
        return self.merged(Rulers(removed=(line.id,)))

    def back_to(self, earlier: "Rulers") -> "Rulers":
        """The lines of `earlier` again. Those that were deleted since return under new ids."""
        now, then = ({(x.start, x.end): x for x in each.lines} for each in (self, earlier))
        lines = tuple(Ruler(start=start, end=end) for start, end in then.keys() - now.keys())
        removed = tuple(now[ends].id for ends in now.keys() - then.keys())
        return self.merged(Rulers(lines=lines, removed=removed))


def any_rulers_saved(project: ProjectFolder | None) -> bool:
    """Whether any image has rulers, here or in `project`. It spares fingerprinting each one."""
    return any(_path(each, "").parent.exists() for each in (_own_folder(), project) if each)


def sync_rulers(rulers: Rulers, content: str, project: ProjectFolder | None) -> Rulers:
    """Merge `rulers` with those saved for the image with this fingerprint, and save the result.

    They are kept in the project if it lists the image and can be written. Until then they are
    kept in the user's own folder.
    """
    own = _own_folder()
    spare = _path(own, content)
    entry = project.find(content) if project else None
    if project is None or entry is None:
        return _merge_into(own, content, rulers)
    try:
        if not spare.exists():
            return _merge_into(project, entry.id, rulers)
        with own.locked():
            saved = _merge_into(project, entry.id, _read(spare).merged(rulers))
            spare.unlink(missing_ok=True)
            return saved
    except HistoLensError as error:
        with suppress(HistoLensError):
            rulers = _read(_path(project, entry.id)).merged(rulers)
        raise RulersNotInProjectError(str(error), _merge_into(own, content, rulers)) from error


class RulersNotInProjectError(HistoLensError):
    """The project refused the rulers, and the user's own folder has them."""

    def __init__(self, cause: str, rulers: Rulers | None = None) -> None:
        super().__init__(f"{cause} Meanwhile the rulers are kept on this computer.")
        self.rulers = rulers or Rulers()


def _own_folder() -> ProjectFolder:
    return ProjectFolder(user_folder() / "measured")


def _path(folder: ProjectFolder, image_id: str) -> Path:
    return folder.folder / "rulers" / f"{image_id}.json"


def _read(path: Path) -> Rulers:
    return Rulers.load(path) if path.exists() else Rulers()


def _merge_into(folder: ProjectFolder, image_id: str, rulers: Rulers) -> Rulers:
    path = _path(folder, image_id)
    saved = _read(path)
    if saved.merged(rulers) == saved:
        return saved
    if folder.folder.is_relative_to(user_folder().resolve()):
        folder.folder.mkdir(parents=True, exist_ok=True)
    with folder.locked():
        path.parent.mkdir(exist_ok=True)
        merged = _read(path).merged(rulers)
        merged.save(path)
    return merged
