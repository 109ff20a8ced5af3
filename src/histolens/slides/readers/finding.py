"""Finding the images in folders."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, real_path, unreadable
from histolens.common.wording import listed
from histolens.slides.readers.formats import IMAGE_SUFFIXES, UNSUPPORTED, is_folder
from histolens.slides.scenes import split_scene

_MOST_NAMED = 100
_SYSTEM_FOLDERS = ("__macosx", "$recycle.bin", "@eadir", "system volume information")


@dataclass(frozen=True)
class FolderSearch:
    """What `search_folders` found."""

    images: list[tuple[Path, Path]]
    notes: list[str]
    """They name the image files that were passed over, since HistoLens cannot read their kind."""


def find_images(paths: Iterable[PathLike]) -> list[tuple[Path, Path]]:
    """Each image once, as its path and its path relative to the folder it was found in.

    Folders are searched at any depth, leaving out hidden files and the parts of slides that are
    stored in several files. A file that is named outright is always listed. So is a subfolder or
    a link that cannot be followed, which may hide images: opening it says why.

    >>> for name in ("field 10.png", "field 2.png", "notes.txt"):
    ...     Path(name).touch()
    >>> [str(relative) for path, relative in find_images(["."])]
    ['field 2.png', 'field 10.png']
    """
    return search_folders(paths).images


def dicom_series_of(path: Path) -> str:
    """What the files of one DICOM slide have in common. It takes a decoder to tell."""
    from histolens.slides.readers.scanners import dicom_series

    return dicom_series(path)


def search_folders(
    paths: Iterable[PathLike], series_of: Callable[[Path], str] = dicom_series_of
) -> FolderSearch:
    """As `find_images`, with notes for the user."""
    found: dict[Path, tuple[Path, Path]] = {}
    passed_over: dict[str, list[str]] = {}
    for root in map(Path, paths):
        if not os.path.lexists(split_scene(root)[0]):
            raise HistoLensError(f"{root} does not exist.")
        if not is_folder(root):
            found.setdefault(real_path(root), (root, Path(root.name)))
            continue
        for path in _images_under(root, series_of):
            relative = path.relative_to(root)
            if refusal := UNSUPPORTED.get(path.suffix.lower()):
                passed_over.setdefault(refusal[1], []).append(relative.as_posix())
            else:
                found.setdefault(real_path(path), (path, relative))
    notes = [
        f"Passed over what HistoLens cannot read: {listed(names, _MOST_NAMED)}. {advice}."
        for advice, names in passed_over.items()
    ]
    return FolderSearch(list(found.values()), notes)


def slide_in(folder: Path) -> Path | None:
    """The file that opens a DICOM or MIRAX slide, if that is what `folder` holds."""
    mirax = folder.parent / f"{folder.name}.mrxs"
    try:
        if mirax.is_file():
            return mirax
        if not any(path.suffix.lower() == ".dcm" for path in folder.iterdir()):
            return None
    except OSError as error:
        raise unreadable(folder, error) from error
    found = find_images([folder])
    return found[0][0] if len(found) == 1 else None


def _may_be_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES or suffix in UNSUPPORTED:
        return True
    # A link that leads nowhere may have led to a folder of images.
    with suppress(OSError):
        return not suffix and path.is_symlink() and not path.exists()
    return False


def _images_under(root: Path, series_of: Callable[[Path], str]) -> Iterator[Path]:
    closed: list[Path] = []

    def note(error: OSError) -> None:
        if Path(error.filename) == root:
            raise unreadable(root, error) from error
        closed.append(Path(error.filename))

    visited = set()
    for place, folders, names in os.walk(root, onerror=note, followlinks=True):
        folder = Path(place)
        if (real := real_path(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        visible = sorted((name for name in names if not name.startswith(".")), key=_natural)
        files = [folder / name for name in visible if _may_be_image(folder / name)]
        mirax = {path.stem for path in files if path.suffix.lower() == ".mrxs"}
        folders[:] = [
            name
            for name in sorted(folders, key=_natural)
            if not (name.startswith(".") or name in mirax or name.lower() in _SYSTEM_FOLDERS)
        ]
        yield from _without_companions(files, series_of)
    yield from closed


def _natural(name: str) -> list[int | str]:
    """Sorts "field 2" before "field 10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]


def _without_companions(files: list[Path], series_of: Callable[[Path], str]) -> list[Path]:
    companions = set()
    for index in (path for path in files if path.suffix.lower() in (".vms", ".vmu")):
        # These are text files that name the JPEG files of the slide.
        with suppress(OSError):
            parts = re.findall(rb"=\s*(.+?)\s*$", index.read_bytes()[: 1 << 16], re.MULTILINE)
            companions |= {index.with_name(Path(os.fsdecode(name)).name or "_") for name in parts}
    series: dict[str, Path] = {}
    for path in (path for path in files if path.suffix.lower() == ".dcm"):
        if series.setdefault(series_of(path), path) != path:
            companions.add(path)
    return [path for path in files if path not in companions]
