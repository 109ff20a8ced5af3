"""Recognizing an image by its content."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from histolens.common.files import PathLike, patiently, unreadable
from histolens.slides.readers.opening import read_header
from histolens.slides.scenes import split_scene

_HASHED_WHOLE = 64 << 20
_SAMPLES = 256
_SAMPLE_BYTES = 1 << 16


def fingerprint(path: PathLike) -> str:
    """A hash of a file's content, as 32 hexadecimal digits. Renaming and copying keep it.

    A file of up to 64 MB is hashed whole. Of a larger one, its size and 16 MB spread over it are.
    Each scene has its own, and the scene that a file opens as has that of the file.

    >>> Path("a.png").write_bytes(b"same"), Path("b.png").write_bytes(b"same")
    (4, 4)
    >>> fingerprint("a.png") == fingerprint("b.png")
    True
    """
    source, scene = split_scene(path)
    digest = hashlib.sha256()
    # The file of a MIRAX slide is only a thumbnail, which blank slides can share.
    parts = source.with_suffix("").glob("Slidedat.ini") if source.suffix.lower() == ".mrxs" else ()
    for part in (source, *parts):
        try:
            for piece in _pieces(part):
                digest.update(piece)
        except OSError as error:
            raise unreadable(part, error) from error
    if scene is not None:
        with read_header(Path(path)) as slide:
            if slide.scene not in (None, slide.main_scene):
                digest.update(f"scene {scene}".encode())
    return digest.hexdigest()[:32]


def _pieces(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    if path.is_dir():
        # A search lists a folder that it may not enter, and this gives the reason.
        os.scandir(path).close()
    yield size.to_bytes(8)
    with patiently(lambda: path.open("rb", buffering=0)) as file:
        if size <= _HASHED_WHOLE:
            yield from iter(lambda: file.read(1 << 20), b"")
            return
        for sample in range(_SAMPLES):
            file.seek((size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            yield file.read(_SAMPLE_BYTES)
