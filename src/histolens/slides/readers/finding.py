"""Finding the images in folders, and hashing their content."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike
from histolens.slides.readers.formats import IMAGE_SUFFIXES, unreadable

_HASHED_WHOLE = 64 << 20
_SAMPLES = 256
_SAMPLE_BYTES = 1 << 16
_SYSTEM_FOLDERS = ("__macosx", "$recycle.bin", "@eadir", "system volume information")


def find_images(paths: Iterable[PathLike]) -> list[tuple[Path, Path]]:
    """Each image once, as its path and its path relative to the folder it was found in.

    Folders are searched at any depth, leaving out hidden files and the parts of slides that are
    stored in several files. A file that is named outright is always listed.

    >>> for name in ("field 10.png", "field 2.png", "notes.txt"):
    ...     Path(name).touch()
    >>> [str(relative) for path, relative in find_images(["."])]
    ['field 2.png', 'field 10.png']
    """
    found: dict[Path, tuple[Path, Path]] = {}
    for root in map(Path, paths):
        if not root.exists():
            raise HistoLensError(f"{root} does not exist.")
        if root.is_dir():
            for path in _images_under(root):
                found.setdefault(path.resolve(), (path, path.relative_to(root)))
        else:
            found.setdefault(root.resolve(), (root, Path(root.name)))
    return list(found.values())


def _images_under(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise unreadable(Path(error.filename), error) from error

    visited = set()
    for place, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(place)
        if folder.resolve() in visited:
            folders.clear()
            continue
        visited.add(folder.resolve())
        visible = sorted((name for name in names if not name.startswith(".")), key=_natural)
        files = [folder / name for name in visible if name.lower().endswith(IMAGE_SUFFIXES)]
        mirax = {path.stem for path in files if path.suffix.lower() == ".mrxs"}
        folders[:] = [
            name
            for name in sorted(folders, key=_natural)
            if not (name.startswith(".") or name in mirax or name.lower() in _SYSTEM_FOLDERS)
        ]
        yield from _without_companions(files)


def _natural(name: str) -> list[int | str]:
    """Sorts "field 2" before "field 10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]


def _without_companions(files: list[Path]) -> list[Path]:
    companions = set()
    for index in (path for path in files if path.suffix.lower() in (".vms", ".vmu")):
        # These are text files that name the JPEG files of the slide.
        listed = re.findall(rb"=\s*(.+?)\s*$", index.read_bytes()[: 1 << 16], re.MULTILINE)
        companions |= {index.with_name(Path(os.fsdecode(name)).name or "_") for name in listed}
    series: dict[str, Path] = {}
    for path in (path for path in files if path.suffix.lower() == ".dcm"):
        from histolens.slides.readers.scanners import dicom_series

        if series.setdefault(dicom_series(path), path) != path:
            companions.add(path)
    return [path for path in files if path not in companions]


def fingerprint(path: PathLike) -> str:
    """A hash of a file's content, as 32 hexadecimal digits. Renaming and copying keep it.

    A file of up to 64 MB is hashed whole. Of a larger one, its size and 16 MB spread over it are.

    >>> Path("a.png").write_bytes(b"same"), Path("b.png").write_bytes(b"same")
    (4, 4)
    >>> fingerprint("a.png") == fingerprint("b.png")
    True
    """
    source = Path(path)
    digest = hashlib.sha256()
    # The file of a MIRAX slide is only a thumbnail, which blank slides can share.
    parts = source.with_suffix("").glob("Slidedat.ini") if source.suffix.lower() == ".mrxs" else ()
    for part in (source, *parts):
        try:
            for piece in _pieces(part):
                digest.update(piece)
        except OSError as error:
            raise unreadable(part, error) from error
    return digest.hexdigest()[:32]


def _pieces(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    yield size.to_bytes(8)
    with path.open("rb", buffering=0) as file:
        if size <= _HASHED_WHOLE:
            yield from iter(lambda: file.read(1 << 20), b"")
            return
        for sample in range(_SAMPLES):
            file.seek((size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            yield file.read(_SAMPLE_BYTES)
